//! A waiting job shows the reason that it would show under Slurm's own plugins.

use testbed::{Cluster, Config, JobId, this_user};

use super::stock;
use crate::support::{fifo_beside_main, occupy};

fn config() -> Config {
    let config = fifo_beside_main().emulated().nodes("n[1-8]", "CPUs=1").set("Licenses", "solver:1");
    let partitions = [
        ("main", "Nodes=n1 Default=YES"),
        ("licensed", "Nodes=n[2-3]"),
        ("closed", "Nodes=n4 State=DOWN"),
        ("small", "Nodes=n[4-5] MaxNodes=1 MaxTime=10"),
        ("broken", "Nodes=n6"),
        ("array", "Nodes=n[7-8]"),
    ];
    partitions.into_iter().fold(config, |config, (name, attributes)| config.partition(name, attributes))
}

/// Submits a job for each reason.
fn waiting_jobs(cluster: &Cluster) -> Vec<(JobId, &'static str)> {
    let running = occupy(cluster, "-t60").id();
    occupy(cluster, "-p licensed -L solver -t60");
    cluster.scontrol("update NodeName=n6 State=DRAIN Reason=test");
    let user = &this_user().name;
    cluster.scontrol(&format!(
        "create reservation ReservationName=r Users={user} StartTime=now+1day Duration=60 Nodes=n5"
    ));
    let cases = [
        ("-t10", "Resources"),
        ("-t10", "Priority"),
        ("-t20 --array=1-3", "Priority"),
        ("--hold", "JobHeldUser"),
        ("--begin=now+1day", "BeginTime"),
        (&format!("--dependency=afterok:{running}"), "Dependency"),
        ("-p licensed -L solver -t10", "Licenses"),
        ("-p closed", "PartitionDown"),
        ("-p small -N2 -t5", "PartitionNodeLimit"),
        ("-p small -t20", "PartitionTimeLimit"),
        ("-p small --reservation=r -t5", "Reservation"),
        ("-p broken -w n6", "ReqNodeNotAvail"),
        ("-p array --array=1-3%1", "JobArrayTaskLimit"),
    ];
    cases.map(|(options, reason)| (cluster.sbatch(options), reason)).into()
}

fn assert_usual_reasons(config: Config) -> Cluster {
    let cluster = config.start();
    for (job, reason) in waiting_jobs(&cluster) {
        cluster.wait_job(job, &format!("waits for {reason}"), |job| job.reason().starts_with(reason));
    }
    cluster
}

#[test]
fn the_expected_reasons_are_those_of_the_stock_plugins() {
    assert!(assert_usual_reasons(stock(&config())).log().cycles().is_empty());
}

#[test]
fn reasons_are_the_usual_ones_beside_the_main_scheduler() {
    assert!(
        !assert_usual_reasons(config().set("SchedulerParameters", "sched_interval=1"))
            .log()
            .cycles()
            .is_empty()
    );
}

#[test]
fn reasons_are_the_usual_ones_without_the_main_scheduler() {
    assert_eq!(assert_usual_reasons(config().main_scheduler_off()).sdiag().main_cycles, 0);
}

#[test]
fn a_reason_follows_the_state_of_the_job_without_the_main_scheduler() {
    let cluster = config().main_scheduler_off().start();
    let running = occupy(&cluster, "-t60").id();
    let [first, second] = [(); 2].map(|()| cluster.sbatch("-t10"));
    let never = cluster.sbatch(&format!("--dependency=afterok:{running}"));
    cluster.wait_reason(second, "Priority");
    cluster.cancel(running);
    cluster.wait_started_by_us(first);
    cluster.wait_reason(second, "Resources");
    cluster.wait_reason(never, "DependencyNeverSatisfied");
}

#[test]
fn a_job_that_can_no_longer_run_anywhere_is_marked_as_under_the_stock_plugins() {
    let config = fifo_beside_main().emulated().nodes("big", "CPUs=4").nodes("little", "CPUs=1");
    let reason = |config: Config| {
        let cluster = config.start();
        occupy(&cluster, "-c4 -t60");
        let job = cluster.sbatch("-c4 -t10");
        cluster.wait_reason(job, "Resources");
        cluster.scontrol("update PartitionName=main Nodes=little");
        let job = cluster.wait_job(job, "has a new reason", |job| job.reason() != "Resources");
        (job.reason().to_owned(), job.priority() == 0)
    };
    assert_eq!(reason(config.clone().main_scheduler_off()), reason(stock(&config)));
}

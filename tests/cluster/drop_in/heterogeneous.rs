//! Heterogeneous jobs, which Slurm accepts only from a plugin named sched/backfill.

use std::time::Duration;

use testbed::{Cluster, Config, Job, JobId, Plugins};

use super::preemption::tiers;
use super::{emulated, started};
use crate::support::{
    assert_waiting, fifo, fifo_beside_main, occupy, reserve, start, start_drained, wait_reserved_after,
};

fn as_backfill(config: Config) -> Config {
    config.plugins(Plugins::AsBackfill).file("sleep.sh", "#!/bin/sh\nexec sleep 86400\n")
}

/// The components are separated by ` : `.
fn submit(cluster: &Cluster, components: &str) -> JobId {
    let printed = cluster.run("sbatch", &format!("--parsable --output=/dev/null {components} sleep.sh"));
    printed.trim().parse().expect("a job id")
}

#[track_caller]
fn wait_whole(cluster: &Cluster, leader: JobId) -> [Job; 2] {
    [leader, leader + 1].map(|component| cluster.job(cluster.wait_started_by_us(component).job))
}

#[test]
fn components_start_together_on_distinct_nodes_and_run() {
    let script = "#!/bin/sh\nsrun printenv SLURMD_NODENAME : printenv SLURMD_NODENAME >ran\n";
    let cluster = as_backfill(fifo()).nodes("n[1-2]", "CPUs=4").file("sleep.sh", script).start();
    let job = submit(&cluster, "-n1 : -n1");
    wait_whole(&cluster, job);
    cluster.wait_state(job, "COMPLETED");
    let ran = std::fs::read_to_string(cluster.path("ran")).unwrap();
    assert!(ran.contains("n1") && ran.contains("n2"), "{ran}");

    let mut srun = cluster.spawn("srun", "-n1 echo left : -n1 echo right");
    assert_eq!(srun.wait(Duration::from_secs(60)), 0, "{}", srun.output());
    assert!(srun.output().contains("left") && srun.output().contains("right"), "{}", srun.output());
}

#[test]
fn no_component_starts_until_all_can_and_all_are_reserved_for() {
    let cluster = as_backfill(emulated("c1", "CPUs=1").nodes("g1", "CPUs=1 Gres=gpu:1")).start();
    let holder = started(&cluster, "--gres=gpu:1 -t30");
    let job = submit(&cluster, "-t10 -n1 : -t10 --gres=gpu:1");
    wait_reserved_after(&cluster, job, &holder);
    let long = cluster.sbatch("-t600");
    assert_waiting(&cluster, &[job, job + 1, long]);
    cluster.cancel(start(&cluster, "-t5").job);
    cluster.cancel(holder.id());
    assert_eq!(wait_whole(&cluster, job).map(|component| component.nodes()), [["c1"], ["g1"]]);
}

#[test]
fn two_jobs_in_opposite_orders_do_not_deadlock() {
    let config = as_backfill(emulated("n[1-2]", "CPUs=1")).params("");
    let cluster = start_drained(config.partition("a", "Nodes=n1 Default=YES").partition("b", "Nodes=n2"));
    // A longer limit ranks higher, so each job leads in one partition.
    let jobs = ["-pa -t60 : -pb -t10", "-pa -t20 : -pb -t50"].map(|components| submit(&cluster, components));
    cluster.scontrol("update NodeName=ALL State=UNDRAIN");
    wait_whole(&cluster, jobs[1]);
    assert_waiting(&cluster, &[jobs[0], jobs[0] + 1]);
    cluster.cancel(jobs[1]);
    wait_whole(&cluster, jobs[0]);
}

#[test]
fn a_held_component_keeps_the_whole_job_back_and_nobody_else() {
    let cluster = start_drained(as_backfill(emulated("n[1-2]", "CPUs=1")));
    let job = submit(&cluster, "-t10 : -t10");
    cluster.scontrol(&format!("hold {job}+1"));
    cluster.scontrol("update NodeName=ALL State=UNDRAIN");
    let other = start(&cluster, "-N2 -t600").job;
    assert!(cluster.job(job).is_pending() && cluster.job(job + 1).is_pending());
    cluster.cancel(other);
    cluster.scontrol(&format!("release {job}+1"));
    wait_whole(&cluster, job);
}

#[test]
fn components_share_the_licences() {
    let cluster = as_backfill(emulated("n[1-3]", "CPUs=1")).set("Licenses", "solver:2").start();
    let holder = started(&cluster, "-L solver -t30");
    let job = submit(&cluster, "-L solver:2 -t10 : -t10");
    wait_reserved_after(&cluster, job, &holder);
    assert_waiting(&cluster, &[job, job + 1]);
    cluster.cancel(holder.id());
    wait_whole(&cluster, job);
}

#[test]
fn the_site_chooses_which_component_ranks_the_job() {
    let config =
        as_backfill(emulated("n[1-2]", "CPUs=1")).params("").add("SchedulerParameters", "bf_hetjob_prio=max");
    let cluster = start_drained(config);
    let jobs = ["-t60 : -t10", "-t20 : -t50"].map(|components| submit(&cluster, components));
    cluster.scontrol("update NodeName=ALL State=UNDRAIN");
    wait_whole(&cluster, jobs[0]);
}

#[test]
fn beside_the_main_scheduler_nothing_delays_a_heterogeneous_job() {
    let cluster = as_backfill(fifo_beside_main()).emulated().nodes("n[1-2]", "CPUs=1").start();
    let holder = occupy(&cluster, "-t30");
    let job = submit(&cluster, "-t10 : -t10");
    wait_reserved_after(&cluster, job, &holder);
    assert_waiting(&cluster, &[cluster.sbatch("-t600")]);
    cluster.cancel(holder.id());
    wait_whole(&cluster, job);
}

#[test]
fn a_heterogeneous_job_is_preempted_whole_or_not_at_all() {
    let cluster = tiers(as_backfill(emulated("n[1-2]", "CPUs=1")), "CANCEL", "").start();
    let exposed = submit(&cluster, "-t600 : -t600");
    wait_whole(&cluster, exposed);
    let urgent = start(&cluster, "-p high -t10").job;
    assert!(!cluster.job(exposed).is_running() && !cluster.job(exposed + 1).is_running());
    cluster.cancel(urgent);

    let sheltered = submit(&cluster, "-t600 : -t600 -p safe");
    wait_whole(&cluster, sheltered);
    assert_waiting(&cluster, &[reserve(&cluster, "-p high -t10")]);
    assert!(cluster.job(sheltered).is_running() && cluster.job(sheltered + 1).is_running());
}

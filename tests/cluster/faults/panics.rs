//! A panic is logged, releases the locks, restores the job, and stops nothing else.

use testbed::{Cluster, Plugins};

use super::{assert_schedules, fragile, next_saved_state};
use crate::support::{
    fifo, fifo_beside_main, occupy, priority, reserve, start, start_drained, wait_reserved_after,
};

/// A thread that panics a second time has survived the first.
#[track_caller]
fn panic_twice_at(cluster: &Cluster, stage: &str) {
    for _ in 0..2 {
        cluster.inject_until(&format!("panic {stage}"), &format!("injected fault at {stage}"));
    }
}

#[test]
fn the_next_cycle_runs() {
    let cluster = fragile("n1").start();
    for stage in ["cycle", "load", "snapshot", "publish"] {
        panic_twice_at(&cluster, stage);
        let job = cluster.sbatch("-t1");
        cluster.inject("");
        cluster.wait_started_by_us(job);
        cluster.cancel(job);
    }
    assert!(cluster.log().contains("recovered from a panic while scheduling"));
}

#[test]
fn a_repeat_offender_is_set_aside_and_the_rest_are_scheduled() {
    let cluster = fragile("n1").start();
    for stage in ["survey", "plan", "commit"] {
        cluster.pause_at("cycle");
        let [offender, next] = ["-t1"; 2].map(|options| cluster.sbatch(options));
        cluster
            .inject_until(&format!("panic {stage} {offender}"), &format!("setting JobId={offender} aside"));
        cluster.wait_started_by_us(next);
        assert!(cluster.job(offender).is_pending());
        cluster.cancel(next);
    }
}

#[test]
fn a_running_offender_is_set_aside_and_slurm_still_guards_its_nodes() {
    let cluster = fragile("n[1-2]").start();
    for stage in ["running", "timeline"] {
        let offender = start(&cluster, "-t10 -w n1").job;
        cluster
            .inject_until(&format!("panic {stage} {offender}"), &format!("setting JobId={offender} aside"));
        let next = start(&cluster, "-t1");
        assert_eq!(next.nodes, ["n2"]);
        [offender, next.job].into_iter().for_each(|job| cluster.cancel(job));
    }
}

#[test]
fn a_job_that_was_set_aside_counts_once_slurm_has_started_it() {
    let config = fifo_beside_main().nodes("n1", "CPUs=1").emulated().faulty();
    let cluster = config.add("SchedulerParameters", "sched_interval=1").start();
    let first = occupy(&cluster, "-t10").id();
    let offender = cluster.sbatch("-t60");
    cluster.inject_until(&format!("panic survey {offender}"), &format!("setting JobId={offender} aside"));
    cluster.cancel(first);
    let running = cluster.wait_running(offender);
    assert!(!cluster.started_by_us(offender));
    wait_reserved_after(&cluster, cluster.sbatch("-t1"), &running);
}

#[test]
fn a_job_is_put_back_as_it_was() {
    let cluster = fragile("n[1-2]").start();
    cluster.scontrol("update NodeName=n2 Weight=9");
    cluster.pause_at("cycle");
    let job = cluster.sbatch("-t10 --time-min=5");
    cluster.pause_at("commit");
    cluster.inject_until("panic commit\npause cycle", "paused at cycle");
    assert!(cluster.log().contains("injected fault at commit"));

    // The job was confined to n1 when the panic came.
    cluster.scontrol("update NodeName=n1 State=DRAIN Reason=test");
    cluster.inject("");
    assert_eq!(cluster.wait_started_by_us(job).nodes, ["n2"]);
    assert_eq!(cluster.job(job).get("TimeLimit"), "00:10:00");
}

#[test]
fn no_job_is_left_allocated_and_never_launched() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=1").plugins(Plugins::AsBackfill).faulty().start();
    cluster.inject("pause cycle");
    cluster.run("sbatch", "--hold --output=/dev/null --wrap='touch ran' -t1 : -t1");
    let [leader, partner] = [1, 2];
    cluster.scontrol(&format!("release {leader}"));
    cluster.inject(&format!("pause commit {partner}"));
    cluster.wait_log("paused at commit");
    cluster.inject_until(&format!("panic commit {partner}\npause cycle"), "injected fault at commit");
    assert!(cluster.job(leader).is_pending() && cluster.job(partner).is_pending());

    cluster.inject_until("panic launched", "injected fault at launched");
    cluster.wait_until("the script has run", || cluster.path("ran").exists());
}

#[test]
fn nobody_is_preempted_by_a_cycle_that_panics() {
    let cluster = fragile("n1")
        .set("PreemptType", "preempt/partition_prio")
        .set("PreemptMode", "CANCEL")
        .partition("low", "Nodes=ALL Default=YES PriorityTier=1")
        .partition("high", "Nodes=ALL PriorityTier=2")
        .start();
    let victim = start(&cluster, "-t60").job;
    cluster.inject("panic preempt");
    let offender = cluster.sbatch("-p high -t1");
    cluster.wait_log(&format!("setting JobId={offender} aside"));
    assert!(cluster.job(victim).is_running());
    cluster.inject("");
    start(&cluster, "-p high -t1");
}

#[test]
fn a_panic_in_a_hook_does_not_reach_slurmctld() {
    let cluster = fragile("n1").start();
    let first = start(&cluster, "-t10").job;
    cluster.inject("panic priority\npanic sprio");
    let job = reserve(&cluster, "-t1");
    assert!(!cluster.run("sprio", "--noheader -o %i").contains(&job.to_string()));
    assert!(["priority", "sprio"].iter().all(|hook| cluster.log().contains(&format!("fault at {hook}"))));

    cluster.inject("");
    assert_eq!(cluster.run("sprio", "--noheader -o %i").trim(), job.to_string());
    cluster.cancel(first);
    cluster.wait_started_by_us(job);
}

#[test]
fn the_other_threads_live_on() {
    let cluster = fragile("n[1-2]").faulty_from_start("panic accounting").start();
    cluster.wait_log("injected fault at accounting");
    start(&cluster, "-t10 -w n1");
    let [_, unreserved] = ["-t10 -w n1"; 2].map(|options| cluster.sbatch(options));
    for stage in ["keeper", "save", "estimates"] {
        cluster.inject_until(&format!("panic {stage}"), &format!("injected fault at {stage}"));
    }
    cluster.inject("");
    assert_schedules(&cluster);
    next_saved_state(&cluster);
    let last = cluster.sbatch("-t10 -w n1");
    cluster.wait_until("the new job has an estimate", || {
        cluster.job(last).start_time() > cluster.job(unreserved).start_time()
    });
}

#[test]
fn one_job_does_not_stop_the_refresh_of_the_others() {
    let config =
        fragile("n1").plugins(Plugins::OurPriority).params("res=0,history=1,queuetime=60,interval=1");
    let cluster = start_drained(config);
    let [offender, other] = ["-t1"; 2].map(|options| cluster.sbatch(options));
    cluster.inject_until(&format!("panic refresh {offender}"), "injected fault at refresh");
    let before = priority(&cluster, other);
    cluster.wait_until("the other job ages", || priority(&cluster, other) > before + 1);
}

//! Dependencies, begin times, deadlines, minimum times, requeues, preferences and overruns.

use testbed::Job;

use super::{emulated, started};
use crate::support::{assert_waiting, fifo, is_at_end_of, reserve, start};

#[test]
fn a_job_waits_for_its_dependency_and_blocks_nobody_meanwhile() {
    let cluster = emulated("n[1-2]", "CPUs=1").start();
    let first = start(&cluster, "-t10 -J chain").job;
    let after = cluster.sbatch(&format!("-N2 --dependency=afterany:{first}"));
    let single = cluster.sbatch("-J chain --dependency=singleton");
    cluster.wait_reason(after, "Dependency");
    cluster.wait_reason(single, "Dependency");
    let free = start(&cluster, "-t600");
    assert!(!free.backfilled);
    cluster.run("scancel", &format!("{} {first}", free.job));
    cluster.wait_started_by_us(after);
    cluster.cancel(after);
    cluster.wait_started_by_us(single);
}

#[test]
fn a_job_starts_at_its_begin_time_without_another_event() {
    let cluster = emulated("n1", "CPUs=1").params("interval=3600").start();
    let begin = cluster.now() + 3;
    let job = cluster.sbatch("--begin=now+3");
    cluster.wait_started_by_us(job);
    assert!(cluster.job(job).start_time() >= Some(begin));
}

#[test]
fn a_deadline_shortens_a_flexible_job_and_ends_a_hopeless_one() {
    let cluster = emulated("n1", "CPUs=1").start();
    let flexible = started(&cluster, "-t600 --time-min=10 --deadline=now+1hour");
    assert!(flexible.end_time() <= flexible.time("Deadline"), "{flexible:?}");
    assert!(flexible.get("TimeLimit") >= "00:58:00", "{flexible:?}");
    let hopeless = cluster.sbatch("-t1 --deadline=now+65");
    cluster.wait_state(hopeless, "DEADLINE");
}

#[test]
fn a_minimum_time_is_stretched_up_to_the_next_reservation() {
    let cluster = emulated("n[1-3]", "CPUs=1").start();
    start(&cluster, "-t60");
    let top = reserve(&cluster, "-N3 -t10");
    let too_long = cluster.sbatch("-t600 --time-min=90");
    let stretched = started(&cluster, "-t600 --time-min=5");
    let spare = cluster.reservation_of(top).unwrap().start - stretched.end_time().unwrap();
    assert!((0..=61).contains(&spare), "{spare} s are left before the reservation");
    assert_eq!(started(&cluster, "-t30 --time-min=5").get("TimeLimit"), "00:30:00");
    assert_waiting(&cluster, &[too_long]);
    assert_eq!(cluster.job(too_long).get("TimeLimit"), "10:00:00");
}

#[test]
fn a_soft_minimum_time_is_planned_with_but_not_enforced() {
    let cluster = emulated("n[1-2]", "CPUs=1").add("SchedulerParameters", "time_min_as_soft_limit").start();
    start(&cluster, "-t60");
    reserve(&cluster, "-N2 -t10");
    for deadline in ["", "--deadline=now+2days"] {
        let job = started(&cluster, &format!("-t600 --time-min=5 {deadline}"));
        assert_eq!(job.get("TimeLimit"), "10:00:00", "{deadline}");
        cluster.cancel(job.id());
    }
}

#[test]
fn a_requeued_job_starts_again_on_any_node() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=1").start();
    let first = start(&cluster, "--requeue");
    cluster.scontrol(&format!("update NodeName={} State=DRAIN Reason=test", first.nodes[0]));
    cluster.scontrol(&format!("requeue {}", first.job));
    cluster.wait_state(first.job, "PENDING");
    cluster.scontrol(&format!("update JobId={} StartTime=now", first.job));
    assert_ne!(cluster.wait_running(first.job).nodes(), first.nodes);
    assert_eq!(cluster.log().starts().len(), 2);
}

#[test]
fn a_preferred_feature_is_used_if_free_and_never_waited_for() {
    let cluster =
        emulated("slow[1-2]", "CPUs=1 Weight=1").nodes("fast1", "CPUs=1 Weight=9 Features=fast").start();
    let running =
        ["--prefer=fast -t60", "--prefer=fast -t10", "-t30"].map(|options| started(&cluster, options));
    assert_eq!([running[0].nodes(), running[1].nodes()], [["fast1"], ["slow1"]]);
    let waiting = reserve(&cluster, "--prefer=fast");
    assert_eq!(cluster.reservation_of(waiting).unwrap().nodes, ["slow1"]);
}

#[test]
fn a_job_in_two_partitions_is_expected_where_it_can_start_first() {
    let config =
        emulated("n[1-2]", "CPUs=1").partition("a", "Nodes=n1 Default=YES").partition("b", "Nodes=n2");
    let cluster = config.start();
    start(&cluster, "-pa -t600");
    let soon = started(&cluster, "-pb -t10");
    let either = cluster.sbatch("-pa,b -t10");
    let is_soon = |job: &Job| job.start_time().is_some_and(|time| is_at_end_of(time, &soon));
    cluster.wait_job(either, "is expected in the second partition", is_soon);
    cluster.cancel(soon.id());
    assert_eq!(cluster.wait_started_by_us(either).partition, "b");
    assert_eq!(cluster.job(either).get("Partition"), "b");
}

#[test]
fn top_keeps_its_nodes_while_a_job_overruns() {
    let mut cluster = emulated("n[1-2]", "CPUs=1").set("OverTimeLimit", "5").fake_time("+0").start();
    let late = start(&cluster, "-t10").job;
    let top = reserve(&cluster, "-N2 -t10");
    let long = cluster.sbatch("-t30");
    // Past the limit, and then past the overrun as well, since nothing ends a job on an emulated node.
    for clock in ["+12m", "+20m"] {
        cluster.set_fake_time(clock);
        assert_waiting(&cluster, &[top, long]);
        assert!(cluster.job(late).is_running());
    }
    cluster.cancel(late);
    cluster.wait_started_by_us(top);
}

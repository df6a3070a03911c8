//! The options of sched/backfill in `SchedulerParameters`.

use testbed::{Cluster, other_users};

use super::emulated;
use crate::support::{assert_waiting, reserve, settle, start};

/// One of eight cores is busy for an hour.
fn cluster(options: &str) -> Cluster {
    let cluster = emulated("n1", "CPUs=8").multi_user().add("SchedulerParameters", options).start();
    start(&cluster, "-t60");
    cluster
}

#[test]
fn limits_on_the_jobs_considered_for_backfill_are_kept() {
    for (option, spares_others) in [
        ("bf_max_job_user=2", true),
        ("bf_max_job_part=5,bf_max_job_user_part=2", true),
        ("bf_max_job_part=2", false),
    ] {
        let cluster = cluster(option);
        reserve(&cluster, "-n8 -t10");
        let second = cluster.sbatch("-n8 -t10");
        let third = cluster.sbatch("-t5");
        let strangers = cluster.sbatch_as(&other_users()[0], "-t5");
        assert_waiting(&cluster, &[third]);
        assert_eq!(cluster.started_by_us(strangers), spares_others, "{option}");
        cluster.cancel(second);
        assert!(cluster.wait_started_by_us(third).backfilled);
    }
}

#[test]
fn a_cycle_backfills_no_more_jobs_than_allowed() {
    let cluster = cluster("bf_max_job_start=2");
    reserve(&cluster, "-n8 -t10");
    let mark = cluster.log().end();
    cluster.sbatch("--array=1-5 -t5");
    cluster.wait_until("all have started", || cluster.log_since(mark).starts().len() == 5);
    settle(&cluster);
    assert_eq!(cluster.log_since(mark).cycles().iter().map(|cycle| cycle.started).max(), Some(2));
}

#[test]
fn a_job_that_is_too_young_or_too_low_reserves_nothing() {
    for option in ["bf_min_age_reserve=3600", "bf_min_prio_reserve=4000000000"] {
        let cluster = cluster(option);
        let top = cluster.sbatch("-n8 -t10");
        start(&cluster, "-t600");
        assert_eq!(cluster.reservation_of(top), None, "{option}");
    }
}

#[test]
fn a_job_reserves_once_it_is_old_enough() {
    let cluster = cluster("bf_min_age_reserve=2");
    let top = cluster.sbatch("-n8 -t10");
    cluster.wait_until("it reserves", || {
        settle(&cluster);
        cluster.reservation_of(top).is_some()
    });
    assert!(cluster.now() - cluster.job(top).time("SubmitTime").unwrap() >= 2);
}

#[test]
fn options_that_only_capped_the_work_are_named_once_and_cap_nothing() {
    let cluster = cluster("bf_max_job_test=1,bf_window=1,bf_interval=3600");
    reserve(&cluster, "-n8 -t10");
    cluster.sbatch("-n8 -t10");
    assert!(start(&cluster, "-t5").backfilled);
    let log = cluster.log();
    let notices: Vec<_> =
        log.lines_with("balanced").into_iter().filter(|line| line.contains("bf_max_job_test")).collect();
    assert!(notices.len() == 1 && notices[0].contains("bf_window"), "{notices:?}");
}

#[test]
fn an_array_reserves_for_no_more_tasks_than_allowed() {
    let config = emulated("n1", "CPUs=1").params("profile=fifo,reservation_depth=all");
    let cluster = config.add("SchedulerParameters", "bf_max_job_array_resv=3").start();
    start(&cluster, "-t60");
    reserve(&cluster, "--array=1-100 -t10");
    settle(&cluster);
    assert_eq!(cluster.log().cycles().last().map(|cycle| cycle.reserved), Some(3));
}

//! The cycle: which jobs get reservations, and which fill the gaps.

use std::time::{Duration, Instant};

use testbed::{Cluster, JobId};

use crate::support::{
    assert_waiting, fifo, occupy, reserve, settle, start, start_drained, undrain, wait_reserved_after,
};

/// Submits jobs so that one cycle meets them all.
fn submit_together<const N: usize>(cluster: &Cluster, requests: [&str; N]) -> [JobId; N] {
    cluster.scontrol("update PartitionName=main State=DOWN");
    let jobs = requests.map(|request| cluster.sbatch(request));
    cluster.scontrol("update PartitionName=main State=UP");
    jobs
}

#[test]
fn real_jobs_run_to_their_end_in_priority_order() {
    let cluster = start_drained(fifo().params("").nodes("n[1-2]", "CPUs=2"));
    let jobs = [1, 3, 2]
        .map(|minutes| cluster.sbatch(&format!("-N2 -n4 -t{minutes} --wrap='srun echo {minutes} >>order'")));
    undrain(&cluster);
    for job in jobs {
        cluster.wait_state(job, "COMPLETED");
        assert!(!cluster.wait_started_by_us(job).backfilled);
    }
    assert_eq!(std::fs::read_to_string(cluster.path("order")).unwrap().replace('\n', ""), "333322221111");
}

#[test]
fn a_submission_or_a_freed_node_wakes_the_cycle() {
    let cluster = fifo().params("interval=3600").nodes("n1", "CPUs=1").start();
    let began = Instant::now();
    let first = start(&cluster, "").job;
    let second = cluster.sbatch("");
    assert_waiting(&cluster, &[second]);
    cluster.cancel(first);
    cluster.wait_started_by_us(second);
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn one_licence_goes_to_one_of_two_candidates() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=1").set("Licenses", "solver:1").start();
    start(&cluster, "-t60");
    reserve(&cluster, "-N3 -t10");
    let [first, second] = submit_together(&cluster, ["-L solver -t5"; 2]);
    assert!(cluster.wait_started_by_us(first).backfilled);
    assert_waiting(&cluster, &[second]);
}

#[test]
fn a_job_behind_600_blocked_ones_starts_in_the_first_cycle_that_sees_it() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=1").start();
    start(&cluster, "-t60");
    let mut driver = cluster.driver();
    for index in 0..600 {
        driver.submit(&format!("nodes=2 minutes={}", 10 + index));
    }
    let mark = cluster.log().end();
    assert!(start(&cluster, "-t5").backfilled);
    let saw_it = || cluster.log_since(mark).cycles().into_iter().find(|cycle| cycle.jobs > 600);
    assert_eq!(cluster.wait_for("the cycle is logged", saw_it).started, 1);
}

#[test]
fn a_reservation_takes_only_the_cores_that_it_needs() {
    let cluster = fifo().nodes("n1", "CPUs=8").start();
    let running = occupy(&cluster, "-n6 -t10");
    let top = reserve(&cluster, "-n4 -t10");
    assert!(start(&cluster, "-n2 -t600").backfilled);
    settle(&cluster);
    wait_reserved_after(&cluster, top, &running);
}

#[test]
fn reservation_depth_decides_how_many_blocked_jobs_are_protected() {
    for (depth, reserved, allowed) in [("0", 0, 3), ("1", 1, 2), ("2", 2, 1), ("all", 3, 0)] {
        let config = fifo().params(&format!("profile=fifo,reservation_depth={depth}"));
        let cluster = config.nodes("n[1-3]", "CPUs=2").start();
        let on_each_node =
            |request: &str| [1, 2, 3].map(|node| cluster.sbatch(&format!("-N1 -w n{node} {request}")));
        for job in on_each_node("-n1 -t10") {
            cluster.wait_started_by_us(job);
        }
        let blocked = on_each_node("-n2 -t10");
        let long = on_each_node("-n1 -t60");
        assert_waiting(&cluster, &blocked);
        assert_waiting(&cluster, &long[..reserved]);
        assert!(
            blocked[..reserved].iter().all(|&job| cluster.reservation_of(job).is_some()),
            "depth {depth}"
        );
        assert_eq!(long.iter().filter(|&&job| cluster.started_by_us(job)).count(), allowed, "depth {depth}");
    }
}

#[test]
fn each_partition_has_its_own_reservations() {
    let config = fifo().partition("left", "Nodes=n1").partition("right", "Nodes=n2");
    let cluster = config.nodes("n[1-2]", "CPUs=2").start();
    for partition in ["left", "right"] {
        start(&cluster, &format!("-p {partition} -t10"));
        reserve(&cluster, &format!("-p {partition} -n2 -t10"));
        assert_waiting(&cluster, &[cluster.sbatch(&format!("-p {partition} -t60"))]);
    }
}

#[test]
fn each_backfill_order_picks_its_own_candidate() {
    let candidates = ["-n3 -t20", "-n3 -t5", "-n4 -t25"];
    for (order, chosen) in
        [("firstfit", Some(0)), ("shortest", Some(1)), ("bestfit", Some(2)), ("none", None)]
    {
        let cluster = fifo().params(&format!("profile=fifo,backfill={order}")).nodes("n1", "CPUs=8").start();
        start(&cluster, "-n4 -t30");
        reserve(&cluster, "-n8 -t10");
        let jobs = submit_together(&cluster, candidates);
        settle(&cluster);
        let started: Vec<_> = (0..3).filter(|&index| cluster.started_by_us(jobs[index])).collect();
        assert_eq!(started, Vec::from_iter(chosen), "{order}");
    }
}

#[test]
fn a_sticky_reservation_survives_being_overtaken_and_a_reconfigure() {
    for (policy, winner) in [("highest", 1), ("sticky", 0)] {
        let mut cluster =
            fifo().params(&format!("reservation_policy={policy}")).nodes("n1", "CPUs=2").start();
        let running = start(&cluster, "-t10").job;
        let first = reserve(&cluster, "-n2 -t10");
        let jobs = [first, cluster.sbatch("-n2 -t1000")];
        settle(&cluster);
        cluster.reconfigure(|config| config);
        cluster.cancel(running);
        cluster.wait_started_by_us(jobs[winner]);
        assert!(cluster.job(jobs[1 - winner]).is_pending(), "{policy}");
    }
}

#[test]
fn a_higher_tier_goes_first_whatever_the_priorities() {
    let config =
        fifo().partition("main", "Nodes=ALL Default=YES").partition("urgent", "Nodes=ALL PriorityTier=2");
    let cluster = config.params("").nodes("n1", "CPUs=2").start();
    let running = occupy(&cluster, "-t10");
    let large = reserve(&cluster, "-n2 -t1000");
    let urgent = reserve(&cluster, "-p urgent -n2 -t1");
    cluster.cancel(running.id());
    cluster.wait_started_by_us(urgent);
    assert!(cluster.job(large).is_pending());
}

#[test]
fn a_job_in_two_partitions_starts_once_in_the_one_with_room() {
    let config = fifo().partition("full", "Nodes=n1").partition("free", "Nodes=n2");
    let cluster = config.nodes("n[1-2]", "CPUs=1").start();
    start(&cluster, "-p full -t10");
    let started = start(&cluster, "-p full,free -t10");
    assert_eq!((started.partition.as_str(), &started.nodes[..]), ("free", &["n2".to_owned()][..]));
    settle(&cluster);
    assert_eq!(cluster.log().starts().len(), 2);
}

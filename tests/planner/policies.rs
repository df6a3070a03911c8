//! What each value of `backfill`, `reservation_depth` and `reservation_policy` does, and bypass counting.

use slurm_balanced::model::JobId;

use crate::ask::{Ask, MINUTE, cluster};
use crate::world::World;

/// Which of three candidates gets the four idle cores: the first, the shortest or the largest.
fn backfilled(params: &str) -> Vec<usize> {
    let mut world = World::new(cluster(1, 8), params);
    world.run(Ask::cpus(4));
    world.submit(Ask::cpus(8));
    let asks = [Ask::cpus(3).minutes(30), Ask::cpus(2).minutes(5), Ask::cpus(4).minutes(20)];
    let jobs = asks.map(|ask| world.submit(ask));
    let started = world.cycle();
    assert!(started.iter().all(|&job| world.start_of(job).unwrap().backfill));
    (0..3).filter(|&index| started.contains(&jobs[index])).collect()
}

#[test]
fn backfill_names_the_order_of_candidates() {
    assert_eq!(backfilled("backfill=firstfit"), [0]);
    assert_eq!(backfilled("backfill=shortest"), [1]);
    assert_eq!(backfilled("backfill=bestfit"), [2]);
    assert_eq!(backfilled("backfill=none"), [0; 0]);
}

#[test]
fn without_backfill_a_blocked_job_closes_only_the_nodes_that_it_could_use() {
    let mut world = World::new(cluster(2, 8), "backfill=none");
    world.run(Ask::cpus(4).on(&[0]));
    world.submit(Ask::nodes(1).on(&[0]));
    let elsewhere = world.submit(Ask::cpus(1).partition(1).minutes(1));
    assert_eq!(world.cycle(), [elsewhere]);
    assert_eq!(world.nodes_of(elsewhere), [1]);
}

#[test]
fn depth_counts_reservations_in_each_partition() {
    for (depth, each) in [("0", 0), ("1", 1), ("2", 2), ("all", 3)] {
        let mut world = World::new(cluster(2, 8), &format!("reservation_depth={depth}"));
        world.run(Ask::nodes(2));
        let ask = |node: usize| Ask::nodes(1).on(&[node]).partition(node as u32);
        let jobs = [0, 1, 0, 1, 0, 1].map(|node| world.submit(ask(node)));
        world.cycle();
        assert_eq!(world.reserved(), jobs[..2 * each], "depth {depth}");
        assert_eq!(world.plan.heads, [jobs[0].0, jobs[1].0]);
    }
}

#[test]
fn a_higher_tier_goes_first_whatever_the_priorities() {
    let mut world = World::new(cluster(1, 8), "");
    world.submit(Ask::nodes(1).priority(1e9));
    let urgent = world.submit(Ask::nodes(1).partition(1).with(|ask| ask.job.tier = 1));
    assert_eq!(world.cycle(), [urgent]);
}

/// A job with the reservation, and a higher one that arrives later.
fn overtaken(policy: &str, first: Ask) -> (World, JobId, JobId) {
    let mut world = World::new(cluster(2, 8), &format!("reservation_policy={policy}"));
    world.run(Ask::nodes(1).minutes(10));
    let holder = world.submit(first);
    world.cycle();
    let higher = world.submit(Ask::nodes(2).priority(100.0));
    world.run_until(200);
    (world, holder, higher)
}

#[test]
fn only_a_sticky_reservation_survives_being_overtaken() {
    let (world, holder, higher) = overtaken("highest", Ask::nodes(2));
    assert_eq!([higher, holder].map(|job| world.started_at(job)), [Some(10 * MINUTE), Some(70 * MINUTE)]);
    let (world, holder, higher) = overtaken("sticky", Ask::nodes(2));
    assert_eq!([holder, higher].map(|job| world.started_at(job)), [Some(10 * MINUTE), Some(70 * MINUTE)]);
}

#[test]
fn a_sticky_reservation_serves_one_task_and_not_the_whole_array() {
    let (world, array, higher) = overtaken("sticky", Ask::nodes(2).array(1000));
    assert_eq!([array, higher].map(|job| world.started_at(job)), [Some(10 * MINUTE), Some(70 * MINUTE)]);
}

#[test]
fn an_array_starts_what_fits_and_reserves_up_to_its_depth() {
    let mut world = World::new(cluster(3, 8), "reservation_depth=all");
    world.planner.policy.array_depth = 2;
    let array = world.submit(Ask::nodes(1).array(100_000));
    let next = world.submit(Ask::nodes(1));
    assert_eq!(world.cycle(), [array; 3]);
    assert_eq!(world.reserved(), [array, array, next]);
    assert_eq!(world.queue.iter().next().unwrap().0.count, 99_997);
}

#[test]
fn a_job_that_starts_in_its_second_partition_gives_up_its_reservation() {
    let mut world = World::new(cluster(3, 8), "");
    world.run(Ask::nodes(1).on(&[0]).minutes(10));
    let either = world.submit_any_of(vec![Ask::nodes(2).on(&[0, 1]), Ask::nodes(2).on(&[1, 2]).partition(1)]);
    assert_eq!(world.cycle(), [either]);
    assert_eq!((world.nodes_of(either), world.reserved()), (vec![1, 2], vec![]));
    assert!(world.queue.is_empty());
}

#[test]
fn a_job_reserves_in_its_second_partition_only_if_that_is_sooner() {
    for (minutes, reservations) in [([60, 10], 2), ([10, 60], 1)] {
        let mut world = World::new(cluster(2, 8), "");
        let way = |node: usize| Ask::nodes(1).on(&[node]).partition(node as u32);
        world.run(way(0).minutes(minutes[0]));
        world.run(way(1).minutes(minutes[1]));
        let either = world.submit_any_of(vec![way(0), way(1)]);
        world.cycle();
        assert_eq!((world.reserved(), world.plan.wake), (vec![either; reservations], 10 * MINUTE));
    }
}

#[test]
fn the_limit_on_backfill_starts_holds_for_one_cycle() {
    let mut world = World::new(cluster(1, 8), "reservation_depth=all");
    world.planner.policy.max_backfill_starts = 2;
    world.run(Ask::cpus(4));
    world.submit(Ask::cpus(8));
    let small = [(); 3].map(|()| world.submit(Ask::cpus(1).minutes(5)));
    assert_eq!(world.cycle(), small[..2]);
    assert_eq!(world.plan.unplaceable, [0; 0]);
    assert_eq!(world.cycle(), small[2..]);
}

#[test]
fn a_job_is_bypassed_once_a_cycle_and_only_on_nodes_that_it_could_use() {
    let mut world = World::new(cluster(2, 8), "");
    world.run(Ask::cpus(4).on(&[0]));
    world.run(Ask::nodes(1).on(&[1]));
    let passed = world.submit(Ask::nodes(2));
    let _elsewhere = world.submit(Ask::nodes(1).on(&[1]));
    let small = [(); 2].map(|()| world.submit(Ask::cpus(1).minutes(5)));
    let _below = world.submit(Ask::nodes(2));
    assert_eq!(world.cycle(), small);
    assert_eq!(world.plan.bypassed, [passed.0]);
    world.cycle();
    assert_eq!(world.plan.bypassed, [0; 0]);
}

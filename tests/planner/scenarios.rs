//! Small cases with a known right answer, most of them symptoms that users have reported of
//! batch schedulers. "Top" is the highest-ranked pending job.

use slurm_balanced::model::{Allocation, CPUS, Cluster, FIRST_GRES, NodeId, Resources};
use slurm_balanced::plan::Span;

use crate::ask::{Ask, MINUTE, cluster};
use crate::world::World;

#[test]
fn a_stream_of_small_jobs_does_not_delay_a_wide_one() {
    let mut world = World::new(cluster(4, 8), "");
    for minutes in [10, 20, 30, 40] {
        world.run(Ask::nodes(1).minutes(minutes));
    }
    let top = world.submit(Ask::nodes(4));
    for minute in (5..=45).step_by(5) {
        world.submit(Ask::nodes(1));
        world.run_until(minute);
    }
    assert_eq!(world.started_at(top), Some(40 * MINUTE));
}

#[test]
fn a_free_licence_is_kept_for_top() {
    let mut world = World::new(Cluster { licences: vec![2], ..cluster(4, 8) }, "");
    world.run(Ask::cpus(1).licences(1).minutes(10));
    let top = world.submit(Ask::cpus(1).licences(2));
    world.submit(Ask::cpus(1).licences(1));
    let short = world.submit(Ask::cpus(1).licences(1).minutes(10));
    assert_eq!(world.cycle(), [short]);
    world.run_until(10);
    assert_eq!(world.started_at(top), Some(10 * MINUTE));
}

#[test]
fn one_licence_serves_one_of_two_backfill_candidates() {
    let mut world = World::new(Cluster { licences: vec![1], ..cluster(3, 8) }, "");
    world.run(Ask::nodes(1));
    world.submit(Ask::nodes(3));
    let [first, _] = [(); 2].map(|()| world.submit(Ask::cpus(1).licences(1).minutes(5)));
    assert_eq!(world.cycle(), [first]);
}

#[test]
fn a_job_behind_600_blocked_ones_starts_and_few_are_tested() {
    let mut world = World::new(cluster(8, 8), "");
    world.run(Ask::nodes(7));
    for index in 0..600 {
        world.submit(Ask::nodes(2 + index % 7).minutes(60 + i64::from(index)));
    }
    let last = world.submit(Ask::cpus(1).minutes(5));
    assert_eq!(world.cycle(), [last]);
    assert!(world.plan.tested <= 3, "{} tests", world.plan.tested);
}

#[test]
fn a_reservation_takes_only_the_cores_that_it_needs() {
    for ask in [Ask::cpus, Ask::tasks] {
        let mut world = World::new(cluster(1, 8), "");
        world.run(ask(6).minutes(10));
        let top = world.submit(ask(4));
        let long = world.submit(ask(2).minutes(600));
        assert_eq!(world.cycle(), [long]);
        assert_eq!(world.reservation(top), Some((10 * MINUTE, vec![0])));
    }
}

#[test]
fn a_node_that_comes_back_goes_to_top() {
    let mut machine = cluster(2, 8);
    machine.nodes[1].up = false;
    let mut world = World::new(machine, "");
    world.run(Ask::nodes(1));
    let top = world.submit(Ask::nodes(1));
    world.submit(Ask::cpus(1).minutes(1));
    assert_eq!(world.cycle(), []);
    world.host.cluster.nodes[1].up = true;
    world.rebuild();
    assert_eq!(world.cycle(), [top]);
}

#[test]
fn top_is_not_planned_on_a_node_that_is_stuck_completing() {
    let mut world = World::new(cluster(2, 8), "");
    world.run(Ask::nodes(1).on(&[0]).minutes(1));
    world.run(Ask::nodes(1).minutes(5));
    world.host.cluster.nodes[0].doubtful = true;
    let top = world.submit(Ask::nodes(1));
    world.cycle();
    assert_eq!(world.reservation(top), Some((5 * MINUTE, vec![1])));
}

#[test]
fn a_node_kept_for_one_user_is_planned_for_another_when_that_user_leaves() {
    let mut world = World::new(Cluster { tenancy: true, ..cluster(1, 8) }, "");
    world.run(Ask::cpus(1).user(1).minutes(10).with(|ask| ask.job.tenant.sole_user = true));
    let other = world.submit(Ask::cpus(1).user(2));
    let same = world.submit(Ask::cpus(1).user(1));
    assert_eq!(world.cycle(), [same]);
    assert_eq!(world.reservation(other), Some((10 * MINUTE, vec![0])));
}

#[test]
fn heterogeneous_jobs_in_opposite_orders_do_not_deadlock() {
    let mut world = World::new(cluster(2, 8), "");
    let half = |node: usize| Ask::nodes(1).on(&[node]).partition(node as u32);
    let first = world.submit(half(0).and(half(1)));
    let second = world.submit(half(1).and(half(0)));
    assert_eq!(world.cycle(), [first]);
    assert_eq!(world.host.running.len(), 2);
    world.run_until(60);
    assert_eq!(world.started_at(second), Some(60 * MINUTE));
}

#[test]
fn a_component_leaves_the_only_node_that_suits_its_partner() {
    let mut machine = cluster(2, 8);
    machine.nodes[0].hardware.capacity[FIRST_GRES] = 1;
    machine.nodes[1].weight = 2;
    let mut world = World::new(machine, "");
    let job = world.run(Ask::cpus(4).and(Ask::gpus(1)));
    assert_eq!(world.nodes_of(job), [1]);
}

#[test]
fn a_job_over_a_limit_reserves_nothing() {
    let mut world = World::new(cluster(2, 8), "");
    world.run(Ask::nodes(1));
    let top = world.submit(Ask::nodes(2));
    let other = world.submit(Ask::nodes(1).minutes(600));
    world.host.script.over_limit.push(top);
    assert_eq!(world.cycle(), [other]);
    assert_eq!((world.reserved(), &world.plan.declined[..]), (vec![], &[top.0][..]));
}

#[test]
fn priorities_that_differ_by_less_than_one_keep_their_order() {
    let mut world = World::new(cluster(1, 8), "");
    world.submit(Ask::nodes(1).priority(0.2));
    let higher = world.submit(Ask::nodes(1).priority(0.8));
    assert_eq!(world.cycle(), [higher]);
}

#[test]
fn single_gpu_jobs_share_a_node() {
    let mut machine = cluster(2, 8);
    machine.nodes.iter_mut().for_each(|node| node.hardware.capacity[FIRST_GRES] = 4);
    let mut world = World::new(machine, "");
    let jobs = [1, 1, 4].map(|gpus| world.submit(Ask::gpus(gpus)));
    assert_eq!(world.cycle(), jobs);
    assert_eq!(world.nodes_of(jobs[0]), world.nodes_of(jobs[1]));
}

#[test]
fn a_job_that_needs_a_down_node_leaves_the_reservation_to_the_next() {
    let mut machine = cluster(3, 8);
    machine.nodes[2].up = false;
    let mut world = World::new(machine, "");
    world.run(Ask::nodes(1));
    let [named, too_wide, next] =
        [Ask::nodes(1).requiring(2), Ask::nodes(3), Ask::nodes(2)].map(|ask| world.submit(ask));
    world.cycle();
    assert_eq!(world.reserved(), [next]);
    assert_eq!(world.plan.unplaceable, [named.0, too_wide.0]);
}

#[test]
fn top_keeps_its_nodes_while_a_job_overruns() {
    let mut world = World::new(cluster(2, 8), "");
    let late = world.run(Ask::nodes(1).minutes(10));
    let top = world.submit(Ask::nodes(2));
    world.submit(Ask::nodes(1).minutes(20));
    for minute in 9..15 {
        world.jump_to(minute * MINUTE);
        world.change(late, |job| job.end = (minute + 1) * MINUTE + 1);
        assert_eq!(world.cycle(), []);
    }
    world.jump_to(15 * MINUTE + 1);
    assert_eq!(world.cycle(), [top]);
}

#[test]
fn jobs_fit_around_a_hold_and_wake_the_planner_when_it_ends() {
    let mut world = World::new(cluster(1, 8), "");
    let allocation = Allocation::on([(NodeId(0), Resources::cpus(8))]);
    let hold = world.hold(Span { allocation, start: 30 * MINUTE, end: 90 * MINUTE });
    let long = world.submit(Ask::cpus(1));
    let stretched = world.submit(Ask::cpus(1).with(|ask| ask.job.min_limit = 5 * MINUTE));
    let inside = world.submit(Ask::cpus(1).inside(hold));
    assert_eq!(world.cycle(), [stretched, inside]);
    assert_eq!(world.start_of(stretched).unwrap().parts[0].limit, 30 * MINUTE);
    world.run_until(100);
    assert_eq!(world.started_at(long), Some(90 * MINUTE));
}

#[test]
fn an_idle_cluster_is_filled_lightest_and_tightest_first() {
    let mut machine = cluster(200, 8);
    machine.nodes[130..].iter_mut().for_each(|node| node.weight = 0);
    machine.nodes[190..].iter_mut().for_each(|node| node.hardware.capacity[CPUS] = 4);
    let mut world = World::new(machine, "");
    let jobs = [Ask::cpus(3), Ask::cpus(1), Ask::tasks(20), Ask::nodes(67)].map(|ask| world.run(ask));
    assert_eq!(
        [0, 1, 2].map(|index| world.nodes_of(jobs[index])),
        [vec![190], vec![190], vec![130, 131, 191]]
    );
    assert_eq!(world.nodes_of(jobs[3])[..2], [0, 132]);
}

#[test]
fn a_node_range_takes_what_is_free_but_reserves_its_minimum() {
    let mut world = World::new(cluster(3, 8), "");
    let first = world.run(Ask::nodes(2).up_to_nodes(4));
    assert_eq!(world.nodes_of(first), [0, 1, 2]);
    let second = world.submit(Ask::nodes(2).up_to_nodes(4));
    world.cycle();
    assert_eq!(world.reservation(second), Some((60 * MINUTE, vec![0, 1])));
}

#[test]
fn a_job_that_slurm_could_spread_onto_reserved_cores_waits_quietly() {
    let mut world = World::new(cluster(2, 8), "reservation_depth=2");
    world.run(Ask::cpus(4).on(&[0]).minutes(10));
    let top = world.submit(Ask::cpus(6).on(&[0]));
    // Eight tasks here and two there would do, but Slurm may as well choose six and four.
    world.submit(Ask::tasks(10));
    assert_eq!(world.cycle(), []);
    assert_eq!(world.plan.wake, 10 * MINUTE);
    world.run_until(10);
    assert_eq!(world.started_at(top), Some(10 * MINUTE));
}

//! The host has the last word, and the planner learns from it.

use slurm_balanced::model::{Allocation, NodeId, NodeSet, Precision, Resources, Running, Tenant};
use slurm_balanced::plan::{Outcome, Probe};

use crate::ask::{Ask, MINUTE, cluster};
use crate::world::World;

fn node_set(size: usize, node: usize) -> NodeSet {
    let mut set = NodeSet::with_capacity(size);
    set.insert(node);
    set
}

#[test]
fn a_refused_start_is_offered_once_more_with_a_choice_of_nodes() {
    let mut world = World::new(cluster(3, 8), "");
    let job = world.submit(Ask::nodes(1));
    world.host.script.answers.insert(job, [Outcome::NoRoom].into());
    assert_eq!(world.cycle(), [job]);
    let choices = world.host.script.offered.iter().map(|(_, offer)| offer.leeway.as_ref());
    assert_eq!(choices.map(|nodes| nodes.map(|set| set.count_ones(..))).collect::<Vec<_>>(), [None, Some(3)]);
}

#[test]
fn a_job_that_the_host_will_not_start_keeps_no_nodes_idle() {
    for answer in [Outcome::NoRoom, Outcome::Declined] {
        let mut world = World::new(cluster(1, 8), "");
        let refused = world.submit(Ask::nodes(1));
        let next = world.submit(Ask::cpus(8));
        world.host.script.answers.insert(refused, [answer].into());
        assert_eq!(world.cycle(), [next]);
        assert_eq!(world.reserved(), []);
        assert!(world.plan.wake > 1, "no hot loop");
    }
}

#[test]
fn a_stale_picture_ends_the_cycle_and_asks_for_another() {
    let mut world = World::new(cluster(2, 8), "");
    let jobs = [(); 2].map(|()| world.submit(Ask::nodes(1)));
    world.host.script.answers.insert(jobs[0], [Outcome::Stale].into());
    assert_eq!((world.cycle(), world.plan.wake), (vec![], 0));
    assert_eq!(world.cycle(), jobs);
}

#[test]
fn later_decisions_see_what_the_host_really_allocated() {
    let mut world = World::new(cluster(2, 8), "");
    let [first, second] = [(); 2].map(|()| world.submit(Ask::cpus(1)));
    let allocation = Allocation::on([(NodeId(0), Resources::cpus(8))]);
    let tenant = Tenant::default();
    let greedy = Running { id: first, allocation, start: 0, end: MINUTE, tenant, preemptible: None };
    world.host.script.answers.insert(first, [Outcome::Started([greedy].into())].into());
    world.cycle();
    assert_eq!(world.nodes_of(second), [1]);
}

#[test]
fn a_job_that_only_the_host_can_place_reserves_where_the_host_says() {
    let mut world = World::new(cluster(2, 8), "");
    world.run(Ask::cpus(4).on(&[1]).minutes(30));
    let opaque = world.submit(Ask::cpus(1).precision(Precision::Opaque(1)));
    world.submit(Ask::cpus(1).on(&[1]));
    let short = world.submit(Ask::cpus(1).on(&[1]).minutes(30));
    world.host.script.answers.insert(opaque, [Outcome::NoRoom].into());
    world.host.script.probe = Some(Probe::At(30 * MINUTE, node_set(2, 1)));
    assert_eq!(world.cycle(), [short]);
    assert_eq!(world.reservation(opaque), Some((30 * MINUTE, vec![1])));
}

#[test]
fn once_a_topology_has_refused_our_nodes_the_host_chooses_those_to_reserve() {
    let mut world = World::new(cluster(4, 8), "");
    world.run(Ask::nodes(1).on(&[0]).minutes(600));
    world.run(Ask::nodes(1).on(&[2]).minutes(30));
    let wide = world.submit(Ask::nodes(2).precision(Precision::HostPicksNodes));
    world.host.script.answers.insert(wide, [Outcome::NoRoom].into());
    world.host.script.probe = Some(Probe::At(30 * MINUTE, &node_set(4, 2) | &node_set(4, 3)));
    world.run(Ask::nodes(1).on(&[1]).minutes(10));
    world.cycle();
    assert_eq!(world.reservation(wide), Some((30 * MINUTE, vec![2, 3])));
}

#[test]
fn the_host_may_choose_only_among_nodes_that_nobody_has_reserved() {
    let mut world = World::new(cluster(3, 8), "");
    world.run(Ask::nodes(1).on(&[0]).minutes(10));
    world.submit(Ask::nodes(2).on(&[0, 1]));
    let job = world.run(Ask::nodes(1).precision(Precision::HostPicksNodes));
    assert_eq!(world.start_of(job).unwrap().parts[0].leeway, Some(node_set(3, 2)));
}

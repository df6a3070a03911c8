//! Who is preempted, and when.

use fixedbitset::FixedBitSet;
use slurm_balanced::model::{ClassId, Cluster, Frees, MEMORY, Precision, PreemptionClass};
use slurm_balanced::plan::Outcome;

use crate::ask::{Ask, MINUTE, cluster};
use crate::world::World;

const LOW: ClassId = ClassId(1);
const HIGH: ClassId = ClassId(2);

/// Jobs of class 0 neither preempt nor are preempted.
fn world(nodes: usize, change: impl FnOnce(&mut PreemptionClass)) -> World {
    let mut low = PreemptionClass { frees: Some(Frees::NodesAndLicences), ..PreemptionClass::default() };
    change(&mut low);
    let high = PreemptionClass { beats: FixedBitSet::from_iter([LOW.index()]), ..PreemptionClass::default() };
    let classes = vec![PreemptionClass::default(), low, high];
    World::new(Cluster { classes, licences: vec![1], ..cluster(nodes, 8) }, "")
}

#[test]
fn the_victim_is_the_one_that_loses_least_work() {
    let mut world = world(3, |_| {});
    world.run(Ask::nodes(1).class(LOW));
    world.jump_to(10 * MINUTE);
    let young = world.run(Ask::nodes(1).class(LOW));
    world.jump_to(15 * MINUTE);
    world.run(Ask::nodes(1));
    let urgent = world.submit(Ask::nodes(1).class(HIGH));
    world.run_until(16);
    assert_eq!(world.victims(), [young]);
    assert_eq!(world.started_at(urgent), Some(15 * MINUTE + 1));
}

#[test]
fn no_more_jobs_go_than_the_preemptor_needs() {
    let mut world = world(1, |_| {});
    let jobs = [4, 2, 1, 1].map(|cpus| world.run(Ask::cpus(cpus).class(LOW)));
    world.jump_to(MINUTE);
    world.submit(Ask::cpus(2).class(HIGH));
    world.run_until(2);
    assert_eq!(world.victims(), jobs[2..]);
}

#[test]
fn a_victim_has_its_grace_time_and_nobody_else_takes_its_place() {
    let mut world = world(1, |low| low.grace = 5 * MINUTE);
    let victim = world.run(Ask::cpus(6).class(LOW));
    let urgent = world.submit(Ask::nodes(1).class(HIGH));
    let other = world.submit(Ask::cpus(2));
    world.run_until(1);
    world.run_until(6);
    assert_eq!(world.victims(), [victim]);
    assert_eq!((world.started_at(urgent), world.started_at(other)), (Some(5 * MINUTE), None));
}

#[test]
fn a_victim_is_safe_for_its_exempt_time() {
    let mut world = world(1, |low| low.exempt = 20 * MINUTE);
    world.run(Ask::nodes(1).class(LOW));
    let urgent = world.submit(Ask::nodes(1).class(HIGH));
    world.run_until(30);
    assert_eq!(world.host.told[0].at, 20 * MINUTE + 1);
    assert_eq!(world.started_at(urgent), Some(20 * MINUTE + 2));
}

#[test]
fn preemptible_jobs_use_reserved_nodes_until_they_are_needed() {
    let mut world = world(2, |low| low.grace = 2 * MINUTE);
    world.run(Ask::nodes(1).minutes(30));
    let wide = world.submit(Ask::nodes(2).class(HIGH));
    world.submit(Ask::nodes(1));
    let filler = world.submit(Ask::nodes(1).class(LOW));
    assert_eq!(world.cycle(), [filler]);
    assert_eq!(world.plan.wake, 28 * MINUTE);
    world.run_until(30);
    assert_eq!((world.victims(), world.host.told[0].at), (vec![filler], 28 * MINUTE));
    assert_eq!(world.started_at(wide), Some(30 * MINUTE));
}

#[test]
fn reserved_nodes_are_closed_to_a_job_that_could_not_be_removed_in_time() {
    let wide = || Ask::nodes(2).class(HIGH);
    let joint = Ask::nodes(1).class(HIGH).and(Ask::nodes(1).class(HIGH));
    for (exempt, wide) in [(40, wide()), (0, joint), (0, Ask::nodes(2))] {
        let mut world = world(2, |low| low.exempt = exempt * MINUTE);
        world.run(Ask::nodes(1).minutes(30));
        world.submit(wide);
        world.submit(Ask::nodes(1).class(LOW));
        assert_eq!(world.cycle(), []);
    }
}

#[test]
fn nobody_is_preempted_for_a_start_that_cannot_happen_yet() {
    let mut world = world(2, |_| {});
    world.run(Ask::cpus(1).licences(1).minutes(30));
    world.run(Ask::nodes(1).class(LOW));
    let unlicensed = world.submit(Ask::nodes(1).class(HIGH).licences(1));
    let over_limit = world.submit(Ask::nodes(1).class(HIGH));
    world.host.script.over_limit.push(over_limit);
    world.run_until(30);
    assert_eq!((world.victims(), world.started_at(unlicensed)), (vec![], Some(30 * MINUTE)));
}

#[test]
fn a_job_that_has_preempted_does_not_start_in_another_partition() {
    let mut world = world(2, |_| {});
    let victim = world.run(Ask::nodes(1).on(&[0]).class(LOW));
    let way = |node: usize| Ask::nodes(1).class(HIGH).on(&[node]).partition(node as u32);
    let either = world.submit_any_of(vec![way(0), way(1)]);
    world.run_until(1);
    assert_eq!((world.victims(), world.nodes_of(either)), (vec![victim], vec![0]));
}

#[test]
fn a_job_that_must_wait_in_one_partition_preempts_in_the_other() {
    let mut world = world(2, |low| low.grace = MINUTE);
    world.run(Ask::nodes(1).on(&[0]));
    let victim = world.run(Ask::nodes(1).class(LOW));
    let way = |node: usize| Ask::nodes(1).class(HIGH).on(&[node]).partition(node as u32);
    let either = world.submit_any_of(vec![way(0), way(1)]);
    world.run_until(2);
    assert_eq!((world.victims(), world.started_at(either)), (vec![victim], Some(MINUTE)));
}

#[test]
fn nobody_is_preempted_to_gain_less_than_a_victim_takes_to_die() {
    let mut world = world(1, |_| {});
    world.host.cluster.patience = 2 * MINUTE;
    world.run(Ask::nodes(1).class(LOW).minutes(1));
    let urgent = world.submit(Ask::nodes(1).class(HIGH));
    world.run_until(1);
    assert_eq!((world.victims(), world.started_at(urgent)), (vec![], Some(MINUTE)));
}

#[test]
fn a_licence_is_taken_only_from_victims_that_give_it_back() {
    for (frees, victims) in [(Frees::NodesAndLicences, 1), (Frees::Nodes, 0)] {
        let mut world = world(2, |low| low.frees = Some(frees));
        world.run(Ask::cpus(1).class(LOW).licences(1));
        world.submit(Ask::cpus(1).class(HIGH).licences(1));
        world.cycle();
        assert_eq!(world.victims().len(), victims, "{frees:?}");
    }
}

#[test]
fn a_suspended_victim_keeps_its_memory() {
    for (memory, victims) in [(2000, 1), (3000, 0)] {
        let mut world = world(1, |low| low.frees = Some(Frees::Cpus));
        world.run(Ask::cpus(8).class(LOW).with(|ask| ask.request.per_node[MEMORY] = 6000));
        world.submit(Ask::cpus(8).class(HIGH).with(|ask| ask.request.per_node[MEMORY] = memory));
        world.cycle();
        assert_eq!(world.victims().len(), victims, "{memory} MB");
    }
}

#[test]
fn a_preemption_that_the_host_refuses_becomes_a_plain_reservation() {
    let mut world = world(1, |_| {});
    world.run(Ask::nodes(1).class(LOW));
    let urgent = world.submit(Ask::nodes(1).class(HIGH));
    world.host.script.answers.insert(urgent, [Outcome::NoRoom].into());
    world.cycle();
    assert_eq!(world.reservation(urgent), Some((60 * MINUTE, vec![0])));
}

#[test]
fn the_host_may_choose_the_victims_of_a_job_that_we_cannot_model_but_not_on_reserved_nodes() {
    let mut world = world(3, |_| {});
    world.run(Ask::nodes(1).on(&[0]).minutes(10));
    world.run(Ask::nodes(1).on(&[2]).class(LOW));
    world.submit(Ask::nodes(2).on(&[0, 1]));
    let opaque = world.submit(Ask::nodes(1).class(HIGH).precision(Precision::Opaque(1)));
    world.host.script.answers.insert(opaque, [Outcome::NoRoom, Outcome::NoRoom].into());
    world.cycle();
    let (job, offer) = world.host.script.offered.last().unwrap();
    assert_eq!((*job, offer.leeway.as_ref().unwrap().ones().collect()), (opaque, vec![2]));
}

//! What holds for every cluster, queue and policy. `PLANNER_CASES` sets how many seeds are tried.

use std::panic::{AssertUnwindSafe, catch_unwind};

use slurm_balanced::model::{JobId, NEVER, Tenant, Time};

use crate::ask::{Ask, MINUTE};
use crate::brute_force::{Model, Owner, Question};
use crate::random::Maker;
use crate::referee::{Tally, checked_cycle};
use crate::world::World;

/// Gives the number of seeds.
fn for_each_seed(mut case: impl FnMut(u64)) -> u32 {
    let count = std::env::var("PLANNER_CASES").map_or(600, |count| count.parse().expect("a number"));
    for seed in 0..count {
        assert!(catch_unwind(AssertUnwindSafe(|| case(seed.into()))).is_ok(), "seed {seed}");
    }
    count
}

fn submit_some(maker: &mut Maker, world: &mut World) {
    (0..maker.random.range(1..=8)).for_each(|_| maker.submit(world));
}

#[test]
fn every_decision_is_that_of_the_brute_force_model() {
    let mut tally = Tally::default();
    let cases = for_each_seed(|seed| {
        let (mut maker, mut world) = Maker::world(seed, seed % 4 == 0);
        // The classes are there to let jobs use reserved nodes. Preempting has its own property.
        world.host.script.spares_all = true;
        for _ in 0..4 {
            submit_some(&mut maker, &mut world);
            checked_cycle(&mut world, &mut tally);
            world.jump_to(world.host.now + Time::from(maker.random.range(0..=4)) * MINUTE);
        }
    });
    assert!(tally.backfills > cases / 2 && tally.reservations > cases && tally.waits > cases, "{tally:?}");
    assert!(tally.unsafe_waits * 20 < tally.starts, "{tally:?}");
    assert!(tally.joint_misses * 50 <= tally.joint_decisions, "{tally:?}");
}

#[test]
fn where_a_larger_request_fits_a_smaller_one_does() {
    let mut compared = 0;
    let cases = for_each_seed(|seed| {
        let (mut maker, mut world) = Maker::world(seed, false);
        submit_some(&mut maker, &mut world);
        world.cycle();
        let model = Model::of(&world);
        let sample = |_| {
            let ask = Ask::new(maker.request());
            let (tenant, limit) = (Tenant::default(), 5 * MINUTE);
            let fits = model.fits(&Question { ask: &ask, tenant, start: 0, limit, barred: 0, squats: false });
            (world.intern(&ask).shape, fits)
        };
        let (fitting, missing): (Vec<_>, Vec<_>) = (0..30).map(sample).partition(|&(_, fits)| fits);
        let request = |&(shape, _): &(_, bool)| world.shapes.request(shape);
        for missed in missing.iter().map(request) {
            compared += missing
                .iter()
                .map(request)
                .filter(|&other| other != missed && other.is_at_least(missed))
                .count();
            for fitted in fitting.iter().map(request) {
                assert!(!fitted.is_at_least(missed), "{fitted:?} fits, but not {missed:?}");
            }
        }
    });
    assert!(compared > 10 * cases as usize, "only {compared} misses would have been pruned");
}

/// Runs cycles until nothing more happens, checking after each that the machine is not oversubscribed.
fn run_dry(world: &mut World) {
    for _ in 0..2000 {
        world.cycle();
        let mut model = Model::of(world);
        model.claims.retain(|claim| claim.owner == Owner::Running);
        model.assert_within_capacity();
        if world.next_event() == NEVER {
            return;
        }
        world.jump_to(world.next_event());
    }
    panic!("the planner keeps asking for cycles");
}

/// The first job in rank order and its reserved start, if nothing but lower jobs could delay it.
fn promise(world: &World) -> Option<(JobId, Time)> {
    let (top, _) = world.queue.iter().next()?;
    let is_firm = world.shapes.request(top.shape).is_rigid() || world.holds.is_empty();
    (world.planner.policy.depth > 0).then_some(())?;
    let held = world.plan.reservations.first().filter(|held| held.tag == top.tag && is_firm)?;
    Some((top.id, held.span.start))
}

#[test]
fn the_top_job_starts_when_promised_and_victims_are_fair_game() {
    let (mut promises, mut victims) = (0, 0);
    let cases = for_each_seed(|seed| {
        let (mut maker, mut world) = Maker::world(seed, true);
        world.planner.policy.sticky = false;
        submit_some(&mut maker, &mut world);
        world.run_until(1);
        (0..2).for_each(|_| submit_some(&mut maker, &mut world));
        world.cycle();
        let (promised, earlier) = (promise(&world), world.host.started.len());
        run_dry(&mut world);

        if let Some((job, time)) = promised {
            let start = world.host.started[earlier..].iter().find(|start| start.job == job);
            // A victim without grace is told at the start itself, and takes a second to go.
            let has_deadline = world.host.asks[job.index()].job.deadline != NEVER;
            assert!(start.map_or(has_deadline, |start| start.at <= time + 1), "{job:?} at {time}: {start:?}");
            promises += 1;
        }
        for told in &world.host.told {
            let (preemptor, standing) =
                (&world.host.asks[told.by as usize], told.victim.preemptible.unwrap());
            let (class, _) = world.host.cluster.prey(preemptor.request.class, standing.class).expect("prey");
            assert!(
                standing.class != preemptor.request.class || Some(standing.priority) < preemptor.priority
            );
            assert!(told.at >= told.victim.start + class.exempt, "{told:?} was exempt");
            victims += 1;
        }
    });
    assert!(promises > cases / 5 && victims > cases / 5, "{promises} promises, {victims} victims");
}

//! Start estimates, against what the planner then really does.

use slurm_balanced::model::{FIRST_GRES, NodeSet, Time};
use slurm_balanced::plan::{Forecast, Waiting};
use testbed::Random;

use crate::ask::{Ask, MINUTE, cluster};
use crate::world::World;

/// After a cycle, the estimate of each waiting job in rank order. Every partition has all nodes.
fn estimates(world: &mut World) -> Vec<Option<Time>> {
    world.cycle();
    let cluster = &world.host.cluster;
    let all: NodeSet = cluster.nodes_where(|_| true);
    let mut forecast = Forecast::new(cluster, &[all.clone(), all], world.host.now);
    world.host.running.iter().for_each(|job| forecast.occupy(&job.allocation, job.start, job.end));
    let estimate = |(job, _): (&slurm_balanced::model::Job, _)| {
        let size = forecast.size(cluster, &world.shapes, job.partition, world.shapes.request(job.shape));
        let reserved = world.reservation(job.id).map(|(start, _)| start);
        forecast.place(&Waiting {
            partition: job.partition,
            size,
            duration: job.limit,
            count: job.count,
            reserved,
        })
    };
    world.queue.iter().map(estimate).collect()
}

#[track_caller]
fn assert_near(estimates: &[Option<Time>], minutes: &[Time]) {
    let near = |(estimate, &minutes): (&Option<Time>, &Time)| {
        estimate.is_some_and(|time| (time - minutes * MINUTE).abs() <= minutes * MINUTE / 20)
    };
    assert!(estimates.len() == minutes.len() && estimates.iter().zip(minutes).all(near), "{estimates:?}");
}

#[test]
fn jobs_are_estimated_one_after_another_across_overlapping_partitions() {
    let mut world = World::new(cluster(2, 8), "reservation_depth=0");
    world.run(Ask::nodes(2));
    for (nodes, partition) in [(2, 0), (1, 1), (1, 0), (2, 1)] {
        world.submit(Ask::nodes(nodes).partition(partition));
    }
    assert_near(&estimates(&mut world), &[60, 120, 120, 180]);
}

#[test]
fn a_reservation_is_its_own_estimate_and_an_array_takes_its_whole_time() {
    let mut world = World::new(cluster(2, 8), "");
    world.run(Ask::nodes(2).minutes(47));
    world.submit(Ask::nodes(1).array(20));
    world.submit(Ask::nodes(2));
    let estimates = estimates(&mut world);
    assert_eq!(estimates[0], Some(47 * MINUTE));
    assert_near(&estimates[1..], &[647]);
}

#[test]
fn jobs_that_are_bound_by_gpus_queue_for_them() {
    let mut machine = cluster(1, 64);
    machine.nodes[0].hardware.capacity[FIRST_GRES] = 2;
    let mut world = World::new(machine, "");
    for _ in 0..3 {
        world.submit(Ask::gpus(2));
    }
    assert_near(&estimates(&mut world), &[60, 120]);
}

#[test]
fn a_job_larger_than_the_cluster_has_no_estimate() {
    let mut world = World::new(cluster(2, 8), "");
    world.submit(Ask::nodes(4));
    assert_eq!(estimates(&mut world), [None]);
}

#[test]
fn estimates_of_a_long_queue_are_close_to_the_real_starts() {
    let (mut world, mut random) = (World::new(cluster(16, 8), ""), Random::new(1));
    for _ in 0..150 {
        let nodes = random.pick(&[1, 1, 1, 2, 4, 8]);
        world.submit(Ask::nodes(nodes).minutes(random.pick(&[30, 60, 120, 240])));
    }
    let estimates = estimates(&mut world);
    let waiting: Vec<_> = world.queue.iter().map(|(job, _)| job.id).collect();
    world.run_until(10_000);
    let starts: Vec<_> = waiting.iter().map(|&job| world.started_at(job).unwrap()).collect();
    let error: Time = starts.iter().zip(estimates).map(|(start, guess)| (start - guess.unwrap()).abs()).sum();
    let total: Time = starts.iter().sum();
    assert!(error * 3 < total, "estimates are off by {error} s in {total} s");
}

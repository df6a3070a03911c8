//! Times the planner alone, with a host that starts whatever it is told to.
//!
//! `cargo bench --bench planner [-- WORD]` runs the cases whose line holds WORD.

#[allow(dead_code, reason = "the cluster's settings are for the controller benchmarks")]
#[path = "controller/workload.rs"]
mod workload;

use std::time::{Duration, Instant};

use fixedbitset::FixedBitSet;
use slurm_balanced::model::{
    Allocation, ClassId, Cluster, Frees, Job, JobId, MEMORY, Node, NodeId, Preemptible, PreemptionClass,
    Request, Resources, Running, Seconds, Shapes, Tenant,
};
use slurm_balanced::plan::{Host, Outcome, Planner, Policy, Preemption, Queue, Rank, Scene, Start, Timeline};
use slurm_balanced::settings::Settings;
use testbed::Random;
use workload::{CORES, Size, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mix {
    Standard,
    /// No two jobs ask for the same.
    Distinct,
    /// Distinct, and jobs name a number of tasks but not of nodes.
    Flexible,
    /// Every other job may preempt the rest, and the running ones.
    Preempting,
    /// Nothing runs, and every job takes one core.
    Empty,
}

const LOW: ClassId = ClassId(0);
const HIGH: ClassId = ClassId(1);

struct Willing;

impl Host for Willing {
    fn start(&mut self, Start { job, parts, .. }: Start) -> Outcome {
        Outcome::Started([running(job.id, parts[0].allocation.clone(), parts[0].limit)].into())
    }

    fn preempt(&mut self, _: Preemption) -> Outcome {
        Outcome::Preempting
    }
}

fn running(id: JobId, allocation: Allocation, end: Seconds) -> Running {
    Running { id, allocation, start: 0, end, tenant: Tenant::default(), preemptible: None }
}

fn cluster(nodes: u32, mix: Mix) -> Cluster {
    let node = Node::new(Resources::cpus(CORES as i32).with(MEMORY, workload::MEMORY as i32));
    let mut cluster = Cluster { nodes: vec![node; nodes as usize], ..Cluster::default() };
    if mix == Mix::Preempting {
        let low = PreemptionClass { frees: Some(Frees::NodesAndLicences), ..PreemptionClass::default() };
        let beats = FixedBitSet::from_iter([LOW.index()]);
        cluster.classes = vec![low, PreemptionClass { beats, ..PreemptionClass::default() }];
    }
    cluster
}

/// `copies` of the size's running jobs, side by side.
fn timeline(cluster: &Cluster, size: Size, copies: u32, mix: Mix) -> Timeline {
    let mut timeline = Timeline::new(cluster);
    let jobs = if mix == Mix::Empty { Vec::new() } else { Workload::standard(size).running };
    let copied = (0..copies).flat_map(|copy| jobs.iter().map(move |job| (copy * size.nodes(), job)));
    for (index, (offset, job)) in copied.enumerate() {
        let first = offset + job.first_node.expect("running jobs are pinned") - 1;
        let each = Resources::cpus(job.cores as i32).with(MEMORY, (job.cores * job.memory_per_core) as i32);
        let allocation = Allocation::on((first..first + job.nodes).map(|node| (NodeId(node), each)));
        let job = running(JobId::at(10_000_000 + index), allocation, Seconds::from(job.minutes) * 60);
        let preemptible = (mix == Mix::Preempting).then_some(Preemptible { class: LOW, priority: 0.0 });
        timeline.occupy(&Running { preemptible, ..job });
    }
    timeline
}

fn queue(cluster: &Cluster, shapes: &mut Shapes, count: u32, mix: Mix) -> Queue {
    let (mut queue, mut random) = (Queue::default(), Random::new(2));
    let all = shapes.intern_nodes(cluster.nodes_where(|_| true));
    for index in 0..count {
        let mut job = workload::Request::pending(&mut random, cluster.nodes.len() as u32);
        if mix == Mix::Empty {
            (job.nodes, job.cores) = (1, 1);
        }
        let mut request = Request::uniform(all, job.nodes as i32, Resources::cpus(job.cores as i32));
        if mix == Mix::Flexible && job.nodes > 1 {
            request = Request::tasks(all, (job.nodes * job.cores - random.range(0..=63)) as i32);
        } else {
            request.exclusive = job.cores == CORES;
        }
        request.memory_per_cpu = job.memory_per_core as i32;
        if matches!(mix, Mix::Distinct | Mix::Flexible) {
            request.memory_per_cpu = 500 + (index % 3_001) as i32;
            request.per_node[MEMORY] = (index / 3_001) as i32;
            job.minutes = random.range(30..=1_440);
        }
        let preempts = mix == Mix::Preempting && index % 2 == 0;
        request.class = if preempts { HIGH } else { LOW };
        let limit = Seconds::from(job.minutes) * 60;
        let job = Job { tier: preempts.into(), ..Job::new(JobId(index), shapes.intern(request), 0, limit) };
        queue.push(job, Rank { priority: -f64::from(index), expected: limit }, cluster, shapes);
    }
    queue
}

fn measure(name: &str, size: Size, copies: u32, mix: Mix, depth: &str) {
    let (cluster, mut shapes) = (cluster(size.nodes() * copies, mix), Shapes::default());
    let jobs = size.pending() as u32 * copies;
    let mut timeline = timeline(&cluster, size, copies, mix);
    let mut queue = queue(&cluster, &mut shapes, jobs, mix);
    let settings = Settings::parse(&format!("reservation_depth={depth}")).expect("valid settings");
    let mut planner = Planner::new(Policy::new(&settings));
    let mut cycle = || {
        let began = Instant::now();
        let scene =
            Scene { now: 0, cluster: &cluster, shapes: &shapes, timeline: &mut timeline, queue: &mut queue };
        let plan = planner.cycle(scene, &mut Willing);
        (began.elapsed(), plan.started, plan.tested)
    };
    // The first cycle fills what is idle. Later ones find the same long queue and start nothing.
    let (first, started, _) = cycle();
    let (began, mut later) = (Instant::now(), vec![cycle()]);
    while later.len() < 101 && began.elapsed() < Duration::from_millis(500) {
        later.push(cycle());
    }
    later.sort_unstable();
    let (median, _, tested) = later[later.len() / 2];
    let rate = f64::from(jobs) / if mix == Mix::Empty { first } else { median }.as_secs_f64();
    println!("{name:28} {jobs:>8} {first:>12.2?} {started:>7} {median:>12.2?} {tested:>7} {rate:>12.0}");
}

fn main() {
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let sizes = [("S", Size::S, 1), ("M", Size::M, 1), ("L", Size::L, 1), ("10L", Size::L, 10)];
    let cases = [
        (Mix::Standard, "8", &sizes[..]),
        (Mix::Distinct, "8", &sizes[..]),
        (Mix::Flexible, "8", &sizes[..]),
        (Mix::Preempting, "8", &sizes[..3]),
        (Mix::Empty, "8", &sizes[1..3]),
        (Mix::Standard, "all", &sizes[..2]),
        (Mix::Distinct, "all", &sizes[..2]),
        (Mix::Flexible, "all", &sizes[..2]),
    ];
    println!("case                          pending  first cycle  starts later cycles  tested       jobs/s");
    for (mix, depth, sizes) in cases {
        for &(size_name, size, copies) in sizes {
            let name = format!("{mix:?}, depth {depth}, {size_name}");
            if name.contains(&word) {
                measure(&name, size, copies, mix, depth);
            }
        }
    }
}

//! The standard workload: a nearly full cluster and a long queue of small and wide jobs.

use testbed::{Config, Random};

pub const CORES: u32 = 64;
pub const MEMORY: u32 = 256_000;
pub const NODE: &str = "Sockets=2 CoresPerSocket=32 RealMemory=256000";
const PART_OF_A_NODE: [u32; 6] = [1, 2, 4, 8, 16, 32];
const MEMORY_PER_CORE: [u32; 3] = [1_000, 2_000, 3_900];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    S,
    M,
    L,
}

impl Size {
    pub fn named(name: &str) -> Option<Size> {
        [Size::S, Size::M, Size::L].into_iter().find(|size| format!("{size:?}").eq_ignore_ascii_case(name))
    }

    pub fn nodes(self) -> u32 {
        [64, 1_000, 10_000][self as usize]
    }

    pub fn pending(self) -> usize {
        [200, 10_000, 100_000][self as usize]
    }
}

#[derive(Clone)]
pub struct Request {
    pub nodes: u32,
    /// On each node. All of them make the job exclusive.
    pub cores: u32,
    pub memory_per_core: u32,
    pub minutes: u32,
    /// The first of the consecutive nodes that a running job is pinned to, so that both sides begin alike.
    pub first_node: Option<u32>,
    /// Further options for the driver.
    pub extra: Vec<String>,
}

impl Request {
    fn new(random: &mut Random, (nodes, cores): (u32, u32), minutes: u32) -> Request {
        let memory_per_core = random.pick(&MEMORY_PER_CORE);
        Request { nodes, cores, memory_per_core, minutes, first_node: None, extra: Vec::new() }
    }

    pub fn pending(random: &mut Random, cluster_nodes: u32) -> Request {
        let width = match random.range(1..=100) {
            1..=60 => (1, random.pick(&PART_OF_A_NODE)),
            61..=90 => (random.pick(&[1, 2, 4, 8]), CORES),
            91..=99 => (random.pick(&[16, 32, 64]), CORES),
            _ => (cluster_nodes / random.pick(&[8, 4, 2]), CORES),
        };
        let minutes = random.pick(&[30, 60, 120, 240, 480, 720, 1_440]);
        Request::new(random, width, minutes)
    }

    fn running(random: &mut Random) -> Request {
        let width = match random.range(1..=1_000) {
            1..=900 => (1, random.pick(&PART_OF_A_NODE)),
            901..=995 => (random.pick(&[1, 1, 2, 4]), CORES),
            _ => (random.pick(&[16, 32]), CORES),
        };
        let minutes = random.range(30..=1_440);
        Request::new(random, width, minutes)
    }

    pub fn options(&self) -> String {
        let Request { nodes, cores, memory_per_core, minutes, .. } = self;
        let mut options =
            format!("nodes={nodes} tasks={} mem_per_cpu={memory_per_core} minutes={minutes}", nodes * cores);
        if *cores == CORES {
            options += " exclusive=1";
        }
        if let Some(first) = self.first_node {
            options += &format!(" nodelist=n[{first}-{}]", first + nodes - 1);
        }
        format!("{options} {}", self.extra.join(" "))
    }
}

pub struct Workload {
    pub name: &'static str,
    pub size: Size,
    pub config: Config,
    /// These get the first job ids, counting from 1.
    pub running: Vec<Request>,
    pub pending: Vec<Request>,
}

impl Workload {
    pub fn standard(size: Size) -> Workload {
        let mut random = Random::new(1);
        let running = fill(&mut random, size.nodes());
        let pending = (0..size.pending()).map(|_| Request::pending(&mut random, size.nodes())).collect();
        let config = Config::new().nodes(&format!("n[1-{}]", size.nodes()), NODE);
        Workload { name: "standard", size, config, running, pending }
    }
}

/// Running jobs for 97% of the cores, each on the first nodes with room. The last node stays empty.
fn fill(random: &mut Random, cluster_nodes: u32) -> Vec<Request> {
    let mut cores_left = cluster_nodes * CORES * 97 / 100;
    let mut next_empty = 1;
    let mut part_used: Vec<(u32, u32)> = Vec::new();
    let mut jobs = Vec::new();
    while cores_left > 0 {
        let mut job = Request::running(random);
        if job.nodes * job.cores > cores_left {
            continue;
        }
        if let Some((node, free)) = part_used.iter_mut().find(|(_, free)| *free >= job.cores) {
            *free -= job.cores;
            job.first_node = Some(*node);
        } else if next_empty + job.nodes <= cluster_nodes {
            part_used.push((next_empty, CORES - job.cores));
            job.first_node = Some(next_empty);
            next_empty += job.nodes;
        } else {
            continue;
        }
        part_used.retain(|&(_, free)| free > 0);
        cores_left -= job.nodes * job.cores;
        jobs.push(job);
    }
    jobs
}

//! The machine that a log is replayed on.

use crate::conf::{self, ConfError, SlurmConf};
use crate::model::{
    CPUS, Cluster, FIRST_GRES, Hardware, LANES, MEMORY, Node, NodeSet, Resources, Seconds, UNLIMITED,
    parse_duration,
};

/// The most processors in a pool or a node.
pub const MAX_PROCS: u32 = 1_000_000_000;

#[derive(Clone, Debug)]
pub struct Machine {
    pub(super) cluster: Cluster,
    /// First the whole machine, for jobs whose partition does not count; then those of slurm.conf.
    pub(super) partitions: Vec<Partition>,
    /// The generic resources that are counted, in the order of their lanes.
    pub(super) gres: Vec<String>,
    pub(super) counts_memory: bool,
    /// A pool has no nodes, so a job's node count means nothing there.
    pub(super) is_pool: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub name: String,
    pub nodes: NodeSet,
    pub tier: u32,
    pub max_time: Seconds,
    pub gives_whole_nodes: bool,
    /// The sum over its nodes, by lane.
    pub capacity: [i64; LANES],
}

impl Machine {
    /// Processors that any job can use in any mix.
    pub fn pool(procs: u32) -> Self {
        Self { is_pool: true, ..Self::uniform(1, procs) }
    }

    pub fn uniform(nodes: u32, cpus_per_node: u32) -> Self {
        Self::of_nodes(vec![Node::new(Resources::cpus(narrow(cpus_per_node.into()))); nodes as usize], false)
    }

    pub fn from_conf(conf: &SlurmConf) -> Result<Self, ConfError> {
        let lowered =
            |key, default: &str| conf.get(key).map_or(default.to_owned(), |found| found.value.to_lowercase());
        let consumed = lowered("SelectTypeParameters", "cr_core_memory");
        let is_linear = lowered("SelectType", "").ends_with("linear");

        let mut gres: Vec<String> = Vec::new();
        for entry in conf.nodes.chunk_by(same_line).flat_map(|line| &line[0].hardware.gres) {
            if gres.len() < LANES - FIRST_GRES && !gres.contains(&entry.name) {
                gres.push(entry.name.clone());
            }
        }
        let lines = conf.nodes.chunk_by(same_line);
        let nodes =
            lines.flat_map(|line| vec![node_of(&line[0].hardware, &gres, &consumed); line.len()]).collect();
        let mut machine =
            Self { counts_memory: consumed.contains("memory"), ..Self::of_nodes(nodes, is_linear) };
        machine.gres = gres;

        for partition in &conf.partitions {
            let mut nodes = NodeSet::new();
            nodes.extend(partition.nodes.iter().copied());
            let sharing = partition.get("OverSubscribe").or(partition.get("Shared"));
            let is_exclusive = sharing.is_some_and(|sharing| sharing.value.eq_ignore_ascii_case("EXCLUSIVE"));
            let tier = partition.get("PriorityTier").or(partition.get("Priority"));
            machine.partitions.push(Partition {
                name: partition.name.clone(),
                tier: tier.map_or(Ok(1), conf::Setting::number)?,
                max_time: partition.get("MaxTime").map_or(Ok(UNLIMITED), max_time)?,
                ..Partition::over(nodes, &machine.cluster, is_linear || is_exclusive)
            });
        }
        Ok(machine)
    }

    fn of_nodes(nodes: Vec<Node>, gives_whole_nodes: bool) -> Self {
        let cluster = Cluster { nodes, ..Cluster::default() };
        let whole = Partition::over(cluster.nodes_where(|_| true), &cluster, gives_whole_nodes);
        Self { cluster, partitions: vec![whole], gres: Vec::new(), counts_memory: false, is_pool: false }
    }

    pub fn procs(&self) -> u64 {
        self.partitions[0].capacity[CPUS] as u64
    }

    /// `None` for a pool.
    pub fn nodes(&self) -> Option<usize> {
        (!self.is_pool).then(|| self.cluster.nodes.iter().filter(|node| node.up).count())
    }
}

impl Partition {
    fn over(nodes: NodeSet, cluster: &Cluster, gives_whole_nodes: bool) -> Self {
        let working = || nodes.ones().map(|index| &cluster.nodes[index]).filter(|node| node.up);
        let capacity =
            std::array::from_fn(|lane| working().map(|node| i64::from(node.hardware.capacity[lane])).sum());
        Self { name: String::new(), nodes, tier: 1, max_time: UNLIMITED, gives_whole_nodes, capacity }
    }
}

fn same_line(a: &conf::Node, b: &conf::Node) -> bool {
    std::sync::Arc::ptr_eq(&a.hardware, &b.hardware)
}

fn node_of(hardware: &conf::Hardware, gres: &[String], consumed: &str) -> Node {
    let mut capacity = Resources::cpus(narrow(hardware.cpus.into())).with(MEMORY, narrow(hardware.memory_mb));
    for (lane, name) in (FIRST_GRES..).zip(gres) {
        let counts = hardware.gres.iter().filter(|entry| entry.name == *name).map(|entry| entry.count);
        capacity[lane] = narrow(counts.fold(0, u64::saturating_add));
    }
    let threads = narrow((hardware.cpus / hardware.cores).into());
    let granule = if consumed.contains("cr_cpu") { 1 } else { threads };
    Node {
        hardware: Hardware { capacity, threads: granule, granule },
        weight: hardware.weight.into(),
        up: !hardware.is_future,
        doubtful: false,
    }
}

fn max_time(setting: &conf::Setting) -> Result<Seconds, ConfError> {
    if ["UNLIMITED", "INFINITE", "-1"].iter().any(|word| setting.value.eq_ignore_ascii_case(word)) {
        return Ok(UNLIMITED);
    }
    Ok(parse_duration(&setting.value).ok_or_else(|| setting.is_not("a time"))?.clamp(1, UNLIMITED))
}

/// The planner counts in 32 bits.
pub(super) fn narrow(amount: u64) -> i32 {
    amount.min(MAX_PROCS.into()) as i32
}

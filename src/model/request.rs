//! What a job asks for. Jobs that ask for the same share one shape.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{
    CPUS, ClassId, Hardware, HoldId, LicenceId, MEMORY, NodeId, NodeSet, NodeSetId, Resources, ShapeId,
};

/// An inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub min: i32,
    pub max: i32,
}

impl Bounds {
    pub fn exactly(count: i32) -> Self {
        Self { min: count, max: count }
    }

    pub fn at_least(min: i32) -> Self {
        Self { min, max: i32::MAX }
    }
}

/// How fully a [`Request`] describes its job. It never asks for more than the job does, so a
/// request that does not fit is a job that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Exact,
    /// The amounts are right, but the host is the better judge of which nodes, as under a topology.
    HostPicksNodes,
    /// Only the host can tell whether it fits. The number tells apart what the request leaves out.
    Opaque(u64),
}

/// `units` (tasks, or GPUs) spread over some of the `allowed` nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub allowed: NodeSetId,
    /// In ascending order.
    pub required: Box<[NodeId]>,
    pub nodes: Bounds,
    /// The job takes this many nodes if they are free when it starts.
    pub wanted_nodes: i32,
    pub units: i32,
    pub units_per_node: Bounds,
    /// Taken on each node on top of the units, except CPUs, which are a floor.
    pub per_node: Resources,
    pub per_unit: Resources,
    pub memory_per_cpu: i32,
    /// The job uses at most this many threads of each core.
    pub threads_per_core: i32,
    /// `memory_per_cpu` also counts the threads that the job leaves idle.
    pub bills_idle_threads: bool,
    pub exclusive: bool,
    pub all_memory: bool,
    /// The job may run on CPUs that others are using.
    pub shares_cpus: bool,
    pub licences: Box<[(LicenceId, i32)]>,
    /// The holds that do not apply to this job, in ascending order.
    pub passes: Box<[HoldId]>,
    pub class: ClassId,
    pub precision: Precision,
}

impl Request {
    /// `cpus` single-CPU tasks on any number of nodes.
    pub fn tasks(allowed: NodeSetId, cpus: i32) -> Self {
        Self {
            allowed,
            required: Box::default(),
            nodes: Bounds::at_least(1),
            wanted_nodes: 1,
            units: cpus,
            units_per_node: Bounds::at_least(1),
            per_node: Resources::NONE,
            per_unit: Resources::cpus(1),
            memory_per_cpu: 0,
            threads_per_core: i32::MAX,
            bills_idle_threads: true,
            exclusive: false,
            all_memory: false,
            shares_cpus: false,
            licences: Box::default(),
            passes: Box::default(),
            class: ClassId(0),
            precision: Precision::Exact,
        }
    }

    /// The same amount on each of `nodes` nodes.
    pub fn uniform(allowed: NodeSetId, nodes: i32, each: Resources) -> Self {
        Self {
            nodes: Bounds::exactly(nodes),
            wanted_nodes: nodes,
            units_per_node: Bounds::exactly(1),
            per_unit: each,
            ..Self::tasks(allowed, nodes)
        }
    }

    /// Every node takes the same, so only the number of nodes matters.
    pub fn is_rigid(&self) -> bool {
        self.units_per_node.min == self.units_per_node.max
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self.precision, Precision::Opaque(_))
    }

    /// What holding `units` takes from a node.
    pub fn demand(&self, hardware: &Hardware, units: i32) -> Resources {
        let mut need = self.per_node.plus_times(self.per_unit, units);
        let asked = self.per_node[CPUS].max(self.per_unit[CPUS].saturating_mul(units));
        let threads = hardware.threads.min(self.threads_per_core);
        let mut cpus = round_up(asked, threads).div_euclid(threads).saturating_mul(hardware.threads);
        cpus = round_up(cpus, hardware.granule);
        if self.exclusive {
            cpus = cpus.max(hardware.capacity[CPUS]);
        }
        let billed = if self.bills_idle_threads { cpus } else { cpus / hardware.threads * threads };
        need[CPUS] = cpus;
        need[MEMORY] = need[MEMORY].saturating_add(self.memory_per_cpu.saturating_mul(billed));
        if self.all_memory {
            need[MEMORY] = need[MEMORY].max(hardware.capacity[MEMORY]);
        }
        // A whole node comes with its devices. Its memory is still shared with suspended jobs.
        if self.exclusive && !self.shares_cpus { need.max(hardware.capacity.with(MEMORY, 0)) } else { need }
    }

    /// The fewest CPUs that any placement takes.
    pub fn min_cpus(&self) -> i64 {
        let floor = i64::from(self.per_node[CPUS]) * i64::from(self.nodes.min);
        floor.max(i64::from(self.per_unit[CPUS]) * i64::from(self.units))
    }

    /// True only if wherever `self` fits, `other` fits too.
    pub fn is_at_least(&self, other: &Request) -> bool {
        let amounts = if other.is_rigid() {
            other.nodes.min <= other.nodes.max && !self.least_per_node().any_below(&other.least_per_node())
        } else {
            other.units <= self.units
                && other.nodes.max >= self.nodes.max
                && other.units_per_node.min <= self.units_per_node.min
                && other.units_per_node.max >= self.units_per_node.max.min(other.units)
                && !self.per_node.any_below(&other.per_node)
                && !self.per_unit.any_below(&other.per_unit)
        };
        other.nodes.min <= self.nodes.min
            && amounts
            && other.memory_per_cpu <= self.memory_per_cpu
            && (self.exclusive || !other.exclusive)
            && (self.all_memory || !other.all_memory)
            && self.circumstances() == other.circumstances()
            && (other.licences.is_empty() || other.licences == self.licences)
    }

    fn least_per_node(&self) -> Resources {
        let units = self.units_per_node.min;
        let cpus = self.per_node[CPUS].max(self.per_unit[CPUS].saturating_mul(units));
        self.per_node.plus_times(self.per_unit, units).with(CPUS, cpus)
    }

    fn circumstances(&self) -> impl PartialEq {
        let threads = (self.threads_per_core, self.bills_idle_threads, self.shares_cpus);
        (self.allowed, self.class, self.precision, threads, &self.passes, &self.required)
    }

    /// Tightens the bounds, so that equal requests compare equal and rigid ones are seen to be.
    fn normalised(mut self, allowed_nodes: i32) -> Self {
        let per_node = &mut self.units_per_node;
        self.nodes.min = self.nodes.min.max(self.required.len() as i32);
        self.nodes.min = self.nodes.min.max(round_up(self.units, per_node.max) / per_node.max);
        self.nodes.max = self.nodes.max.min(allowed_nodes);
        self.wanted_nodes = self.wanted_nodes.min(self.nodes.max).max(self.nodes.min);
        self.units = self.units.max(self.nodes.min.saturating_mul(per_node.min));
        let beside_others = self.units - (self.nodes.min - 1).max(0).saturating_mul(per_node.min);
        per_node.max = per_node.max.min(beside_others).max(per_node.min);
        if self.nodes.max == 1 {
            per_node.min = per_node.max;
        }
        self
    }
}

fn round_up(amount: i32, step: i32) -> i32 {
    match amount % step {
        0 => amount,
        rest => amount.saturating_add(step - rest),
    }
}

/// Numbers the distinct requests and node sets.
#[derive(Clone, Debug, Default)]
pub struct Shapes {
    requests: IndexSet<Request, FxBuildHasher>,
    node_sets: IndexSet<NodeSet, FxBuildHasher>,
    set_sizes: Vec<i32>,
}

impl Shapes {
    pub fn intern_nodes(&mut self, nodes: NodeSet) -> NodeSetId {
        let (index, new) = self.node_sets.insert_full(nodes);
        if new {
            self.set_sizes.push(self.node_sets[index].count_ones(..) as i32);
        }
        NodeSetId::at(index)
    }

    pub fn intern(&mut self, request: Request) -> ShapeId {
        let allowed_nodes = self.set_sizes[request.allowed.index()];
        ShapeId::at(self.requests.insert_full(request.normalised(allowed_nodes)).0)
    }

    pub fn request(&self, shape: ShapeId) -> &Request {
        &self.requests[shape.index()]
    }

    pub fn nodes(&self, set: NodeSetId) -> &NodeSet {
        &self.node_sets[set.index()]
    }

    pub fn count(&self) -> usize {
        self.requests.len()
    }
}

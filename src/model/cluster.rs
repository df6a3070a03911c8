//! The machine that jobs are planned on.

use fixedbitset::FixedBitSet;

use super::{ClassId, NodeId, Resources, Seconds};

/// One bit for each position in [`Cluster::nodes`].
pub type NodeSet = FixedBitSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub capacity: Resources,
    /// CPUs in a core.
    pub threads: i32,
    /// CPUs are handed out in multiples of this: a core, or a socket.
    pub granule: i32,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub hardware: Hardware,
    /// Lighter nodes are used first.
    pub weight: u64,
    /// False for a node that is down, drained or absent: nothing is planned on it.
    pub up: bool,
    /// The time at which the node comes free is a guess, as it is for a completing node.
    pub doubtful: bool,
}

impl Node {
    /// A working node with one thread in each core.
    pub fn new(capacity: Resources) -> Self {
        Self { hardware: Hardware { capacity, threads: 1, granule: 1 }, weight: 1, up: true, doubtful: false }
    }
}

/// What preempting a job gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frees {
    /// A suspended job keeps its memory and devices.
    Cpus,
    Nodes,
    NodesAndLicences,
}

/// Jobs that are alike in whom they may preempt and in how they are preempted.
#[derive(Clone, Debug, Default)]
pub struct PreemptionClass {
    /// The classes that this one may preempt. Within its own class, only jobs of lower priority.
    pub beats: FixedBitSet,
    /// None if jobs of this class are never preempted.
    pub frees: Option<Frees>,
    /// How long after its start a job is safe.
    pub exempt: Seconds,
    /// How long a job may run on after it is told to go.
    pub grace: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    /// How many there are of each licence.
    pub licences: Vec<i32>,
    /// Empty where nothing is preempted.
    pub classes: Vec<PreemptionClass>,
    /// Nobody is preempted to gain less than this, which is how long a victim may take to die.
    pub patience: Seconds,
    /// Whether any job keeps other users or labels off its nodes. Tenants are ignored otherwise.
    pub tenancy: bool,
}

impl Cluster {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn nodes_where(&self, test: impl Fn(&Node) -> bool) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        set.extend(self.nodes.iter().enumerate().filter(|(_, node)| test(node)).map(|(index, _)| index));
        set
    }

    pub fn preempts_any(&self, class: ClassId) -> bool {
        self.classes.get(class.index()).is_some_and(|class| !class.beats.is_clear())
    }

    /// The victim's class, if `preemptor` may preempt it.
    pub fn prey(&self, preemptor: ClassId, victim: ClassId) -> Option<(&PreemptionClass, Frees)> {
        let beats = self.classes.get(preemptor.index())?.beats.contains(victim.index());
        let class = self.classes.get(victim.index()).filter(|_| beats)?;
        Some((class, class.frees?))
    }
}

//! Pending and running jobs, as the planner sees them.

use smallvec::SmallVec;

use super::{
    CPUS, ClassId, Frees, JobId, LicenceId, NEVER, NodeId, PartitionId, Resources, Seconds, ShapeId, Time,
};

/// Decides which jobs may be on one node at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant {
    pub user: u32,
    /// The job shares nodes with its own user only.
    pub sole_user: bool,
    /// Jobs share a node only if their labels are equal. 0 is no label.
    pub label: u32,
}

impl Tenant {
    pub fn is_choosy(&self) -> bool {
        self.sole_user || self.label != 0
    }

    pub fn conflicts_with(&self, other: &Tenant) -> bool {
        self.label != other.label || ((self.sole_user || other.sole_user) && self.user != other.user)
    }
}

/// A request and how long it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub shape: ShapeId,
    pub limit: Seconds,
}

/// One way to run a pending job. A job with several partitions, QOSes or feature choices is
/// queued once for each, under one id.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// The host's own index for this entry.
    pub tag: u32,
    pub partition: PartitionId,
    /// A higher tier goes first, whatever the priorities.
    pub tier: u32,
    pub submit: Time,
    pub shape: ShapeId,
    pub limit: Seconds,
    /// The shortest limit that the job accepts.
    pub min_limit: Seconds,
    /// The job must end by then.
    pub deadline: Time,
    /// How many tasks of an array may start.
    pub count: u32,
    /// How many of those already have victims on their way out.
    pub awaited: u32,
    pub tenant: Tenant,
    pub may_reserve: bool,
    pub may_backfill: bool,
    /// The id stands in the queue more than once.
    pub has_siblings: bool,
    /// The other components of a heterogeneous job, which start with it on other nodes.
    pub partners: Box<[Part]>,
}

impl Job {
    pub fn new(id: JobId, shape: ShapeId, submit: Time, limit: Seconds) -> Self {
        Self {
            id,
            tag: 0,
            partition: PartitionId(0),
            tier: 0,
            submit,
            shape,
            limit,
            min_limit: limit,
            deadline: NEVER,
            count: 1,
            awaited: 0,
            tenant: Tenant::default(),
            may_reserve: true,
            may_backfill: true,
            has_siblings: false,
            partners: Box::default(),
        }
    }
}

/// What a job holds, or is planned to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    pub nodes: SmallVec<[(NodeId, Resources); 1]>,
    pub licences: Vec<(LicenceId, i32)>,
}

impl Allocation {
    pub fn on(nodes: impl IntoIterator<Item = (NodeId, Resources)>) -> Self {
        Self { nodes: nodes.into_iter().collect(), licences: Vec::new() }
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().map(|&(node, _)| node)
    }

    pub fn cpus(&self) -> i64 {
        self.nodes.iter().map(|(_, amount)| i64::from(amount[CPUS])).sum()
    }

    /// The part that preemption gives back.
    pub fn freed(&self, frees: Frees) -> Self {
        match frees {
            Frees::Cpus => {
                Self::on(self.nodes.iter().map(|&(node, held)| (node, Resources::cpus(held[CPUS]))))
            }
            Frees::Nodes => Self::on(self.nodes.iter().copied()),
            Frees::NodesAndLicences => self.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preemptible {
    pub class: ClassId,
    pub priority: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Running {
    pub id: JobId,
    pub allocation: Allocation,
    pub start: Time,
    /// When its limit frees the allocation. Must lie after the time of every cycle that sees it.
    pub end: Time,
    pub tenant: Tenant,
    pub preemptible: Option<Preemptible>,
}

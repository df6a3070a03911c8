//! Builders for clusters and jobs.

use slurm_balanced::model::{
    Bounds, ClassId, Cluster, FIRST_GRES, HoldId, Job, JobId, LicenceId, MEMORY, Node, NodeId, NodeSetId,
    PartitionId, Precision, Request, Resources, Seconds, ShapeId,
};

pub const MINUTE: Seconds = 60;

/// `count` nodes of `cpus` CPUs and 1,000 MB for each.
pub fn cluster(count: usize, cpus: i32) -> Cluster {
    let node = Node::new(Resources::cpus(cpus).with(MEMORY, 1000 * cpus));
    Cluster { nodes: vec![node; count], ..Cluster::default() }
}

/// One way to run a job. Unless told otherwise it takes an hour, and ranks below all before it.
#[derive(Clone, Debug)]
pub struct Ask {
    pub request: Request,
    /// None for all nodes.
    pub allowed: Option<Vec<usize>>,
    pub job: Job,
    pub priority: Option<f64>,
    pub partners: Vec<Ask>,
}

impl Ask {
    pub fn new(request: Request) -> Self {
        let job = Job::new(JobId(0), ShapeId(0), 0, 60 * MINUTE);
        Self { request, allowed: None, job, priority: None, partners: Vec::new() }
    }

    /// CPUs of one node.
    pub fn cpus(count: i32) -> Self {
        Self::new(Request::uniform(NodeSetId(0), 1, Resources::cpus(count)))
    }

    /// One CPU and some GPUs of one node.
    pub fn gpus(count: i32) -> Self {
        Self::new(Request::uniform(NodeSetId(0), 1, Resources::cpus(1).with(FIRST_GRES, count)))
    }

    /// Whole nodes.
    pub fn nodes(count: i32) -> Self {
        Self::new(Request { exclusive: true, ..Request::uniform(NodeSetId(0), count, Resources::cpus(1)) })
    }

    /// CPUs on any number of nodes.
    pub fn tasks(count: i32) -> Self {
        Self::new(Request::tasks(NodeSetId(0), count))
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn minutes(self, limit: Seconds) -> Self {
        self.with(|ask| (ask.job.limit, ask.job.min_limit) = (limit * MINUTE, limit * MINUTE))
    }

    pub fn up_to_nodes(self, most: i32) -> Self {
        self.with(|ask| {
            ask.request.nodes = Bounds { max: most, ..ask.request.nodes };
            ask.request.wanted_nodes = most;
        })
    }

    pub fn on(self, nodes: &[usize]) -> Self {
        self.with(|ask| ask.allowed = Some(nodes.to_vec()))
    }

    pub fn requiring(self, node: usize) -> Self {
        self.with(|ask| ask.request.required = [NodeId::at(node)].into())
    }

    pub fn partition(self, index: u32) -> Self {
        self.with(|ask| ask.job.partition = PartitionId(index))
    }

    pub fn priority(self, priority: f64) -> Self {
        self.with(|ask| ask.priority = Some(priority))
    }

    pub fn licences(self, count: i32) -> Self {
        self.with(|ask| ask.request.licences = [(LicenceId(0), count)].into())
    }

    pub fn array(self, tasks: u32) -> Self {
        self.with(|ask| ask.job.count = tasks)
    }

    pub fn user(self, user: u32) -> Self {
        self.with(|ask| ask.job.tenant.user = user)
    }

    pub fn class(self, class: ClassId) -> Self {
        self.with(|ask| ask.request.class = class)
    }

    pub fn inside(self, hold: HoldId) -> Self {
        self.with(|ask| ask.request.passes = [hold].into())
    }

    pub fn precision(self, precision: Precision) -> Self {
        self.with(|ask| ask.request.precision = precision)
    }

    pub fn and(self, partner: Ask) -> Self {
        self.with(|ask| ask.partners.push(partner))
    }

    /// The job's own request, then its partners'.
    pub fn parts(&self) -> impl Iterator<Item = &Ask> {
        std::iter::once(self).chain(&self.partners)
    }

    pub fn allows(&self, node: usize) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(&node))
    }
}

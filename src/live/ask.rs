//! What a job asks for, in sbatch's terms, and the same as a request to the planner.

use super::machine::Machine;
use super::partition::Partition;
use crate::conf::Gres;
use crate::model::{Bounds, CPUS, HoldId, MEMORY, NodeId, NodeSet, NodeSetId, Request, Resources, Tenant};

/// In MB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    PerNode(i64),
    PerCpu(i64),
    #[default]
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub nodes: i32,
    /// It takes up to this many nodes, if that is more than `nodes`.
    pub most_nodes: i32,
    pub tasks: i32,
    pub tasks_per_node: Option<i32>,
    pub cpus_per_task: i32,
    /// On each node.
    pub least_cpus: i32,
    pub memory: Memory,
    pub gres_per_node: Vec<Gres>,
    pub gres_per_task: Vec<Gres>,
    pub gres_per_job: Vec<Gres>,
    pub licences: String,
    pub exclusive: bool,
    pub sole_user: bool,
}

/// A request, with all that a search for it needs.
#[derive(Clone, Debug)]
pub struct Wish {
    pub request: Request,
    pub allowed: NodeSet,
    pub tenant: Tenant,
}

impl Ask {
    pub fn gres(&self) -> impl Iterator<Item = &Gres> {
        self.gres_per_node.iter().chain(&self.gres_per_task).chain(&self.gres_per_job)
    }

    pub fn has_gres(&self) -> bool {
        self.gres().next().is_some()
    }

    /// The generic resources that each node gives whatever its tasks, and those of each task.
    pub fn gres_amounts(&self, machine: &Machine) -> (Resources, Resources) {
        let amounts = |list| machine.lanes.amounts(list);
        let share = |gres: &Gres| Gres { count: gres.count.div_ceil(self.nodes as u64), ..gres.clone() };
        let shares: Vec<_> = self.gres_per_job.iter().map(share).collect();
        (amounts(&self.gres_per_node).max(machine.lanes.amounts(&shares)), amounts(&self.gres_per_task))
    }

    /// For the user `uid`, on any of `nodes`, inside the named advance reservation if there is one.
    pub fn wish(
        &self,
        machine: &Machine,
        partition: &Partition,
        nodes: NodeSet,
        uid: u32,
        inside: &str,
    ) -> Wish {
        let mut allowed = nodes;
        for gres in self.gres().filter(|gres| gres.model.is_some() || !machine.lanes.counts(gres)) {
            let has = |node: usize| {
                machine.nodes[node].gres.iter().any(|own| own.is_a(&gres.name, gres.model.as_deref()))
            };
            allowed.clone().ones().for_each(|node| allowed.set(node, has(node)));
        }
        let own_hold = machine.advance.iter().position(|advance| advance.name == inside);
        if let Some(advance) = own_hold.map(|index| &machine.advance[index]).filter(|it| !it.is_flexible) {
            allowed.intersect_with(&machine.set_of(advance.span.allocation.node_ids()));
        }

        let narrow = |megabytes: i64| megabytes.try_into().unwrap_or(i32::MAX);
        let (per_node, per_cpu) = match self.memory {
            Memory::PerNode(each) if machine.counts_memory => (narrow(each), 0),
            Memory::PerCpu(each) if machine.counts_memory => (0, narrow(each)),
            _ => (0, 0),
        };
        let (gres_per_node, gres_per_task) = self.gres_amounts(machine);
        // A count for the whole job has been divided among exactly `nodes`.
        let most_nodes =
            if self.gres_per_job.is_empty() { self.most_nodes.min(partition.max_nodes) } else { 0 };
        let request = Request {
            nodes: Bounds { min: self.nodes, max: most_nodes.max(self.nodes) },
            units_per_node: match self.tasks_per_node {
                Some(each) if each.saturating_mul(self.nodes) == self.tasks => Bounds::exactly(each),
                most => Bounds { min: 1, max: most.unwrap_or(i32::MAX) },
            },
            per_node: gres_per_node.with(CPUS, self.least_cpus).with(MEMORY, per_node),
            per_unit: gres_per_task.with(CPUS, self.cpus_per_task),
            memory_per_cpu: per_cpu,
            all_memory: machine.counts_memory && self.memory == Memory::All,
            exclusive: self.exclusive || partition.exclusive,
            licences: machine.licences_in(&self.licences).into(),
            passes: own_hold.map(HoldId::at).into_iter().collect(),
            ..Request::tasks(NodeSetId::default(), self.tasks)
        };
        Wish { request, allowed, tenant: self.tenant(partition, uid) }
    }

    pub fn tenant(&self, partition: &Partition, uid: u32) -> Tenant {
        Tenant { user: uid, sole_user: self.sole_user || partition.sole_user, label: 0 }
    }
}

impl Wish {
    pub fn outside(mut self, nodes: &NodeSet) -> Self {
        self.allowed.difference_with(nodes);
        self
    }

    pub fn requiring(mut self, nodes: &NodeSet) -> Self {
        self.request.required = nodes.ones().map(NodeId::at).collect();
        self
    }
}

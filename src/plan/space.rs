//! What is free of every node and licence over time. It holds no policy.

use super::profile::Profile;
use crate::model::{
    ALWAYS, Allocation, CPUS, Cluster, LicenceId, NEVER, NodeId, NodeSet, Resources, Seconds, Tenant, Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Stay {
    start: Time,
    end: Time,
    tenant: Tenant,
}

/// An allocation for a stretch of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub allocation: Allocation,
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Space {
    nodes: Vec<Profile>,
    licences: Vec<Profile>,
    /// Who is on each node, in order, kept only where the cluster has tenancy.
    stays: Vec<Vec<Stay>>,
    up: NodeSet,
    /// The working nodes with a CPU free now, and how many CPUs that makes.
    open: NodeSet,
    free_cpus: i64,
    /// The nodes without any claim, at any time.
    unclaimed: NodeSet,
    /// For each node, the next that differs from it in hardware or weight.
    next_kind: Vec<u32>,
}

impl Space {
    pub fn new(cluster: &Cluster) -> Self {
        let up = cluster.nodes_where(|node| node.up);
        let mut next_kind = Vec::with_capacity(cluster.nodes.len());
        for alike in cluster.nodes.chunk_by(|a, b| (a.hardware, a.weight) == (b.hardware, b.weight)) {
            let end = next_kind.len() + alike.len();
            next_kind.resize(end, end as u32);
        }
        Self {
            next_kind,
            unclaimed: cluster.nodes_where(|_| true),
            nodes: cluster.nodes.iter().map(|node| Profile::new(node.hardware.capacity)).collect(),
            licences: cluster.licences.iter().map(|&total| Profile::new(Resources::cpus(total))).collect(),
            stays: vec![Vec::new(); if cluster.tenancy { cluster.nodes.len() } else { 0 }],
            open: cluster.nodes_where(|node| node.up && node.hardware.capacity[CPUS] > 0),
            free_cpus: up.ones().map(|node| i64::from(cluster.nodes[node].hardware.capacity[CPUS])).sum(),
            up,
        }
    }

    /// A claim that holds now starts at [`ALWAYS`].
    pub fn take(&mut self, allocation: &Allocation, start: Time, end: Time, tenant: Option<Tenant>) {
        self.change(allocation, start, end, |amount| -amount);
        if let Some(tenant) = tenant.filter(|_| self.has_tenancy()) {
            let stay = Stay { start, end, tenant };
            for node in allocation.node_ids() {
                let stays = &mut self.stays[node.index()];
                stays.insert(stays.partition_point(|other| *other < stay), stay);
            }
        }
    }

    /// Undoes [`Self::take`] with the same arguments.
    pub fn give_back(&mut self, allocation: &Allocation, start: Time, end: Time, tenant: Option<Tenant>) {
        self.change(allocation, start, end, |amount| amount);
        if let Some(tenant) = tenant.filter(|_| self.has_tenancy()) {
            for node in allocation.node_ids() {
                let stays = &mut self.stays[node.index()];
                if let Ok(index) = stays.binary_search(&Stay { start, end, tenant }) {
                    stays.remove(index);
                }
            }
        }
    }

    fn change(
        &mut self,
        allocation: &Allocation,
        start: Time,
        end: Time,
        sign: impl Fn(Resources) -> Resources,
    ) {
        for &(node, amount) in &allocation.nodes {
            let profile = &mut self.nodes[node.index()];
            let before = profile.at(ALWAYS)[CPUS].max(0);
            profile.add(start, end, sign(amount));
            self.unclaimed.set(node.index(), profile.is_flat());
            if start == ALWAYS && self.up[node.index()] {
                let after = profile.at(ALWAYS)[CPUS].max(0);
                self.open.set(node.index(), after > 0);
                self.free_cpus += i64::from(after - before);
            }
        }
        for &(licence, count) in &allocation.licences {
            self.licences[licence.index()].add(start, end, sign(Resources::cpus(count)));
        }
    }

    pub fn up(&self) -> &NodeSet {
        &self.up
    }

    pub fn open(&self) -> &NodeSet {
        &self.open
    }

    pub(super) fn unclaimed(&self) -> &NodeSet {
        &self.unclaimed
    }

    pub(super) fn next_kind(&self, node: NodeId) -> usize {
        self.next_kind[node.index()] as usize
    }

    pub fn free_cpus(&self) -> i64 {
        self.free_cpus
    }

    pub fn has_tenancy(&self) -> bool {
        !self.stays.is_empty()
    }

    pub fn node(&self, node: NodeId) -> &Profile {
        &self.nodes[node.index()]
    }

    /// A licence's count is in the CPU lane.
    pub fn licence(&self, licence: LicenceId) -> &Profile {
        &self.licences[licence.index()]
    }

    /// When the last of the tenants who keep `tenant` off the node during that time leaves.
    pub fn barred_until(
        &self,
        node: NodeId,
        tenant: Option<Tenant>,
        start: Time,
        span: Seconds,
    ) -> Option<Time> {
        let (tenant, stays) = (tenant?, self.stays.get(node.index())?);
        let overlapping = stays.iter().filter(|stay| stay.start < start + span && stay.end > start);
        overlapping.filter(|stay| stay.tenant.conflicts_with(&tenant)).map(|stay| stay.end).max()
    }

    /// The next moment at which anything changes on the node.
    pub fn next_change(&self, node: NodeId, after: Time) -> Time {
        let leavings = self.stays.get(node.index()).into_iter().flatten().map(|stay| stay.end);
        leavings.filter(|&end| end > after).chain(self.node(node).next_change(after)).min().unwrap_or(NEVER)
    }
}

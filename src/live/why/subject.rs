//! The job in question, and the nodes that it may use.

use crate::live::ask::{Ask, Wish};
use crate::live::jobs::{Details, Job};
use crate::live::machine::Machine;
use crate::live::partition::Partition;
use crate::live::{LiveError, Picture};
use crate::model::{NodeSet, Seconds, UNLIMITED};

pub struct Subject<'a> {
    pub picture: &'a Picture<'a>,
    pub machine: &'a Machine,
    pub job: &'a Job,
    pub details: &'a Details,
    pub ask: Ask,
    /// The shortest limit that it accepts.
    pub limit: Seconds,
    pub partitions: Vec<&'a Partition>,
    pub unmodelled: Vec<&'static str>,
    /// The nodes that its constraints leave, in any partition.
    suitable: NodeSet,
    required: NodeSet,
}

impl<'a> Subject<'a> {
    pub fn new(picture: &'a Picture, job: &'a Job, details: &'a Details) -> Result<Self, LiveError> {
        let machine = &picture.snapshot.machine;
        let mut unmodelled = details.unmodelled.clone();
        let constraint = &details.features;
        let is_mixed = constraint.contains('|') && constraint.contains(['&', ',']);
        let is_plain = !is_mixed && !constraint.contains(['[', '(', '*']);
        unmodelled.extend((!is_plain).then_some("a compound constraint"));
        let mut suitable = machine.nodes_where(|node| {
            node.disk >= details.disk_per_node && (!is_plain || satisfies(&node.features, constraint))
        });
        suitable.difference_with(&machine.nodes_in(&details.excluded_nodes)?);
        let mut required = machine.nodes_in(&details.required_nodes)?;
        // More nodes named than asked for are nodes to choose from.
        if required.count_ones(..) > job.ask.nodes as usize {
            suitable.intersect_with(&required);
            required.clear();
        }
        let partitions: Vec<_> = machine.partitions_in(&job.partitions).collect();
        let limit = details.least_limit.or(job.limit).unwrap_or(UNLIMITED);
        let ask = job.ask.clone();
        Ok(Self { picture, machine, job, details, ask, limit, partitions, unmodelled, suitable, required })
    }

    /// The job in `partition`, if it asked for `ask`.
    pub fn wish(&self, ask: &Ask, partition: &Partition) -> Wish {
        let nodes = &partition.nodes & &self.suitable;
        ask.wish(self.machine, partition, nodes, self.job.uid, &self.job.advance_reservation)
            .requiring(&self.required)
    }
}

/// For `a`, `a&b` or `a|b`.
fn satisfies(features: &str, constraint: &str) -> bool {
    let has = |wanted: &str| features.split(',').any(|feature| feature == wanted);
    constraint.is_empty() || constraint.split('|').any(|choice| choice.split(['&', ',']).all(has))
}

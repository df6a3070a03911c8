//! Finds the waiting jobs that a cycle has passed over.

use rustc_hash::FxHashMap;

use super::cycle::Cycle;
use super::{Host, Queue};
use crate::model::NodeSet;

impl<H: Host> Cycle<'_, H> {
    /// Goes up the queue from the last start, gathering the nodes on which jobs started.
    pub fn count_bypasses(&mut self, queue: &Queue) {
        let started_on = &mut self.scratch.started_on;
        started_on.sort_unstable();
        let Some(&(last, _)) = started_on.last() else { return };
        let mut taken = NodeSet::with_capacity(self.cluster.nodes.len());
        // For each node set: whether it met `taken`, or else how many starts were left when it did not.
        let mut verdicts = FxHashMap::default();
        for position in (0..last).rev() {
            while let Some((_, node)) = started_on.pop_if(|&mut (below, _)| below > position) {
                taken.insert(node.index());
            }
            let entry = &queue.entries[position as usize];
            let allowed = self.shapes.request(entry.shape).allowed;
            let verdict = verdicts.entry(allowed).or_insert((false, usize::MAX));
            if !verdict.0 && verdict.1 != started_on.len() {
                *verdict = (!taken.is_disjoint(self.shapes.nodes(allowed)), started_on.len());
            }
            if verdict.0 && !entry.gone {
                self.plan.bypassed.push(queue.jobs[entry.slot as usize].tag);
            }
        }
    }
}

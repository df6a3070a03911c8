//! Heterogeneous jobs, whose components start at the same time on distinct nodes.
//!
//! The choosiest component is placed first, on the nodes that the others have least use for. That
//! is a heuristic, so a component that finds its nodes taken goes first in the next try.

use super::cycle::{Cycle, parts};
use super::place::{Miss, Search};
use super::space::Span;
use super::start::Placements;
use super::{Host, Placement};
use crate::model::{ALWAYS, Allocation, Job, NEVER, NodeId, NodeSet, Part, Request, Time};

struct Component {
    /// Its place among the job's parts.
    index: usize,
    part: Part,
    /// The nodes that it could use, were it alone.
    usable: NodeSet,
}

impl<H: Host> Cycle<'_, H> {
    pub fn place_together(&mut self, job: &Job, start: Time) -> Result<Placements, Miss> {
        let component = |(index, part)| {
            self.show_with_reservations(part);
            Component { index, part, usable: self.search(part, job.tenant).usable(start, false) }
        };
        let mut order: Vec<_> = parts(job, job.min_limit).enumerate().map(component).collect();
        order.sort_by_key(|component| {
            let request = self.shapes.request(component.part.shape);
            let choices = component.usable.count_ones(..) as i64 - i64::from(request.nodes.min);
            (request.required.is_empty(), choices, -request.min_cpus() / i64::from(request.nodes.min.max(1)))
        });
        for _ in 0..order.len() {
            match self.place_in_order(job, &order, start) {
                Ok(placements) => return Ok(placements),
                Err(0) => break,
                Err(failed) => order[..=failed].rotate_right(1),
            }
        }
        Err(Miss::NoRoom)
    }

    /// Fails with the position in `order` of the component that found no room.
    fn place_in_order(&mut self, job: &Job, order: &[Component], start: Time) -> Result<Placements, usize> {
        let mut placements: Placements = parts(job, job.min_limit)
            .map(|part| Placement { allocation: Allocation::default(), limit: part.limit, leeway: None })
            .collect();
        let mut barred = self.closed.clone().filter(|_| start == self.now).unwrap_or_default();
        barred.grow(self.cluster.nodes.len());
        let mut tried = Vec::new();
        let placed =
            order.iter().enumerate().try_for_each(|(turn, &Component { index, part, ref usable })| {
                self.show_with_reservations(part);
                let mut allowed = usable.clone();
                allowed.difference_with(&barred);
                let rivals = |node: NodeId, _, _| {
                    let later = order[turn + 1..].iter().filter(|later| later.usable[node.index()]);
                    // A cost is divided among the units of a node, which must not round it away.
                    (later.count() as u64) << 32
                };
                let search = self.search(part, job.tenant);
                // The upper end of a range of nodes could leave none for the others.
                let request = Request { wanted_nodes: search.request.nodes.min, ..search.request.clone() };
                let search = Search { request: &request, allowed: &allowed, cost: Some(&rivals), ..search };
                let allocation = search.place(start).or(Err(turn))?;
                barred.extend(allocation.node_ids().map(|node| node.index()));
                // The components draw on the same licences.
                let span = Span {
                    allocation: Allocation { licences: allocation.licences.clone(), ..Allocation::default() },
                    start: if start == self.now { ALWAYS } else { start },
                    end: start + part.limit,
                };
                self.timeline.try_out(true, &span);
                tried.push(span);
                placements[index].allocation = allocation;
                Ok(())
            });
        tried.iter().for_each(|span| self.timeline.try_out(false, span));
        placed.map(|()| placements)
    }

    pub fn reserve_together(&mut self, job: &Job) -> Option<()> {
        let mut start = self.soonest(job);
        if self.may_start(job) && self.closed.is_none() {
            // It has just failed to start, and would go on failing until something changes.
            start = self.next_change_for(job, self.now)?;
        }
        let placements = loop {
            let asked = start;
            for part in parts(job, job.min_limit) {
                self.show_with_reservations(part);
                start = self.search(part, job.tenant).lower_bound(start, job.deadline - part.limit)?;
            }
            if start == asked {
                match self.place_together(job, start) {
                    Ok(placements) => break placements,
                    Err(_) => start = self.next_change_for(job, start)?,
                }
            }
        };
        for (index, (part, placement)) in parts(job, job.min_limit).zip(placements).enumerate() {
            self.book(job, index, part, start, placement.allocation, None);
        }
        Some(())
    }

    fn next_change_for(&mut self, job: &Job, after: Time) -> Option<Time> {
        let next_change = |part| {
            self.show_with_reservations(part);
            self.search(part, job.tenant).next_change(after)
        };
        parts(job, job.min_limit).map(next_change).min().filter(|&next| next < NEVER)
    }
}

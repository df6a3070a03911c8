//! Finds the earliest time at which a request fits.
//!
//! Each node says when it could first play its part. The time by which enough nodes have said so
//! cannot be too late, so the search moves there and asks again, until the answer stands still.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use smallvec::SmallVec;

use super::place::{LeastDemand, Search};
use crate::model::{Allocation, NEVER, NodeId, Resources, Time};

/// For each node, a time before which it cannot take its least share. They only ever move later.
type Openings = SmallVec<[(Time, NodeId); 4]>;

impl Search<'_> {
    /// The first start from `from` to `latest`, and where.
    pub fn earliest(&self, from: Time, latest: Time) -> Option<(Time, Allocation)> {
        let (mut start, mut openings) = (from, self.openings(from));
        loop {
            start = self.advance(&mut openings, start, latest)?;
            let open = openings.iter().filter(|&&(opens, _)| opens <= start).map(|&(_, node)| node);
            let placed = if start == self.now { self.place(start) } else { self.place_later(start, open) };
            if let Ok(allocation) = placed {
                return Some((start, allocation));
            }
            // What holds for a start now does not hold for one a moment later: see `Miss::Unsafe`.
            let next = if start == self.now { start + 1 } else { self.next_change(start) };
            start = Some(next).filter(|&next| next <= latest && next < NEVER)?;
        }
    }

    /// No start from `from` up to the result is possible.
    pub fn lower_bound(&self, from: Time, latest: Time) -> Option<Time> {
        self.advance(&mut self.openings(from), from, latest)
    }

    fn openings(&self, from: Time) -> Openings {
        let mut openings = Openings::with_capacity(self.cluster.nodes.len());
        self.candidates(NEVER).for_each(|node| openings.push((from, node)));
        openings
    }

    fn advance(&self, openings: &mut Openings, mut start: Time, latest: Time) -> Option<Time> {
        (self.request.nodes.min <= self.request.nodes.max).then_some(())?;
        let mut least = LeastDemand::new(self.request);
        let mut ready = |node, from, latest| {
            self.node_ready(node, &least.on(&self.cluster.node(node).hardware), from, latest)
        };
        let wanted = self.request.nodes.min as usize;
        loop {
            let asked = start;
            for &(licence, count) in &self.request.licences {
                start = self.space.licence(licence).earliest(
                    &Resources::cpus(count),
                    self.duration,
                    start,
                    latest,
                )?;
            }
            for &node in &self.request.required {
                start = ready(node, start, latest)
                    .filter(|_| self.space.up()[node.index()] && self.allowed[node.index()])?;
            }
            if wanted == 1 {
                // Only the best node matters, so each search may stop at the best time so far.
                let mut best = None;
                for (opens, node) in openings.iter_mut() {
                    let until = best.unwrap_or(latest);
                    if *opens <= until {
                        let found = ready(*node, start.max(*opens), until);
                        (*opens, best) = (found.unwrap_or(until + 1), found.or(best));
                    }
                    if best == Some(start) {
                        break;
                    }
                }
                start = best?;
            } else if wanted > 1 {
                openings.retain(|(opens, node)| {
                    *opens > start || ready(*node, start, latest).map(|time| *opens = time).is_some()
                });
                (openings.len() >= wanted).then_some(())?;
                start = openings.select_nth_unstable(wanted - 1).1.0;
            }
            if !self.request.is_rigid() {
                start = self.units_ready(openings, start, latest)?;
            }
            let one_question = wanted == 1 && self.request.is_rigid() && self.request.licences.is_empty();
            if start == asked || one_question {
                return Some(start);
            }
        }
    }

    pub fn next_change(&self, after: Time) -> Time {
        let nodes = self.candidates(NEVER).map(|node| self.space.next_change(node, after));
        let licences =
            self.request.licences.iter().filter_map(|&(id, _)| self.space.licence(id).next_change(after));
        nodes.chain(licences).min().unwrap_or(NEVER)
    }

    pub fn node_ready(&self, node: NodeId, need: &Resources, mut from: Time, latest: Time) -> Option<Time> {
        loop {
            let start = self.space.node(node).earliest(need, self.duration, from, latest)?;
            match self.space.barred_until(node, self.tenant, start, self.duration) {
                Some(until) => from = until,
                None => return Some(start),
            }
        }
    }

    /// The first time by which the best that each node has offered adds up to all the units.
    fn units_ready(&self, openings: &Openings, from: Time, latest: Time) -> Option<Time> {
        let (bounds, needed) = (self.request.units_per_node, i64::from(self.request.units));
        // A node is asked for more only when the search has reached the time before which it has none.
        let mut turns: BinaryHeap<_> =
            openings.iter().map(|&(opens, node)| Reverse((opens.max(from), node, 0))).collect();
        let (mut total, mut nodes_by_units) = (0, BTreeMap::<i32, i64>::new());
        while let Some(Reverse((time, node, held))) = turns.pop().filter(|turn| turn.0.0 <= latest) {
            let hardware = &self.cluster.node(node).hardware;
            let need = self.request.demand(hardware, bounds.min.max(held + 1));
            let can_rise = held < bounds.max && hardware.capacity.covers(&need);
            let Some(ready) = can_rise.then(|| self.node_ready(node, &need, time, latest)).flatten() else {
                continue;
            };
            if ready > time {
                turns.push(Reverse((ready, node, held)));
                continue;
            }
            let more = self.units_within(hardware, &self.space.node(node).window(time, self.duration));
            turns.push(Reverse((time, node, more.max(held + 1))));
            total += i64::from(more - held);
            *nodes_by_units.entry(held).or_default() -= 1;
            *nodes_by_units.entry(more).or_default() += 1;
            let mut places = i64::from(self.request.nodes.max);
            let best = nodes_by_units.range(1..).rev().map(|(&units, &nodes)| {
                let taken = nodes.min(places);
                places -= taken;
                taken * i64::from(units)
            });
            if total >= needed && best.sum::<i64>() >= needed {
                return Some(time);
            }
        }
        None
    }
}

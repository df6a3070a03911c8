//! Finds the earliest time at which a request fits.
//!
//! Each node says when it could first play its part. The time by which enough nodes have said so
//! cannot be too late, so the search moves there and asks again, until the answer stands still.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::place::{LeastDemand, Search};
use crate::model::{Allocation, NEVER, NodeId, Resources, Time};

impl Search<'_> {
    /// The first start from `from` to `latest`, and where.
    pub fn earliest(&self, from: Time, latest: Time) -> Option<(Time, Allocation)> {
        let mut start = from;
        loop {
            start = self.lower_bound(start, latest)?;
            if let Ok(allocation) = self.place(start) {
                return Some((start, allocation));
            }
            // What holds for a start now does not hold for one a moment later: see `Miss::Unsafe`.
            let next = if start == self.now { start + 1 } else { self.next_change(start) };
            start = Some(next).filter(|&next| next <= latest && next < NEVER)?;
        }
    }

    /// No start from `from` up to the result is possible.
    pub fn lower_bound(&self, from: Time, latest: Time) -> Option<Time> {
        (self.request.nodes.min <= self.request.nodes.max).then_some(())?;
        let mut least = LeastDemand::new(self.request);
        let mut ready = |node, from, latest| {
            self.node_ready(node, &least.on(&self.cluster.node(node).hardware), from, latest)
        };
        let wanted = self.request.nodes.min as usize;
        let mut start = from;
        let mut openings: SmallVec<[(Time, NodeId); 4]> =
            self.candidates(NEVER).map(|node| (from, node)).collect();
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
                for &(_, node) in &openings {
                    best = ready(node, start, best.map_or(latest, |best| best - 1)).or(best);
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
                start = self.units_ready(start, latest)?;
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
    fn units_ready(&self, from: Time, latest: Time) -> Option<Time> {
        let bounds = self.request.units_per_node;
        let mut rises = Vec::new();
        for node in self.candidates(NEVER) {
            let hardware = &self.cluster.node(node).hardware;
            let (mut time, mut held) = (from, 0);
            while held < bounds.max {
                let need = self.request.demand(hardware, bounds.min.max(held + 1));
                let ready =
                    hardware.capacity.covers(&need).then(|| self.node_ready(node, &need, time, latest));
                let Some(ready) = ready.flatten() else { break };
                let more = self.units_within(hardware, &self.space.node(node).window(ready, self.duration));
                rises.push((ready, held, more));
                (time, held) = (ready, more.max(held + 1));
            }
        }
        rises.sort_unstable();

        let needed = i64::from(self.request.units);
        let (mut total, mut nodes_by_units) = (0, BTreeMap::<i32, i64>::new());
        let rise = rises.into_iter().find(|&(_, before, after)| {
            total += i64::from(after - before);
            *nodes_by_units.entry(before).or_default() -= 1;
            *nodes_by_units.entry(after).or_default() += 1;
            total >= needed && {
                let mut places = i64::from(self.request.nodes.max);
                let best = nodes_by_units.range(1..).rev().map(|(&units, &nodes)| {
                    let taken = nodes.min(places);
                    places -= taken;
                    taken * i64::from(units)
                });
                best.sum::<i64>() >= needed
            }
        });
        rise.map(|(time, ..)| time)
    }
}

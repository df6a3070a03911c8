//! Reserves a blocked job's earliest time and place.

use super::cycle::{Attempt, Cycle, parts};
use super::floors::Need;
use super::place::{LeastDemand, Search};
use super::space::Span;
use super::{Host, Probe, Reservation};
use crate::model::{Allocation, ClassId, Job, NEVER, NodeId, NodeSet, Part, Precision, Seconds, Time};
use crate::settings::Backfill;

/// Under a topology in which not every set of nodes will do, a reservation of our own choosing can
/// starve its job. Once the host has shown that it has one, it is asked for this long.
const DOUBT: Seconds = 24 * 3600;

impl<H: Host> Cycle<'_, H> {
    /// `Blocked` if the job got a reservation, and `Declined` if there is none to give.
    pub fn reserve(&mut self, job: &Job) -> Attempt {
        self.host.pause();
        let reserved =
            if job.partners.is_empty() { self.reserve_alone(job) } else { self.reserve_together(job) };
        if reserved.is_none() {
            self.plan.unplaceable.push(job.tag);
        }
        reserved.map_or(Attempt::Declined, |()| Attempt::Blocked)
    }

    pub fn could_ever_fit(&mut self, job: &Job) -> bool {
        let fits = parts(job, job.min_limit).all(|part| self.earliest(job, part).is_some());
        self.plan.unplaceable.extend((!fits).then_some(job.tag));
        fits
    }

    /// Puts a reservation on the timeline and in the plan.
    /// Jobs that `preempts_as` beats may use the place meanwhile.
    pub fn book(
        &mut self,
        job: &Job,
        index: usize,
        part: Part,
        start: Time,
        allocation: Allocation,
        preempts_as: Option<ClassId>,
    ) {
        // Often nothing else marks the moment, as when an advance reservation ends. But a job that has
        // room already is waiting for something else, and another second will not bring that.
        if start > self.now + 1 || self.search(part, job.tenant).lower_bound(self.now, self.now).is_none() {
            self.plan.wake = self.plan.wake.min(start);
        }
        let span = Span { allocation, start, end: start + part.limit };
        self.timeline.reserve(job.id, span.clone(), job.tenant, preempts_as);
        self.plan.reservations.push(Reservation { job: job.id, tag: job.tag, part: index, span });
        self.scratch.lines[job.partition.index()].last_start = start;
    }

    pub fn soonest(&self, job: &Job) -> Time {
        let in_turn = self.policy.backfill == Backfill::None && self.is_behind_others(job);
        (self.now + 1).max(if in_turn {
            self.scratch.lines[job.partition.index()].last_start
        } else {
            self.now
        })
    }

    /// The part's earliest start by our own model.
    pub fn earliest(&mut self, job: &Job, part: Part) -> Option<(Time, Allocation)> {
        if self.scratch.hopeless.rules_out(self.shapes, part.shape, part.limit) {
            return None;
        }
        self.show_with_reservations(part);
        self.plan.tested += 1;
        let (search, soonest) = (self.search(part, job.tenant), self.soonest(job));
        // With one reservation there is no second search to speed up.
        let need = (self.policy.depth > 1).then(|| Need::new(self.shapes, part, search.tenant));
        let floor = need.and_then(|need| self.scratch.floors.under(self.shapes, &need));
        let from = soonest.max(floor.unwrap_or(soonest));
        let found = search.earliest(from, job.deadline - part.limit);
        // A search that had to wait its turn says nothing of the time before.
        match (&found, need) {
            _ if soonest > self.now + 1 => {}
            (&Some((start, _)), Some(need)) if start > from => {
                self.scratch.floors.raise(self.shapes, need, start)
            }
            (None, _) if job.deadline == NEVER => {
                self.scratch.hopeless.record(self.shapes, part.shape, part.limit)
            }
            _ => {}
        }
        found
    }

    /// A job that fits now by our model, yet is blocked, is one that the host has refused.
    pub fn was_refused(&self, job: &Job, part: Part) -> bool {
        self.may_start(job) && self.with_open_nodes(part, job, |search| search.place(self.now).is_ok())
    }

    fn reserve_alone(&mut self, job: &Job) -> Option<()> {
        let part = Part { shape: job.shape, limit: job.min_limit };
        let (mut start, mut allocation) = self.earliest(job, part)?;
        let refused = start == self.now + 1 && self.was_refused(job, part);
        let precision = self.shapes.request(part.shape).precision;
        let spans_topology = precision == Precision::HostPicksNodes && allocation.nodes.len() > 1;
        let is_doubted = spans_topology && self.now < self.scratch.doubts_until;
        if matches!(precision, Precision::Opaque(_)) || refused || is_doubted {
            match self.ask_host(job, part, start) {
                Probe::At(time, nodes) => {
                    (start, allocation) = self.fit_to(job, part, time, &nodes)?;
                    if refused && spans_topology {
                        self.scratch.doubts_until = self.now + DOUBT;
                    }
                }
                Probe::Unknown if !refused => {}
                _ => return None,
            }
        }
        let preempts_as = (job.awaited == 0).then(|| self.class_of(job));
        if allocation.node_ids().any(|node| self.cluster.node(node).doubtful) {
            // A completing node may be free in a moment or never, so keep both chances open, and
            // announce the sure one.
            let search = self.search(part, job.tenant);
            let mut sure = self.cluster.nodes_where(|node| !node.doubtful);
            sure.intersect_with(search.allowed);
            if let Some(later) =
                (Search { allowed: &sure, ..search }).earliest(start, job.deadline - part.limit)
            {
                let hoped = Span { allocation, start, end: start + part.limit };
                self.timeline.reserve(job.id, hoped, job.tenant, preempts_as);
                (start, allocation) = later;
            }
        }
        self.book(job, 0, part, start, allocation, preempts_as);
        Some(())
    }

    /// The host knows when running jobs end but not what we have reserved, so it is asked about the
    /// nodes without reservations, and about all nodes once every reservation is over.
    fn ask_host(&mut self, job: &Job, part: Part, from: Time) -> Probe {
        let mut all = self.search(part, job.tenant).allowed.clone();
        all.intersect_with(self.timeline.space().up());
        let mut unreserved = all.clone();
        all.ones()
            .for_each(|node| unreserved.set(node, self.timeline.reserved_from(NodeId::at(node)) == NEVER));
        let all_over = self.timeline.reserved_until().max(from);
        let first = self.host.probe(job, &unreserved, from);
        match first {
            Probe::At(time, _) if time <= all_over => first,
            _ if unreserved == all => first,
            _ => self.host.probe(job, &all, all_over),
        }
    }

    /// Turns the host's answer into a claim that respects holds and licences too.
    fn fit_to(&self, job: &Job, part: Part, time: Time, nodes: &NodeSet) -> Option<(Time, Allocation)> {
        let search = self.search(part, job.tenant);
        let request = search.request;
        // The host says that it could start now, yet did not start it. Idle nodes would not help.
        (time > self.now).then_some(())?;
        let start = match request.shares_cpus {
            true => time,
            false => Search { allowed: nodes, ..search }
                .earliest(time, job.deadline - part.limit)
                .map_or(time, |found| found.0),
        };
        let mut least = LeastDemand::new(request);
        let mut allocation = Allocation::on(nodes.ones().map(NodeId::at).map(|node| {
            let hardware = &self.cluster.node(node).hardware;
            let is_known = request.is_rigid() && !request.is_opaque();
            (node, if is_known { least.on(hardware) } else { hardware.capacity })
        }));
        allocation.licences = request.licences.to_vec();
        Some((start, allocation))
    }
}

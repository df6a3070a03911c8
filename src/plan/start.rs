//! Starts one job now, if it fits.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::cycle::{Attempt, Cycle, parts};
use super::place::{Miss, Search};
use super::{Host, Outcome, Placement, Start};
use crate::model::{Job, NodeSet, Part, Precision, Seconds};

/// Slurm's time limits are whole minutes.
const LIMIT_STEP: Seconds = 60;

pub(super) type Placements = SmallVec<[Placement; 1]>;

impl<H: Host> Cycle<'_, H> {
    /// `as_usual` is false while the job's own reservation is withdrawn, when past misses do not count.
    pub fn try_start(&mut self, job: &Job, as_usual: bool) -> Attempt {
        if !self.may_start(job) || (as_usual && self.is_known_miss(job)) {
            return Attempt::Blocked;
        }
        if !self.host.admits(job) {
            return if self.policy.limits_block { Attempt::Blocked } else { Attempt::Declined };
        }
        self.plan.tested += 1;
        let placed =
            if job.partners.is_empty() { self.place_alone(job) } else { self.place_together(job, self.now) };
        let mut placements = match placed {
            Ok(placements) => placements,
            Err(miss) => return self.record_miss(job, miss),
        };

        let backfill = self.is_behind_others(job);
        let mut outcome = self.host.start(Start { job, parts: &placements, backfill });
        if let (Outcome::NoRoom, [only @ Placement { leeway: None, .. }]) = (&outcome, &mut placements[..]) {
            // Our picture of these nodes was wrong. Other nodes may serve.
            let wider = self.with_open_nodes(Part { shape: job.shape, limit: only.limit }, job, |search| {
                search.leeway(true)
            });
            if wider.ones().any(|node| only.allocation.node_ids().all(|tried| tried.index() != node)) {
                only.leeway = Some(wider);
                outcome = self.host.start(Start { job, parts: &placements, backfill });
            }
        }
        if matches!(outcome, Outcome::Started(_)) {
            self.backfill_starts += u32::from(backfill);
            if let Some(needed) = self.timeline.lifted_from() {
                // It may sit on a reservation, whose job must then give it notice in time.
                let grace = self.cluster.classes[self.class_of(job).index()].grace;
                self.plan.wake = self.plan.wake.min(needed - grace);
            }
        }
        self.settle(outcome).unwrap_or_else(|| {
            // Only an opaque request says enough of its job for a refusal to rule out larger ones.
            self.record_miss(
                job,
                if self.shapes.request(job.shape).is_opaque() { Miss::NoRoom } else { Miss::Unsafe },
            )
        })
    }

    /// Whether the policy and the deadline let the job start now, were there room.
    pub fn may_start(&self, job: &Job) -> bool {
        let may_backfill = job.may_backfill && self.backfill_starts < self.policy.max_backfill_starts;
        (may_backfill || !self.is_behind_others(job)) && self.now + job.min_limit <= job.deadline
    }

    /// Takes in what the host did. None if it found no room.
    pub fn settle(&mut self, outcome: Outcome) -> Option<Attempt> {
        match outcome {
            Outcome::Started(components) => {
                for running in &components {
                    self.timeline.occupy(running);
                    let nodes = running.allocation.node_ids().filter(|_| self.policy.counts_bypass);
                    self.scratch.started_on.extend(nodes.map(|node| (self.position, node)));
                }
                self.plan.started += 1;
                Some(Attempt::Started)
            }
            Outcome::Preempting => Some(Attempt::Preempting),
            Outcome::NoRoom => None,
            Outcome::Declined => Some(Attempt::Declined),
            Outcome::Stale => {
                self.stale = true;
                Some(Attempt::Declined)
            }
        }
    }

    fn is_known_miss(&mut self, job: &Job) -> bool {
        let scratch = &mut *self.scratch;
        let for_tenant =
            || scratch.tenant_misses.get(&(job.shape, job.tenant)).is_some_and(|&span| span <= job.min_limit);
        (self.cluster.tenancy && for_tenant())
            || parts(job, job.min_limit)
                .any(|part| scratch.misses.rules_out(self.shapes, part.shape, part.limit))
    }

    fn record_miss(&mut self, job: &Job, miss: Miss) -> Attempt {
        if !job.partners.is_empty() {
            return Attempt::Blocked;
        }
        if self.cluster.tenancy {
            self.scratch.tenant_misses.insert((job.shape, job.tenant), job.min_limit);
            let part = Part { shape: job.shape, limit: job.min_limit };
            if self.with_open_nodes(part, job, |search| Search { tenant: None, ..search }.place(self.now))
                != Err(Miss::NoRoom)
            {
                return Attempt::Blocked;
            }
        }
        match miss {
            Miss::NoRoom => self.scratch.misses.record(self.shapes, job.shape, job.min_limit),
            Miss::Unsafe => self.scratch.misses.record_shape(job.shape, job.min_limit),
        }
        Attempt::Blocked
    }

    /// Places the job with the longest limit that fits.
    fn place_alone(&mut self, job: &Job) -> Result<Placements, Miss> {
        let part = |limit| Part { shape: job.shape, limit };
        self.show(part(job.min_limit));
        let place = |limit| self.with_open_nodes(part(limit), job, |search| search.place(self.now));
        let (mut fits, mut allocation) = (job.min_limit, place(job.min_limit)?);
        let mut most = job.limit.min(fits + (job.deadline - self.now - fits) / LIMIT_STEP * LIMIT_STEP);
        let mut trial = most;
        while most > fits {
            match place(trial) {
                Ok(longer) => (fits, allocation) = (trial, longer),
                Err(_) => most = trial - LIMIT_STEP,
            }
            trial = most - (most - fits) / (2 * LIMIT_STEP) * LIMIT_STEP;
        }
        let request = self.shapes.request(job.shape);
        let leeway = (request.precision != Precision::Exact)
            .then(|| self.with_open_nodes(part(fits), job, |search| search.leeway(request.is_opaque())));
        Ok([Placement { allocation, limit: fits, leeway }].into())
    }

    /// Searches the nodes that no blocked job has closed.
    pub fn with_open_nodes<T>(&self, part: Part, job: &Job, look: impl FnOnce(Search) -> T) -> T {
        let search = self.search(part, job.tenant);
        let mut allowed: Cow<NodeSet> = Cow::Borrowed(search.allowed);
        if let Some(closed) = &self.closed {
            allowed.to_mut().difference_with(closed);
        }
        look(Search { allowed: &allowed, ..search })
    }
}

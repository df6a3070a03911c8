//! Makes room for a blocked job by preempting others, now or when its reservation comes.

use super::cycle::{Attempt, Cycle};
use super::place::Search;
use super::space::Span;
use super::victims::Prospect;
use super::{Host, Placement, Preemption, Start};
use crate::model::{Job, NEVER, NodeId, Part, Precision};

impl<H: Host> Cycle<'_, H> {
    /// None if preempting does not help. A job that `reserves` may count on victims leaving later,
    /// and is then `Blocked`; any other preempts only if that lets it start as soon as they are gone.
    pub fn try_preempt(&mut self, job: &Job, priority: f64, reserves: bool) -> Option<Attempt> {
        let part = Part { shape: job.shape, limit: job.min_limit };
        let viewer = Prospect::viewer(self.cluster, self.class_of(job), priority);
        if !reserves && self.scratch.preemption_misses.rules_out(self.shapes, part.shape, part.limit) {
            return None;
        }
        self.host.pause();
        self.show_with_reservations(part);
        let mut prospect = match self.prospect.take() {
            Some(prospect) if prospect.viewer == viewer => prospect,
            _ => Prospect::new(self.cluster, self.timeline, viewer, self.now),
        };
        prospect.follow(self.timeline);
        let attempt =
            if prospect.is_empty() { None } else { self.preempt_in(&mut prospect, job, part, reserves) };
        self.prospect = Some(prospect);
        attempt
    }

    fn preempt_in(
        &mut self,
        prospect: &mut Prospect,
        job: &Job,
        part: Part,
        reserves: bool,
    ) -> Option<Attempt> {
        self.plan.tested += 1;
        let soon = self.now + prospect.longest_grace.max(1);
        let latest = (job.deadline - part.limit).min(if reserves { job.deadline } else { soon });
        let cost = |node, start, need| prospect.loss_on(node, start, part.limit, need);
        let found = self.with_open_nodes(part, job, |search| {
            Search { space: &prospect.space, cost: Some(&cost), ..search }.earliest(self.now + 1, latest)
        });
        if found.is_none() && !self.cluster.tenancy && job.deadline == NEVER {
            self.scratch.preemption_misses.record(self.shapes, part.shape, part.limit);
        }
        let (start, allocation) = found?;
        let by_waiting = self.search(part, job.tenant).earliest(start, start + self.cluster.patience);
        let span = Span { allocation, start, end: start + part.limit };
        let victims = prospect.victims_of(&span, job.tenant);
        if by_waiting.is_some() || victims.is_empty() {
            let was_refused = self.was_refused(job, part);
            if let Some(attempt) = was_refused.then(|| self.leave_to_host(prospect, job, &span)).flatten() {
                return Some(attempt);
            }
            // Its like would find the same room, and can try again when that has come free.
            self.scratch.preemption_misses.record_shape(part.shape, part.limit);
            return None;
        }

        let told_at = |&victim: &usize| start - prospect.victim(victim).grace.max(1);
        let due = prospect.ids(victims.iter().copied().filter(|victim| told_at(victim) <= self.now));
        let next_telling = victims.iter().map(told_at).filter(|&time| time > self.now).min();
        let placement = Placement { allocation: span.allocation.clone(), limit: part.limit, leeway: None };
        let attempt = if due.is_empty() {
            reserves.then_some(Attempt::Blocked)?
        } else if !self.host.admits(job) {
            return Some(Attempt::Declined);
        } else {
            let victims = &prospect.ids(victims.iter().copied());
            let outcome =
                self.host.preempt(Preemption { job, placement: &placement, start, victims, due: &due });
            match self.settle(outcome) {
                Some(attempt) => attempt,
                None => {
                    self.scratch.preemption_misses.record_shape(part.shape, part.limit);
                    return self.leave_to_host(prospect, job, &span);
                }
            }
        };
        if attempt != Attempt::Declined {
            prospect.evict(self.timeline, &victims, start);
            self.scratch.floors.clear();
        }
        if matches!(attempt, Attempt::Blocked | Attempt::Preempting) {
            let will_preempt = (due.len() < victims.len()).then(|| self.class_of(job));
            self.book(job, 0, part, start, placement.allocation, will_preempt);
            // A victim without grace is told at the start itself, so that it runs for as long as it can.
            self.plan.wake =
                self.plan.wake.min(next_telling.filter(|&time| time + 1 < start).unwrap_or(start));
        }
        Some(attempt)
    }

    /// Where our model is too rough to name the victims, the host may choose its own, on any nodes
    /// that nobody has reserved.
    fn leave_to_host(&mut self, prospect: &Prospect, job: &Job, span: &Span) -> Option<Attempt> {
        let part = Part { shape: job.shape, limit: job.min_limit };
        (self.shapes.request(part.shape).precision != Precision::Exact).then_some(())?;
        let soon = span.start.max(self.now + prospect.longest_grace);
        let mut nodes = self.with_open_nodes(part, job, |search| {
            Search { space: &prospect.space, ..search }.usable(soon, false)
        });
        for node in nodes.clone().ones() {
            nodes.set(node, self.timeline.reserved_from(NodeId::at(node)) >= soon + part.limit);
        }
        (!nodes.is_clear()).then_some(())?;
        let parts =
            &[Placement { allocation: span.allocation.clone(), limit: part.limit, leeway: Some(nodes) }];
        let outcome = self.host.start(Start { job, parts, backfill: self.is_behind_others(job) });
        self.settle(outcome)
    }
}

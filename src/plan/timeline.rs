//! The claims on a cluster: running jobs, holds from outside, and this cycle's reservations.
//!
//! Not every claim binds every job. A job inside an advance reservation passes its hold, and a job
//! that a reserved job may preempt passes that reservation. [`Timeline::show`] lifts those claims.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::space::{Space, Span};
use crate::model::{
    ALWAYS, Allocation, ClassId, Cluster, Frees, HoldId, JobId, NEVER, NodeId, Request, Running, Tenant, Time,
};

/// Resources set aside outside our plan.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    pub spans: Vec<Span>,
    /// What jobs running inside the hold take from it, and so not from the rest of the node as well.
    pub occupied: Vec<Span>,
}

#[derive(Clone, Debug)]
struct Planned {
    job: JobId,
    span: Span,
    tenant: Tenant,
    /// The class with which the job will preempt whoever is then in its place, if it will.
    class: Option<ClassId>,
    /// How much of it is lifted at present.
    lifted: Option<Frees>,
}

/// One change to the space, kept so that a copy can follow.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub span: Span,
    pub tenant: Option<Tenant>,
    pub takes: bool,
}

/// The space, and a record of its changes while somebody follows them.
#[derive(Clone, Debug)]
struct Claims {
    space: Space,
    journal: Option<Vec<Edit>>,
}

impl Claims {
    fn edit(&mut self, takes: bool, allocation: &Allocation, start: Time, end: Time, tenant: Option<Tenant>) {
        if takes {
            self.space.take(allocation, start, end, tenant);
        } else {
            self.space.give_back(allocation, start, end, tenant);
        }
        if let Some(journal) = &mut self.journal {
            journal.push(Edit { span: Span { allocation: allocation.clone(), start, end }, tenant, takes });
        }
    }

    fn hold(&mut self, takes: bool, hold: &Hold) {
        let spans = hold.spans.iter().map(|span| (takes, span));
        for (takes, span) in spans.chain(hold.occupied.iter().map(|span| (!takes, span))) {
            self.edit(takes, &span.allocation, span.start, span.end, None);
        }
    }

    fn plan(&mut self, takes: bool, planned: &Planned, part: Frees) {
        let Span { allocation, start, end } = &planned.span;
        match part {
            Frees::NodesAndLicences => self.edit(takes, allocation, *start, *end, Some(planned.tenant)),
            _ => self.edit(takes, &allocation.freed(part), *start, *end, Some(planned.tenant)),
        }
    }

    /// Makes a victim leave at `gone`, or with `leaves` false takes that back.
    fn evict(&mut self, leaves: bool, victim: &Running, frees: Frees, gone: Time) {
        let (freed, tenant) = (victim.allocation.freed(frees), Some(victim.tenant));
        let (old, new) = if leaves { (victim.end, gone) } else { (gone, victim.end) };
        self.edit(false, &freed, ALWAYS, old, tenant);
        self.edit(true, &freed, ALWAYS, new, tenant);
    }
}

fn mark_reserved(reserved_from: &mut [Time], span: &Span) {
    for node in span.allocation.node_ids() {
        reserved_from[node.index()] = reserved_from[node.index()].min(span.start);
    }
}

#[derive(Clone, Debug)]
pub struct Timeline {
    claims: Claims,
    holds: Vec<Hold>,
    /// The running jobs that somebody may preempt.
    victims: FxHashMap<JobId, Running>,
    planned: Vec<Planned>,
    evicted: Vec<(Running, Frees, Time)>,
    /// For each node, when its first reservation starts.
    reserved_from: Vec<Time>,
    passed: Vec<HoldId>,
    /// The class for which reservations are lifted, and how many reservations that has been done for.
    shown: (ClassId, usize),
}

impl Timeline {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            claims: Claims { space: Space::new(cluster), journal: None },
            holds: Vec::new(),
            victims: FxHashMap::default(),
            planned: Vec::new(),
            evicted: Vec::new(),
            reserved_from: vec![NEVER; cluster.nodes.len()],
            passed: Vec::new(),
            shown: (ClassId(0), 0),
        }
    }

    pub fn space(&self) -> &Space {
        &self.claims.space
    }

    pub fn occupy(&mut self, job: &Running) {
        self.claims.edit(true, &job.allocation, ALWAYS, job.end, Some(job.tenant));
        if job.preemptible.is_some() {
            self.victims.insert(job.id, job.clone());
        }
    }

    /// Undoes [`Self::occupy`]. Not for use during a cycle.
    pub fn release(&mut self, job: &Running) {
        self.claims.edit(false, &job.allocation, ALWAYS, job.end, Some(job.tenant));
        if job.preemptible.is_some() {
            self.victims.remove(&job.id);
        }
    }

    /// Holds are numbered in the order of their adding. A span that has begun starts at [`ALWAYS`].
    pub fn add_hold(&mut self, hold: Hold) -> HoldId {
        self.claims.hold(true, &hold);
        self.holds.push(hold);
        HoldId::at(self.holds.len() - 1)
    }

    /// Whether some job may find more CPUs free now than [`Self::space`] shows.
    pub(super) fn has_holds(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Claims `span` for a pending job until the cycle ends.
    pub fn reserve(&mut self, job: JobId, span: Span, tenant: Tenant, class: Option<ClassId>) {
        mark_reserved(&mut self.reserved_from, &span);
        let planned = Planned { job, span, tenant, class, lifted: None };
        self.claims.plan(true, &planned, Frees::NodesAndLicences);
        self.planned.push(planned);
    }

    /// Takes a span for a moment, or gives it back.
    pub(super) fn try_out(&mut self, takes: bool, span: &Span) {
        self.claims.edit(takes, &span.allocation, span.start, span.end, None);
    }

    pub fn reserved_from(&self, node: NodeId) -> Time {
        self.reserved_from[node.index()]
    }

    pub(super) fn reserved_until(&self) -> Time {
        self.planned.iter().map(|planned| planned.span.end).max().unwrap_or(ALWAYS)
    }

    /// When the first of the reservations that are lifted at present starts.
    pub(super) fn lifted_from(&self) -> Option<Time> {
        self.planned[..self.shown.1]
            .iter()
            .filter(|planned| planned.lifted.is_some())
            .map(|planned| planned.span.start)
            .min()
    }

    /// Takes a job's reservations off the timeline and returns them.
    pub(super) fn withdraw(&mut self, job: JobId) -> Vec<(Span, Tenant, Option<ClassId>)> {
        self.put_back_reservations();
        let own: Vec<_> = self.planned.extract_if(.., |planned| planned.job == job).collect();
        own.iter().for_each(|planned| self.claims.plan(false, planned, Frees::NodesAndLicences));
        for node in own.iter().flat_map(|planned| planned.span.allocation.node_ids()) {
            self.reserved_from[node.index()] = NEVER;
        }
        self.planned.iter().for_each(|planned| mark_reserved(&mut self.reserved_from, &planned.span));
        own.into_iter().map(|planned| (planned.span, planned.tenant, planned.class)).collect()
    }

    /// Lifts the claims that do not bind a start of `request` now, and puts back all others.
    pub fn show(&mut self, cluster: &Cluster, request: &Request, now: Time) {
        self.pass(&request.passes);
        if !cluster.classes.is_empty() {
            let done = if self.shown.0 == request.class { self.shown.1 } else { 0 };
            self.shown = (request.class, self.planned.len());
            self.lift(done..self.planned.len(), |planned| {
                // Within a class priorities decide, and they may have changed by then.
                let preemptor = planned.class.filter(|&class| class != request.class)?;
                let (class, frees) = cluster.prey(preemptor, request.class)?;
                let can_leave_in_time = now + class.exempt + class.grace < planned.span.start;
                can_leave_in_time.then_some(frees)
            });
        }
    }

    /// Lifts only the holds that `request` passes. No reservation is made on top of another.
    pub(super) fn show_with_reservations(&mut self, request: &Request) {
        self.pass(&request.passes);
        self.put_back_reservations();
    }

    fn pass(&mut self, passes: &[HoldId]) {
        if self.passed.is_empty() && passes.is_empty() || self.passed == passes {
            return;
        }
        for (takes, holds) in [(true, &self.passed[..]), (false, passes)] {
            holds.iter().for_each(|hold| self.claims.hold(takes, &self.holds[hold.index()]));
        }
        self.passed = passes.to_vec();
    }

    fn put_back_reservations(&mut self) {
        let lifted = std::mem::take(&mut self.shown.1);
        self.lift(0..lifted, |_| None);
    }

    fn lift(&mut self, which: Range<usize>, lift: impl Fn(&Planned) -> Option<Frees>) {
        for planned in &mut self.planned[which] {
            let lifted = lift(planned);
            if lifted != planned.lifted {
                for (takes, part) in [(true, planned.lifted), (false, lifted)] {
                    part.into_iter().for_each(|part| self.claims.plan(takes, planned, part));
                }
                planned.lifted = lifted;
            }
        }
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Running> {
        self.victims.values()
    }

    /// Plans on a running job being gone by `gone`, until the cycle ends.
    pub(super) fn evict(&mut self, victim: JobId, frees: Frees, gone: Time) {
        if let Some(victim) = self.victims.remove(&victim) {
            self.claims.evict(true, &victim, frees, gone);
            self.evicted.push((victim, frees, gone));
        }
    }

    /// The changes since the last call. Recording starts with the first.
    pub(super) fn take_edits(&mut self) -> Vec<Edit> {
        self.claims.journal.replace(Vec::new()).unwrap_or_default()
    }

    /// Leaves only the running jobs and the holds.
    pub fn end_cycle(&mut self) {
        self.claims.journal = None;
        self.pass(&[]);
        self.put_back_reservations();
        while let Some(planned) = self.planned.pop() {
            self.claims.plan(false, &planned, Frees::NodesAndLicences);
            planned.span.allocation.node_ids().for_each(|node| self.reserved_from[node.index()] = NEVER);
        }
        while let Some((victim, frees, gone)) = self.evicted.pop() {
            self.claims.evict(false, &victim, frees, gone);
            self.victims.insert(victim.id, victim);
        }
    }
}

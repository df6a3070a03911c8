//! The order in which a cycle takes jobs, and what it tries for each.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::floors::Floors;
use super::misses::Misses;
use super::place::Search;
use super::queue::{Entry, Queue};
use super::tasks::Progress;
use super::victims::Prospect;
use super::{Holders, Host, Plan, Policy, Scene, Timeline};
use crate::model::{Cluster, Job, JobId, NodeId, NodeSet, Part, Seconds, ShapeId, Shapes, Tenant, Time};
use crate::settings::Backfill;

/// After this many jobs without a start, the host is told to let go of its locks.
const PAUSE_AFTER: u32 = 16;

/// How far one partition has got.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Line {
    blocked: u32,
    reservations: u32,
    /// The start of its latest reservation.
    pub last_start: Time,
}

/// Kept between cycles, mostly to save allocating it again.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub lines: Vec<Line>,
    /// What cannot start now, what cannot start by preempting, and what fits at no time.
    pub misses: Misses,
    pub preemption_misses: Misses,
    pub hopeless: Misses,
    pub tenant_misses: FxHashMap<(ShapeId, Tenant), Seconds>,
    pub floors: Floors,
    /// Until then the host is asked where wide jobs go, having turned down nodes that we chose.
    pub doubts_until: Time,
    /// For jobs that are taken more than once.
    progress: FxHashMap<JobId, Progress>,
    candidates: Vec<u32>,
    /// The nodes of each start, with the queue position of the job.
    pub started_on: Vec<(u32, NodeId)>,
}

/// What came of trying to start a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    Started,
    /// It has victims on their way out, and a reservation behind them.
    Preempting,
    Blocked,
    Declined,
}

pub(super) struct Cycle<'a, H> {
    pub now: Time,
    pub cluster: &'a Cluster,
    pub shapes: &'a Shapes,
    pub timeline: &'a mut Timeline,
    pub policy: Policy,
    pub scratch: &'a mut Scratch,
    pub plan: &'a mut Plan,
    pub host: &'a mut H,
    pub prospect: Option<Prospect>,
    /// Without backfill: the nodes that a blocked job could use.
    pub closed: Option<NodeSet>,
    pub backfill_starts: u32,
    /// The queue position of the job in hand.
    pub position: u32,
    pub stale: bool,
    first_gone: usize,
    idle_run: u32,
}

impl<'a, H: Host> Cycle<'a, H> {
    /// False if the host broke the cycle off.
    pub fn run(
        scene: Scene<'a>,
        policy: Policy,
        holders: &Holders,
        scratch: &'a mut Scratch,
        plan: &'a mut Plan,
        host: &'a mut H,
    ) -> bool {
        let Scene { now, cluster, shapes, timeline, queue } = scene;
        scratch.reset(shapes);
        queue.sort();
        let mut cycle = Self {
            now,
            cluster,
            shapes,
            timeline,
            policy,
            scratch,
            plan,
            host,
            prospect: None,
            closed: None,
            backfill_starts: 0,
            position: 0,
            stale: false,
            first_gone: queue.len(),
            idle_run: 0,
        };
        let mut first = 0;
        while first < queue.len() && !cycle.stale {
            let tier = queue.entries[first].tier;
            let end = first + queue.entries[first..].partition_point(|entry| entry.tier == tier);
            cycle.take_tier(queue, first..end, holders);
            first = end;
        }
        cycle.finish(queue)
    }

    fn take_tier(&mut self, queue: &mut Queue, tier: std::ops::Range<usize>, holders: &Holders) {
        let mut kept = Vec::new();
        if !holders.is_empty() {
            let place = |position: usize| holders.get(&queue.jobs[queue.entries[position].slot as usize].id);
            kept.extend(tier.clone().filter_map(|position| Some((*place(position)?, position))));
            kept.sort_unstable();
            // The other tasks of an array wait for their turn.
            kept.retain(|&((_, tasks), position)| {
                let is_whole = tasks >= queue.jobs[queue.entries[position].slot as usize].count;
                self.take(queue, position, tasks);
                is_whole
            });
            kept.sort_unstable_by_key(|&(_, position)| Reverse(position));
        }
        let reorders = matches!(self.policy.backfill, Backfill::Shortest | Backfill::BestFit);
        let mut candidates = std::mem::take(&mut self.scratch.candidates);
        for position in tier {
            let entry = &queue.entries[position];
            if kept.pop_if(|&mut (_, kept)| kept == position).is_some() {
                continue;
            }
            let backfills = self.is_backfilling(entry);
            if backfills && self.cannot_fit(entry) {
                continue;
            }
            if backfills && reorders {
                candidates.push(position as u32)
            } else {
                self.take(queue, position, u32::MAX)
            }
        }
        let entry = |position: &u32| &queue.entries[*position as usize];
        match self.policy.backfill {
            // Were the shortest always first, a long backlog would run out of jobs to fill its holes.
            Backfill::Shortest => candidates.sort_unstable_by_key(|at| match entry(at) {
                starving if starving.priority >= self.policy.starving_from => {
                    (0, u32::MAX - starving.cpus, *at)
                }
                other => (1, other.expected, *at),
            }),
            _ => candidates.sort_unstable_by_key(|at| (Reverse((entry(at).cpus, entry(at).min_limit)), *at)),
        }
        for position in candidates.drain(..) {
            if !self.cannot_fit(&queue.entries[position as usize]) {
                self.take(queue, position as usize, u32::MAX);
            }
        }
        self.scratch.candidates = candidates;
    }

    fn is_backfilling(&self, entry: &Entry) -> bool {
        let line = self.scratch.lines.get(entry.partition as usize);
        line.is_some_and(|line| line.blocked > 0 && line.reservations >= self.policy.depth)
    }

    fn cannot_fit(&self, entry: &Entry) -> bool {
        // A job that passes a hold may find CPUs that the timeline does not show at present.
        let few_cpus =
            i64::from(entry.cpus) > self.timeline.space().free_cpus() && !self.timeline.has_holds();
        entry.plain && (few_cpus || self.scratch.misses.has_shape(entry.shape, entry.min_limit.into()))
    }

    /// Starts as many of the entry's first `tasks` as fit, and reserves for the rest while it may.
    fn take(&mut self, queue: &mut Queue, position: usize, tasks: u32) {
        let entry = &mut queue.entries[position];
        let job = &mut queue.jobs[entry.slot as usize];
        self.position = position as u32;
        let partition = job.partition.index();
        if self.scratch.lines.len() <= partition {
            self.scratch.lines.resize(partition + 1, Line::default());
        }
        let known = (job.has_siblings || job.count > 1).then(|| self.scratch.progress.get(&job.id)).flatten();
        let comes_again = job.has_siblings || known.is_some() || tasks < job.count;
        let mut progress = known.copied().unwrap_or_default();
        let (before, tasks) = (progress.started, tasks.min(job.count));

        if self.start_tasks(job, tasks, &mut progress) {
            self.wait_tasks(job, entry.priority, tasks, &mut progress);
        }

        let started = progress.started;
        if comes_again {
            self.scratch.progress.insert(job.id, progress);
        } else {
            job.count -= started;
            entry.gone = job.count == 0;
        }
        if started > before {
            self.first_gone = self.first_gone.min(if job.has_siblings { 0 } else { position });
        }
        self.idle_run = if started > before { 0 } else { self.idle_run + 1 };
        if self.idle_run == PAUSE_AFTER {
            self.host.pause();
            self.idle_run = 0;
        }
    }

    /// Deals with one blocked task, of a job that has `reserved` reservations already.
    /// `Blocked` means that it has got one too, and `Declined` that it has not.
    pub fn wait(&mut self, job: &Job, priority: f64, reserved: u32) -> Attempt {
        let line = self.scratch.lines[job.partition.index()];
        let is_awaiting = reserved < job.awaited;
        let in_depth = line.reservations < self.policy.depth && reserved < self.policy.array_depth.max(1);
        let reserves = is_awaiting || (in_depth && job.may_reserve);
        let preempts =
            !is_awaiting && job.partners.is_empty() && self.cluster.preempts_any(self.class_of(job));
        let leads = line.blocked == 0 && job.may_reserve;
        if !(reserves || preempts || leads) {
            return Attempt::Declined;
        }
        if (reserves || leads) && !self.policy.limits_block && !self.host.admits(job) {
            self.plan.declined.push(job.tag);
            return Attempt::Declined;
        }
        let attempt = match preempts.then(|| self.try_preempt(job, priority, reserves)).flatten() {
            Some(attempt) => attempt,
            None if reserves => self.reserve(job),
            None if leads && self.could_ever_fit(job) => {
                self.block(job);
                return Attempt::Declined;
            }
            None => Attempt::Declined,
        };
        if attempt == Attempt::Blocked && !is_awaiting {
            self.scratch.lines[job.partition.index()].reservations += 1;
            self.block(job);
        }
        attempt
    }

    fn block(&mut self, job: &Job) {
        let line = &mut self.scratch.lines[job.partition.index()];
        line.blocked += 1;
        self.plan.heads.extend((line.blocked == 1).then_some(job.tag));
        if self.policy.backfill == Backfill::None {
            for part in parts(job, job.limit) {
                let allowed = self.shapes.nodes(self.shapes.request(part.shape).allowed);
                self.closed.get_or_insert_default().union_with(allowed);
            }
        }
    }

    pub fn is_behind_others(&self, job: &Job) -> bool {
        self.scratch.lines[job.partition.index()].blocked > 0
    }

    pub fn class_of(&self, job: &Job) -> crate::model::ClassId {
        self.shapes.request(job.shape).class
    }

    /// Lifts the claims that do not bind the part, ready for [`Self::search`].
    pub fn show(&mut self, part: Part) {
        self.timeline.show(self.cluster, self.shapes.request(part.shape), self.now);
    }

    pub fn show_with_reservations(&mut self, part: Part) {
        self.timeline.show_with_reservations(self.shapes.request(part.shape));
    }

    pub fn search(&self, part: Part, tenant: Tenant) -> Search<'_> {
        let request = self.shapes.request(part.shape);
        Search {
            cluster: self.cluster,
            timeline: self.timeline,
            space: self.timeline.space(),
            now: self.now,
            request,
            allowed: self.shapes.nodes(request.allowed),
            duration: part.limit,
            tenant: self.cluster.tenancy.then_some(tenant),
            cost: None,
        }
    }

    fn finish(mut self, queue: &mut Queue) -> bool {
        self.host.pause();
        self.timeline.end_cycle();
        if self.stale {
            self.plan.wake = self.now;
        }
        if !self.scratch.progress.is_empty() {
            for entry in &mut queue.entries[self.first_gone..] {
                let job = &mut queue.jobs[entry.slot as usize];
                if let Some(progress) = self.scratch.progress.get(&job.id) {
                    job.count = job.count.saturating_sub(progress.started);
                    entry.gone = job.count == 0;
                }
            }
        }
        if self.policy.counts_bypass {
            self.count_bypasses(queue);
        }
        queue.sweep(self.first_gone);
        !self.stale
    }
}

impl Scratch {
    fn reset(&mut self, shapes: &Shapes) {
        self.lines.clear();
        self.started_on.clear();
        self.tenant_misses.clear();
        self.floors.clear();
        self.progress.clear();
        for misses in [&mut self.misses, &mut self.preemption_misses, &mut self.hopeless] {
            misses.reset(shapes);
        }
    }
}

/// The job's own request for `limit`, then its partners'.
pub(super) fn parts(job: &Job, limit: Seconds) -> impl Iterator<Item = Part> {
    [Part { shape: job.shape, limit }].into_iter().chain(job.partners.iter().copied())
}

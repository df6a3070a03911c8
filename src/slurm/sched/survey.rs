//! The snapshot of the queue: one walk over Slurm's jobs, which also refreshes their priorities.
//!
//! Describing a job is the costly part, so its ways are kept until its fingerprint or the site
//! changes. A rolling recheck catches what neither shows, such as a change in the database.

use rustc_hash::{FxHashMap, FxHashSet};

use super::awaited::Awaited;
use super::eligible::{fingerprint, is_free_to_run};
use super::heterogeneous::Components;
use super::limits::limits_allow;
use super::site::Site;
use super::ticket::{Entry, Terms, Ticket, entry};
use super::ways::{Catalogue, Way, Ways};
use crate::model::{self, NEVER, Seconds, Time};
use crate::plan::Rank;
use crate::settings::StockOptions;
use crate::slurm::books::books;
use crate::slurm::ffi::{Details, Held, Job, globals, sys};
use crate::slurm::{faults, priority};

/// The rolling recheck gets through this many jobs a second, but takes at least `interval`.
const RECHECKS_PER_SECOND: usize = 300;
/// Slurm keeps this many tasks split off from an array with burst buffers or `aftercorr`.
const SPLIT_TASKS: i32 = 10;

struct Known {
    fingerprint: u64,
    recheck_at: Time,
    seen: u32,
    ways: Ways,
}

pub struct Survey {
    pub catalogue: Catalogue,
    known: FxHashMap<u32, Known>,
    pass: u32,
    /// Jobs that our model found no place for, although Slurm could.
    pub distrusted: FxHashSet<u32>,
    pub tickets: Vec<Ticket>,
    pub entries: Vec<(model::Job, Rank)>,
    components: Components,
    /// Whether any job has come, gone or changed.
    pub has_changed: bool,
    pub has_choosy_tenant: bool,
    pub wants_split: bool,
    /// When a job's begin time comes.
    pub wake: Time,
    recheck_period: Seconds,
}

/// What a walk needs to know of its cycle.
pub struct Context<'a> {
    pub site: &'a Site,
    pub stock: &'a StockOptions,
    pub now: Time,
    /// The jobs that lead their partitions or fit nowhere, whose reasons are set after planning.
    pub heads: &'a FxHashSet<u32>,
    pub awaited: &'a Awaited,
}

impl Survey {
    pub fn new() -> Self {
        Self {
            catalogue: Catalogue::new(),
            known: FxHashMap::default(),
            pass: 0,
            distrusted: FxHashSet::default(),
            tickets: Vec::new(),
            entries: Vec::new(),
            components: Components::default(),
            has_changed: true,
            has_choosy_tenant: false,
            wants_split: false,
            wake: NEVER,
            recheck_period: 1,
        }
    }

    /// Whether most shapes belong to jobs that are gone.
    pub fn is_cluttered(&self) -> bool {
        self.catalogue.shapes.count() > 2 * self.tickets.len() + 4096
    }

    pub fn begin(&mut self, interval: Seconds) {
        self.pass = self.pass.wrapping_add(1);
        self.recheck_period = interval.max((self.known.len() / RECHECKS_PER_SECOND) as Seconds);
        self.tickets.clear();
        self.entries.clear();
        self.components = Components::default();
        (self.has_choosy_tenant, self.wants_split, self.wake) = (false, false, NEVER);
    }

    pub fn forget(&mut self, id: u32) {
        self.known.remove(&id);
    }

    pub fn visit(&mut self, held: &Held, job: Job, context: &Context) {
        let ranks = &mut priority::Ranks::new();
        let Some(details) = job.details().filter(|_| job.is_pending()) else {
            if priority::is_refreshed(job) {
                priority::update(held, &mut books(), job, context.now, ranks);
            }
            return;
        };
        faults::at("survey", Some(job.job_id()));
        if job.deadline() == Time::from(sys::NO_VAL) {
            job.set_deadline(0);
        }
        let ways =
            if is_free_to_run(held, job, details) { self.ways(held, job, details, context) } else { None };
        if details.accrue_time() == 0 {
            job.accrue();
        }
        if priority::is_refreshed(job) {
            priority::update(held, &mut books(), job, context.now, ranks);
        }
        let terms = Terms { stock: context.stock, now: context.now, awaited: context.awaited };
        let is_queued = ways.is_some_and(|(fingerprint, ways)| {
            let entries = ways.iter().filter_map(|way| {
                Some(entry(job, details, way, *ranks.get(usize::from(way.rank))?, fingerprint, terms))
            });
            self.add(job, entries, ways.len() > 1);
            !ways.is_empty()
        });
        if is_queued {
            settle_reason(held, job, context);
        } else if job.is_pending() {
            self.pass_over(held, job, details, context.now);
        }
        self.note_split(job, details);
        let reason = job.state_reason();
        if ![sys::WAIT_NO_REASON, sys::WAIT_PRIORITY, sys::WAIT_RESOURCES].contains(&reason) {
            job.set_state_reason_prev_db(reason);
        }
    }

    /// The job's fingerprint and ways, or None if a limit holds it or it was already seen in this walk.
    fn ways(&mut self, held: &Held, job: Job, details: Details, context: &Context) -> Option<(u64, Ways)> {
        let (id, now, print) = (job.job_id(), context.now, fingerprint(job, details));
        let known = self.known.entry(id).or_insert(Known {
            fingerprint: !print,
            recheck_at: now,
            seen: self.pass.wrapping_sub(1),
            ways: Ways::new(),
        });
        // When a task is split off an array, the rest moves to the end of the list under the same id.
        (known.seen != self.pass).then_some(())?;
        known.seen = self.pass;
        let is_new = known.fingerprint != print;
        // A clock that has gone back must not put the recheck off.
        let is_due =
            is_new || known.ways.is_empty() || !(1..=self.recheck_period).contains(&(known.recheck_at - now));
        if is_due || job.deadline() != 0 || job.resv_list().exists() {
            job.accrue();
            job.set_last_sched_eval(now);
            let ways = self.catalogue.ways(held, context.site, job, self.distrusted.contains(&id), now);
            self.has_changed |= is_new || ways.len() != known.ways.len();
            // Spread by id, so that jobs which came together are not all rechecked together.
            let recheck_at = now + 1 + (Time::from(id) - now - 1).rem_euclid(self.recheck_period);
            *known = Known { fingerprint: fingerprint(job, details), recheck_at, seen: self.pass, ways };
        }
        let checks_limits = globals::enforces(sys::ACCOUNTING_ENFORCE_LIMITS)
            && (is_due || job.reason_is(sys::JSR_QOS_ASSOC));
        if checks_limits && job.is_pending() {
            let allows = |way: &Way| {
                way.route.follow(held, context.site, job).is_some_and(|job| limits_allow(held, &job))
            };
            let was_limited = job.reason_is(sys::JSR_QOS_ASSOC);
            let is_limited = !known.ways.is_empty() && !known.ways.iter().any(allows);
            self.has_changed |= is_limited != was_limited;
            (!is_limited || context.stock.limits_block).then_some(())?;
        }
        job.is_pending().then(|| (known.fingerprint, known.ways.clone()))
    }

    fn add(&mut self, job: Job, entries: impl Iterator<Item = Entry>, has_siblings: bool) {
        if job.het_job_id() != 0 {
            return self.components.add(job, entries.collect());
        }
        for (ticket, job, rank) in entries {
            self.push(model::Job { has_siblings, ..job }, rank, [ticket]);
        }
    }

    fn push(&mut self, job: model::Job, rank: Rank, tickets: impl IntoIterator<Item = Ticket>) {
        self.has_choosy_tenant |= job.tenant.is_choosy();
        self.entries.push((model::Job { tag: self.tickets.len() as u32, ..job }, rank));
        self.tickets.extend(tickets);
    }

    /// A job that cannot be scheduled has no estimate.
    fn pass_over(&mut self, held: &Held, job: Job, details: Details, now: Time) {
        if job.start_time() != 0 && !job.has_state_flag(sys::JOB_COMPLETING) {
            job.set_start_time(0);
            job.set_sched_nodes(held, None);
            held.touch_jobs();
        }
        if details.begin_time() > now {
            self.wake = self.wake.min(details.begin_time());
        }
    }

    fn note_split(&mut self, job: Job, details: Details) {
        let is_unsplit =
            job.array_task_id() == sys::NO_VAL && job.array_recs().is_some_and(|tasks| tasks.task_cnt() > 0);
        let needs_tasks =
            || !job.burst_buffer().is_empty() || details.dependency().to_str().contains("aftercorr");
        self.wants_split |= is_unsplit && needs_tasks() && job.pending_array_tasks() < SPLIT_TASKS;
    }

    /// Queues the heterogeneous jobs that have all their components, and forgets the jobs that are gone.
    pub fn finish(&mut self, stock: &StockOptions) {
        for (job, rank, tickets) in std::mem::take(&mut self.components).whole_jobs(&stock.het_priority) {
            self.push(job, rank, tickets);
        }
        let before = self.known.len();
        self.known.retain(|_, known| known.seen == self.pass);
        self.distrusted.retain(|id| self.known.contains_key(id));
        self.has_changed |= self.known.len() != before;
    }
}

/// Gives a queued job the reason that it has unless it turns out to lead its partition.
fn settle_reason(held: &Held, job: Job, context: &Context) {
    let reason = job.state_reason();
    let lacks_licences = job.license_list().exists() && !job.has_licences_now();
    let is_stale = [sys::WAIT_NO_REASON, sys::WAIT_LICENSES, sys::WAIT_CLEANING].contains(&reason)
        || (reason == sys::WAIT_RESOURCES
            && !context.stock.main_scheduler
            && !context.heads.contains(&job.job_id()));
    if lacks_licences && (is_stale || reason == sys::WAIT_PRIORITY) {
        job.set_reason(held, sys::WAIT_LICENSES);
    } else if is_stale {
        job.set_reason(held, sys::WAIT_PRIORITY);
    }
}

//! The snapshot of the queue: one walk over Slurm's jobs, which also refreshes their priorities.
//!
//! Describing a job is the costly part, so its ways are kept until its fingerprint or the site
//! changes. A rolling recheck catches what neither shows, such as a change in the database.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::awaited::Awaited;
use super::eligible::{fingerprint, is_free_to_run};
use super::site::Site;
use super::ways::{Catalogue, Route, Way, Ways};
use crate::model::{self, JobId, NEVER, Part, Seconds, Time};
use crate::plan::Rank;
use crate::priority::number;
use crate::settings::StockOptions;
use crate::slurm::ffi::{Details, Held, Job, globals, sys};
use crate::slurm::{faults, priority};

/// The rolling recheck gets through this many jobs a second, but takes at least `interval`.
const RECHECKS_PER_SECOND: usize = 300;
/// How many combinations of its components' partitions a heterogeneous job is tried in.
const MOST_COMBINATIONS: usize = 16;
/// Slurm keeps this many tasks split off from an array with burst buffers or `aftercorr`.
const SPLIT_TASKS: i32 = 10;

struct Known {
    fingerprint: u64,
    recheck_at: Time,
    seen: u32,
    ways: Ways,
}

/// What a queue entry's tag stands for. A heterogeneous job's partners follow its own.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub id: u32,
    pub association: u32,
    pub fingerprint: u64,
    pub route: Route,
    /// Slurm's number for this way.
    pub priority: u32,
    pub eligible_since: Option<Time>,
}

type Entry = (Ticket, model::Job, Rank);

pub struct Survey {
    pub catalogue: Catalogue,
    known: FxHashMap<u32, Known>,
    pass: u32,
    /// Jobs that our model found no place for, although Slurm could.
    pub distrusted: FxHashSet<u32>,
    pub tickets: Vec<Ticket>,
    pub entries: Vec<(model::Job, Rank)>,
    /// By heterogeneous job: how many components are pending, and the entries of each by offset.
    components: BTreeMap<u32, (usize, BTreeMap<u32, Vec<Entry>>)>,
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
            components: BTreeMap::new(),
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
        self.components.clear();
        (self.has_choosy_tenant, self.wants_split, self.wake) = (false, false, NEVER);
    }

    pub fn forget(&mut self, id: u32) {
        self.known.remove(&id);
    }

    pub fn visit(&mut self, held: &Held, job: Job, context: &Context) {
        let Some(details) = job.details().filter(|_| job.is_pending()) else {
            if priority::is_refreshed(job) {
                priority::update(held, job, context.now);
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
        let ranks = if priority::is_refreshed(job) {
            priority::update(held, job, context.now)
        } else {
            Default::default()
        };
        let is_queued = ways.is_some_and(|(fingerprint, ways)| {
            let entries = ways.iter().filter_map(|way| {
                Some(entry(job, details, way, *ranks.get(usize::from(way.rank))?, fingerprint, context))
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
            let (pending, components) = self.components.entry(job.het_job_id()).or_default();
            *pending =
                job.het_job_list().iter().filter(|component| component.is_pending()).count().max(*pending);
            components.insert(job.het_job_offset(), entries.collect());
            return;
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
        for (pending, components) in std::mem::take(&mut self.components).into_values() {
            let combinations =
                components.values().map(Vec::len).fold(1, usize::saturating_mul).min(MOST_COMBINATIONS);
            for mut number in (0..combinations).filter(|_| components.len() == pending) {
                let mut pick = |entries: &Vec<Entry>| {
                    let picked = entries[number % entries.len()].clone();
                    number /= entries.len();
                    picked
                };
                let parts: Vec<_> = components.values().map(&mut pick).collect();
                let (job, rank) = combine(&parts, &stock.het_priority);
                self.push(
                    model::Job { has_siblings: combinations > 1, ..job },
                    rank,
                    parts.iter().map(|part| part.0),
                );
            }
        }
        let before = self.known.len();
        self.known.retain(|_, known| known.seen == self.pass);
        self.distrusted.retain(|id| self.known.contains_key(id));
        self.has_changed |= self.known.len() != before;
    }
}

/// Whether the accounting limits allow the least that the job could be given.
pub fn limits_allow(held: &Held, job: &crate::slurm::ffi::Chosen) -> bool {
    let (details, partition) = (job.details, job.choice.partition);
    let takes_whole_nodes =
        details.whole_node() & sys::WHOLE_NODE_REQUIRED != 0 || partition.max_share() == 0;
    let smallest_node = || {
        partition.node_bitmap()?.ones().filter_map(|node| held.node(node)).map(|node| node.cpus_efctv()).min()
    };
    let whole =
        takes_whole_nodes.then(smallest_node).flatten().unwrap_or(0).saturating_mul(details.min_nodes());
    job.limits_allow(held, details.min_cpus().max(whole), details.min_nodes())
}

fn entry(job: Job, details: Details, way: &Way, rank: Rank, fingerprint: u64, context: &Context) -> Entry {
    let (id, stock) = (job.job_id(), context.stock);
    let priority = number::rounded(rank.priority);
    let eligible_since = priority::eligible_since(job, context.now);
    let threshold = way.reserves_from.map(|own| if own == 0 { stock.min_priority_to_reserve } else { own });
    let is_old_enough = context.now - details.begin_time() >= stock.min_age_to_reserve;
    let entry = model::Job {
        partition: way.line,
        tier: way.tier,
        min_limit: way.min_limit,
        deadline: way.deadline,
        count: startable_tasks(job),
        awaited: context.awaited.tasks(id, way.route),
        tenant: way.tenant,
        may_reserve: threshold.is_some_and(|threshold| priority >= threshold)
            && (stock.min_age_to_reserve == 0 || is_old_enough),
        ..model::Job::new(JobId(id), way.shape, details.submit_time(), way.limit)
    };
    (
        Ticket { id, association: job.assoc_id(), fingerprint, route: way.route, priority, eligible_since },
        entry,
        rank,
    )
}

fn startable_tasks(job: Job) -> u32 {
    let Some(tasks) = job.array_recs().filter(|_| job.array_task_id() == sys::NO_VAL) else { return 1 };
    let room = if tasks.max_run_tasks() == 0 {
        u32::MAX
    } else {
        tasks.max_run_tasks().saturating_sub(tasks.tot_run_tasks())
    };
    tasks.task_cnt().min(room).max(1)
}

/// One entry for a whole heterogeneous job, ranked as `bf_hetjob_prio` says.
fn combine(parts: &[Entry], rule: &str) -> (model::Job, Rank) {
    let blend = |values: &mut dyn Iterator<Item = f64>| match rule {
        "max" => values.fold(f64::MIN, f64::max),
        "avg" => values.sum::<f64>() / parts.len() as f64,
        _ => values.fold(f64::MAX, f64::min),
    };
    let jobs = || parts.iter().map(|(_, job, _)| job);
    let job = model::Job {
        tier: blend(&mut jobs().map(|job| f64::from(job.tier))) as u32,
        deadline: jobs().map(|job| job.deadline).min().unwrap_or(NEVER),
        may_reserve: jobs().all(|job| job.may_reserve),
        partners: jobs().skip(1).map(|job| Part { shape: job.shape, limit: job.min_limit }).collect(),
        ..parts[0].1.clone()
    };
    (job, Rank { priority: blend(&mut parts.iter().map(|(.., rank)| rank.priority)), ..parts[0].2 })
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

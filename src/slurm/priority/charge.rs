//! Charges jobs to our own ledger, and learns from those that have ended.
//!
//! Each pass charges the time since the last one, and finished jobs stay in Slurm's list for
//! `MinJobAge`. So nothing is kept for each job, and a restart resumes from the saved time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::time_limit;
use crate::model::{Kind, NodeSet, Seconds, Time};
use crate::settings::{Factor, Target};
use crate::slurm::books::{Books, books};
use crate::slurm::ffi::{AssocLock, Held, Job, Reach, globals, set_of, sys};

/// How a job ends when its runtime says something about its user.
const TELLING_ENDS: [u32; 5] =
    [sys::JOB_COMPLETE, sys::JOB_FAILED, sys::JOB_TIMEOUT, sys::JOB_OOM, sys::JOB_CANCELLED];

const FORGET_NAMES_EVERY: Seconds = 3600;

/// The lowest-ranked job that another scheduler started on one partition's nodes since the last pass.
pub struct Started {
    partition: Box<[u8]>,
    priority: u32,
    at: Time,
}

impl Started {
    pub fn passed(&self, job: Job, eligible_since: Time) -> bool {
        let may_use = job.partitions().any(|partition| *partition.name().0 == *self.partition);
        may_use && job.priority() > self.priority && eligible_since <= self.at
    }
}

/// `begun` are the jobs that were not pending at `to`. With `tidy`, also forgets the bypass counts of
/// jobs that no longer wait.
pub fn charge(held: &Held, begun: &[u32], to: Time, tidy: bool) -> Vec<Started> {
    let lock = AssocLock::take(held);
    let mut books = books();
    // Moved on first, so that a pass which keeps panicking does not keep charging its first jobs.
    let from = std::mem::replace(&mut books.charged_until, to).min(to);
    if from.div_euclid(FORGET_NAMES_EVERY) != to.div_euclid(FORGET_NAMES_EVERY) {
        books.forget_idle_names();
    }
    let settings = books.ranker.settings();
    let splits_equally = Kind::ALL
        .iter()
        .any(|&kind| settings.standings(kind).any(|entry| entry.target == Some(Target::Equal)));
    let watches_starts = !books.runs_cycles && settings.weighs(Factor::Bypass);

    let mut starts = Vec::new();
    let has_run =
        |job: &Job| !job.is_pending() && !job.has_state_flag(sys::JOB_REVOKED) && job.start_time() > 0;
    let charged_before = std::mem::take(&mut books.ended_in_future);
    for job in begun.iter().filter_map(|&id| held.job(id)).filter(has_run) {
        let (end, has_ended) = ((job.job_id(), job.end_time()), !job.is_allocated());
        // After the clock has gone back, a job's last run seems to lie ahead, and must not count again.
        if has_ended && (job.end_time() > globals::now() || charged_before.contains(&end)) {
            books.ended_in_future.insert(end);
            continue;
        }
        charge_job(&mut books, &lock, job, from, to);
        starts.extend((watches_starts && (from + 1..=to).contains(&job.start_time())).then_some(job));
    }
    let mut waiting = FxHashSet::default();
    if splits_equally {
        for job in held.each_job(Reach::Priority).filter(|job| job.is_pending() && job.priority() > 0) {
            waiting.extend(job.partitions().map(|partition| books.credentials(job, partition)));
        }
    }
    books.ranker.refresh_shares(to, waiting.iter().copied());
    books.tres_names = lock.tres_names();
    if books.ranker.settings().needs_width() {
        books.gres_totals = gres_totals(held);
    }
    if tidy {
        books.bypass.retain(|&id, _| held.job(id).is_some_and(Job::is_pending));
    }
    lowest_starts(held, &starts)
}

fn charge_job(books: &mut Books, lock: &AssocLock, job: Job, from: Time, to: Time) {
    // The suspend time is that of the last suspension or resumption.
    let (began, ended) = match job.base_state() {
        sys::JOB_RUNNING => (job.start_time().max(job.suspend_time()), to),
        sys::JOB_SUSPENDED => (job.start_time(), job.suspend_time()),
        _ => (job.start_time(), job.end_time()),
    };
    let Some(partition) = job.part_ptr().filter(|_| ended > from && ended > began) else { return };
    let credentials = books.credentials(job, partition);
    let rate =
        if partition.billing_weights().len() > 0 { job.billing(lock) } else { job.total_cpus().into() };
    books.ranker.ledger.charge(credentials, rate, began.max(from), ended.min(to));
    if ended <= to && TELLING_ENDS.contains(&job.base_state()) {
        books.ranker.history.learn(credentials.of(Kind::User), time_limit(job, partition), ended - began);
    }
}

fn lowest_starts(held: &Held, starts: &[Job]) -> Vec<Started> {
    let lowest_on = |nodes: &NodeSet| {
        let inside = starts
            .iter()
            .filter(|job| job.node_bitmap().is_some_and(|bits| bits.ones().any(|node| nodes.contains(node))));
        inside.min_by_key(|job| job.priority())
    };
    let partitions = held.partitions().iter().filter(|_| !starts.is_empty());
    partitions
        .filter_map(|partition| {
            let job = lowest_on(&set_of(partition.node_bitmap(), held.node_count()))?;
            Some(Started {
                partition: partition.name().0.into(),
                priority: job.priority(),
                at: job.start_time(),
            })
        })
        .collect()
}

fn gres_totals(held: &Held) -> FxHashMap<Box<[u8]>, FxHashMap<u32, u64>> {
    let nodes = (0..held.node_count()).filter_map(|index| Some((index, held.node(index)?)));
    let counts: Vec<_> = nodes
        .flat_map(|(index, node)| {
            node.gres().map(move |(kind, gres)| (index, kind.plugin_id(), gres.gres_cnt_avail()))
        })
        .collect();
    let totals_in = |partition: crate::slurm::ffi::Partition| {
        let mut totals = FxHashMap::<u32, u64>::default();
        for &(_, kind, count) in
            counts.iter().filter(|(node, ..)| partition.node_bitmap().is_some_and(|bits| bits.has(*node)))
        {
            let total = totals.entry(kind).or_default();
            *total = total.saturating_add(count);
        }
        (partition.name().0.into(), totals)
    };
    held.partitions().iter().map(totals_in).collect()
}

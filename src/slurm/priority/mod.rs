//! priority/balanced: turns job records into the core's facts, and its priorities into Slurm's.

mod age;
mod breakdown;
mod charge;
mod facts;

use std::time::Instant;

use smallvec::SmallVec;

pub use breakdown::breakdown;
pub use charge::{Started, charge};
pub use facts::{eligible_since, gres_count, time_limit};

use super::books::{Books, books};
use super::ffi::{Held, Job, Reach, globals, sys};
use super::lease::Lease;
use super::worker::contain;
use super::{faults, flagged};
use crate::model::Time;
use crate::plan::Rank;
use crate::priority::number;

/// One for each of a job's partitions and QOSes, QOS varying fastest.
pub type Ranks = SmallVec<[Rank; 1]>;

/// What nice and the site factor add.
fn adjustment(job: Job) -> f64 {
    f64::from(job.site_factor()) - f64::from(job.details().map_or(sys::NICE_OFFSET, |details| details.nice()))
}

fn is_fixed(job: Job) -> bool {
    job.direct_set_prio() != 0 && job.priority() > 0
}

/// Adds the job's exact priorities to `ranks`. Where they are not ours to set, they are Slurm's numbers.
#[inline(always)]
fn rank(books: &mut Books, job: Job, now: Time, ranks: &mut Ranks) {
    let is_ours = books.sets_priorities && !is_fixed(job);
    for partition in job.partitions() {
        for qos in job.qoses() {
            let facts = facts::of(books, job, partition, qos);
            let situation = facts::situation(books, job, &facts, now);
            let priority = if !is_ours {
                let table = job.priorities().filter(|_| !is_fixed(job));
                table
                    .and_then(|table| table.priority_array().get(ranks.len()))
                    .unwrap_or(job.priority())
                    .into()
            } else if books.is_pinned(job) {
                number::pinned(situation.waited) + adjustment(job)
            } else {
                books.ranker.priority(&books.ranker.basis(&facts), &situation) + adjustment(job)
            };
            ranks.push(Rank { priority, expected: situation.expected });
        }
    }
}

/// Stores the numbers for each partition and QOS, and returns the job's own: the highest.
#[inline]
fn store(books: &Books, job: Job, ranks: &Ranks) -> u32 {
    let numbers = || ranks.iter().map(|rank| number::rounded(rank.priority));
    let is_multiple = job.part_ptr_list().exists() || job.qos_list().exists();
    if is_multiple || job.priorities().is_some() {
        let table = job.size_priorities(if is_multiple { ranks.len() } else { 0 });
        table.inspect(|table| {
            numbers().enumerate().for_each(|(index, number)| table.priority_array().set(index, number))
        });
    }
    // Slurm reads the job's fair-share factor only to compare it with a QOS's usage threshold.
    if job.qoses().flatten().any(|qos| qos.flags() & sys::QOS_FLAG_ENFORCE_USAGE_THRES != 0)
        && let Some((&share, factors)) = books.fstree.get(&job.assoc_id()).zip(job.prio_factors())
    {
        factors.set_priority_fs(share);
    }
    numbers().max().unwrap_or(1)
}

/// Ranks a job as of `now` and, where priorities are ours, gives it the result. `ranks` is reused
/// from job to job, since copying it out took a tenth of a refresh.
#[inline]
pub fn update(held: &Held, books: &mut Books, job: Job, now: Time, ranks: &mut Ranks) {
    ranks.clear();
    rank(books, job, now, ranks);
    if !books.sets_priorities || is_fixed(job) {
        return;
    }
    if globals::has_priority_flag(sys::PRIORITY_FLAGS_INCR_ONLY) {
        for (index, rank) in ranks.iter_mut().enumerate() {
            let old = job
                .priorities()
                .and_then(|table| table.priority_array().get(index))
                .unwrap_or(job.priority());
            if number::rounded(rank.priority) < old {
                rank.priority = old.into();
            }
        }
    }
    let priority = store(books, job, ranks);
    if priority != job.priority() {
        job.set_priority(priority);
        held.touch_jobs();
    }
}

/// The priority of a job that is new, changed, released or requeued.
pub fn on_change(job: Job) -> u32 {
    faults::at("priority", Some(job.job_id()));
    job.apply_site_factor();
    if is_fixed(job) {
        // The job may have gained partitions or QOSes, and Slurm reads the table without checking its length.
        job.size_priorities(0);
        return job.priority();
    }
    age::restart_if_banked(job);
    let mut books = books();
    // Ranking for a later moment than the rest of the queue would reward editing a job.
    let as_of = books.ranked_at;
    let mut ranks = Ranks::new();
    rank(&mut books, job, as_of, &mut ranks);
    let priority = store(&books, job, &ranks);
    defer_if_licences_are_awaited(&books, job, priority);
    drop(books);
    flagged!(
        DEBUG_FLAG_PRIO,
        Trace,
        "JobId={} has priority {priority} = {}",
        job.job_id(),
        breakdown::in_words(job)
    );
    priority
}

/// Slurm starts srun and salloc jobs at once unless a job on the same nodes outranks them, so one in
/// another partition could take a reserved licence. It leaves any job with a deadline to the
/// schedulers, and otherwise reads `NO_VAL` as no deadline.
fn defer_if_licences_are_awaited(books: &Books, job: Job, priority: u32) {
    let is_new_and_interactive =
        job.priority() == sys::NO_VAL && job.batch_flag() == 0 && job.deadline() == 0;
    let awaited_by = |name: &[u8]| books.awaited_licences.get(name).copied();
    if is_new_and_interactive
        && job.license_list().iter().any(|licence| awaited_by(licence.name().0) >= Some(priority))
    {
        job.set_deadline(sys::NO_VAL.into());
    }
}

/// Whether a refresh changes the job's priority.
pub fn is_refreshed(job: Job) -> bool {
    let running_too = job.is_allocated() && globals::has_priority_flag(sys::PRIORITY_FLAGS_CALCULATE_RUNNING);
    job.priority() != 0 && (job.is_pending() || running_too)
}

/// Ranks every job again. Each of `starts` counts as a bypass of the jobs that outranked it.
/// Returns the jobs that were not pending.
pub fn refresh(lease: &mut Lease, starts: &[Started]) -> Option<Vec<u32>> {
    let (began, now, mut jobs, mut begun) = (Instant::now(), globals::now(), 0, Vec::new());
    books().ranked_at = now;
    lease.walk(Reach::Priority, |held, batch| {
        let (books, ranks) = (&mut *books(), &mut Ranks::new());
        for job in batch {
            if !job.is_pending() {
                begun.push(job.job_id());
            }
            if !is_refreshed(job) {
                continue;
            }
            if !starts.is_empty()
                && job.is_pending()
                && let Some(since) = eligible_since(job, now)
                    .filter(|&since| starts.iter().any(|start| start.passed(job, since)))
            {
                books.count_bypass(job.job_id(), since);
            }
            contain("ranking a job", || {
                faults::at("refresh", Some(job.job_id()));
                update(held, books, job, now, ranks);
            });
            jobs += 1;
        }
    })?;
    lease.release();
    flagged!(DEBUG_FLAG_PRIO, Debug, "refresh: jobs={jobs} usec={}", began.elapsed().as_micros());
    Some(begun)
}

//! Walks Slurm's job list.
//!
//! A long queue does not fit in the processor's cache, and waiting for each record takes several times
//! as long as the work on it. So a walk asks for the records that lie ahead, and then for what they
//! point to, while it works on the one in hand.

use std::mem::offset_of;

use super::values::Cursor;
use super::{Held, Job, sys};

/// The locks are let go only between batches.
const BATCH: usize = 128;
/// How many jobs pass between asking for a record and following its pointers.
const LEAD: usize = 4;
const CACHE_LINE: usize = 64;

/// How much of most jobs a walk reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    State,
    Priority,
    Everything,
}

/// A place in the job list that stays good while the locks are let go.
pub struct JobCursor(Cursor, Reach);

impl JobCursor {
    pub fn new(held: &Held, reach: Reach) -> Self {
        // SAFETY: slurmctld destroys the job list only after it has unloaded us, which ends our threads.
        Self(unsafe { Cursor::new(held.jobs().raw) }, reach)
    }

    /// The next few jobs, or None at the end.
    pub fn next_batch<'l>(&mut self, held: &'l Held) -> Option<Batch<'l>> {
        // SAFETY: the list holds jobs, and none is freed during one hold of the locks.
        let adopt = |job| unsafe { held.adopt(job) };
        let jobs: Vec<_> = self.0.next_few(BATCH).into_iter().filter_map(adopt).collect();
        (!jobs.is_empty()).then_some(Batch { jobs, reach: self.1, step: 0 })
    }
}

pub struct Batch<'l> {
    jobs: Vec<Job<'l>>,
    reach: Reach,
    step: usize,
}

impl<'l> Iterator for Batch<'l> {
    type Item = Job<'l>;

    #[inline]
    fn next(&mut self) -> Option<Job<'l>> {
        loop {
            let (step, reach) = (self.step, self.reach);
            self.step += 1;
            let behind = |leads: usize| self.jobs.get(step.wrapping_sub(leads * LEAD)).copied();
            behind(0).inspect(|&job| fetch_job(job, reach));
            if reach != Reach::State {
                behind(1).inspect(|&job| fetch_parts(job, reach));
            }
            if reach == Reach::Everything {
                behind(2).and_then(Job::details).and_then(|it| it.mc_ptr()).inspect(|it| fetch(it.raw(), 0));
            }
            if step >= 3 * LEAD {
                return behind(3);
            }
        }
    }
}

impl Held {
    /// Every job, under this one hold of the locks.
    pub fn each_job(&self, reach: Reach) -> impl Iterator<Item = Job<'_>> {
        let mut cursor = JobCursor::new(self, reach);
        std::iter::from_fn(move || cursor.next_batch(self)).flatten()
    }
}

macro_rules! fetch_fields {
    ($record:expr, $kind:ty: $($field:ident),*) => {{
        $(fetch($record, offset_of!($kind, $field));)*
    }};
}

fn fetch_job(job: Job, reach: Reach) {
    match reach {
        Reach::State => fetch_fields!(job.raw(), sys::job_record_t: job_state),
        Reach::Priority => fetch_fields!(
            job.raw(), sys::job_record_t:
            account, assoc_id, bit_flags, details, direct_set_prio, gres_list_req, group_id, job_id, job_state,
            part_ptr_list, part_ptr, priority, qos_list, qos_ptr, site_factor, time_limit, user_id
        ),
        Reach::Everything => fetch_whole(job.raw()),
    }
}

fn fetch_parts(job: Job, reach: Reach) {
    match job.details() {
        Some(details) if reach == Reach::Everything => fetch_whole(details.raw()),
        Some(details) => fetch_fields!(
            details.raw(), sys::job_details_t:
            accrue_time, begin_time, min_cpus, min_nodes, nice, num_tasks, orig_pn_min_memory, pn_min_tmp_disk,
            submit_time
        ),
        None => {}
    }
    // SAFETY: reads a pointer from a live record, and does not follow it.
    let account = unsafe { (*job.raw()).account };
    if job.account_association().is_none() && !account.is_null() {
        fetch(account, 0);
    }
}

fn fetch_whole<T>(record: *const T) {
    (0..size_of::<T>()).step_by(CACHE_LINE).for_each(|offset| fetch(record, offset));
}

#[cfg(target_arch = "x86_64")]
fn fetch<T>(record: *const T, offset: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: a hint, which never faults.
    unsafe { _mm_prefetch(record.cast::<i8>().wrapping_add(offset), _MM_HINT_T0) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch<T>(_record: *const T, _offset: usize) {}

//! Asks the select plugin and the accounting limits about a job, and allocates it.

use std::ptr::null_mut;

use super::values::allocate;
use super::{AssocLock, Chosen, Held, Job, NodeCounts, OwnedBits, globals, sys};
use crate::model::{NodeSet, Time};

/// A question for the select plugin, which changes nothing.
pub struct WillRun<'a, 'l> {
    pub within: &'a NodeSet,
    pub counts: NodeCounts,
    /// None to ask about now first.
    pub from: Option<Time>,
    /// Jobs to imagine gone.
    pub without: &'a [Job<'l>],
}

impl Chosen<'_> {
    /// Slurm's last word. With `only_test`, it says whether the job could ever run. Either way it
    /// sets the job's reason if not.
    pub fn select_nodes(&self, only_test: bool, backfill: bool) -> i32 {
        let mut request = sys::job_node_select_t { job_ptr: self.raw(), ..Default::default() };
        let by = if backfill { sys::SLURMDB_JOB_FLAG_BACKFILL } else { sys::SLURMDB_JOB_FLAG_SCHED };
        // SAFETY: the job has details and a partition, and the write locks are held.
        unsafe { sys::select_nodes(&raw mut request, only_test, false, by) }
    }

    /// When and where the job could start as running jobs end.
    pub fn will_run(&self, held: &Held, question: WillRun) -> Option<(Time, NodeSet)> {
        let WillRun { within, counts, from, without } = question;
        // A node may have been deleted since the snapshot, and the select plugin expects no hole.
        let existing: NodeSet = within.ones().filter(|&node| held.node(node).is_some()).collect();
        let nodes = OwnedBits::new(held, &existing);
        let mut window = sys::will_run_data_t { start: from.unwrap_or(0), ..Default::default() };
        let mut exclusions = sys::resv_exc_t::default();
        let (old_start, old_cpus) = (self.start_time(), self.total_cpus());
        self.set_bit_flags(self.bit_flags() | sys::BACKFILL_TEST);
        // SAFETY: every pointer is good for the call. The list is ours and does not own its jobs. The
        // plugin leaves a trial allocation on the pending job, which we free.
        let fault = unsafe {
            let gone = if without.is_empty() { null_mut() } else { sys::list_create(None) };
            without.iter().for_each(|job| sys::list_append(gone, job.raw().cast()));
            let NodeCounts { min, max, .. } = counts;
            let mode = sys::SELECT_MODE_WILL_RUN;
            let fault = sys::select_g_job_test(
                self.raw(),
                nodes.raw(),
                min,
                max,
                min,
                mode,
                gone,
                null_mut(),
                &mut exclusions,
                &mut window,
            );
            sys::free_job_resources(&raw mut (*self.raw()).job_resrcs);
            if !gone.is_null() {
                sys::list_destroy(gone);
            }
            fault
        };
        let start = self.start_time().max(from.unwrap_or(0));
        self.set_bit_flags(self.bit_flags() & !sys::BACKFILL_TEST);
        self.set_start_time(old_start);
        self.set_total_cpus(old_cpus);
        (fault == sys::SLURM_SUCCESS).then(|| (start, nodes.to_set(within.len())))
    }

    /// What the job would be charged for on that many CPUs and nodes, in a new array.
    fn charges(&self, _: &AssocLock, cpus: u32, nodes: u32) -> Vec<u64> {
        // SAFETY: a number that the TRES lock guards.
        let mut counts =
            vec![0; unsafe { sys::slurmctld_tres_cnt }.max(sys::TRES_ARRAY_BILLING as i32 + 1) as usize];
        counts.iter_mut().zip(self.tres_req_cnt().iter()).for_each(|(count, asked)| *count = asked);
        counts[sys::TRES_ARRAY_CPU as usize] = cpus.into();
        counts[sys::TRES_ARRAY_NODE as usize] = nodes.into();
        counts[sys::TRES_ARRAY_MEM as usize] =
            self.total_memory(self.choice.partition, self.details.pn_min_memory(), cpus, nodes);
        // SAFETY: the array has an entry for every TRES, and the accounting locks are held.
        counts[sys::TRES_ARRAY_BILLING as usize] = unsafe {
            sys::gres_stepmgr_set_job_tres_cnt(self.gres_list_req().raw, nodes, counts.as_mut_ptr(), true);
            let weights = (*self.choice.partition.raw()).billing_weights;
            sys::assoc_mgr_tres_weighted(
                counts.as_mut_ptr(),
                weights,
                globals::conf().priority_flags() as _,
                true,
            ) as u64
        };
        counts
    }

    /// Whether the accounting limits allow it that many CPUs and nodes. Sets the reason if not.
    pub fn limits_allow(&self, held: &Held, cpus: u32, nodes: u32) -> bool {
        self.is_within_limits() && {
            let lock = AssocLock::take(held);
            let mut counts = self.charges(&lock, cpus, nodes);
            // SAFETY: the array has an entry for every TRES, and the accounting locks are held.
            unsafe { sys::acct_policy_job_runnable_post_select(self.raw(), counts.as_mut_ptr(), true) }
        }
    }

    /// Counts the job against its limits as if it ran, so that its partners can be tested beside it.
    pub fn try_out<'l>(&self, held: &'l Held, job: Job<'l>, cpus: u32, nodes: u32) -> Trial<'l> {
        let counts = self.charges(&AssocLock::take(held), cpus, nodes);
        let times = [job.start_time(), job.end_time(), job.end_time_exp()];
        job.set_start_time(globals::now());
        // SAFETY: the new array is as long as `counts`, and the trial frees it and puts the old one back.
        unsafe {
            let array = allocate::<u64>(counts.len());
            array.copy_from(counts.as_ptr(), counts.len());
            let allocated = (&raw mut (*job.raw()).tres_alloc_cnt).replace(array);
            sys::acct_policy_job_begin(job.raw(), false);
            Trial { job, allocated, times }
        }
    }
}

/// Ends a [`Chosen::try_out`] when dropped.
pub struct Trial<'l> {
    job: Job<'l>,
    allocated: *mut u64,
    times: [Time; 3],
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let (job, [start, end, expected]) = (self.job, self.times);
        let (raw, state) = (job.raw(), job.job_state());
        job.set_end_time(job.start_time());
        job.set_end_time_exp(job.start_time());
        // SAFETY: the write locks are still held. Slurm releases limits only for a job that has ended.
        unsafe {
            sys::balanced_set_job_state(raw, sys::JOB_COMPLETE);
            sys::acct_policy_job_fini(raw, false);
            sys::balanced_set_job_state(raw, state);
            super::values::replace(&raw mut (*raw).tres_alloc_cnt, self.allocated);
            (*raw).billable_tres = sys::NO_VAL.into();
        }
        job.set_start_time(start);
        job.set_end_time(end);
        job.set_end_time_exp(expected);
    }
}

impl Job<'_> {
    /// Returns a job that was allocated, but never launched, to the queue.
    pub fn take_back(self, held: &Held) {
        let Some(details) = self.details().filter(|_| self.is_allocated()) else { return };
        let (raw, now, flags) = (self.raw(), globals::now(), self.bit_flags());
        self.set_end_time(now);
        // SAFETY: the write locks are held, and these are the steps by which Slurm requeues a job.
        unsafe {
            // Nodes refuse a job id for as long as its revoked credential could be valid.
            details.set_begin_time(now + Time::from(sys::cred_expiration()) + 1);
            sys::balanced_set_job_state(raw, sys::JOB_PENDING | sys::JOB_COMPLETING);
            sys::build_cg_bitmap(raw);
            sys::job_completion_logger(raw, false);
            sys::deallocate_nodes(raw, false, false, false);
            self.set_bit_flags(flags | sys::JOB_KILL_HURRY);
            sys::acct_policy_add_job_submit(raw, false);
            self.set_bit_flags(flags);
            if self.node_bitmap_cg().is_none_or(|nodes| nodes.ones().next().is_none()) {
                sys::batch_requeue_fini(raw);
            }
        }
        held.touch_jobs();
    }
}

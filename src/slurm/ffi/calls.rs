//! Slurm's own rules and actions, as methods on our handles.
//!
//! Most of these take the accounting locks, and some call our priority hooks, so the caller must
//! hold neither an [`AssocLock`] nor the books.

use std::ptr::null_mut;

use super::values::{Record, Wrap, allocate, replace};
use super::{
    Allocated, AssocLock, Held, Job, Licence, List, OwnedBits, Partition, Priorities, Reservation, globals,
    sys,
};
use crate::model::{NodeSet, Seconds, Time};

macro_rules! calls {
    ($($owner:ident |$raw:ident| { $($(#[$doc:meta])* fn $name:ident($($arg:ident: $kind:ty),*) $(-> $result:ty)? = $call:expr;)* })*) => {$(
        impl<'l> $owner<'l> {$(
            $(#[$doc])*
            pub fn $name(self $(, $arg: $kind)*) $(-> $result)? {
                let $raw = self.raw();
                // SAFETY: the handle shows that the record is alive and the locks that Slurm asks for are held.
                unsafe { $call }
            }
        )*}
    )*};
}

const CALLER: *const std::ffi::c_char = c"sched/balanced".as_ptr();

calls! {
    Job |job| {
        /// Tests dependencies, begin time, array throttle and reservation, and sets the reason.
        fn is_independent() -> bool = sys::job_independent(job);
        fn accrue() = { sys::set_job_failed_assoc_qos_ptr(job); sys::acct_policy_handle_accrue_time(job, false); };
        /// Cancels the job if it cannot end in time.
        fn can_meet_deadline() -> bool = sys::deadline_ok(job, CALLER as _);
        fn is_within_limits() -> bool = sys::acct_policy_job_runnable_pre_select(job, false);
        fn has_valid_association() -> bool =
            sys::assoc_mgr_validate_assoc_id(sys::acct_db_conn, (*job).assoc_id, sys::accounting_enforce.into()) == 0;
        fn fail_qos() = { sys::job_fail_qos(job, CALLER, false); };
        fn qos_is_exempt() -> bool = (*job).limit_set.qos != 0;
        fn time_limit_is_exempt() -> bool = u32::from((*job).limit_set.time) == sys::ADMIN_SET_LIMIT;
        fn priority_needed_to_reserve() -> u32 = sys::acct_policy_get_prio_thresh(job, false);
        fn has_licences_now() -> bool = sys::license_job_test(job, globals::now(), true) == sys::SLURM_SUCCESS;
        fn has_front_end() -> bool = sys::balanced_has_front_end(job);
        fn has_extra_constraints() -> bool = !(*job).extra_constraints.is_null();
        fn keeps_to_its_label() -> bool = sys::slurm_mcs_get_select(job) == 1;
        /// 1 if its burst buffers are ready, 0 while they are staged, and -1 before that.
        fn stage_in_state() -> i32 = sys::bb_g_job_test_stage_in(job, true);
        fn stage_in_estimate() -> Time = sys::bb_g_job_get_est_start(job);
        fn pending_array_tasks() -> i32 = sys::num_pending_job_array_tasks((*job).array_job_id);
        fn preempt_mode() -> u32 = sys::slurm_job_preempt_mode(job).into();
        fn grace_time() -> Seconds = sys::balanced_grace_time(job).into();
        fn exempt_time(_lock: &AssocLock) -> Seconds = sys::acct_policy_get_preemptable_time(job) - (*job).start_time;
        /// Starts or continues the job's grace time, and ends the job once that is over.
        fn preempt(by: Option<Job>) =
            { sys::slurm_job_preempt(job, by.map_or(null_mut(), Job::raw), sys::slurm_job_preempt_mode(job), by.is_some()); };
        fn apply_site_factor() = sys::site_factor_g_set(job);
        fn billing(_lock: &AssocLock) -> f64 = sys::calc_job_billable_tres(job, (*job).start_time, true);
        fn priorities() -> Option<Priorities<'l>> = Wrap::wrap(sys::balanced_priorities_of(job).read());
        fn lock_in_federation() -> bool = sys::fed_mgr_job_lock(job) == sys::SLURM_SUCCESS;
        fn settle_in_federation(started: bool) =
            { if started { sys::fed_mgr_job_start(job, (*job).start_time) } else { sys::fed_mgr_job_unlock(job) }; };
        /// A heterogeneous job is launched once, through its first component, when all are allocated.
        fn launch() = match (*job).batch_flag {
            _ if (*job).het_job_offset > 0 && (*job).het_job_id != 0 => {}
            0 => sys::srun_allocate(job),
            _ if (*job).job_state & sys::JOB_CONFIGURING == 0 => sys::launch_job(job),
            _ => {}
        };
    }
    Partition |partition| {
        fn has_topology() -> bool = sys::balanced_has_topology(partition);
    }
    Licence |licence| {
        fn is_plain() -> bool = sys::balanced_is_plain_licence(licence);
    }
}

impl Allocated<'_> {
    /// The cores held on the node at this position, if Slurm tracks them.
    pub fn cores_at(self, position: usize) -> Option<i32> {
        let known = self.core_bitmap().is_some() && position < self.nhosts() as usize;
        // SAFETY: the record has a core bitmap, and a node at that position.
        known.then(|| unsafe { sys::count_job_resources_node(self.raw(), position as u32) })
    }
}

/// How many nodes a job may have, once partition and accounting limits are applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    pub min: u32,
    pub wanted: u32,
    pub max: u32,
}

impl<'l> Job<'l> {
    /// Sets the reason, and drops the text that went with the last one.
    pub fn set_reason(self, held: &Held, reason: u32) {
        if self.state_reason() != reason {
            // SAFETY: the job owns its description.
            unsafe {
                (*self.raw()).state_reason = reason;
                replace(&raw mut (*self.raw()).state_desc, null_mut());
            }
            held.touch_jobs();
        }
    }

    pub fn reason_is(self, kinds: u32) -> bool {
        // SAFETY: a lookup in a constant table, which checks its index.
        unsafe { sys::job_state_reason_check(self.state_reason(), kinds) }
    }

    pub fn set_sched_nodes(self, held: &Held, nodes: Option<&NodeSet>) {
        let bits = nodes.map(|nodes| OwnedBits::new(held, nodes));
        // SAFETY: the job owns the string, and takes over the new one.
        unsafe {
            let names = bits.as_ref().map_or(null_mut(), |bits| sys::bitmap2node_name(bits.raw()));
            replace(&raw mut (*self.raw()).sched_nodes, names);
        }
    }

    /// Why the job may not run in its current partition and QOS, or `WAIT_NO_REASON`. This also fits
    /// its CPUs and memory to the partition.
    pub fn partition_obstacle(self) -> Option<u32> {
        let mut job = self.raw();
        // SAFETY: Slurm aborts on a job without details or a partition, so we check first.
        (self.details().is_some() && self.part_ptr().is_some())
            .then(|| unsafe { sys::job_limits_check(&raw mut job, true) } as u32)
    }

    pub fn node_counts(self) -> Option<NodeCounts> {
        let (partition, _) = (self.part_ptr()?, self.details()?);
        let (mut counts, flags) = (NodeCounts::default(), self.qos_ptr().map_or(0, |qos| qos.flags()));
        let NodeCounts { min, wanted, max } = &mut counts;
        // SAFETY: the job has details, and the three results are ours.
        let fault = unsafe { sys::get_node_cnts(self.raw(), flags, partition.raw(), min, wanted, max) };
        (fault == sys::SLURM_SUCCESS).then_some(counts)
    }

    /// The MB that Slurm counts for a whole job, given its `--mem` or `--mem-per-cpu` field.
    pub fn total_memory(self, partition: Partition, per_node: u64, cpus: u32, nodes: u32) -> u64 {
        let (gres, set, tasks) = (
            self.gres_list_req().raw,
            self.has_flag(sys::JOB_MEM_SET),
            self.details().map_or(0, |d| d.num_tasks()),
        );
        // SAFETY: it only reads the records.
        unsafe {
            let sockets = if gres.is_null() { 1 } else { sys::job_get_sockets_per_node(self.raw()) };
            sys::job_get_tres_mem(
                null_mut(),
                per_node,
                cpus,
                nodes,
                partition.raw(),
                gres,
                set,
                sockets,
                tasks,
            )
        }
    }

    /// Narrows `nodes` to those with the chosen features, now if `active` and otherwise after a reboot
    /// if need be. True if the expression says more than that.
    pub fn keep_nodes_with_features(self, held: &Held, nodes: &mut NodeSet, active: bool) -> bool {
        let (bits, mut has_choice) = (OwnedBits::new(held, nodes), false);
        let Some(details) = self.details() else { return false };
        // SAFETY: the job has details, and the bitmap is as long as the node table.
        unsafe { sys::valid_feature_counts(self.raw(), active, bits.raw(), &raw mut has_choice) };
        *nodes &= bits.to_set(nodes.len());
        has_choice || details.feature_list_use().iter().any(|feature| feature.count() > 0)
    }

    /// The magnetic reservations that would take the job.
    pub fn magnets(self) -> Vec<Reservation<'l>> {
        let Some(partition) = self.part_ptr() else { return Vec::new() };
        let mut found = Vec::new();
        // SAFETY: Slurm fills our list with queue records, which the list frees.
        unsafe {
            let queue = sys::list_create(Some(sys::xfree_ptr));
            let mut request = sys::job_queue_req_t {
                job_ptr: self.raw(),
                job_queue: queue,
                part_ptr: partition.raw(),
                ..Default::default()
            };
            sys::job_resv_append_magnetic(&raw mut request);
            let mut cursor = super::values::Cursor::new(queue);
            while let Some(record) = cursor.next().cast::<sys::job_queue_rec_t>().as_ref() {
                found.extend(Reservation::from_item(record.resv_ptr.cast()));
            }
            drop(cursor);
            sys::list_destroy(queue);
        }
        found.dedup();
        found
    }

    /// The running jobs that the site lets this one preempt now. A heterogeneous job is its leader.
    pub fn preemptable_jobs(self) -> Vec<u32> {
        // SAFETY: the list is ours to destroy, and does not own its jobs.
        unsafe {
            let list: List<Job> = Wrap::wrap(sys::slurm_find_preemptable_jobs(self.raw()));
            let ids = list.iter().map(Job::job_id).collect();
            if list.exists() {
                sys::list_destroy(list.raw);
            }
            ids
        }
    }

    /// Gives the job a table of `count` priorities, or with 0 takes it away.
    pub fn size_priorities(self, count: usize) -> Option<Priorities<'l>> {
        // SAFETY: it only reads the record.
        let count = if unsafe { sys::balanced_can_keep_priorities(self.raw()) } { count } else { 0 };
        let fits = |table: &Priorities| {
            count > 0
                && table.priority_array().len() == count
                && table.last_update() > globals::partitions_changed_at()
        };
        if let Some(table) = self.priorities().filter(fits) {
            return Some(table);
        }
        // SAFETY: the job owns the table and its two arrays, all from Slurm's allocator.
        unsafe {
            let field = sys::balanced_priorities_of(self.raw());
            if field.read().is_null() && count > 0 {
                field.write(allocate(1));
            }
            let table = field.read().as_mut()?;
            if count == 0 || self.priorities()?.priority_array().len() != count {
                replace(&raw mut table.priority_array, if count > 0 { allocate(count) } else { null_mut() });
            }
            let partitions = Some(self.part_ptr_list()).filter(|list| list.exists() && count > 0);
            replace(
                &raw mut table.priority_array_names,
                partitions.map_or(null_mut(), |list| sys::part_list_to_xstr(list.raw)),
            );
            table.last_update = globals::now();
            if count == 0 {
                replace(field, null_mut());
            }
        }
        self.priorities()
    }
}

macro_rules! chores {
    ($($(#[$doc:meta])* fn $name:ident() $(-> $result:ty)? = $call:expr;)*) => {
        impl Held {$(
            $(#[$doc])*
            pub fn $name(&self) $(-> $result)? {
                // SAFETY: takes no pointer of ours, and the scheduling locks are held.
                unsafe { $call }
            }
        )*}
    };
}

chores! {
    fn begin_cycle() = { sys::balanced_before_cycle(); sys::bb_g_load_state(false); };
    fn stage_in_burst_buffers() = { sys::bb_g_job_try_stage_in(); };
    fn update_site_factors() = sys::site_factor_g_update();
    /// Whether `CompleteWait` asks for a pause.
    fn awaits_completing_jobs() -> bool = sys::job_is_completing(null_mut());
    /// Slurm splits off array tasks for burst buffers and `aftercorr` only while it builds its own queue.
    fn split_arrays() = sys::list_destroy(sys::build_job_queue(false, false));
}

impl super::Statistics<'_> {
    pub fn count_exit(self, exit: u32) {
        // SAFETY: the index is checked, and the counters are plain numbers.
        unsafe {
            let exits = &raw mut (*self.raw()).bf_exit;
            if let Some(count) = (*exits).get_mut(exit as usize) {
                *count = count.wrapping_add(1);
            }
        }
    }
}

//! The records that we use, and their fields. `name: Type` reads a field, and
//! `name / set_name: Type` also writes it.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ptr::NonNull;

use super::values::{Record, Wrap};
use super::{Array, Bits, List, Text, sys};

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident = $raw:ident { $($field:ident $(/ $setter:ident)?: $value:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name<'l>(NonNull<sys::$raw>, PhantomData<&'l ()>);

        impl Wrap<*mut sys::$raw> for Option<$name<'_>> {
            unsafe fn wrap(raw: *mut sys::$raw) -> Self {
                NonNull::new(raw).map(|raw| $name(raw, PhantomData))
            }
        }

        impl Record for $name<'_> {
            unsafe fn from_item(item: *mut c_void) -> Option<Self> {
                NonNull::new(item.cast()).map(|raw| Self(raw, PhantomData))
            }
        }

        impl<'l> $name<'l> {
            pub(super) fn raw(self) -> *mut sys::$raw {
                self.0.as_ptr()
            }

            $(
                $(#[allow(dead_code, reason = "we only write some fields")] #[doc = stringify!($setter)])?
                pub fn $field(self) -> $value {
                    // SAFETY: the locks behind 'l keep the record, and what it points to, alive.
                    unsafe { Wrap::wrap((*self.raw()).$field) }
                }
                records!(@setter $field $($setter)?: $value);
            )*
        }
    )*};
    (@setter $field:ident: $value:ty) => {};
    (@setter $field:ident $setter:ident: $value:ty) => {
        pub fn $setter(self, value: $value) {
            // SAFETY: the record is alive, the field is a plain number, and we write under write locks only.
            unsafe { (*self.raw()).$field = value as _ }
        }
    };
}

records! {
    Job = job_record_t {
        job_id: u32, job_state: u32, bit_flags / set_bit_flags: u64, batch_flag: u32,
        details: Option<Details<'l>>,
        user_id: u32, group_id: u32, account: Text<'l>, assoc_id: u32, assoc_ptr: Option<Assoc<'l>>,
        partition: Text<'l>, part_ptr: Option<Partition<'l>>, part_ptr_list: List<'l, Partition<'l>>,
        qos_ptr: Option<Qos<'l>>, qos_list: List<'l, Qos<'l>>,
        resv_name: Text<'l>, resv_ptr: Option<Reservation<'l>>, resv_list: List<'l, Reservation<'l>>,
        priority / set_priority: u32, direct_set_prio: u32, site_factor: u32,
        prio_factors: Option<Factors<'l>>,
        state_reason: u32, state_reason_prev_db / set_state_reason_prev_db: u32,
        time_limit / set_time_limit: u32, time_min: u32, deadline / set_deadline: i64,
        start_time / set_start_time: i64, end_time / set_end_time: i64,
        end_time_exp / set_end_time_exp: i64, resize_time: i64, suspend_time: i64,
        last_sched_eval / set_last_sched_eval: i64,
        preempt_time: i64, preempt_in_progress / set_preempt_in_progress: bool,
        array_task_id: u32, array_recs: Option<ArrayTasks<'l>>,
        het_job_id: u32, het_job_offset: u32, het_job_list: List<'l, Job<'l>>,
        licenses: Text<'l>, license_list: List<'l, Licence<'l>>,
        gres_list_req: List<'l, Gres<'l>>, gres_list_alloc: List<'l, Gres<'l>>,
        tres_per_job: Text<'l>, tres_per_node: Text<'l>, tres_per_socket: Text<'l>, tres_per_task: Text<'l>,
        cpus_per_tres: Text<'l>, mem_per_tres: Text<'l>,
        tres_req_cnt: Array<'l, u64>, tres_alloc_cnt: Array<'l, u64>,
        job_resrcs: Option<Allocated<'l>>, node_bitmap: Option<Bits<'l>>, node_bitmap_cg: Option<Bits<'l>>,
        node_cnt: u32, nodes: Text<'l>,
        total_cpus / set_total_cpus: u32, sched_nodes: Text<'l>,
        mcs_label: Text<'l>, burst_buffer: Text<'l>, extra: Text<'l>, reboot: u32, req_switch: u32,
        warn_flags: u32, warn_time: u32, step_list: List<'l, ()>,
    }

    Details = job_details_t {
        submit_time: i64, begin_time / set_begin_time: i64, accrue_time / set_accrue_time: i64, nice: u32,
        min_nodes: u32, max_nodes: u32, min_cpus: u32, orig_min_cpus: u32,
        pn_min_cpus: u32, orig_pn_min_cpus: u32, pn_min_memory: u64, orig_pn_min_memory: u64,
        pn_min_tmp_disk: u32, cpus_per_task: u16, orig_cpus_per_task: u16,
        num_tasks: u32, ntasks_per_node: u16, ntasks_per_tres: u16, overcommit: u32,
        mc_ptr: Option<Cores<'l>>, core_spec: u16, whole_node: u32, share_res: u32,
        contiguous: u32, segment_size: u16, task_dist: u32, job_size_bitmap: Option<Bits<'l>>,
        features: Text<'l>, prefer: Text<'l>, feature_list_use: List<'l, Feature<'l>>,
        req_node_bitmap: Option<Bits<'l>>, exc_node_bitmap: Option<Bits<'l>>,
        dependency: Text<'l>, prolog_running: u32, preempt_start_time / set_preempt_start_time: i64,
    }

    /// What a job asks of sockets, cores and threads.
    Cores = multi_core_data_t {
        sockets_per_node: u16, cores_per_socket: u16, threads_per_core: u16,
        ntasks_per_socket: u16, ntasks_per_core: u16,
    }

    ArrayTasks = job_array_struct_t { task_cnt: u32, max_run_tasks: u32, tot_run_tasks: u32 }

    Feature = job_feature_t { count: u32, op_code: u32, paren: u32, node_bitmap_avail: Option<Bits<'l>> }

    Factors = priority_factors_t { priority_fs / set_priority_fs: f64 }

    /// A job's priority in each of its partitions and QOSes, QOS varying fastest.
    Priorities = priority_mult_t { last_update: i64, priority_array: Array<'l, u32> }

    /// Its arrays go by position within `node_bitmap`.
    Allocated = job_resources_t {
        node_bitmap: Option<Bits<'l>>, core_bitmap: Option<Bits<'l>>, nhosts: u32,
        cpus: Array<'l, u16>, memory_allocated: Array<'l, u64>, whole_node: u32,
    }

    Node = node_record_t {
        node_state / set_node_state: u32, weight: u32,
        cpus_efctv: u32, tpc: u32, threads: u32, cores: u32, tot_sockets: u32,
        real_memory: u64, mem_spec_limit: u64, tmp_disk: u32,
        features: Text<'l>, features_act: Text<'l>, gres_list: List<'l, Gres<'l>>,
        boot_req_time: i64,
    }

    Partition = part_record_t {
        name: Text<'l>, node_bitmap: Option<Bits<'l>>, state_up: u32, flags: u32, priority_tier: u32,
        default_time: u32, max_time: u32, max_share: u32, cr_type: u32, def_mem_per_cpu: u64,
        max_cpus_per_node: u32, max_cpus_per_socket: u32, job_defaults_list: List<'l, JobDefault<'l>>,
        qos_ptr: Option<Qos<'l>>, tres_cnt: Array<'l, u64>, total_nodes: u32, total_cpus: u32,
        billing_weights: Array<'l, f64>,
    }

    JobDefault = job_defaults_t { type_: u32, value: u64 }

    Reservation = slurmctld_resv_t {
        resv_id: u32, flags: u64, ctld_flags: u32, max_start_delay: u32,
        start_time: i64, start_time_first: i64, end_time: i64, duration: u32,
        node_bitmap: Option<Bits<'l>>, core_bitmap: Option<Bits<'l>>, part_ptr: Option<Partition<'l>>,
        license_list: List<'l, Licence<'l>>, gres_list_alloc: List<'l, Gres<'l>>,
    }

    Licence = licenses_t { name: Text<'l>, total: u32, last_deficit: u32 }

    Gres = gres_state_t { plugin_id: u32, gres_name: Text<'l>, config_flags: u32 }

    NodeGres = gres_node_state_t {
        no_consume: bool, gres_cnt_avail: u64, type_cnt: u32,
        type_id: Array<'l, u32>, type_cnt_avail: Array<'l, u64>,
    }

    JobGres = gres_job_state_t {
        type_id: u32, type_name: Text<'l>,
        gres_per_job: u64, gres_per_node: u64, gres_per_socket: u64, gres_per_task: u64,
        cpus_per_gres: u64, mem_per_gres: u64, gres_cnt_node_alloc: Array<'l, u64>,
    }

    Assoc = slurmdb_assoc_rec_t {
        id: u32, user: Text<'l>, shares_raw: u32, usage: Option<AssocUsage<'l>>, leaf_usage: Option<AssocUsage<'l>>,
    }

    AssocUsage = slurmdb_assoc_usage_t {
        parent_assoc_ptr: Option<Assoc<'l>>, fs_assoc_ptr: Option<Assoc<'l>>, children_list: List<'l, Assoc<'l>>,
        shares_norm: f64, level_shares: u32, fs_factor / set_fs_factor: f64, valid_qos: Option<Bits<'l>>,
    }

    Qos = slurmdb_qos_rec_t {
        id: u32, flags: u32, priority: u32, usage_factor: f64, usage: Option<QosUsage<'l>>,
        preempt_bitstr: Option<Bits<'l>>, preempt_mode: u32,
    }

    QosUsage = slurmdb_qos_usage_t {
        user_limit_list: List<'l, UsedLimits<'l>>, acct_limit_list: List<'l, UsedLimits<'l>>,
    }

    UsedLimits = slurmdb_used_limits_t { tres_run_secs: Array<'l, u64> }

    /// slurm.conf.
    Conf = slurm_conf_t {
        last_update: i64, state_save_location: Text<'l>, debug_flags: u64, private_data: u32,
        priority_params: Text<'l>, priority_flags: u32, priority_calc_period: u32, priority_decay_hl: u32,
        priority_reset_period: u32, sched_params: Text<'l>, select_type_param: u32,
        def_mem_per_cpu: u64, job_defaults_list: List<'l, JobDefault<'l>>,
        bb_type: Text<'l>, kill_wait: u32, resume_timeout: u32,
        preempt_type: Text<'l>, preempt_mode: u32, preempt_params: Text<'l>,
    }

    /// What sdiag shows of backfill.
    Statistics = diag_stats_t {
        backfilled_jobs / set_backfilled_jobs: u32, last_backfilled_jobs / set_last_backfilled_jobs: u32,
        backfilled_het_jobs / set_backfilled_het_jobs: u32,
        bf_cycle_counter / set_bf_cycle_counter: u32, bf_cycle_sum / set_bf_cycle_sum: u64,
        bf_cycle_last / set_bf_cycle_last: u32, bf_cycle_max / set_bf_cycle_max: u32,
        bf_when_last_cycle / set_bf_when_last_cycle: i64,
        bf_last_depth / set_bf_last_depth: u32, bf_depth_sum / set_bf_depth_sum: u32,
        bf_last_depth_try / set_bf_last_depth_try: u32, bf_depth_try_sum / set_bf_depth_try_sum: u32,
        bf_queue_len / set_bf_queue_len: u32, bf_queue_len_sum / set_bf_queue_len_sum: u32,
        bf_table_size / set_bf_table_size: u32, bf_table_size_sum / set_bf_table_size_sum: u32,
    }
}

impl<'l> Job<'l> {
    pub fn base_state(self) -> u32 {
        self.job_state() & sys::JOB_STATE_BASE
    }

    pub fn has_state_flag(self, flags: u32) -> bool {
        self.job_state() & flags != 0
    }

    pub fn is_pending(self) -> bool {
        self.base_state() == sys::JOB_PENDING
    }

    pub fn has_deadline(self) -> bool {
        self.deadline() != 0 && self.deadline() != i64::from(sys::NO_VAL)
    }

    /// Running or suspended.
    pub fn is_allocated(self) -> bool {
        [sys::JOB_RUNNING, sys::JOB_SUSPENDED].contains(&self.base_state())
    }

    /// The association, if it stands for the job's account, whose name then need not be fetched. A job
    /// that is older than its user's association gets that on a restart, but still no account.
    pub fn account_association(self) -> Option<NonZeroU32> {
        // SAFETY: reads a pointer from a live record, and does not follow it.
        NonZeroU32::new(self.assoc_id()).filter(|_| !unsafe { (*self.raw()).account }.is_null())
    }

    /// Equal only for jobs of one account.
    pub fn account_key(self) -> (Option<NonZeroU32>, Text<'l>) {
        let association = self.account_association();
        (association, if association.is_none() { self.account() } else { Text::default() })
    }

    pub fn has_flag(self, flags: u64) -> bool {
        self.bit_flags() & flags != 0
    }

    /// The partitions that it may run in.
    pub fn partitions(self) -> impl Iterator<Item = Partition<'l>> {
        let list = self.part_ptr_list();
        list.iter().chain(self.part_ptr().filter(|_| !list.exists()))
    }

    /// The QOSes that it may run under, or one None.
    pub fn qoses(self) -> impl Iterator<Item = Option<Qos<'l>>> {
        let list = self.qos_list();
        list.iter().map(Some).chain((!list.exists()).then(|| self.qos_ptr()))
    }
}

impl<'l> Gres<'l> {
    /// # Safety
    /// `T` must be the kind of state that the entry holds.
    unsafe fn state<T: Record>(self) -> Option<T> {
        // SAFETY: as the caller vouches.
        unsafe { T::from_item((*self.raw()).gres_data) }
    }
}

macro_rules! gres_lists {
    ($($owner:ident . $method:ident = $list:ident of $state:ident;)*) => {$(
        impl<'l> $owner<'l> {
            pub fn $method(self) -> impl Iterator<Item = (Gres<'l>, $state<'l>)> {
                // SAFETY: this list's entries hold that kind of state.
                self.$list().iter().filter_map(|gres| Some((gres, unsafe { gres.state()? })))
            }
        }
    )*};
}

gres_lists! {
    Node.gres = gres_list of NodeGres;
    Job.gres_requested = gres_list_req of JobGres;
    Job.gres_allocated = gres_list_alloc of JobGres;
    Reservation.gres = gres_list_alloc of JobGres;
}

//! Builds the answer to `sprio`.

use std::ffi::{c_char, c_void};
use std::num::NonZeroU32;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::{Job, Partition, Qos, Text, globals, sys};

/// The columns of one row. sprio adds them up, less nice, to show the priority.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns {
    pub age: f64,
    pub association: f64,
    pub fair_share: f64,
    pub job_size: f64,
    pub partition: f64,
    pub qos: f64,
    pub site: i32,
}

pub struct Rows<'l> {
    list: *mut sys::list_t,
    /// Rows share these, so that slurmctld need not go back to every job as it sends them.
    accounts: FxHashMap<(Option<NonZeroU32>, Text<'l>), *mut c_char>,
}

/// Slurm sees only the first field. The strings are borrowed from Slurm's records, since slurmctld sends the
/// list before it unlocks.
#[repr(C)]
struct Row(sys::priority_factors_object_t, sys::priority_factors_t);

unsafe extern "C" fn free_row(row: *mut c_void) {
    // SAFETY: the list calls this once for each row that `push` made.
    drop(unsafe { Box::from_raw(row.cast::<Row>()) });
}

impl<'l> Rows<'l> {
    pub fn new() -> Self {
        // SAFETY: the function frees exactly what `push` allocates.
        Self { list: unsafe { sys::list_create(Some(free_row)) }, accounts: FxHashMap::default() }
    }

    /// Without columns, the row shows a priority that an administrator has set.
    pub fn push(&mut self, job: Job<'l>, partition: Partition, qos: Option<Qos>, columns: Option<Columns>) {
        let shown = columns.unwrap_or_default();
        let factors = sys::priority_factors_t {
            priority_age: shown.age,
            priority_assoc: shown.association,
            priority_fs: shown.fair_share,
            priority_js: shown.job_size,
            priority_part: shown.partition,
            priority_qos: shown.qos,
            priority_site: sys::NICE_OFFSET.wrapping_add_signed(shown.site),
            nice: job.details().map_or(sys::NICE_OFFSET, |details| details.nice()),
            ..Default::default()
        };
        // SAFETY: the records are alive, and the list takes over the row, which stays where it is.
        unsafe {
            let object = sys::priority_factors_object_t {
                user_id: job.user_id(),
                account: *self.accounts.entry(job.account_key()).or_insert((*job.raw()).account),
                partition: (*partition.raw()).name,
                qos: qos.map_or(null_mut(), |qos| (*qos.raw()).name),
                direct_prio: if columns.is_none() { job.priority().into() } else { 0.0 },
                ..Default::default()
            };
            let row = Box::into_raw(Box::new(Row(object, factors)));
            if columns.is_some() {
                (*row).0.prio_factors = &raw mut (*row).1;
            }
            sys::balanced_name_job_in_row(&raw mut (*row).0, job.raw());
            sys::list_append(self.list, row.cast());
        }
    }

    /// Hands the list to slurmctld, which wants null for an empty one.
    pub fn into_raw(mut self) -> *mut sys::list_t {
        if self.accounts.is_empty() { null_mut() } else { std::mem::replace(&mut self.list, null_mut()) }
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: the list is still ours.
            unsafe { sys::list_destroy(self.list) }
        }
    }
}

/// Whether `PrivateData=jobs` leaves the user free to see every job.
pub fn sees_all_jobs(uid: u32) -> bool {
    // SAFETY: takes its own lock, on users, which comes after those that the RPC holds.
    globals::conf().private_data() & sys::PRIVATE_DATA_JOBS == 0 || unsafe { sys::validate_operator(uid) }
}

impl Job<'_> {
    /// Whether the user may see this job under `PrivateData=jobs`.
    pub fn is_open_to(self, uid: u32) -> bool {
        let job = self.raw();
        // SAFETY: the job's strings are alive, and these take only the lock on users.
        self.user_id() == uid
            || unsafe {
                match sys::slurm_mcs_get_privatedata() {
                    0 => sys::assoc_mgr_is_user_acct_coord(sys::acct_db_conn, uid, (*job).account, false),
                    _ => sys::mcs_g_check_mcs_label(uid, (*job).mcs_label, false) == 0,
                }
            }
    }
}

//! Builds the answer to `sprio`.

use std::ffi::c_void;

use super::values::{allocate, replace};
use super::{Job, Partition, Qos, globals, sys};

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

pub struct Rows(*mut sys::list_t);

/// A row borrows its strings from the job, since slurmctld sends the list before it unlocks.
unsafe extern "C" fn free_row(row: *mut c_void) {
    let mut row = row.cast::<sys::priority_factors_object_t>();
    // SAFETY: the list calls this once for each row that `push` made.
    unsafe {
        replace(&raw mut (*row).prio_factors, std::ptr::null_mut());
        replace(&raw mut row, std::ptr::null_mut());
    }
}

impl Rows {
    pub fn new() -> Self {
        // SAFETY: the function frees exactly what `push` allocates.
        Self(unsafe { sys::list_create(Some(free_row)) })
    }

    /// Without columns, the row shows a priority that an administrator has set.
    pub fn push(&mut self, job: Job, partition: Partition, qos: Option<Qos>, columns: Option<Columns>) {
        let factors = columns.map_or(std::ptr::null_mut(), |columns| {
            let factors = sys::priority_factors_t {
                priority_age: columns.age,
                priority_assoc: columns.association,
                priority_fs: columns.fair_share,
                priority_js: columns.job_size,
                priority_part: columns.partition,
                priority_qos: columns.qos,
                priority_site: sys::NICE_OFFSET.wrapping_add_signed(columns.site),
                nice: job.details().map_or(sys::NICE_OFFSET, |details| details.nice()),
                ..Default::default()
            };
            boxed(factors)
        });
        // SAFETY: the records are alive, and the list takes over the row.
        unsafe {
            let mut row = sys::priority_factors_object_t {
                user_id: job.user_id(),
                account: (*job.raw()).account,
                partition: (*partition.raw()).name,
                qos: qos.map_or(std::ptr::null_mut(), |qos| (*qos.raw()).name),
                direct_prio: if columns.is_none() { job.priority().into() } else { 0.0 },
                prio_factors: factors,
                ..Default::default()
            };
            sys::balanced_name_job_in_row(&raw mut row, job.raw());
            sys::list_append(self.0, boxed(row).cast());
        }
    }

    /// Hands the list to slurmctld, which wants null for an empty one.
    pub fn into_raw(self) -> *mut sys::list_t {
        // SAFETY: the list is ours.
        if unsafe { sys::list_count(self.0) } == 0 {
            std::ptr::null_mut()
        } else {
            std::mem::ManuallyDrop::new(self).0
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        // SAFETY: the list is ours.
        unsafe { sys::list_destroy(self.0) }
    }
}

fn boxed<T>(value: T) -> *mut T {
    let memory = allocate::<T>(1);
    // SAFETY: new memory of the right size.
    unsafe { memory.write(value) };
    memory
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

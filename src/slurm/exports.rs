//! The table of entry points that the C shims call. No panic gets past them.

use std::ffi::c_int;

use super::ffi::{Assoc, AssocLock, Held, Job, globals, sys};
use super::lifecycle::{self, Role};
use super::worker::contain;
use super::{accounting, priority, sched};

static CORE: sys::balanced_core_t = sys::balanced_core_t {
    slurm_version: sys::SLURM_VERSION_NUMBER,
    priority_init: Some(priority_init),
    priority_fini: Some(priority_fini),
    priority_set: Some(priority_set),
    priority_recover: Some(priority_recover),
    priority_job_end: Some(priority_job_end),
    priority_set_assoc_usage: Some(priority_set_assoc_usage),
    priority_factors: Some(priority_factors),
    sched_init: Some(sched_init),
    sched_fini: Some(sched_fini),
    wake: Some(wake),
};

#[unsafe(no_mangle)]
extern "C" fn balanced_core() -> *const sys::balanced_core_t {
    &CORE
}

fn status(loaded: Option<bool>) -> c_int {
    if loaded == Some(true) { sys::SLURM_SUCCESS } else { sys::SLURM_ERROR }
}

extern "C" fn priority_init() -> c_int {
    status(contain("loading", || lifecycle::load(Role::Priority)))
}

extern "C" fn sched_init() -> c_int {
    status(contain("loading", || {
        let missing = sched::missing_stock_option();
        if let Some(option) = missing {
            // SAFETY: slurmctld loads its scheduler under its write locks. The one load without
            // them follows a failed reconfigure, and then the option is there already.
            unsafe { globals::add_scheduler_option(option) };
        }
        lifecycle::load(Role::Sched) && {
            sched::log_stock_options(missing);
            true
        }
    }))
}

extern "C" fn priority_fini() {
    contain("unloading", || lifecycle::unload(Role::Priority));
}

extern "C" fn sched_fini() {
    contain("unloading", || lifecycle::unload(Role::Sched));
}

extern "C" fn wake() {
    sched::wake();
}

extern "C" fn priority_recover() {
    contain("recovering priorities", lifecycle::recover);
}

/// # Safety
/// slurmctld's promise for its job hooks: a live job, under the job write lock.
unsafe fn with_job<T>(job: *mut sys::job_record_t, act: impl FnOnce(&Held, Job) -> T) -> Option<T> {
    // SAFETY: as the caller vouches.
    let held = unsafe { Held::assume() };
    // SAFETY: as the caller vouches.
    let job = unsafe { held.adopt(job) }?;
    Some(act(&held, job))
}

unsafe extern "C" fn priority_set(job: *mut sys::job_record_t) -> u32 {
    sched::wake();
    // SAFETY: this is one of those hooks.
    let priority = contain("ranking a job", || unsafe { with_job(job, |_, job| priority::on_change(job)) });
    // The lowest priority that is not a hold. The next refresh tries again.
    priority.flatten().unwrap_or(1)
}

unsafe extern "C" fn priority_job_end(job: *mut sys::job_record_t) {
    // SAFETY: this is one of those hooks.
    contain("charging a job", || unsafe { with_job(job, accounting::on_job_end) });
}

unsafe extern "C" fn priority_set_assoc_usage(association: *mut sys::slurmdb_assoc_rec_t) {
    contain("computing a share", || {
        // SAFETY: slurmctld passes a live association, under the association lock.
        let lock = unsafe { AssocLock::assume() };
        // SAFETY: as above.
        let association: Option<Assoc> = unsafe { lock.adopt(association) };
        association.map(|association| accounting::fill_in_share(&lock, association))
    });
}

extern "C" fn priority_factors(uid: sys::uid_t) -> *mut sys::list_t {
    // SAFETY: sprio's RPC holds the read locks, and the breakdown changes no record.
    let held = unsafe { Held::assume() };
    contain("answering sprio", || priority::breakdown(&held, uid).into_raw()).unwrap_or(std::ptr::null_mut())
}

//! Keeps a user from banking age in a job that is not really waiting.

use crate::slurm::ffi::{Job, globals, sys};

/// Slurm's reasons for a job that asks for more than its partition allows.
const BEYOND_PARTITION: [u32; 4] =
    [sys::WAIT_PART_NODE_LIMIT, sys::WAIT_PART_TIME_LIMIT, sys::WAIT_PART_CONFIG, sys::WAIT_PN_MEM_LIMIT];

/// For a job that has just been changed or released.
pub fn restart_if_banked(job: Job) {
    let has_age = |details: &crate::slurm::ffi::Details| details.accrue_time() != 0 && job.is_pending();
    let Some(details) = job.details().filter(has_age) else { return };
    if globals::has_priority_flag(sys::PRIORITY_FLAGS_ACCRUE_ALWAYS) {
        return;
    }
    let now = globals::now();
    let is_or_was_parked = job.priority() == 0
        || job.has_flag(sys::JOB_DEPENDENT)
        || details.begin_time().max(details.accrue_time()) > now;
    if is_or_was_parked && !globals::enforces(sys::ACCOUNTING_ENFORCE_LIMITS) {
        // Where it enforces limits, Slurm does this itself.
        details.set_accrue_time(0);
    } else if BEYOND_PARTITION.contains(&job.state_reason_prev_db()) {
        // Not 0, since Slurm counts the jobs that accrue.
        details.set_accrue_time(now);
    }
}

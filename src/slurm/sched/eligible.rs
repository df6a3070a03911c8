//! Whether a pending job may be scheduled at all, and the reasons that say why not.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::site::hash_bits;
use crate::model::Seconds;
use crate::slurm::ffi::{Chosen, Details, Held, Job, globals, sys};

/// A cycle has seen a new job by then.
const FIRST_LOOK: Seconds = 3;

/// Reasons that already explain a hold.
const HOLD_REASONS: [u32; 7] = [
    sys::WAIT_HELD,
    sys::WAIT_HELD_USER,
    sys::WAIT_MAX_REQUEUE,
    sys::WAIT_RESV_INVALID,
    sys::WAIT_RESV_DELETED,
    sys::FAIL_BAD_CONSTRAINTS,
    sys::FAIL_BURST_BUFFER_OP,
];

/// Not held, cleaning up, or waiting for a time, another job, or its array's throttle.
pub fn is_free_to_run(held: &Held, job: Job, details: Details) -> bool {
    if !job.is_pending() || job.has_state_flag(sys::JOB_COMPLETING | sys::JOB_REVOKED) {
        return false;
    }
    // Only a job that has run before can have anything left over.
    if job.has_flag(sys::JOB_WAS_RUNNING) && (details.prolog_running() != 0 || job.step_list().len() > 0) {
        job.set_reason(held, sys::WAIT_CLEANING);
        return false;
    }
    // A job with several reservations is tested in each of them later.
    let was_untested = details.begin_time() == 0;
    let is_independent = job.resv_list().exists() || job.is_independent();
    if is_independent && was_untested && is_new_array(job, details) {
        details.set_begin_time(details.submit_time());
    }
    if job.priority() == 0 && !HOLD_REASONS.contains(&job.state_reason()) && job.is_pending() {
        job.set_reason(held, sys::WAIT_HELD);
    } else if job.priority() != 0 && [sys::WAIT_HELD, sys::WAIT_HELD_USER].contains(&job.state_reason()) {
        job.set_reason(held, sys::WAIT_DEPENDENCY);
    }
    is_independent && job.priority() != 0 && job.is_pending()
}

/// Slurm dates other jobs' eligibility from their submission, but an array's from the first look that
/// a scheduler takes at it. Jobs submitted in between would count as older.
fn is_new_array(job: Job, details: Details) -> bool {
    job.array_recs().is_some() && job.priority() != 0 && globals::now() - details.submit_time() <= FIRST_LOOK
}

/// Tests the partition, QOS, account and deadline. A job that fails has its reason set, or is cancelled.
pub fn may_run_as_chosen(held: &Held, job: &Chosen) -> bool {
    let Some(obstacle) = job.partition_obstacle() else { return false };
    if obstacle != sys::WAIT_NO_REASON || job.reason_is(sys::JSR_PART) {
        job.set_reason(held, obstacle);
    }
    if obstacle != sys::WAIT_NO_REASON || job.choice.partition.state_up() & sys::PARTITION_SCHED == 0 {
        return false;
    }
    if !has_valid_qos(held, job) {
        job.fail_qos();
        return false;
    }
    if !job.has_valid_association() {
        job.set_reason(held, sys::FAIL_ACCOUNT);
        return false;
    }
    (!job.has_deadline() || job.can_meet_deadline()) && (!job.resv_list().exists() || job.is_independent())
}

fn has_valid_qos(held: &Held, job: &Chosen) -> bool {
    let is_checked = globals::enforces(sys::ACCOUNTING_ENFORCE_QOS) && !job.qos_is_exempt();
    let _lock = is_checked.then(|| crate::slurm::ffi::AssocLock::take(held));
    let (Some(qos), Some(association)) = (job.choice.qos.filter(|_| is_checked), job.assoc_ptr()) else {
        return true;
    };
    association.usage().and_then(|usage| usage.valid_qos()).is_some_and(|valid| valid.has(qos.id() as usize))
}

/// Changes whenever the job's request does. It leaves out the fields that Slurm's schedulers
/// rewrite as they try each partition.
pub fn fingerprint(job: Job, details: Details) -> u64 {
    let hasher = &mut FxHasher::default();
    (details.submit_time(), job.user_id(), job.assoc_id(), job.time_limit(), job.time_min(), job.deadline())
        .hash(hasher);
    (details.min_nodes(), details.max_nodes(), details.orig_min_cpus(), details.orig_pn_min_cpus())
        .hash(hasher);
    (
        details.orig_pn_min_memory(),
        details.pn_min_tmp_disk(),
        details.orig_cpus_per_task(),
        details.num_tasks(),
    )
        .hash(hasher);
    (
        details.ntasks_per_node(),
        details.core_spec(),
        details.whole_node(),
        details.share_res(),
        details.contiguous(),
    )
        .hash(hasher);
    (job.req_switch(), job.reboot(), job.has_flag(sys::JOB_MEM_SET), job.has_state_flag(sys::JOB_EXPEDITING))
        .hash(hasher);
    if job.part_ptr_list().exists() {
        job.partition().hash(hasher)
    } else {
        job.part_ptr().hash(hasher)
    }
    job.qoses().for_each(|qos| qos.hash(hasher));
    details
        .mc_ptr()
        .map(|cores| (cores.sockets_per_node(), cores.cores_per_socket(), cores.threads_per_core()))
        .hash(hasher);
    let texts = [
        details.features(),
        details.prefer(),
        job.licenses(),
        job.resv_name(),
        job.mcs_label(),
        job.extra(),
        job.tres_per_job(),
        job.tres_per_node(),
        job.tres_per_socket(),
        job.tres_per_task(),
        job.cpus_per_tres(),
        job.mem_per_tres(),
    ];
    texts.into_iter().enumerate().filter(|(_, text)| !text.is_empty()).for_each(|text| text.hash(hasher));
    hash_bits(details.req_node_bitmap(), hasher);
    hasher.write_u8(0xff);
    hash_bits(details.exc_node_bitmap(), hasher);
    hasher.finish()
}

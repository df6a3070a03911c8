//! What may be asked of slurmctld and the system without slurmctld's locks.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use super::values::{Record, Wrap};
use super::{Conf, Text, sys};
use crate::model::{Kind, Time};

/// The last second for which we, and nobody before us, set `last_job_update` or `last_node_update`.
pub(super) static OWN_JOB_STAMP: AtomicI64 = AtomicI64::new(0);
pub(super) static OWN_NODE_STAMP: AtomicI64 = AtomicI64::new(0);
/// Whether it was we who set `scheduling_disabled`.
static MAIN_SCHEDULER_PAUSED: AtomicBool = AtomicBool::new(false);

/// Reads a number that other threads change.
macro_rules! peek {
    ($($place:tt)*) => {
        // SAFETY: an aligned number in a global. The value may be stale, and is used only as a hint.
        unsafe { (&raw const sys::$($place)*).read_volatile() }
    };
}

pub fn now() -> Time {
    // SAFETY: null is allowed. Slurm's clock is this one, which may lag a finer one by a tick.
    unsafe { libc::time(std::ptr::null_mut()) }
}

/// slurm.conf. Since a reconfigure starts a new process, its strings stay put while we are loaded.
pub fn conf() -> Conf<'static> {
    // SAFETY: a global that outlives the plugin.
    unsafe { Conf::from_item((&raw mut sys::slurm_conf).cast()) }.expect("a global is not null")
}

pub fn has_priority_flag(flag: u32) -> bool {
    conf().priority_flags() & flag != 0
}

pub fn state_save_location() -> PathBuf {
    conf().state_save_location().to_str().as_ref().into()
}

pub fn is_shutting_down() -> bool {
    peek!(slurmctld_config.shutdown_time) != 0
}

/// slurmctld loads us before it has restored dependencies and joined its federation. This thread
/// is among the last things that it starts.
pub fn is_ready() -> bool {
    peek!(slurmctld_config.thread_id_purge_files) != 0
}

/// Whether Slurm has turned scheduling off, as opposed to us. For an inactive member of a federation it
/// turns submissions off with it.
fn is_scheduling_forbidden() -> bool {
    peek!(slurmctld_config.scheduling_disabled)
        && (!MAIN_SCHEDULER_PAUSED.load(Ordering::SeqCst) || peek!(slurmctld_config.submissions_disabled))
}

pub fn may_schedule() -> bool {
    // SAFETY: takes its own locks.
    !is_scheduling_forbidden() && unsafe { sys::fed_mgr_sibs_synced() }
}

/// Stops or resumes the passes of Slurm's main scheduler. Returns whether that changed anything.
pub fn pause_main_scheduler(pause: bool) -> bool {
    if is_scheduling_forbidden() {
        return false;
    }
    let pause = pause && !peek!(slurmctld_config.submissions_disabled);
    // SAFETY: a flag in a global, which Slurm's own threads read and write without a common lock.
    unsafe { (&raw mut sys::slurmctld_config.scheduling_disabled).write_volatile(pause) };
    MAIN_SCHEDULER_PAUSED.swap(pause, Ordering::SeqCst) != pause
}

pub fn rpcs_in_progress() -> u32 {
    peek!(slurmctld_config.server_thread_count) as u32
}

/// Counts every scheduler's starts, under the job write lock.
pub fn jobs_started() -> u32 {
    peek!(slurmctld_diag_stats.jobs_started)
}

pub fn enforces(what: u32) -> bool {
    u32::from(peek!(accounting_enforce)) & what != 0
}

pub fn partitions_changed_at() -> Time {
    peek!(last_part_update)
}

/// When partitions or reservations last changed.
pub fn rules_changed_at() -> Time {
    partitions_changed_at().max(peek!(last_resv_update))
}

/// Counters and times that move when something happens to jobs, nodes, partitions or reservations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pulse {
    pub counts: [u32; 4],
    /// None where the time is one that we set.
    pub jobs_at: Option<Time>,
    pub nodes_at: Option<Time>,
    pub others_at: Time,
    /// The last change to nodes, by anyone.
    pub any_nodes_at: Time,
}

pub fn pulse() -> Pulse {
    let foreign =
        |stamp: Time, own: &AtomicI64| Some(stamp).filter(|&stamp| stamp != own.load(Ordering::Relaxed));
    Pulse {
        counts: [
            peek!(slurmctld_diag_stats.jobs_submitted),
            peek!(slurmctld_diag_stats.jobs_completed),
            peek!(slurmctld_diag_stats.jobs_canceled),
            peek!(slurmctld_diag_stats.jobs_failed),
        ],
        jobs_at: foreign(peek!(last_job_update), &OWN_JOB_STAMP),
        nodes_at: foreign(peek!(last_node_update), &OWN_NODE_STAMP),
        others_at: rules_changed_at(),
        any_nodes_at: peek!(last_node_update),
    }
}

/// # Safety
/// The caller must hold the write lock that guards `stamp`.
pub(super) unsafe fn touch(stamp: *mut Time, own: &AtomicI64) {
    let now = now();
    // SAFETY: as the caller vouches.
    unsafe {
        if stamp.read() != now {
            own.store(now, Ordering::Relaxed);
            stamp.write(now);
        }
    }
}

macro_rules! unlocked_calls {
    ($($(#[$doc:meta])* fn $name:ident() $(-> $result:ty)? = $call:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name() $(-> $result)? {
            // SAFETY: takes no pointer and needs no lock of ours.
            unsafe { $call }
        }
    )*};
}

unlocked_calls! {
    fn has_database() -> bool = sys::slurm_with_slurmdbd();
    /// False under select/linear.
    fn tracks_cores() -> bool = sys::balanced_tracks_cores();
    fn preempts() -> bool = sys::slurm_preemption_enabled();
    fn features_can_change() -> bool = sys::node_features_g_count() > 0;
    fn load_site_factor() -> bool = sys::site_factor_g_init() == sys::SLURM_SUCCESS;
    fn unload_site_factor() = { sys::site_factor_g_fini(); };
    fn request_save() = { sys::schedule_job_save(); sys::schedule_node_save() };
    /// Takes slurmctld's locks itself.
    fn save_everything() = sys::save_all_state();
}

pub fn describe(fault: i32) -> String {
    // SAFETY: gives a constant string for any number.
    unsafe { Text::wrap(sys::slurm_strerror(fault)) }.to_str().into_owned()
}

pub fn classic_factor(effective_usage: f64, shares: f64) -> f64 {
    // SAFETY: arithmetic.
    unsafe { sys::balanced_classic_factor(effective_usage, shares) }
}

/// Appends to `SchedulerParameters`.
///
/// # Safety
/// No other thread may be reading it, as is so while slurmctld loads its scheduler.
pub unsafe fn add_scheduler_option(option: &str) {
    let comma = if conf().sched_params().is_empty() { "" } else { "," };
    let option = CString::new(format!("{comma}{option}")).unwrap_or_default();
    // SAFETY: the field owns its string, and the caller vouches that it is ours alone.
    unsafe { sys::_xstrcat(&raw mut sys::slurm_conf.sched_params, option.as_ptr()) }
}

/// The id of a user or group. This may ask a directory server, so hold no lock.
pub fn look_up(kind: Kind, name: &str) -> Option<u32> {
    let (name, mut id) = (CString::new(name).ok()?, 0);
    let find = if kind == Kind::User { sys::uid_from_string } else { sys::gid_from_string };
    // SAFETY: both pointers are good for the call.
    (unsafe { find(name.as_ptr(), &raw mut id) } == 0).then_some(id)
}

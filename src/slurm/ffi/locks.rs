//! slurmctld's locks, and what may be reached while they are held.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::values::{Record, Wrap};
use super::{
    Array, Assoc, Bits, Job, Licence, List, Node, Partition, Qos, Reservation, Statistics, globals, sys,
};

/// How long we keep the locks before letting RPCs in. Whatever is under way then still finishes.
const SLICE: Duration = Duration::from_millis(15);

static HELD_PAST_SHUTDOWN: AtomicBool = AtomicBool::new(false);

/// Whether `bf_active` is ours. sched/backfill sets it to keep the jobs that it points to from being
/// purged, so beside that plugin we must leave it alone.
pub static OWNS_BF_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Proof that this thread holds the locks on jobs, and may read nodes and partitions.
pub struct Held(PhantomData<*const ()>);

macro_rules! tables {
    ($($name:ident: $value:ty = $global:ident;)*) => {
        impl Held {$(
            pub fn $name(&self) -> $value {
                // SAFETY: the locks guard this global and what it points to.
                unsafe { Wrap::wrap(sys::$global) }
            }
        )*}
    };
}

tables! {
    jobs: List<'_, Job<'_>> = job_list;
    partitions: List<'_, Partition<'_>> = part_list;
    reservations: List<'_, Reservation<'_>> = resv_list;
    licences: List<'_, Licence<'_>> = cluster_license_list;
    available_nodes: Option<Bits<'_>> = avail_node_bitmap;
    completing_nodes: Option<Bits<'_>> = cg_node_bitmap;
    idle_nodes: Option<Bits<'_>> = idle_node_bitmap;
    rebooting_nodes: Option<Bits<'_>> = rs_node_bitmap;
    powered_down_nodes: Option<Bits<'_>> = power_down_node_bitmap;
}

impl Held {
    /// # Safety
    /// The calling thread must hold the locks for as long as the result lives.
    pub unsafe fn assume() -> Self {
        Self(PhantomData)
    }

    /// # Safety
    /// The pointer must be null or point to a record of that kind.
    pub unsafe fn adopt<'l, T: Record + 'l, Raw>(&'l self, raw: *mut Raw) -> Option<T> {
        // SAFETY: as the caller vouches.
        unsafe { T::from_item(raw.cast()) }
    }

    pub fn job(&self, id: u32) -> Option<Job<'_>> {
        // SAFETY: the job lock guards the table.
        unsafe { Wrap::wrap(sys::find_job_record(id)) }
    }

    /// The length of the node table, which may have holes.
    pub fn node_count(&self) -> usize {
        // SAFETY: the node lock guards it.
        unsafe { sys::node_record_count.max(0) as usize }
    }

    pub fn node(&self, index: usize) -> Option<Node<'_>> {
        if index >= self.node_count() {
            return None;
        }
        // SAFETY: the table has at least that many entries.
        unsafe { Wrap::wrap(sys::node_record_table_ptr.add(index).read()) }
    }

    /// Where a node's cores start in a bitmap of all the cluster's cores.
    pub fn first_core(&self, node: usize) -> usize {
        // SAFETY: Slurm's table of offsets has an entry for each node, and one more.
        unsafe { sys::cr_get_coremap_offset(node.min(self.node_count()) as u32) as usize }
    }

    pub fn statistics(&self) -> Statistics<'_> {
        // SAFETY: a global, which schedulers change under the job write lock.
        unsafe { Statistics::from_item((&raw mut sys::slurmctld_diag_stats).cast()) }
            .expect("a global is not null")
    }

    /// Tells clients that poll for changes that a job has changed.
    pub fn touch_jobs(&self) {
        // SAFETY: a plain number, written under the job write lock.
        unsafe { globals::touch(&raw mut sys::last_job_update, &globals::OWN_JOB_STAMP) }
    }

    pub fn touch_nodes(&self) {
        // SAFETY: a plain number, written under the node write lock.
        unsafe { globals::touch(&raw mut sys::last_node_update, &globals::OWN_NODE_STAMP) }
    }
}

/// The locks under which jobs may be changed and started.
pub struct Locks {
    held: Held,
    since: Instant,
    is_counted: bool,
}

impl Locks {
    /// None once slurmctld is shutting down, since it saves its state only if no lock is held.
    pub fn take() -> Option<Self> {
        if globals::is_shutting_down() {
            return None;
        }
        let is_counted = OWNS_BF_ACTIVE.load(Ordering::Relaxed);
        if is_counted {
            count_as_active(true);
        }
        // SAFETY: our threads hold no lock of Slurm's when they get here, and Drop unlocks.
        unsafe { sys::lock_slurmctld(sys::balanced_scheduling_locks()) };
        let locks = Self { held: Held(PhantomData), since: Instant::now(), is_counted };
        (!globals::is_shutting_down()).then_some(locks)
    }

    pub fn held_for(&self) -> Duration {
        self.since.elapsed()
    }

    pub fn is_spent(&self) -> bool {
        self.held_for() >= SLICE
    }
}

impl Deref for Locks {
    type Target = Held;
    fn deref(&self) -> &Held {
        &self.held
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        // SAFETY: taken by this thread in `take`; no handle outlives `self`.
        unsafe { unlock(sys::balanced_scheduling_locks()) };
        if self.is_counted {
            count_as_active(false);
        }
    }
}

/// # Safety
/// This thread must hold exactly these locks.
unsafe fn unlock(levels: sys::slurmctld_lock_t) {
    // SAFETY: as the caller vouches.
    unsafe { sys::unlock_slurmctld(levels) };
    if globals::is_shutting_down() {
        HELD_PAST_SHUTDOWN.store(true, Ordering::Relaxed);
    }
}

/// Whether slurmctld may have skipped its last save because of us. Asking clears it.
pub fn held_past_shutdown() -> bool {
    HELD_PAST_SHUTDOWN.swap(false, Ordering::Relaxed)
}

/// Newer releases wait at shutdown until `bf_active` is 0.
fn count_as_active(begins: bool) {
    let mutex = (&raw mut sys::check_bf_running_lock).cast();
    // SAFETY: Slurm's mutex for this counter, taken as Slurm does, outside its other locks.
    unsafe {
        libc::pthread_mutex_lock(mutex);
        let active = &raw mut sys::slurmctld_diag_stats.bf_active;
        active.write(if begins { active.read() + 1 } else { active.read().saturating_sub(1) });
        sys::balanced_announce_idle();
        libc::pthread_mutex_unlock(mutex);
    }
}

/// Reads the bitmaps of available, completing and idle nodes under the node lock alone.
pub fn with_node_read_lock<T>(read: impl FnOnce([Option<Bits>; 3]) -> T) -> Option<T> {
    struct Guard(sys::slurmctld_lock_t);
    impl Drop for Guard {
        fn drop(&mut self) {
            // SAFETY: taken just below.
            unsafe { unlock(self.0) }
        }
    }
    if globals::is_shutting_down() {
        return None;
    }
    let levels = sys::slurmctld_lock_t { node: sys::lock_level_t_READ_LOCK, ..Default::default() };
    // SAFETY: this thread holds no lock of Slurm's, and the guard unlocks.
    unsafe { sys::lock_slurmctld(levels) };
    let (_guard, held) = (Guard(levels), Held(PhantomData));
    Some(read([held.available_nodes(), held.completing_nodes(), held.idle_nodes()]))
}

/// The accounting locks, which come after slurmctld's. Most of Slurm's job functions take them
/// too, so while this lives, call only the ones that ask for it.
pub struct AssocLock<'l>(Option<sys::assoc_mgr_lock_t>, PhantomData<&'l Held>);

impl<'l> AssocLock<'l> {
    pub fn take(_: &'l Held) -> Self {
        let (read, write) = (sys::lock_level_t_READ_LOCK, sys::lock_level_t_WRITE_LOCK);
        let mut levels = sys::assoc_mgr_lock_t { assoc: write, qos: write, tres: read, ..Default::default() };
        // SAFETY: Drop unlocks the same levels.
        unsafe { sys::assoc_mgr_lock(&raw mut levels) };
        Self(Some(levels), PhantomData)
    }

    /// # Safety
    /// The calling thread must hold the association lock for as long as the result lives.
    pub unsafe fn assume() -> Self {
        Self(None, PhantomData)
    }

    /// # Safety
    /// The pointer must be null or point to a live association.
    pub unsafe fn adopt(&self, raw: *mut sys::slurmdb_assoc_rec_t) -> Option<Assoc<'_>> {
        // SAFETY: as the caller vouches.
        unsafe { Wrap::wrap(raw) }
    }

    pub fn associations(&self) -> List<'_, Assoc<'_>> {
        // SAFETY: the lock guards the list.
        unsafe { Wrap::wrap(sys::assoc_mgr_assoc_list) }
    }

    pub fn root(&self) -> Option<Assoc<'_>> {
        // SAFETY: the lock guards the record.
        unsafe { Wrap::wrap(sys::assoc_mgr_root_assoc) }
    }

    pub fn qoses(&self) -> List<'_, Qos<'_>> {
        // SAFETY: the lock guards the list.
        unsafe { Wrap::wrap(sys::assoc_mgr_qos_list) }
    }

    pub fn user_association_count(&self) -> u32 {
        // SAFETY: the lock guards the number.
        unsafe { sys::g_user_assoc_count }
    }

    /// The trackable resources, such as `gres/gpu`, in the order of every TRES array.
    pub fn tres_names(&self) -> Vec<String> {
        // SAFETY: the lock guards this array of strings.
        let names: Array<*mut std::ffi::c_char> = unsafe { Wrap::wrap(sys::assoc_mgr_tres_name_array) };
        // SAFETY: each entry is null or a string.
        names.iter().map(|name| unsafe { super::Text::wrap(name) }.to_str().to_lowercase()).collect()
    }
}

impl Drop for AssocLock<'_> {
    fn drop(&mut self) {
        if let Some(levels) = &mut self.0 {
            // SAFETY: taken by this thread in `take`.
            unsafe { sys::assoc_mgr_unlock(levels) }
        }
    }
}

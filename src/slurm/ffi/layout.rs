//! Checks that the tree we were built from describes the slurmctld that we are in.
//!
//! Slurm itself compares only version numbers, but local patches and `configure` options move fields
//! too. Sizes are the most that can be seen from here: a patch that only reorders fields goes unnoticed,
//! unless it moves one of the few whose initial values are known.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::values::replace;
use super::{OwnedBits, sys};
use crate::model::NodeSet;

/// Asks `dladdr1` for the symbol's table entry.
const RTLD_DL_SYMENT: c_int = 1;

/// Names the first thing that differs. Tests use `enlargement` to pretend that a record has grown.
pub fn mismatch(enlargement: fn(&str) -> usize) -> Option<&'static str> {
    let ours = Sizes(enlargement);
    let globals = [
        ("the configuration", global_fits(ours, &raw const sys::slurm_conf)),
        ("the controller's state", global_fits(ours, &raw const sys::slurmctld_config)),
        ("the statistics", global_fits(ours, &raw const sys::slurmctld_diag_stats)),
    ];
    let differing = globals.into_iter().find(|(_, fits)| !fits).map(|(name, _)| name);
    differing
        .or_else(|| (!partitions_fit(ours)).then_some("partition records"))
        .or_else(|| (!jobs_fit(ours)).then_some("job records"))
        .or_else(|| (!nodes_fit(ours)).then_some("node records"))
        .or_else(|| (!bitmaps_fit()).then_some("bitmaps"))
}

#[derive(Clone, Copy)]
struct Sizes(fn(&str) -> usize);

impl Sizes {
    fn of<T>(self) -> usize {
        size_of::<T>() + self.0(std::any::type_name::<T>().rsplit(':').next().unwrap_or_default())
    }
}

fn global_fits<T>(ours: Sizes, global: *const T) -> bool {
    let (mut info, mut entry) = (MaybeUninit::uninit(), null_mut::<c_void>());
    // SAFETY: dladdr1 fills in `info`, and points `entry` at an ELF symbol if it finds one.
    unsafe {
        libc::dladdr1(global.cast(), info.as_mut_ptr(), &raw mut entry, RTLD_DL_SYMENT);
        entry.cast::<libc::Elf64_Sym>().as_ref().is_none_or(|symbol| symbol.st_size == ours.of::<T>() as u64)
    }
}

/// # Safety
/// The record must come from Slurm's allocator, which keeps its size.
unsafe fn has_our_size<T>(ours: Sizes, record: *mut T) -> bool {
    // SAFETY: as the caller vouches.
    unsafe { sys::xsize(record.cast()) == ours.of::<T>() }
}

fn partitions_fit(ours: Sizes) -> bool {
    // SAFETY: Slurm makes and deletes a record that nobody else knows.
    unsafe {
        let partition = sys::part_record_create();
        let fits = has_our_size(ours, partition);
        sys::part_record_delete(partition);
        fits
    }
}

fn jobs_fit(ours: Sizes) -> bool {
    // SAFETY: Slurm makes a record that nobody else knows, and we free its parts. Each field is read only
    // after the size, or the fields around it, have been found as expected.
    unsafe {
        let mut job = sys::job_record_create();
        let fits = has_our_size(ours, job)
            && ((*job).magic, (*job).array_task_id, (*job).site_factor)
                == (sys::JOB_MAGIC, sys::NO_VAL, sys::NICE_OFFSET)
            && (*job).billable_tres == f64::from(sys::NO_VAL)
            && has_our_size(ours, (*job).details)
            && (*(*job).details).magic == sys::DETAILS_MAGIC
            && (*(*job).details).submit_time > 0;
        // From 25.11 Slurm's own deletion calls the topology plugin, which is not loaded yet. A record
        // that we cannot read is leaked, since slurmctld is about to exit.
        if fits {
            sys::list_destroy((*job).step_list);
            replace(&raw mut (*job).prio_factors, null_mut());
            replace(&raw mut (*job).details, null_mut());
            replace(&raw mut job, null_mut());
        }
        fits
    }
}

/// The node table is still empty when the priority plugin is first loaded.
fn nodes_fit(ours: Sizes) -> bool {
    let mut index = 0;
    // SAFETY: nothing changes the table while slurmctld loads its plugins.
    unsafe {
        let node =
            if sys::node_record_table_ptr.is_null() { null_mut() } else { sys::next_node(&raw mut index) };
        node.is_null() || has_our_size(ours, node)
    }
}

fn bitmaps_fit() -> bool {
    let bits = OwnedBits::sized(130, &NodeSet::new());
    // SAFETY: the bit lies within our own bitmap.
    unsafe { sys::bit_set(bits.raw(), 67) };
    bits.to_set(130).ones().eq([67])
}

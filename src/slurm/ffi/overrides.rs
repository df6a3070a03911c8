//! Points a job at one of its partitions, QOSes and reservations, and puts everything back after.

use std::ops::Deref;

use super::bits::replace_bits;
use super::{Details, Held, Job, OwnedBits, Partition, Qos, Reservation, set_of, sys};
use crate::model::NodeSet;

/// One of the ways in which a job may run.
#[derive(Clone, Copy)]
pub struct Choice<'l> {
    pub partition: Partition<'l>,
    pub qos: Option<Qos<'l>>,
    /// One from the job's list, or a magnetic one. None leaves the job's own.
    pub reservation: Option<Reservation<'l>>,
    pub prefers: bool,
}

/// A job with a [`Choice`] applied. Dropping it, also in a panic, restores whatever is still pending.
pub struct Chosen<'l> {
    held: &'l Held,
    job: Job<'l>,
    pub details: Details<'l>,
    pub choice: Choice<'l>,
    /// The id before any start. When an array task starts, the rest of the array keeps this id.
    id: u32,
    old: Old,
    /// The job's own excluded nodes, while ours are in their place.
    excluded: Option<*mut sys::bitstr_t>,
}

struct Old {
    partition: *mut sys::part_record_t,
    qos: *mut sys::slurmdb_qos_rec_t,
    reservation: (*mut sys::slurmctld_resv_t, u32),
    time_limit: u32,
    priority: u32,
    flags: u64,
}

/// The flags that we set for a moment.
const OUR_FLAGS: u64 = sys::BACKFILL_TEST | sys::BACKFILL_SCHED;

impl<'l> Chosen<'l> {
    pub fn new(held: &'l Held, job: Job<'l>, choice: Choice<'l>) -> Option<Self> {
        let details = job.details()?;
        let (raw, inner) = (job.raw(), details.raw());
        // SAFETY: the write locks are held, and every pointer stored is to a live record or string.
        unsafe {
            let old = Old {
                partition: (*raw).part_ptr,
                qos: (*raw).qos_ptr,
                reservation: ((*raw).resv_ptr, (*raw).resv_id),
                time_limit: job.time_limit(),
                priority: job.priority(),
                flags: job.bit_flags(),
            };
            (*raw).part_ptr = choice.partition.raw();
            (*raw).qos_ptr = choice.qos.map_or(std::ptr::null_mut(), Qos::raw);
            ((*inner).features_use, (*inner).feature_list_use) = match choice.prefers {
                true => ((*inner).prefer, (*inner).prefer_list),
                false => ((*inner).features, (*inner).feature_list),
            };
            if let Some(reservation) = choice.reservation {
                let mut record =
                    sys::job_queue_rec_t { job_ptr: raw, resv_ptr: reservation.raw(), ..Default::default() };
                if job.resv_list().exists() {
                    sys::job_queue_rec_resv_list(&raw mut record);
                } else if job.resv_name().is_empty() {
                    sys::job_queue_rec_magnetic_resv(&raw mut record);
                }
            }
            Some(Self { held, job, details, choice, id: job.job_id(), old, excluded: None })
        }
    }

    /// Keeps the job off every other node.
    pub fn confine(&mut self, nodes: &NodeSet) {
        let count = self.held.node_count();
        let field = self.excluded_field(self.details);
        // SAFETY: the field is ours to write. The job's own bitmap is kept for Drop, and ours is freed there.
        unsafe {
            let own = *self.excluded.get_or_insert_with(|| field.replace(std::ptr::null_mut()));
            let mut barred = NodeSet::with_capacity(count);
            barred.insert_range(..);
            barred.difference_with(nodes);
            barred.union_with(&set_of(super::values::Wrap::wrap(own), count));
            replace_bits(field, OwnedBits::new(self.held, &barred).into_raw());
        }
    }

    fn excluded_field(&self, details: Details) -> *mut *mut sys::bitstr_t {
        // SAFETY: only computes the address of a field of a live record.
        unsafe { &raw mut (*details.raw()).exc_node_bitmap }
    }

    fn restore(&self, job: Job) {
        job.set_bit_flags(job.bit_flags() & !OUR_FLAGS | self.old.flags & OUR_FLAGS);
        if !job.is_pending() {
            return;
        }
        job.set_time_limit(self.old.time_limit);
        // Slurm may have held the job meanwhile.
        if job.priority() != 0 {
            job.set_priority(self.old.priority);
        }
        let raw = job.raw();
        // SAFETY: the old pointers were read under this same hold of the locks.
        unsafe {
            sys::job_resv_clear_magnetic_flag(raw);
            ((*raw).part_ptr, (*raw).qos_ptr) = (self.old.partition, self.old.qos);
            if job.resv_list().exists() {
                ((*raw).resv_ptr, (*raw).resv_id) = self.old.reservation;
            }
            if let Some(details) = job.details() {
                // These borrow from strings that an update of the job may free.
                ((*details.raw()).features_use, (*details.raw()).feature_list_use) =
                    (std::ptr::null_mut(), std::ptr::null_mut());
            }
        }
    }
}

impl<'l> Deref for Chosen<'l> {
    type Target = Job<'l>;
    fn deref(&self) -> &Job<'l> {
        &self.job
    }
}

impl Drop for Chosen<'_> {
    fn drop(&mut self) {
        // The rest of an array is a copy, made while our changes were in place.
        let rest = (self.job.job_id() != self.id).then(|| self.held.job(self.id)).flatten();
        if let Some(own) = self.excluded {
            // SAFETY: each record owns the bitmap in its field, and gets one of its own back.
            unsafe {
                if let Some(details) = rest.and_then(Job::details) {
                    replace_bits(
                        self.excluded_field(details),
                        if own.is_null() { own } else { sys::bit_copy(own) },
                    );
                }
                replace_bits(self.excluded_field(self.details), own);
            }
        }
        rest.into_iter().chain([self.job]).for_each(|job| self.restore(job));
    }
}

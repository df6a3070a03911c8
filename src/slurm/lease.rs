//! Holds slurmctld's locks for a long piece of work, in slices that let RPCs in between.

use std::time::Duration;

use super::ffi::{Batch, Held, Job, JobCursor, Locks, Reach, globals};

#[derive(Default)]
pub struct Lease {
    locks: Option<Locks>,
    /// How many times the locks have been taken.
    pub holds: u32,
    pub longest: Duration,
    pub total: Duration,
}

impl Lease {
    /// None once slurmctld is shutting down. No record from an earlier call is valid any more.
    pub fn hold(&mut self) -> Option<&Held> {
        if self.locks.as_ref().is_some_and(|locks| locks.is_spent() || globals::is_shutting_down()) {
            let held_for = self.release();
            // The lock does not queue fairly, so waiting RPCs get in only if we stay away.
            std::thread::sleep(if globals::rpcs_in_progress() > 0 { held_for } else { held_for / 32 });
        }
        if self.locks.is_none() {
            self.locks = Locks::take();
            self.holds += 1;
        }
        self.held()
    }

    /// The locks as [`Self::hold`] left them.
    pub fn held(&self) -> Option<&Held> {
        self.locks.as_deref()
    }

    pub fn release(&mut self) -> Duration {
        let held_for = self.locks.take().map_or(Duration::ZERO, |locks| locks.held_for());
        self.longest = self.longest.max(held_for);
        self.total += held_for;
        held_for
    }

    /// Visits, a few at a time, each job that is there throughout. One that arrives meanwhile may be missed.
    pub fn walk(&mut self, reach: Reach, mut visit: impl FnMut(&Held, Batch)) -> Option<()> {
        let mut cursor = JobCursor::new(self.hold()?, reach);
        loop {
            let held = self.hold()?;
            let Some(batch) = cursor.next_batch(held) else { return Some(()) };
            visit(held, batch);
        }
    }

    /// Visits the jobs with these ids that are still pending.
    pub fn each_pending<T>(
        &mut self,
        items: impl IntoIterator<Item = (u32, T)>,
        mut visit: impl FnMut(&Held, Job, T),
    ) -> Option<()> {
        for (id, item) in items {
            let held = self.hold()?;
            if let Some(job) = held.job(id).filter(|job| job.is_pending()) {
                visit(held, job, item);
            }
        }
        Some(())
    }
}

//! Keeps count of a job's tasks, across the several ways in which it may be queued.

use super::Host;
use super::cycle::{Attempt, Cycle};
use crate::model::{Job, Part};

/// What has become of a job's tasks in this cycle.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub started: u32,
    reserved: u32,
    /// Of those reserved, the ones that have cost victims, and so must not start elsewhere.
    committed: u32,
}

impl<H: Host> Cycle<'_, H> {
    /// True if it stopped at a task for which there is no room.
    pub fn start_tasks(&mut self, job: &Job, tasks: u32, progress: &mut Progress) -> bool {
        while progress.started + progress.committed < tasks && !self.stale {
            // A task's own reservation in another partition must not keep it from starting here.
            let is_reserved = progress.started + progress.reserved >= job.count;
            let own = if is_reserved { self.timeline.withdraw(job.id) } else { Vec::new() };
            let attempt = self.try_start(job, !is_reserved);
            if attempt != Attempt::Started {
                for (span, tenant, class) in own {
                    self.timeline.reserve(job.id, span, tenant, class);
                }
                self.plan.declined.extend((attempt == Attempt::Declined).then_some(job.tag));
                return attempt == Attempt::Blocked;
            }
            progress.started += 1;
            if is_reserved {
                self.give_up_reservations(job, progress);
            }
        }
        false
    }

    /// Preempts or reserves for the blocked tasks, for as long as that is allowed.
    pub fn wait_tasks(&mut self, job: &Job, priority: f64, tasks: u32, progress: &mut Progress) {
        let tries_again = job.count == 1 && progress.reserved == 1 && self.may_do_better(job);
        progress.reserved -= u32::from(tries_again);
        while progress.started + progress.reserved < tasks && !self.stale {
            let attempt = self.wait(job, priority, progress.reserved);
            match attempt {
                Attempt::Started => progress.started += 1,
                Attempt::Preempting | Attempt::Blocked => {
                    let has_victims = attempt == Attempt::Preempting || progress.reserved < job.awaited;
                    progress.committed += u32::from(has_victims);
                    progress.reserved += 1;
                }
                Attempt::Declined => break,
            }
        }
        match progress.started {
            0 if tries_again => progress.reserved = 1,
            _ if tries_again => self.give_up_reservations(job, progress),
            _ => {}
        }
    }

    /// Whether a job that has a reservation by another way might start sooner by this one.
    fn may_do_better(&mut self, job: &Job) -> bool {
        let own = self.plan.reservations.iter().filter(|reservation| reservation.job == job.id);
        let held = own.map(|reservation| reservation.span.start).min();
        let part = Part { shape: job.shape, limit: job.min_limit };
        self.cluster.preempts_any(self.class_of(job))
            || (job.may_reserve && self.earliest(job, part).is_some_and(|(start, _)| Some(start) < held))
    }

    fn give_up_reservations(&mut self, job: &Job, progress: &mut Progress) {
        self.timeline.withdraw(job.id);
        self.plan.reservations.retain(|reservation| reservation.job != job.id);
        self.scratch.floors.clear();
        // What it gave up may serve jobs that have had their turn.
        (progress.reserved, self.plan.wake) = (0, self.now);
    }
}

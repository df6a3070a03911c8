//! Remembers which jobs have victims on their way out, so that they look for no others meanwhile.

use rustc_hash::FxHashMap;

use super::ways::Route;
use crate::model::{Seconds, Time};
use crate::slurm::ffi::{Held, globals, sys};

/// How long after its victims should be gone a preemptor goes on waiting for them.
const EPILOG_ALLOWANCE: Seconds = 300;

/// One for each task that has preempted.
struct Wait {
    route: Route,
    until: Time,
    /// Empty if Slurm chose them.
    victims: Vec<u32>,
}

#[derive(Default)]
pub struct Awaited(FxHashMap<u32, Vec<Wait>>);

impl Awaited {
    pub fn add(&mut self, job: u32, route: Route, start: Time, victims: Vec<u32>) {
        let until = start + Seconds::from(globals::conf().kill_wait()) + EPILOG_ALLOWANCE;
        self.0.entry(job).or_default().push(Wait { route, until, victims });
    }

    pub fn tasks(&self, job: u32, route: Route) -> u32 {
        self.0.get(&job).map_or(0, |waits| waits.iter().filter(|wait| wait.route == route).count() as u32)
    }

    /// A task that starts no longer waits for victims that we cannot watch.
    pub fn note_start(&mut self, job: u32) {
        self.0.get_mut(&job).and_then(|waits| waits.pop_if(|wait| wait.victims.is_empty()));
    }

    pub fn drop_finished(&mut self, held: &Held, now: Time) {
        let lingers = |&id: &u32| {
            held.job(id).is_some_and(|job| job.is_allocated() || job.has_state_flag(sys::JOB_COMPLETING))
        };
        self.0.retain(|&id, waits| {
            waits.retain(|wait| {
                wait.until > now && (wait.victims.is_empty() || wait.victims.iter().any(lingers))
            });
            !waits.is_empty() && held.job(id).is_some_and(|job| job.is_pending())
        });
    }
}

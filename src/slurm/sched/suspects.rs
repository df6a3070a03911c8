//! Sets aside a job that keeps making us panic, so that the rest are still scheduled.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::slurm::worker::Suspect;

const STRIKES: u32 = 2;
/// After this it gets another chance.
const SET_ASIDE_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Suspects(FxHashMap<Suspect, (u32, Instant)>);

impl Suspects {
    pub fn blame(&mut self, job: Suspect) {
        let (strikes, when) = self.0.entry(job).or_insert((0, Instant::now()));
        (*strikes, *when) = (*strikes + 1, Instant::now());
        if *strikes == STRIKES {
            let (Suspect::Waiting(id) | Suspect::Begun(id)) = job;
            log::error!(
                "setting JobId={id} aside for {} minutes after {STRIKES} panics",
                SET_ASIDE_FOR.as_secs() / 60
            );
        }
    }

    pub fn forgive_old(&mut self) {
        self.0.retain(|_, (_, when)| when.elapsed() < SET_ASIDE_FOR);
    }

    pub fn is_set_aside(&self, job: Suspect) -> bool {
        !self.0.is_empty() && self.0.get(&job).is_some_and(|&(strikes, _)| strikes >= STRIKES)
    }
}

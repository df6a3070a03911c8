//! The periodic work that is not scheduling: charging usage, refreshing priorities when no cycle
//! does, and saving.

use std::time::{Duration, Instant};

use log::{error, info};

use super::books::{books, look_up_names};
use super::ffi::{Job, Reach, globals};
use super::lease::Lease;
use super::worker::contain;
use super::{accounting, faults, priority};
use crate::state::Store;

const SAVE_EVERY_TICKS: u32 = 3;
const LONGEST_TICK: Duration = Duration::from_secs(20);
/// How often names that had no id are looked up again.
const LOOK_UP_EVERY: Duration = Duration::from_secs(300);

pub struct Keeper {
    store: Store,
    ticks: u32,
    /// None until the first lookup, and when all names are known the time no longer matters.
    looked_up: Option<(Instant, bool)>,
    is_failing: bool,
}

impl Keeper {
    pub fn new(store: Store) -> Self {
        Self { store, ticks: 0, looked_up: None, is_failing: false }
    }

    /// Brings everything up to date, so that the saved priorities of jobs give way to the new settings.
    pub fn prepare(&mut self) {
        self.update(true);
    }

    /// Returns how long to sleep.
    pub fn tick(&mut self) -> Duration {
        let due_to_save = self.ticks.is_multiple_of(SAVE_EVERY_TICKS);
        self.ticks += 1;
        contain("charging usage", || self.update(false));
        if due_to_save {
            self.save();
        }
        Duration::from_secs(books().written.interval as u64).min(LONGEST_TICK)
    }

    fn update(&mut self, at_start: bool) -> Option<()> {
        self.look_up_names();
        faults::at("keeper", None);
        let (sets_priorities, runs_cycles) = {
            let books = books();
            (books.sets_priorities, books.runs_cycles)
        };
        let mut lease = Lease::default();
        // A job may still end in this second, so stop short of it.
        let (held, until) = (lease.hold()?, globals::now() - 1);
        let begun: Vec<_> = held.each_job(Reach::State).filter(|job| !job.is_pending()).collect();
        let closed = sets_priorities.then(|| accounting::close_period_if_due(held, &begun)).flatten();
        let begun: Vec<_> = begun.into_iter().map(Job::job_id).collect();
        if let Some(period) = closed {
            lease.release();
            accounting::save(&period);
        }
        let tidy = self.ticks.is_multiple_of(SAVE_EVERY_TICKS);
        let starts = priority::charge(lease.hold()?, &begun, until, tidy);
        let overdue = {
            let books = books();
            (globals::now() - books.ranked_at).abs() > 3 * books.written.interval
        };
        if sets_priorities && (at_start || overdue || !runs_cycles) {
            priority::refresh(&mut lease, if runs_cycles { &[] } else { &starts })?;
        }
        Some(())
    }

    fn look_up_names(&mut self) {
        if self.looked_up.is_some_and(|(when, all_known)| all_known || when.elapsed() < LOOK_UP_EVERY) {
            return;
        }
        let unknown = look_up_names();
        for (kind, name) in unknown.iter().filter(|_| self.looked_up.is_none()) {
            info!("the settings for {} {name:?} have no effect until that name exists", kind.name());
        }
        self.looked_up = Some((Instant::now(), unknown.is_empty()));
    }

    pub fn save(&mut self) {
        faults::at("save", None);
        let state = books().state();
        match self.store.save(&state) {
            Err(fault) if !self.is_failing => error!("cannot save usage, and will keep trying: {fault}"),
            Ok(()) if self.is_failing => info!("usage is being saved again"),
            _ => return,
        }
        self.is_failing = !self.is_failing;
    }
}

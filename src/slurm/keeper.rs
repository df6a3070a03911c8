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
    /// What the last charge found, for the next refresh to count as bypasses.
    starts: Vec<priority::Started>,
}

impl Keeper {
    pub fn new(store: Store) -> Self {
        Self { store, ticks: 0, looked_up: None, is_failing: false, starts: Vec::new() }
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
        let (sets_priorities, is_overdue) = {
            let books = books();
            let is_overdue = (globals::now() - books.ranked_at).abs() > 3 * books.written.interval;
            (books.sets_priorities, is_overdue || !books.runs_cycles)
        };
        // A job may still end in this second, so stop short of it.
        let (mut lease, until, started) = (Lease::default(), globals::now() - 1, globals::jobs_started());
        let refreshes = sets_priorities && is_overdue && !at_start;
        let seen = if refreshes { Some(priority::refresh(&mut lease, &self.starts)?) } else { None };

        // The refresh has met every job that is not pending, unless one started behind it.
        let held = lease.hold()?;
        let begun = seen.filter(|_| globals::jobs_started() == started).unwrap_or_else(|| {
            held.each_job(Reach::State).filter(|job| !job.is_pending()).map(Job::job_id).collect()
        });
        if let Some(period) = sets_priorities.then(|| accounting::close_period_if_due(held, &begun)).flatten()
        {
            lease.release();
            accounting::save(&period);
        }
        let tidy = self.ticks.is_multiple_of(SAVE_EVERY_TICKS);
        self.starts = priority::charge(lease.hold()?, &begun, until, tidy);
        if sets_priorities && at_start {
            priority::refresh(&mut lease, &[])?;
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

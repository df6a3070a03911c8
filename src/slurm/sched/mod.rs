//! sched/balanced: the thread that runs cycles.
//!
//! A cycle surveys the queue and reads the load under slurmctld's locks, lets go of them, and plans.
//! The locks are taken again for each run of starts, and once more to publish the plan.

mod awaited;
mod classes;
mod commit;
mod cycle;
mod eligible;
mod estimates;
mod gres;
mod heterogeneous;
mod limits;
mod load;
mod preempt;
mod probe;
mod publish;
mod quota;
mod request;
mod sdiag;
mod site;
mod survey;
mod suspects;
mod ticket;
mod watch;
mod ways;

use std::time::Duration;

use log::info;

pub use watch::wake;

use super::books::books;
use super::ffi::globals;
use super::worker::{JOB_IN_HAND, Stop, Worker, contain};
use cycle::Scheduler;
use estimates::Estimates;
use suspects::Suspects;
use watch::{POLL, Watch};

/// The option that Slurm's main scheduler needs, if it lacks it, to leave reserved licences alone.
pub fn missing_stock_option() -> Option<&'static str> {
    let options = globals::conf().sched_params().to_str().to_lowercase();
    (crate::settings::StockOptions::parse(&options).main_scheduler && !options.contains("bf_licenses"))
        .then_some("bf_licenses")
}

pub fn log_stock_options(added_option: Option<&str>) {
    if let Some(option) = added_option {
        info!("added {option} to SchedulerParameters, so that the main scheduler respects reserved licences");
    }
    let not_needed = books().stock.not_needed.join(", ");
    if !not_needed.is_empty() {
        info!("SchedulerParameters not needed, since every cycle covers the whole queue: {not_needed}");
    }
}

pub fn spawn() -> std::io::Result<Vec<Worker>> {
    let (estimates, estimator) = Estimates::spawn()?;
    let mut runner =
        Runner { scheduler: Scheduler::new(), watch: Watch::new(), suspects: Suspects::default(), estimates };
    Ok(vec![Worker::spawn("bal-cycle", move |stop| runner.step(stop))?, estimator])
}

struct Runner {
    scheduler: Scheduler,
    watch: Watch,
    suspects: Suspects,
    estimates: Estimates,
}

impl Runner {
    fn step(&mut self, stop: &Stop) {
        let Scheduler { interval, stock, .. } = &self.scheduler;
        let is_busy = stock.max_rpcs > 0 && globals::rpcs_in_progress() >= stock.max_rpcs;
        if !is_busy && self.watch.is_due(Duration::from_secs(*interval as u64)) && globals::may_schedule() {
            self.cycle();
        } else if self.estimates.is_due() {
            self.scheduler.order_estimates(&mut self.estimates);
        } else {
            stop.sleep(POLL);
        }
    }

    fn cycle(&mut self) {
        self.watch.begin();
        self.suspects.forgive_old();
        JOB_IN_HAND.set(None);
        match contain("scheduling", || self.scheduler.cycle(&self.suspects)) {
            Some(report) => {
                self.watch.end(report.held_locks_for, report.started_any, report.wake_at);
                self.estimates.is_outdated = report.is_whole;
            }
            None => {
                JOB_IN_HAND.take().inspect(|&job| self.suspects.blame(job));
                globals::pause_main_scheduler(false);
                // The cycle may have started jobs.
                globals::request_save();
                // Whatever was half updated is read afresh.
                self.scheduler = Scheduler::new();
                self.estimates.is_outdated = false;
                // As if it had held the locks for a while, so that a lasting fault does not flood the log.
                self.watch.end(Duration::from_millis(100), false, 0);
            }
        }
    }
}

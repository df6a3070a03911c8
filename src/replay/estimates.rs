//! How far the start estimates that `squeue --start` shows are from the starts that follow.

use serde::Serialize;

use super::Schedule;
use crate::model::Seconds;

/// Over the jobs that had to wait, for the estimate that each got on arrival.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EstimateError {
    pub jobs: usize,
    pub median_wait_seconds: Seconds,
    pub median_error_seconds: Seconds,
    pub p90_error_seconds: Seconds,
    /// The fraction that started no later than estimated.
    pub on_time: f64,
}

impl EstimateError {
    pub fn of(schedule: &Schedule) -> Option<Self> {
        let pairs = || schedule.estimates.iter().map(|&(job, start)| (&schedule.runs[job as usize], start));
        let sorted = |mut values: Vec<Seconds>| {
            values.sort_unstable();
            values
        };
        let errors = sorted(pairs().map(|(run, estimate)| (run.start - estimate).abs()).collect());
        let waits = sorted(pairs().map(|(run, _)| run.wait()).collect());
        let jobs = errors.len();
        Some(Self {
            jobs,
            median_wait_seconds: *waits.get(jobs / 2)?,
            median_error_seconds: errors[jobs / 2],
            p90_error_seconds: errors[jobs * 9 / 10],
            on_time: pairs().filter(|(run, estimate)| run.start <= *estimate).count() as f64 / jobs as f64,
        })
    }
}

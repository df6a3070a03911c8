//! Runs a job log through the scheduler's core, and measures the schedule.

pub mod log;
pub mod measures;

//! Runs a job log through the scheduler's core, and measures the schedule.
//!
//! A [`log::Log`] and a [`Machine`] make a [`Workload`]. [`replay`] hands its jobs to the same
//! priorities and planner as the plugin does, and returns a [`Schedule`] for [`measures`] to judge.

mod estimates;
mod events;
mod fit;
pub mod log;
mod machine;
pub mod measures;
pub mod sample;
pub mod shares;
#[cfg(test)]
mod tests;
pub mod tune;
mod waiting;
mod workload;

pub use estimates::EstimateError;
pub use events::{Schedule, replay, replay_while};
pub use machine::{MAX_PROCS, Machine};
pub use workload::{Changes, Preemptible, WorkJob, Workload};

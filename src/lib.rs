//! A scheduler for Slurm that balances wide and small jobs.
//!
//! `model`, `settings`, `priority` and `plan` are the core, which knows nothing of Slurm, the clock
//! or files. `slurm` and `replay` are its two hosts.

#[cfg(feature = "splan")]
pub mod conf;
pub mod harmless;
#[cfg(feature = "splan")]
pub mod import;
#[cfg(feature = "splan")]
pub mod input;
#[cfg(feature = "splan")]
pub mod live;
pub mod model;
pub mod plan;
pub mod priority;
#[cfg(feature = "splan")]
pub mod replay;
pub mod settings;
#[cfg(feature = "plugin")]
mod slurm;
pub mod state;

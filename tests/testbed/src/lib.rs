//! Private Slurm clusters for the tests, the benchmarks and the demo.
//!
//! A cluster lives in a temporary folder and listens on loopback only. Its processes and its folder
//! go when the [`Cluster`] is dropped or the program ends, however it ends.
//!
//! ```no_run
//! use testbed::Config;
//!
//! let cluster = Config::new().nodes("n[1-2]", "CPUs=8").params("profile=fifo").main_scheduler_off().start();
//! let job = cluster.sbatch("-N2 -t10");
//! cluster.wait_running(job);
//! assert!(cluster.started_by_us(job));
//! ```
//!
//! Slurm is taken from `SLURM_PREFIX` (default `build/slurm`), and must have been configured with
//! `--enable-multiple-slurmd`. The plugins are taken from `BALANCED_PLUGINS` (default `build/plugins`).
//! `TESTBED_KEEP=1` leaves each cluster's folder behind, with its logs. Whatever goes wrong is a panic.

mod clients;
mod cluster;
mod config;
mod controller;
mod database;
mod driver;
mod faults;
mod hostlist;
mod install;
mod log;
mod process;
mod random;
mod records;
mod render;
mod site;
mod users;
mod wait;

pub use cluster::Cluster;
pub use config::{Config, Plugins};
pub use driver::{Driver, JobSummary, Phase};
pub use hostlist::expand_hostlist;
pub use install::{plugin_dir, slurm_prefix, slurm_release};
pub use log::{Cycle, Log, Reservation, Start};
pub use process::{Process, Signal};
pub use random::Random;
pub use records::{Diagnostics, Job, JobId, Record};
pub use users::{User, other_users, this_user};

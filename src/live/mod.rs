//! Answers questions about a running cluster.
//!
//! All that we know comes from Slurm's own commands, so authentication and `PrivateData` hold.
//! A [`Snapshot`] is their answers, a [`Picture`] puts those on the planner's timeline, and each
//! question is then put to the planner's own search.

mod ask;
pub mod chart;
mod client;
pub mod fits;
mod gres;
mod jobs;
mod machine;
mod partition;
mod picture;
pub mod shares;
mod site;
pub mod why;

use std::thread;

pub use site::Site;

use jobs::Job;
use machine::Machine;
use picture::Picture;

use crate::conf::hostlist::HostlistError;
use crate::model::Time;

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error("cannot run {program}: {cause}; are Slurm's commands on your PATH?")]
    NoCommand { program: &'static str, cause: std::io::Error },
    #[error("slurmctld does not answer; it may be down or restarting (try `scontrol ping`)")]
    ControllerDown,
    #[error("{program} failed: {message}")]
    Failed { program: &'static str, message: String },
    #[error("cannot make sense of what {0} printed")]
    Garbled(&'static str),
    #[error("this cluster runs {found}, not {wanted}")]
    NotOurs { found: String, wanted: &'static str },
    #[error("there is no job {job}{}", if *.private { " that PrivateData lets you see" } else { "" })]
    NoJob { job: String, private: bool },
    #[error("there is no partition called {0}")]
    NoPartition(String),
    #[error("no node matches")]
    NoNodes,
    #[error("PrivateData hides this cluster's nodes or partitions from you")]
    MachineHidden,
    #[error("{0}; run this on the controller, as SlurmUser or root")]
    NoState(String),
    #[error(transparent)]
    Hostlist(#[from] HostlistError),
}

/// The cluster at one moment, as far as the caller may see it.
pub struct Snapshot<'a> {
    site: &'a Site,
    now: Time,
    machine: Machine,
    jobs: Vec<Job>,
}

impl<'a> Snapshot<'a> {
    pub fn take(site: &'a Site) -> Result<Self, LiveError> {
        let (jobs, machine) = both(|| jobs::list(site, None), || Machine::read(site));
        Ok(Self { site, now: now(), machine: machine?, jobs: jobs? })
    }

    /// What `PrivateData` keeps out of every answer.
    fn blind_spots(&self) -> Vec<String> {
        let spots = [
            ("jobs", "PrivateData hides others' jobs, so busy and planned nodes count as taken for good."),
            ("reservations", "PrivateData hides others' advance reservations until they begin."),
        ];
        spots.iter().filter(|(what, _)| self.site.hides(what)).map(|&(_, note)| note.to_owned()).collect()
    }
}

fn now() -> Time {
    jiff::Timestamp::now().as_second()
}

/// Runs two queries at the same time.
fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

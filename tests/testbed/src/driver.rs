//! Fast submission and timed requests, through `c/driver.c`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use crate::hostlist::expand_hostlist;
use crate::records::JobId;
use crate::{Cluster, install};

/// How far a job has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    /// Also CONFIGURING, as on emulated nodes.
    Running,
    Suspended,
    Ended,
}

impl Phase {
    fn from_slurm_state(number: &str) -> Phase {
        match number {
            "0" => Phase::Pending,
            "1" => Phase::Running,
            "2" => Phase::Suspended,
            _ => Phase::Ended,
        }
    }
}

#[derive(Clone, Debug)]
pub struct JobSummary {
    pub id: JobId,
    pub phase: Phase,
    /// Seconds since 1970: an estimate for a pending job, and 0 where there is none.
    pub start: i64,
    pub end: i64,
    pub nodes: Vec<String>,
    /// Up to the first space or `|`.
    pub name: String,
}

/// A client of slurmctld that stays loaded. Use one for each thread.
pub struct Driver {
    child: Child,
    replies: BufReader<ChildStdout>,
    last_latency: Duration,
}

impl Cluster {
    pub fn driver(&self) -> Driver {
        let mut command = self.site.command(install::driver());
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start the driver");
        let replies = BufReader::new(child.stdout.take().expect("the output is piped"));
        Driver { child, replies, last_latency: Duration::ZERO }
    }
}

impl Driver {
    fn request(&mut self, request: &str) -> Result<String, String> {
        let input = self.child.stdin.as_mut().expect("the input is piped");
        input.write_all(format!("{request}\n").as_bytes()).expect("the driver is running");
        let mut reply = String::new();
        self.replies.read_line(&mut reply).expect("the driver replies");
        let success = reply.trim_end().strip_prefix("ok ").ok_or_else(|| format!("{request}: {reply}"))?;
        let (microseconds, result) = success.split_once(' ').unwrap_or((success, ""));
        self.last_latency = Duration::from_micros(microseconds.parse().expect("a time in microseconds"));
        Ok(result.to_owned())
    }

    /// How long slurmctld took to answer the last request that succeeded.
    pub fn last_latency(&self) -> Duration {
        self.last_latency
    }

    /// Submits a job such as `nodes=1 tasks=4 minutes=60 mem_per_cpu=1000 uid=2 account=physics`.
    /// `set_option` in `c/driver.c` lists the keys. On a real node the job sleeps for `seconds`.
    #[track_caller]
    pub fn submit(&mut self, options: &str) -> JobId {
        self.try_submit(options).expect("the job is accepted")
    }

    pub fn try_submit(&mut self, options: &str) -> Result<JobId, String> {
        self.request(&format!("submit {options}")).map(|id| id.parse().expect("a job id"))
    }

    /// Like [`Driver::submit`], but as `salloc --no-shell` does: unless `defer` is set, a job that
    /// fits and is first in the queue has started on return.
    #[track_caller]
    pub fn allocate(&mut self, options: &str) -> JobId {
        self.request(&format!("allocate {options}")).expect("the job is accepted").parse().expect("a job id")
    }

    #[track_caller]
    pub fn release(&mut self, job: JobId) {
        self.request(&format!("release {job}")).expect("the job is held");
    }

    /// Ends a running job as if it had succeeded.
    #[track_caller]
    pub fn end(&mut self, job: JobId) {
        self.try_end(job).expect("the job is running");
    }

    pub fn try_end(&mut self, job: JobId) -> Result<(), String> {
        self.request(&format!("end {job}")).map(drop)
    }

    /// Asks after one job, as `squeue -j` does.
    #[track_caller]
    pub fn phase(&mut self, job: JobId) -> Phase {
        Phase::from_slurm_state(&self.request(&format!("state {job}")).expect("slurmctld knows the job"))
    }

    /// Every job that slurmctld remembers.
    pub fn jobs(&mut self) -> Vec<JobSummary> {
        let summary = |text: &str| {
            let [id, state, start, end, nodes, name] = text.split('|').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(JobSummary {
                id: id.parse().ok()?,
                phase: Phase::from_slurm_state(state),
                start: start.parse().ok()?,
                end: end.parse().ok()?,
                nodes: expand_hostlist(nodes),
                name: name.into(),
            })
        };
        let list = self.request("jobs").expect("slurmctld lists its jobs");
        list.split_whitespace().map(|text| summary(text).expect("a job's summary")).collect()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

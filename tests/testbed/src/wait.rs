//! Waiting for conditions. A wait that runs out fails the test, and shows the queue and the log.

use std::thread;
use std::time::{Duration, Instant};

use crate::Cluster;
use crate::log::{Reservation, Start};
use crate::process::Process;
use crate::records::{Job, JobId};

/// Asks until there is an answer, less often as time goes by.
pub(crate) fn poll<T>(timeout: Duration, mut answer: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return Some(answer);
        }
        if began.elapsed() > timeout {
            return None;
        }
        thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

impl Cluster {
    /// How long a wait may take.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.config.patience_seconds.unwrap_or(60))
    }

    pub(crate) fn wait_for_daemon(&self, daemon: &Process, mut ready: impl FnMut() -> bool) {
        let ready = poll(self.patience(), || ready().then_some(()));
        assert!(ready.is_some(), "a daemon did not start:\n{}", daemon.output());
    }

    /// The queue, the nodes and the end of the log, to explain a failure.
    pub fn describe(&self) -> String {
        let first_lines = |program, arguments| {
            let text = self.try_run(program, arguments).unwrap_or_else(|failure| failure);
            text.lines().take(40).collect::<Vec<_>>().join("\n")
        };
        let queue = first_lines("squeue", "--all -o '%8i %10P %12T %11Q %4D %5C %11l %11S %12Y %R'");
        let nodes = first_lines("sinfo", "--all -o '%10P %14T %16C %20N %E'");
        format!("{queue}\n\n{nodes}\n\n{}", self.log().tail(40))
    }

    /// Waits until `answer` has one. `what` completes "waiting until ...".
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, answer: impl FnMut() -> Option<T>) -> T {
        match poll(self.patience(), answer) {
            Some(answer) => answer,
            None => panic!("gave up waiting until {what}\n\n{}", self.describe()),
        }
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_for(what, || condition().then_some(()));
    }

    /// Waits until the job meets a condition. `what` completes "the job ...".
    #[track_caller]
    pub fn wait_job(&self, id: JobId, what: &str, condition: impl Fn(&Job) -> bool) -> Job {
        self.wait_for(&format!("job {id} {what}"), || Some(self.job(id)).filter(&condition))
    }

    #[track_caller]
    pub fn wait_running(&self, id: JobId) -> Job {
        self.wait_job(id, "runs", Job::is_running)
    }

    #[track_caller]
    pub fn wait_state(&self, id: JobId, state: &str) -> Job {
        self.wait_job(id, &format!("is {state}"), |job| job.state() == state)
    }

    #[track_caller]
    pub fn wait_reason(&self, id: JobId, reason: &str) -> Job {
        self.wait_job(id, &format!("waits for {reason}"), |job| job.reason() == reason)
    }

    #[track_caller]
    pub fn wait_started_by_us(&self, id: JobId) -> Start {
        self.wait_for(&format!("our plugin starts job {id}"), || self.start_of(id))
    }

    /// Needs `DebugFlags=Backfill`.
    #[track_caller]
    pub fn wait_reserved(&self, id: JobId) -> Reservation {
        self.wait_for(&format!("our plugin reserves for job {id}"), || self.reservation_of(id))
    }

    /// Waits for a line of slurmctld's log, and returns it.
    #[track_caller]
    pub fn wait_log(&self, text: &str) -> String {
        let last_line = || self.log().lines_with(text).last().map(|&line| line.to_owned());
        self.wait_for(&format!("the log says {text:?}"), last_line)
    }
}

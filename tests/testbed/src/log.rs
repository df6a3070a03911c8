//! slurmctld's log, and what our plugins say in it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use crate::Cluster;
use crate::hostlist::expand_hostlist;
use crate::records::{JobId, Record};

/// A stretch of a log, as it was when read.
pub struct Log {
    text: String,
    end: u64,
}

/// A job that our plugin started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub partition: String,
    pub nodes: Vec<String>,
    pub backfilled: bool,
}

/// A reservation of our plugin's. They are logged only with `DebugFlags=Backfill`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub job: JobId,
    pub start: i64,
    pub nodes: Vec<String>,
}

/// One cycle of our plugin's.
#[derive(Clone, Copy, Debug)]
pub struct Cycle {
    pub jobs: u64,
    pub started: u64,
    pub reserved: u64,
    pub duration: Duration,
    pub longest_lock: Duration,
}

fn words_after<'a>(line: &'a str, marker: &str) -> Option<Vec<&'a str>> {
    Some(line.split_once(marker)?.1.split_whitespace().collect())
}

impl Start {
    pub fn parse(line: &str) -> Option<Start> {
        let words = words_after(line, "sched/balanced: started JobId=")?;
        let [job, "in", partition, "on", nodes, ref rest @ ..] = words[..] else { return None };
        let backfilled = rest.contains(&"(backfill)");
        Some(Start {
            job: job.parse().ok()?,
            partition: partition.into(),
            nodes: expand_hostlist(nodes),
            backfilled,
        })
    }
}

impl Reservation {
    pub fn parse(line: &str) -> Option<Reservation> {
        let words = words_after(line, "sched/balanced: reserved JobId=")?;
        let [job, "at", start, "on", nodes, ..] = words[..] else { return None };
        Some(Reservation {
            job: job.parse().ok()?,
            start: start.parse().ok()?,
            nodes: expand_hostlist(nodes),
        })
    }
}

impl Cycle {
    pub fn parse(line: &str) -> Option<Cycle> {
        let figures = Record::parse(line.split_once("sched/balanced: cycle: ")?.1);
        Some(Cycle {
            jobs: figures.number("jobs"),
            started: figures.number("started"),
            reserved: figures.number("reserved"),
            duration: Duration::from_micros(figures.number("usec")),
            longest_lock: Duration::from_micros(figures.number("longest_lock_usec")),
        })
    }
}

impl Log {
    pub(crate) fn read(path: &Path, from: u64) -> Log {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(path) {
            file.seek(SeekFrom::Start(from))
                .and_then(|_| file.read_to_end(&mut bytes))
                .expect("read the log");
        }
        // The last line may be half written.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1));
        Log { text: String::from_utf8_lossy(&bytes).into_owned(), end: from + bytes.len() as u64 }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where this stretch ends, for [`Cluster::log_since`].
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn contains(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    pub fn lines_with(&self, text: &str) -> Vec<&str> {
        self.text.lines().filter(|line| line.contains(text)).collect()
    }

    pub fn tail(&self, count: usize) -> String {
        let lines: Vec<_> = self.text.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    pub fn starts(&self) -> Vec<Start> {
        self.text.lines().filter_map(Start::parse).collect()
    }

    pub fn reservations(&self) -> Vec<Reservation> {
        self.text.lines().filter_map(Reservation::parse).collect()
    }

    pub fn cycles(&self) -> Vec<Cycle> {
        self.text.lines().filter_map(Cycle::parse).collect()
    }
}

impl Cluster {
    /// slurmctld's whole log, across restarts.
    pub fn log(&self) -> Log {
        self.log_since(0)
    }

    /// What slurmctld has logged after an earlier [`Log::end`].
    pub fn log_since(&self, mark: u64) -> Log {
        Log::read(&self.path("slurmctld.log"), mark)
    }

    pub fn backup_log(&self) -> Log {
        Log::read(&self.path("backup.log"), 0)
    }

    /// The latest start of this job by our plugin.
    pub fn start_of(&self, job: JobId) -> Option<Start> {
        self.log().starts().into_iter().rfind(|start| start.job == job)
    }

    pub fn started_by_us(&self, job: JobId) -> bool {
        self.start_of(job).is_some()
    }

    /// The latest reservation that our plugin logged for this job.
    pub fn reservation_of(&self, job: JobId) -> Option<Reservation> {
        self.log().reservations().into_iter().rfind(|reservation| reservation.job == job)
    }
}

//! The parsed output of Slurm's commands.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use crate::hostlist::expand_hostlist;

pub type JobId = u32;

/// Named fields, from a line of `KEY=VALUE` pairs or a row of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record(BTreeMap<String, String>);

impl Record {
    /// Reads `KEY=VALUE` pairs. A word without `=` continues the value before it.
    pub fn parse(line: &str) -> Record {
        let mut fields: Vec<(String, String)> = Vec::new();
        for word in line.split_whitespace() {
            match (word.split_once('='), fields.last_mut()) {
                (Some((key, value)), _) => fields.push((key.into(), value.into())),
                (None, Some((_, value))) => *value += &format!(" {word}"),
                (None, None) => {}
            }
        }
        Record(fields.into_iter().collect())
    }

    /// Reads a table with a heading and `|` between its columns.
    pub fn parse_table(text: &str) -> Vec<Record> {
        let mut rows = text.lines().map(|line| line.split('|').map(|cell| cell.trim().to_owned()));
        let heading: Vec<_> = rows.next().into_iter().flatten().collect();
        rows.map(|row| Record(heading.iter().cloned().zip(row).collect())).collect()
    }

    pub fn find(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> &str {
        self.find(key).unwrap_or_else(|| panic!("no {key} in {self:?}"))
    }

    #[track_caller]
    pub fn number<T: FromStr>(&self, key: &str) -> T {
        self.get(key).parse().unwrap_or_else(|_| panic!("{key} is not a number in {self:?}"))
    }

    /// Seconds since 1970, or nothing where Slurm shows a word such as `Unknown`.
    pub fn time(&self, key: &str) -> Option<i64> {
        self.find(key)?.parse().ok()
    }
}

/// A job as `scontrol show job` prints it.
#[derive(Clone, Debug)]
pub struct Job(pub(crate) Record);

impl From<Record> for Job {
    fn from(record: Record) -> Job {
        Job(record)
    }
}

impl Deref for Job {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Job {
    pub fn id(&self) -> JobId {
        self.number("JobId")
    }

    pub fn state(&self) -> &str {
        self.get("JobState")
    }

    pub fn reason(&self) -> &str {
        self.get("Reason")
    }

    pub fn priority(&self) -> u32 {
        self.number("Priority")
    }

    pub fn is_pending(&self) -> bool {
        self.state() == "PENDING"
    }

    /// Whether it holds an allocation. On emulated nodes that is as far as a job gets.
    pub fn is_running(&self) -> bool {
        matches!(self.state(), "RUNNING" | "CONFIGURING")
    }

    /// When it started or, if pending, is expected to.
    pub fn start_time(&self) -> Option<i64> {
        self.time("StartTime")
    }

    pub fn end_time(&self) -> Option<i64> {
        self.time("EndTime")
    }

    pub fn nodes(&self) -> Vec<String> {
        expand_hostlist(self.find("NodeList").unwrap_or_default())
    }

    pub fn planned_nodes(&self) -> Vec<String> {
        expand_hostlist(self.find("SchedNodeList").unwrap_or_default())
    }
}

/// The figures of `sdiag` that concern scheduling.
#[derive(Clone, Copy, Debug)]
pub struct Diagnostics {
    /// The controller's clock, in seconds since 1970.
    pub now: i64,
    pub jobs_started: u64,
    pub main_cycles: u64,
    pub backfill_active: bool,
    pub backfilled_jobs: u64,
    pub backfill_cycles: u64,
    /// The cycles that `bf_max_time` cut short.
    pub backfill_timeouts: u64,
    pub last_cycle: Duration,
    pub last_depth: u64,
    pub last_queue_length: u64,
}

impl Diagnostics {
    pub(crate) fn parse(text: &str) -> Diagnostics {
        let (main, backfill) = text.split_once("Backfilling stats").expect("a section on backfill");
        let figure = |section: &str, label: &str| -> u64 {
            let line = section.lines().find_map(|line| line.trim().strip_prefix(label));
            let last_word = line.and_then(|rest| rest.split_whitespace().last());
            let number = last_word.and_then(|word| word.trim_matches(['(', ')']).parse().ok());
            number.unwrap_or_else(|| panic!("no {label:?} in:\n{text}"))
        };
        Diagnostics {
            now: figure(main, "sdiag output at") as i64,
            jobs_started: figure(main, "Jobs started:"),
            main_cycles: figure(main, "Total cycles:"),
            backfill_active: backfill.starts_with(" (WARNING"),
            backfilled_jobs: figure(backfill, "Total backfilled jobs (since last slurm start):"),
            backfill_cycles: figure(backfill, "Total cycles:"),
            backfill_timeouts: figure(backfill, "Timeout (bf_max_time):"),
            last_cycle: Duration::from_micros(figure(backfill, "Last cycle:")),
            last_depth: figure(backfill, "Last depth cycle:"),
            last_queue_length: figure(backfill, "Last queue length:"),
        }
    }
}

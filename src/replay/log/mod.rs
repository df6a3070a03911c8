//! Reads a job log: Standard Workload Format or `sacct -P` output, told apart by their content.

mod columns;
mod sacct;
mod swf;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::io::Read;

use indexmap::IndexSet;
use jiff::tz::TimeZone;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::input::{InputError, Lines, excerpt};
use columns::Columns;

pub const MAX_LOG_BYTES: u64 = 16 << 30;
pub const MAX_JOBS: usize = 20_000_000;
/// How many lines in a row may be blank, comments or broken.
pub const MAX_BARREN_LINES: u64 = 100_000;
/// Times and durations lie below this, about 500 years, so that sums of them cannot overflow.
pub const MAX_SECONDS: i64 = 1 << 34;
/// The longest job id or name of a user, group, account, partition, QOS or resource, in bytes.
pub const MAX_NAME_BYTES: usize = 255;
const LISTED_BROKEN_LINES: usize = 10;

/// Exports everything that a replay can use.
pub const SACCT_COMMAND: &str = "sacct -a -X -P -S now-90days -o \
    JobID,User,Group,Account,Partition,QOS,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,NNodes,AllocTRES";

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("line {line}: the header has no {missing} column. Export the log with: {SACCT_COMMAND}")]
    MissingColumn { line: u64, missing: String },
    #[error(
        "found neither SWF jobs nor the header of `sacct -P`{}. Export the log with: {SACCT_COMMAND}",
        .0.as_ref().map_or(String::new(), |first| format!(" (line {}: {})", first.line, first.problem))
    )]
    UnknownFormat(Option<BrokenLine>),
    #[error("every JobID has a dot, as only a job step's does. Export the log with: {SACCT_COMMAND}")]
    OnlySteps,
    #[error("line {0}: giving up after {MAX_BARREN_LINES} lines in a row that hold no job")]
    Barren(u64),
    #[error("line {0}: there are more jobs than the limit of {MAX_JOBS}")]
    TooManyJobs(u64),
}

/// Stands for a text in [`Log::names`]. The default is the empty name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub u32);

#[derive(Clone, Debug)]
pub struct Names(IndexSet<Box<str>, FxBuildHasher>);

impl Default for Names {
    fn default() -> Self {
        Self(IndexSet::from_iter([Box::default()]))
    }
}

impl Names {
    pub fn text(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }

    fn intern(&mut self, text: &str) -> Result<Name, String> {
        let index = match self.0.get_index_of(text) {
            Some(index) => index,
            None => self.0.insert_full(short_name(text)?).0,
        };
        Ok(Name(index as u32))
    }
}

fn short_name(text: &str) -> Result<Box<str>, String> {
    if text.len() > MAX_NAME_BYTES {
        return Err(format!("{} is longer than {MAX_NAME_BYTES} bytes", excerpt(text)));
    }
    Ok(text.into())
}

/// A job that ran. Times are in seconds on the log's own clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoggedJob {
    pub id: Box<str>,
    pub submit: i64,
    /// When its holds, begin time and dependencies let it compete. Waits count from here.
    pub eligible: i64,
    pub recorded_start: Option<i64>,
    pub runtime: i64,
    pub limit: Limit,
    pub cpus: u32,
    pub nodes: Option<u32>,
    pub memory: Memory,
    /// Counts for the whole job, by names such as `gpu`.
    pub gres: Vec<(Name, u64)>,
    /// Slurm's charge for each second, where the log gives it.
    pub billing: Option<u64>,
    pub user: Name,
    pub group: Name,
    pub account: Name,
    pub partition: Name,
    pub qos: Name,
}

impl LoggedJob {
    /// In the order of [`crate::model::Kind::ALL`].
    pub fn owners(&self) -> [Name; 4] {
        [self.user, self.group, self.partition, self.account]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Limit {
    Seconds(i64),
    OfPartition,
    #[default]
    Unlimited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    #[default]
    Unstated,
    TotalMb(u64),
    WholeNodes,
}

/// Why a job of the log is not replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NeverStarted,
    NotFinished,
    NoSubmitTime,
    NoWidth,
    NoRuntime,
    NoLimit,
    Repeated,
    UnknownPartition,
    TooLarge,
}

impl Cause {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::NeverStarted => "never started",
            Self::NotFinished => "not finished",
            Self::NoSubmitTime => "with no submit time",
            Self::NoWidth => "with no processors",
            Self::NoRuntime => "with no runtime",
            Self::NoLimit => "with no time limit",
            Self::Repeated => "listed twice",
            Self::UnknownPartition => "in a partition that slurm.conf lacks",
            Self::TooLarge => "too large for the machine",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BrokenLine {
    pub line: u64,
    pub problem: String,
}

/// The lines that were not read as they stand.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LineReport {
    pub count: u64,
    /// The first few.
    pub first: Vec<BrokenLine>,
}

impl LineReport {
    fn add(&mut self, line: u64, problem: String) {
        self.count += 1;
        if self.first.len() < LISTED_BROKEN_LINES {
            self.first.push(BrokenLine { line, problem });
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// In the order in which they became eligible.
    pub jobs: Vec<LoggedJob>,
    pub names: Names,
    /// The machine's size, if an SWF header gives it.
    pub procs: Option<u32>,
    /// Whether the jobs' partitions are Slurm's, and so can be looked up in a slurm.conf.
    pub from_slurm: bool,
    pub left_out: BTreeMap<Cause, u64>,
    /// Lines that were skipped.
    pub broken: LineReport,
    /// Lines that a separator or newline inside a value had broken, and that were read all the same.
    pub repaired: LineReport,
}

/// What a line turned out to be.
enum Row {
    Job(LoggedJob),
    LeftOut(Cause),
    Step,
    /// A blank line, a comment, a header or the first part of a row.
    Nothing,
}

impl Log {
    /// `zone` is the one in which sacct printed its times.
    pub fn read(source: impl Read, zone: &TimeZone) -> Result<Self, LogError> {
        let mut lines = Lines::new(source, MAX_LOG_BYTES)?;
        let mut log = Self::default();
        let mut swf = swf::Reader::default();
        let mut sacct: Option<sacct::Reader> = None;
        let (mut last_useful_line, mut has_jobs) = (0, false);
        while let Some((number, line)) = lines.next_line()? {
            // Joined exports repeat their header, perhaps with other columns.
            let row = if let Some(columns) = Columns::from_header(line, number)? {
                if let Some(earlier) = sacct.replace(sacct::Reader::new(columns, zone.clone())) {
                    earlier.finish(&mut log);
                }
                Ok(Row::Nothing)
            } else if let Some(sacct) = &mut sacct {
                sacct.read(line, number, &mut log)
            } else {
                swf.read(line, &mut log.names)
            };
            match row {
                Err(problem) => log.broken.add(number, problem),
                Ok(Row::Nothing) => {}
                Ok(row) => {
                    last_useful_line = number;
                    has_jobs |= !matches!(row, Row::Step);
                    log.add(row);
                }
            }
            if log.jobs.len() > MAX_JOBS {
                return Err(LogError::TooManyJobs(number));
            }
            if number - last_useful_line > MAX_BARREN_LINES {
                return Err(LogError::Barren(number));
            }
        }
        log.procs = swf.procs();
        match sacct {
            Some(_) if last_useful_line > 0 && !has_jobs && log.broken.count == 0 => {
                return Err(LogError::OnlySteps);
            }
            Some(sacct) => {
                sacct.finish(&mut log);
                log.from_slurm = true;
                log.drop_repeats();
            }
            None if last_useful_line == 0 => {
                return Err(LogError::UnknownFormat(log.broken.first.first().cloned()));
            }
            None => {}
        }
        log.jobs.sort_by_key(|job| job.eligible);
        Ok(log)
    }

    fn add(&mut self, row: Row) {
        let cause = match row {
            Row::Job(job) if job.cpus == 0 => Cause::NoWidth,
            Row::Job(job) if job.runtime <= 0 => Cause::NoRuntime,
            Row::Job(LoggedJob { limit: Limit::Seconds(..=0), .. }) => Cause::NoLimit,
            Row::Job(job) => return self.jobs.push(job),
            Row::LeftOut(cause) => cause,
            Row::Step | Row::Nothing => return,
        };
        *self.left_out.entry(cause).or_default() += 1;
    }

    /// A job that spans two joined exports is in both.
    fn drop_repeats(&mut self) {
        let mut seen = rustc_hash::FxHashSet::default();
        let before = self.jobs.len();
        self.jobs.retain(|job| seen.insert((job.id.clone(), job.submit, job.recorded_start)));
        if self.jobs.len() < before {
            self.left_out.insert(Cause::Repeated, (before - self.jobs.len()) as u64);
        }
    }
}

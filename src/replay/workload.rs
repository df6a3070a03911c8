//! A log's jobs as requests to one machine, ready to be replayed under any settings.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::fit::Fitter;
use super::log::{Cause, Log, LoggedJob, Names};
use super::machine::Machine;
use super::measures::Run;
use crate::model::{ClassId, Frees, Kind, PartitionId, PreemptionClass, Seconds, ShapeId, Shapes};

pub(super) const PROTECTED: ClassId = ClassId(0);
pub(super) const PREEMPTIBLE: ClassId = ClassId(1);

/// Which jobs the others may preempt and requeue.
#[derive(Clone, Debug, PartialEq)]
pub enum Preemptible {
    /// An even spread of this percentage of the jobs.
    Percent(u32),
    Credential(Kind, String),
    Qos(String),
}

impl FromStr for Preemptible {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent =
            text.strip_suffix('%').and_then(|number| number.parse().ok()).filter(|&number| number <= 100);
        let named = || {
            let (kind, name) = text.split_once('=')?;
            let kind = match kind.to_lowercase().as_str() {
                "qos" => return Some(Self::Qos(name.to_owned())),
                "partition" => Kind::Class,
                other => Kind::ALL.into_iter().find(|kind| kind.name() == other)?,
            };
            Some(Self::Credential(kind, name.to_owned()))
        };
        percent
            .map(Self::Percent)
            .or_else(named)
            .ok_or("expected a share such as 25%, or user=, group=, account=, partition= or qos= and a name")
    }
}

impl Preemptible {
    fn marks(&self, position: usize, job: &LoggedJob, names: &Names) -> bool {
        match self {
            Self::Percent(percent) => position * *percent as usize % 100 < *percent as usize,
            Self::Credential(kind, name) => names.text(job.owners()[*kind as usize]) == name,
            Self::Qos(name) => names.text(job.qos) == name,
        }
    }
}

/// How a replay departs from its log.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Jobs arrive this many times as fast.
    pub compression: Option<f64>,
    pub preemptible: Vec<Preemptible>,
}

#[derive(Clone, Debug)]
pub struct WorkJob {
    /// With its arrival compressed and its runtime cut to the limit.
    pub logged: LoggedJob,
    pub limit: Seconds,
    pub is_preemptible: bool,
    pub(super) shape: ShapeId,
    pub(super) partition: PartitionId,
    /// The largest percentage that it asks of any resource of its partition.
    pub(super) width: f64,
    pub(super) memory_mb: u64,
}

impl WorkJob {
    pub fn run_from(&self, start: i64) -> Run {
        Run {
            eligible: self.logged.eligible,
            start,
            end: start + self.logged.runtime,
            procs: self.logged.cpus,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub machine: Machine,
    /// In order of arrival.
    pub jobs: Vec<WorkJob>,
    pub names: Names,
    pub left_out: BTreeMap<Cause, u64>,
    pub(super) shapes: Shapes,
}

impl Workload {
    pub fn new(log: Log, mut machine: Machine, changes: &Changes) -> Self {
        if !changes.preemptible.is_empty() {
            let mut beats = fixedbitset::FixedBitSet::new();
            beats.grow_and_insert(PREEMPTIBLE.index());
            let victim =
                PreemptionClass { frees: Some(Frees::NodesAndLicences), ..PreemptionClass::default() };
            machine.cluster.classes = vec![PreemptionClass { beats, ..PreemptionClass::default() }, victim];
        }
        let Log { jobs: logged, names, mut left_out, from_slurm, .. } = log;
        let mut fitter = Fitter::new(&machine, &names, from_slurm);
        let origin = logged.first().map_or(0, |job| job.eligible);
        let mut jobs = Vec::with_capacity(logged.len());
        for (position, mut job) in logged.into_iter().enumerate() {
            if let Some(factor) = changes.compression {
                let compress = |time: i64| origin + ((time - origin) as f64 / factor) as i64;
                (job.submit, job.eligible, job.recorded_start) =
                    (compress(job.submit), compress(job.eligible), None);
            }
            let is_preemptible = changes.preemptible.iter().any(|rule| rule.marks(position, &job, &names));
            match fitter.fit(job, is_preemptible) {
                Ok(job) => jobs.push(job),
                Err(cause) => *left_out.entry(cause).or_default() += 1,
            }
        }
        let shapes = fitter.shapes;
        Self { machine, jobs, names, left_out, shapes }
    }

    /// The same machine with only some of the jobs.
    pub fn part(&self, range: std::ops::Range<usize>) -> Self {
        let (machine, names, shapes) = (self.machine.clone(), self.names.clone(), self.shapes.clone());
        Self { machine, jobs: self.jobs[range].to_vec(), names, left_out: BTreeMap::new(), shapes }
    }

    /// Each job's run as the log recorded it.
    pub fn recorded(&self) -> Vec<Option<Run>> {
        self.jobs.iter().map(|job| Some(job.run_from(job.logged.recorded_start?))).collect()
    }
}

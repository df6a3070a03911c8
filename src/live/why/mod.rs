//! Why one job is waiting: its rank, its priority, what blocks it, and what would let it start.

mod blockers;
mod breakdown;
mod reasons;
mod remedies;
mod subject;

use serde::Serialize;

pub use blockers::Blocker;
pub use breakdown::Part;
pub use remedies::Remedy;

use subject::Subject;

use super::jobs::{self, Job};
use super::{LiveError, Picture, Site, Snapshot, both};
use crate::model::Time;
use crate::settings::Settings;

#[derive(Debug, Serialize)]
pub struct Why {
    pub job: String,
    pub name: String,
    pub user: String,
    pub partition: String,
    pub state: String,
    /// Slurm's own word for it.
    pub reason: String,
    pub start: Start,
    pub rank: Option<Rank>,
    pub priority: u32,
    /// The points add up to `priority`. Empty for a job that is not eligible.
    pub factors: Vec<Part>,
    pub blockers: Vec<Blocker>,
    /// Alternatives: any one of them would do.
    pub remedies: Vec<Remedy>,
    pub notes: Vec<String>,
    pub now: Time,
}

/// Among the eligible jobs that share a partition with it.
#[derive(Debug, Serialize)]
pub struct Rank {
    pub place: usize,
    pub of: usize,
    /// Counts only the jobs that `PrivateData` lets the caller see.
    pub is_partial: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Start {
    Started { at: Time, nodes: String },
    Reserved { at: Time, nodes: String },
    Estimated { at: Time },
    Unknown { cause: &'static str },
}

/// `name` is a job id as squeue takes it. Of an array, the first task that waits is explained.
pub fn why(site: &Site, name: &str) -> Result<Why, LiveError> {
    site.ranks().or_else(|_| site.plans())?;
    let (records, details) = both(|| jobs::list(site, Some(name)), || jobs::details(site, name));
    let (records, details) = (records?, details?);
    let described = records.iter().filter_map(|job| Some((job, details.iter().find(|it| it.id == job.id)?)));
    let gone = || LiveError::NoJob { job: name.to_owned(), private: false };
    let (job, details) = described.min_by_key(|(job, _)| !job.is_pending()).ok_or_else(gone)?;
    if !job.is_pending() {
        return Ok(Why::bare(job, &details.reason));
    }

    let own = || both(|| jobs::most_nodes(job), || breakdown::columns(site, job));
    let (snapshot, (most_nodes, columns)) = both(|| Snapshot::take(site), own);
    let snapshot = snapshot?;
    // Priorities and plans move, so the job must be of the same moment as the others.
    let job = snapshot.jobs.iter().find(|listed| listed.id == job.id).unwrap_or(job);
    if !job.is_pending() {
        return Ok(Why::bare(job, "None"));
    }
    let picture = Picture::new(&snapshot)?;
    let mut subject = Subject::new(&picture, job, details)?;
    subject.ask.most_nodes = most_nodes?;

    let mut why = Why::bare(job, &details.reason);
    why.rank = job.is_eligible(snapshot.now).then(|| rank(&picture, job));
    if let Some(columns) = columns? {
        (why.priority, why.factors) = (columns.priority, breakdown::parts(&subject, &columns));
    }
    why.blockers = blockers::find(&subject);
    if why.blockers.iter().all(Blocker::yields_to_a_smaller_request) && subject.unmodelled.is_empty() {
        why.remedies = remedies::find(&subject);
    }
    if let Some(cause) = why.blockers.first().and_then(Blocker::rules_out_an_estimate) {
        why.start = Start::Unknown { cause };
    }
    why.notes = snapshot.blind_spots();
    for error in [site.ranks(), site.plans()].into_iter().filter_map(Result::err) {
        why.notes.push(format!("Part of the answer is missing or rough, as {error}."));
    }
    if Settings::parse(site.get("PriorityParameters")).is_err() {
        why.notes
            .push("PriorityParameters is not valid, so slurmctld may be using older weights.".to_owned());
    }
    if !subject.unmodelled.is_empty() {
        let asked = subject.unmodelled.join(" and ");
        why.notes.push(format!("The job also asks for {asked}, which only slurmctld can judge."));
    }
    Ok(why)
}

impl Why {
    /// What the job's own record says.
    fn bare(job: &Job, reason: &str) -> Self {
        let (now, nodes) = (super::now(), job.nodes.clone());
        let start = match (job.start, job.reserved_for()) {
            (Some(at), _) if !job.is_pending() && !nodes.is_empty() => Start::Started { at, nodes },
            _ if !job.is_pending() => Start::Unknown { cause: "it ended without running" },
            (_, Some(at)) => Start::Reserved { at, nodes },
            (Some(at), None) if job.is_eligible(now) => Start::Estimated { at },
            _ if job.is_eligible(now) => Start::Unknown { cause: "the scheduler has not estimated it yet" },
            _ => Start::Unknown { cause: "it is not eligible to start" },
        };
        Self {
            job: job.label.clone(),
            name: job.name.clone(),
            user: job.user.clone(),
            partition: job.partitions.clone(),
            state: job.state.clone(),
            reason: reason.to_owned(),
            start,
            rank: None,
            priority: job.priority,
            factors: Vec::new(),
            blockers: Vec::new(),
            remedies: Vec::new(),
            notes: Vec::new(),
            now,
        }
    }
}

fn rank(picture: &Picture, job: &Job) -> Rank {
    let Snapshot { site, jobs, now, .. } = picture.snapshot;
    let standing = picture.standing(job);
    let competes = |other: &&Job| {
        let shares = other.partitions.split(',').any(|name| job.partitions.split(',').any(|own| own == name));
        shares && other.id != job.id && other.is_eligible(*now)
    };
    let rivals = jobs.iter().filter(competes);
    let ahead = rivals.clone().filter(|other| picture.standing(other) < standing).count();
    Rank { place: ahead + 1, of: rivals.count() + 1, is_partial: site.hides("jobs") }
}

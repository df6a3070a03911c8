//! What the planner asks of whoever really runs the jobs.

use smallvec::SmallVec;

use crate::model::{Allocation, Job, JobId, NodeSet, Running, Seconds, Time};

/// Where one component of a job is to run.
#[derive(Clone, Debug)]
pub struct Placement {
    pub allocation: Allocation,
    pub limit: Seconds,
    /// If set, the host may choose any of these nodes instead.
    pub leeway: Option<NodeSet>,
}

#[derive(Clone, Copy, Debug)]
pub struct Start<'a> {
    pub job: &'a Job,
    /// The job's own, then one for each partner.
    pub parts: &'a [Placement],
    /// A job ranked higher in its partition is still waiting.
    pub backfill: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Preemption<'a> {
    pub job: &'a Job,
    pub placement: &'a Placement,
    pub start: Time,
    /// Every job that must be gone by `start`.
    pub victims: &'a [JobId],
    /// Those that must be told now, for their grace time to end by then.
    pub due: &'a [JobId],
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// What each component really holds.
    Started(SmallVec<[Running; 1]>),
    /// The victims have been told to go. The job starts in a later cycle.
    Preempting,
    /// The host found no room where we did.
    NoRoom,
    /// Something other than room stops the job, so it reserves nothing.
    Declined,
    /// The cluster is no longer what we planned on. The cycle ends.
    Stale,
}

#[derive(Clone, Debug)]
pub enum Probe {
    At(Time, NodeSet),
    Never,
    /// The host cannot tell, so our own model stands.
    Unknown,
}

pub trait Host {
    /// Whether limits let the job start, were there room.
    fn admits(&mut self, _job: &Job) -> bool {
        true
    }

    fn start(&mut self, start: Start) -> Outcome;

    fn preempt(&mut self, _preemption: Preemption) -> Outcome {
        Outcome::NoRoom
    }

    /// When and where among `within` the job could start, from `from` on, as running jobs end.
    fn probe(&mut self, _job: &Job, _within: &NodeSet, _from: Time) -> Probe {
        Probe::Unknown
    }

    /// The planner is about to think for a while, so the host should hold no lock.
    fn pause(&mut self) {}
}

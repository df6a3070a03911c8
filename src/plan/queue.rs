//! The pending jobs, in rank order.

use std::cmp::Ordering;

use crate::model::{Cluster, Job, Seconds, ShapeId, Shapes};

/// Where a job stands, and how long it is expected to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rank {
    pub priority: f64,
    pub expected: Seconds,
}

/// All that sorting and skipping a job need, kept small because every cycle reads every entry.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub priority: f64,
    /// Breaks ties: submit time, then id.
    seniority: i64,
    pub tier: u32,
    pub slot: u32,
    pub shape: ShapeId,
    pub partition: u32,
    pub min_limit: u32,
    pub expected: u32,
    /// The job cannot start with fewer CPUs free.
    pub cpus: u32,
    /// Whether a miss of its shape settles the matter.
    pub plain: bool,
    pub gone: bool,
}

impl Entry {
    fn order(&self, other: &Entry) -> Ordering {
        (other.tier.cmp(&self.tier))
            .then_with(|| other.priority.total_cmp(&self.priority))
            .then_with(|| self.seniority.cmp(&other.seniority))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub(super) entries: Vec<Entry>,
    pub(super) jobs: Vec<Job>,
    vacant: Vec<u32>,
    /// How many of the first entries are known to be in order.
    sorted: usize,
}

impl Queue {
    /// Entries that tie in everything, as the variants of one job do, stay in the order of pushing.
    pub fn push(&mut self, job: Job, rank: Rank, cluster: &Cluster, shapes: &Shapes) {
        let request = shapes.request(job.shape);
        let plain = !request.shares_cpus && !job.has_siblings && !cluster.preempts_any(request.class);
        let slot = self.vacant.pop().unwrap_or(self.jobs.len() as u32);
        self.entries.push(Entry {
            // Adding zero makes -0.0 tie with 0.0.
            priority: rank.priority + 0.0,
            seniority: (job.submit << 28) + i64::from(job.id.0),
            tier: job.tier,
            slot,
            shape: job.shape,
            partition: job.partition.0,
            min_limit: narrow(job.min_limit),
            expected: narrow(rank.expected),
            cpus: narrow(request.min_cpus()),
            plain,
            gone: false,
        });
        match self.jobs.get_mut(slot as usize) {
            Some(vacant) => *vacant = job,
            None => self.jobs.push(job),
        }
    }

    /// Ranks every job again. A host whose order cannot have changed may leave this out.
    pub fn rerank(&mut self, mut rank: impl FnMut(&Job) -> Rank) {
        for entry in &mut self.entries {
            let rank = rank(&self.jobs[entry.slot as usize]);
            (entry.priority, entry.expected) = (rank.priority + 0.0, narrow(rank.expected));
        }
        self.sorted = 0;
    }

    pub fn sort(&mut self) {
        let unsure = &self.entries[self.sorted.saturating_sub(1)..];
        if !unsure.is_sorted_by(|a, b| a.order(b).is_le()) {
            self.entries.sort_by(Entry::order);
        }
        self.sorted = self.entries.len();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// In rank order after a cycle or [`Self::sort`].
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Job, Rank)> + Clone {
        let rank = |entry: &Entry| Rank { priority: entry.priority, expected: entry.expected.into() };
        self.entries.iter().map(move |entry| (&self.jobs[entry.slot as usize], rank(entry)))
    }

    /// Lets a host take `may_reserve` or `may_backfill` from jobs, in rank order.
    pub fn restrict(&mut self, mut change: impl FnMut(&mut Job)) {
        self.sort();
        self.entries.iter().for_each(|entry| change(&mut self.jobs[entry.slot as usize]));
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.jobs.clear();
        self.vacant.clear();
        self.sorted = 0;
    }

    /// Drops the entries marked as gone, none of which lies before `first`.
    pub(super) fn sweep(&mut self, first: usize) {
        let gone = self.entries.extract_if(first.., |entry| entry.gone);
        self.vacant.extend(gone.map(|entry| entry.slot));
        self.sorted = self.entries.len();
    }
}

fn narrow(value: i64) -> u32 {
    value.clamp(0, u32::MAX.into()) as u32
}

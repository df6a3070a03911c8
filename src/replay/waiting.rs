//! The jobs that wait during a replay, and their priorities. It sees no job's true runtime.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::log::Name;
use super::workload::{WorkJob, Workload};
use crate::model::{Credentials, Job, JobId, Time};
use crate::plan::{Queue, Rank};
use crate::priority::{Basis, Facts, Ranker, Situation};
use crate::settings::{Class, Factor, RuntimeEstimate, Settings};

/// What is kept of a job for ranking it, by its position in the workload.
#[derive(Clone, Copy, Default)]
struct Ticket {
    basis: Basis,
    eligible: Time,
    bypass: u32,
}

pub(super) struct Waiting<'a> {
    pub queue: Queue,
    pub ranker: Ranker,
    workload: &'a Workload,
    tickets: Vec<Ticket>,
    credentials: FxHashMap<[Name; 4], Credentials>,
    /// How many waiting jobs there are of each number of CPUs.
    widths: BTreeMap<u32, u32>,
    /// Where time cannot change the order, every job is ranked once, as of this moment.
    fixed_moment: Option<Time>,
    pub uses_shares: bool,
}

impl<'a> Waiting<'a> {
    pub fn new(workload: &'a Workload, settings: &Settings) -> Self {
        let uses_shares = Class::Fairshare.factors().any(|factor| settings.weighs(factor));
        let ages_evenly =
            Class::History.factors().all(|factor| factor == Factor::QueueTime || !settings.weighs(factor))
                && settings.factor(Factor::QueueTime).cap.is_infinite()
                && settings.class(Class::History).cap.is_infinite();
        let order_is_fixed = ages_evenly
            && !uses_shares
            && settings.starve_after == 0
            && settings.runtime_estimate == RuntimeEstimate::Limit;
        Self {
            queue: Queue::default(),
            ranker: Ranker::new(settings.clone()),
            workload,
            tickets: vec![Ticket::default(); workload.jobs.len()],
            credentials: FxHashMap::default(),
            widths: BTreeMap::new(),
            fixed_moment: workload.jobs.last().filter(|_| order_is_fixed).map(|job| job.logged.eligible),
            uses_shares,
        }
    }

    pub fn credentials(&self, index: u32) -> Credentials {
        self.tickets[index as usize].basis.credentials
    }

    pub fn add(&mut self, index: u32, now: Time) {
        let (workload, job) = (self.workload, &self.workload.jobs[index as usize]);
        let facts = self.facts(job);
        let ticket = Ticket { basis: self.ranker.basis(&facts), eligible: now, bypass: 0 };
        self.tickets[index as usize] = ticket;
        *self.widths.entry(job.logged.cpus).or_default() += 1;
        let queued = Job {
            tag: index,
            partition: job.partition,
            tier: workload.machine.partitions[job.partition.index()].tier,
            ..Job::new(JobId(index), job.shape, job.logged.submit, job.limit)
        };
        let rank = rank(&self.ranker, &ticket, &queued, self.fixed_moment.unwrap_or(now));
        self.queue.push(queued, rank, &workload.machine.cluster, &workload.shapes);
    }

    /// The planner has already taken the job out of the queue.
    pub fn note_start(&mut self, index: u32) {
        let cpus = self.workload.jobs[index as usize].logged.cpus;
        if let std::collections::btree_map::Entry::Occupied(mut count) = self.widths.entry(cpus) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub fn note_bypass(&mut self, index: u32) {
        self.tickets[index as usize].bypass += 1;
    }

    pub fn fewest_cpus(&self) -> Option<u32> {
        self.widths.keys().next().copied()
    }

    pub fn rerank(&mut self, now: Time) {
        if self.uses_shares {
            let owners = self.queue.iter().map(|(job, _)| self.tickets[job.tag as usize].basis.credentials);
            self.ranker.refresh_shares(now, owners);
        }
        if self.fixed_moment.is_none() {
            self.queue.rerank(|job| rank(&self.ranker, &self.tickets[job.tag as usize], job, now));
        }
    }

    fn facts(&mut self, job: &WorkJob) -> Facts {
        let (names, logged) = (&self.workload.names, &job.logged);
        let owners = logged.owners();
        let credentials = *self
            .credentials
            .entry(owners)
            .or_insert_with(|| self.ranker.credentials(owners.map(|name| names.text(name))));
        let (nodes, procs, mem) =
            (logged.nodes.unwrap_or(1).into(), logged.cpus.into(), job.memory_mb as f64);
        let count_of = |tres: &String| match tres.as_str() {
            "cpu" => procs,
            "mem" => mem,
            "node" => nodes,
            "billing" => logged.billing.map_or(procs, |billing| billing as f64),
            other => {
                let named = logged
                    .gres
                    .iter()
                    .filter(|(name, _)| other.strip_prefix("gres/") == Some(names.text(*name)));
                named.map(|&(_, count)| count as f64).sum()
            }
        };
        let tres = self.ranker.settings().tres.keys().map(count_of).collect();
        Facts {
            nodes,
            procs,
            mem,
            walltime: job.limit,
            width: job.width,
            tres,
            credentials,
            ..Facts::default()
        }
    }
}

fn rank(ranker: &Ranker, ticket: &Ticket, job: &Job, now: Time) -> Rank {
    let expected = ranker.expected_runtime(ticket.basis.credentials, job.limit);
    let situation = Situation { waited: now - ticket.eligible, bypass: ticket.bypass, expected, fstree: 0.0 };
    Rank { priority: ranker.priority(&ticket.basis, &situation), expected }
}

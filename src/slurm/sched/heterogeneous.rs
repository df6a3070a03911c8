//! Gathers the components of heterogeneous jobs, so that each job is queued whole.

use std::collections::BTreeMap;

use super::ticket::{Entry, Ticket};
use crate::model::{self, NEVER, Part};
use crate::plan::Rank;
use crate::slurm::ffi::Job;

/// How many combinations of its components' partitions a heterogeneous job is tried in.
const MOST_COMBINATIONS: usize = 16;

/// By heterogeneous job: how many components are pending, and the entries of each by offset.
#[derive(Default)]
pub struct Components(BTreeMap<u32, (usize, BTreeMap<u32, Vec<Entry>>)>);

impl Components {
    pub fn add(&mut self, job: Job, entries: Vec<Entry>) {
        let (pending, components) = self.0.entry(job.het_job_id()).or_default();
        *pending = job.het_job_list().iter().filter(|component| component.is_pending()).count().max(*pending);
        components.insert(job.het_job_offset(), entries);
    }

    /// The ways of the jobs that have all their components, each with a ticket for every component.
    pub fn whole_jobs(self, rule: &str) -> impl Iterator<Item = (model::Job, Rank, Vec<Ticket>)> {
        let whole = self.0.into_values().filter(|(pending, components)| components.len() == *pending);
        whole.flat_map(move |(_, components)| {
            let combinations =
                components.values().map(Vec::len).fold(1, usize::saturating_mul).min(MOST_COMBINATIONS);
            (0..combinations).map(move |mut number| {
                let pick = |entries: &Vec<Entry>| {
                    let picked = entries[number % entries.len()].clone();
                    number /= entries.len();
                    picked
                };
                let parts: Vec<_> = components.values().map(pick).collect();
                let (job, rank) = combine(&parts, rule);
                let tickets = parts.iter().map(|part| part.0).collect();
                (model::Job { has_siblings: combinations > 1, ..job }, rank, tickets)
            })
        })
    }
}

/// One entry for a whole heterogeneous job, ranked as `bf_hetjob_prio` says.
fn combine(parts: &[Entry], rule: &str) -> (model::Job, Rank) {
    let blend = |values: &mut dyn Iterator<Item = f64>| match rule {
        "max" => values.fold(f64::MIN, f64::max),
        "avg" => values.sum::<f64>() / parts.len() as f64,
        _ => values.fold(f64::MAX, f64::min),
    };
    let jobs = || parts.iter().map(|(_, job, _)| job);
    let job = model::Job {
        tier: blend(&mut jobs().map(|job| f64::from(job.tier))) as u32,
        deadline: jobs().map(|job| job.deadline).min().unwrap_or(NEVER),
        may_reserve: jobs().all(|job| job.may_reserve),
        partners: jobs().skip(1).map(|job| Part { shape: job.shape, limit: job.min_limit }).collect(),
        ..parts[0].1.clone()
    };
    (job, Rank { priority: blend(&mut parts.iter().map(|(.., rank)| rank.priority)), ..parts[0].2 })
}

//! Who got how much of the machine, against their fair-share targets.

use std::collections::BTreeMap;

use serde::Serialize;

use super::log::Name;
use super::measures::Run;
use super::workload::Workload;
use crate::model::Kind;
use crate::settings::{Settings, Target};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    pub kind: &'static str,
    pub name: String,
    /// As it is written in the settings, with `equal` worked out.
    pub target: Option<String>,
    /// Of all CPU time. Every job runs in the end, so no policy changes this.
    pub used_percent: f64,
    /// Of the CPU time delivered while some job was waiting, which is when a policy has a choice.
    pub used_while_queued_percent: f64,
    pub mean_wait_seconds: f64,
}

#[derive(Default)]
struct Sums {
    jobs: f64,
    wait: f64,
    used: f64,
    used_while_queued: f64,
}

/// One entry for each named user, group, partition and account; within a kind, the largest first.
pub fn shares(workload: &Workload, runs: &[Run], settings: &Settings) -> Vec<Share> {
    let queued = QueuedTime::of(runs);
    let mut total = Sums::default();
    let mut by_kind: [BTreeMap<Name, Sums>; 4] = Default::default();
    for (job, run) in workload.jobs.iter().zip(runs) {
        let while_queued = (queued.before(run.end) - queued.before(run.start)) as f64 * f64::from(run.procs);
        let named = by_kind.iter_mut().zip(job.logged.owners()).filter(|(_, name)| *name != Name::default());
        for sums in named.map(|(sums, name)| sums.entry(name).or_default()).chain([&mut total]) {
            sums.jobs += 1.0;
            sums.wait += run.wait() as f64;
            sums.used += run.cpu_seconds();
            sums.used_while_queued += while_queued;
        }
    }
    let mut shares = Vec::new();
    for (kind, by_name) in Kind::ALL.into_iter().zip(&by_kind) {
        let first = shares.len();
        shares.extend(by_name.iter().map(|(&name, sums)| {
            let name = workload.names.text(name).to_owned();
            let target = settings.standing(kind, &name).target.map(|target| match target {
                Target::Equal => format!("{:.1}", 100.0 / by_name.len() as f64),
                stated => stated.to_string(),
            });
            Share {
                kind: kind.name(),
                name,
                target,
                used_percent: 100.0 * sums.used / total.used,
                used_while_queued_percent: 100.0 * sums.used_while_queued / total.used_while_queued.max(1.0),
                mean_wait_seconds: sums.wait / sums.jobs,
            }
        }));
        shares[first..].sort_by(|a, b| b.used_percent.total_cmp(&a.used_percent));
    }
    shares
}

/// The stretches in which the queue was not empty: start, end, and the length of those before.
struct QueuedTime(Vec<(i64, i64, i64)>);

impl QueuedTime {
    /// `runs` are in order of arrival.
    fn of(runs: &[Run]) -> Self {
        let mut stretches: Vec<(i64, i64, i64)> = Vec::new();
        for run in runs.iter().filter(|run| run.wait() > 0) {
            match stretches.last_mut() {
                Some((_, end, _)) if run.eligible <= *end => *end = run.start.max(*end),
                last => {
                    let earlier = last.map_or(0, |&mut (start, end, earlier)| earlier + end - start);
                    stretches.push((run.eligible, run.start, earlier));
                }
            }
        }
        Self(stretches)
    }

    fn before(&self, time: i64) -> i64 {
        let begun = &self.0[..self.0.partition_point(|&(start, ..)| start <= time)];
        begun.last().map_or(0, |&(start, end, earlier)| earlier + time.min(end) - start)
    }
}

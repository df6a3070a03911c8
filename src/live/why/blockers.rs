//! Finds what blocks a job by trying it on ever fuller timelines: an empty cluster, then the running
//! jobs, the advance reservations, and the reservations of the jobs ahead of it.

use serde::Serialize;

use super::reasons;
use super::subject::Subject;
use crate::live::ask::Wish;
use crate::live::partition::Partition;
use crate::live::picture::{Claim, Trial};
use crate::model::{Allocation, CPUS, HoldId, MEMORY, Resources, Seconds, Time};
use crate::plan::Span;

const MOST_NAMED: usize = 3;

/// In the order of how near the job is to starting.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Blocker {
    Dependency {
        on: String,
        meaning: &'static str,
    },
    BeginTime {
        until: Time,
    },
    /// A hold, a limit, or another of Slurm's rules.
    Rule {
        reason: String,
        meaning: &'static str,
    },
    TooLarge,
    NodesDown {
        nodes: String,
    },
    OwnAdvanceReservation {
        name: String,
        start: Time,
    },
    Resources {
        short_of: Vec<&'static str>,
    },
    AdvanceReservation {
        name: String,
        start: Time,
        end: Time,
    },
    NoBackfill,
    Reservation {
        job: String,
        user: String,
        start: Time,
        nodes: String,
    },
    /// A reservation of either kind that the caller cannot see.
    HiddenReservation,
    /// It fits by all that we can see.
    Nothing,
}

impl Blocker {
    pub(super) fn yields_to_a_smaller_request(&self) -> bool {
        match self {
            Self::Rule { reason, .. } => reason.starts_with("Partition"),
            Self::Dependency { .. } | Self::BeginTime { .. } | Self::Nothing => false,
            _ => true,
        }
    }

    pub(super) fn rules_out_an_estimate(&self) -> Option<&'static str> {
        match self {
            Self::Dependency { .. } => Some("it depends on other jobs"),
            Self::BeginTime { .. } => Some("it joins the queue at its begin time"),
            Self::Rule { .. } => Some("nobody can tell when Slurm will let it go"),
            Self::TooLarge => Some("it fits at no time"),
            Self::NodesDown { .. } => Some("nobody can tell when the nodes will be back"),
            _ => None,
        }
    }
}

pub fn find(subject: &Subject) -> Vec<Blocker> {
    let Subject { job, details, picture, .. } = subject;
    // Slurm names a dependency as the reason only once a cycle has looked at the job.
    let is_dependent = !details.dependency.is_empty() && job.eligible.is_none() && details.reason == "None";
    let reason = if is_dependent { "Dependency" } else { &details.reason };
    let begins = job.eligible.filter(|&eligible| eligible > picture.snapshot.now && job.priority > 0);
    match (reasons::meaning(reason), begins) {
        (Some(meaning), _) if reason.starts_with("Dependency") => {
            vec![Blocker::Dependency { on: details.dependency.clone(), meaning }]
        }
        (_, Some(until)) if job.advance_reservation.is_empty() => vec![Blocker::BeginTime { until }],
        (Some(meaning), _) => vec![Blocker::Rule { reason: reason.to_owned(), meaning }],
        _ => {
            let each = subject.partitions.iter().map(|partition| in_partition(subject, partition));
            each.max().unwrap_or(vec![Blocker::TooLarge])
        }
    }
}

fn in_partition(subject: &Subject, partition: &Partition) -> Vec<Blocker> {
    let (picture, machine, now) = (subject.picture, subject.machine, subject.picture.snapshot.now);
    let wish = subject.wish(&subject.ask, partition);
    let duration = subject.limit;
    let passing = |holds: usize| {
        let mut wish = wish.clone();
        wish.request.passes = (0..holds).map(HoldId::at).collect();
        wish
    };
    if !Trial::empty(&machine.cluster, now).fits(&passing(0), duration) {
        let mut repaired = machine.cluster.clone();
        repaired.nodes.iter_mut().for_each(|node| node.up = true);
        let down = &machine.cluster.nodes_where(|node| !node.up) & &wish.allowed;
        return vec![match Trial::empty(&repaired, now).fits(&passing(0), duration) {
            true => Blocker::NodesDown { nodes: machine.range_of(&down) },
            false => Blocker::TooLarge,
        }];
    }
    let own = machine.advance.iter().find(|advance| advance.name == subject.job.advance_reservation);
    if let Some(own) = own.filter(|own| own.span.start > now && !own.is_flexible) {
        return vec![Blocker::OwnAdvanceReservation { name: own.name.clone(), start: own.span.start }];
    }

    let mut busy = picture.trial(|_| false);
    // The last hold stands for the advance reservations that are hidden.
    let unhindered = passing(machine.advance.len() + 1);
    let Some(wanted) = busy.place(&unhindered, now, duration) else {
        return vec![Blocker::Resources { short_of: shortages(&mut busy, &unhindered, duration) }];
    };
    let meets = |wanted: &Allocation, span: &Span| {
        let nodes = machine.set_of(wanted.node_ids());
        let shares_licence =
            span.allocation.licences.iter().any(|(id, _)| wanted.licences.iter().any(|(own, _)| own == id));
        let shares_node = span.allocation.node_ids().any(|node| nodes[node.index()]);
        span.start < now + duration && (shares_node || shares_licence)
    };
    let or_hidden = |found: Vec<_>| if found.is_empty() { vec![Blocker::HiddenReservation] } else { found };
    let Some(wanted) = busy.place(&wish, now, duration) else {
        let others = machine.advance.iter().filter(|it| it.name != subject.job.advance_reservation);
        let named = others.filter(|it| meets(&wanted, &it.span)).take(MOST_NAMED).map(|it| {
            Blocker::AdvanceReservation { name: it.name.clone(), start: it.span.start, end: it.span.end }
        });
        return or_hidden(named.collect());
    };

    let standing = picture.standing(subject.job);
    let is_ahead = |claim: &Claim| claim.job.is_none_or(|job| picture.standing(job) < standing);
    let mut planned = picture.trial(is_ahead);
    if !planned.fits(&wish, duration) {
        let in_the_way =
            picture.reserved.iter().filter(|claim| is_ahead(claim) && meets(&wanted, &claim.span));
        let named = in_the_way.filter_map(|claim| {
            let job = claim.job?;
            let (user, nodes) = (job.user.clone(), job.nodes.clone());
            Some(Blocker::Reservation { job: job.label.clone(), user, start: claim.span.start, nodes })
        });
        return or_hidden(named.take(MOST_NAMED).collect());
    }
    let closed = picture.closed_nodes(|job| picture.standing(job) < standing);
    vec![if planned.fits(&wish.outside(&closed), duration) { Blocker::Nothing } else { Blocker::NoBackfill }]
}

/// Each resource that is short by itself.
fn shortages(busy: &mut Trial, wish: &Wish, duration: Seconds) -> Vec<&'static str> {
    let asked = &wish.request;
    let only = |lanes: &dyn Fn(usize) -> bool, licences: bool| {
        let keep =
            |all: Resources| Resources(std::array::from_fn(|lane| if lanes(lane) { all[lane] } else { 0 }));
        let mut wish = wish.clone();
        let request = &mut wish.request;
        (request.per_node, request.per_unit) = (keep(asked.per_node), keep(asked.per_unit));
        request.exclusive &= lanes(CPUS);
        request.all_memory &= lanes(MEMORY);
        request.memory_per_cpu = 0;
        if lanes(MEMORY) {
            request.per_unit[MEMORY] = asked.memory_per_cpu.saturating_mul(asked.per_unit[CPUS]);
        }
        if !licences {
            request.licences = Box::default();
        }
        wish
    };
    let parts = [
        (if asked.exclusive { "whole nodes" } else { "CPUs" }, only(&|lane| lane == CPUS, false)),
        ("memory", only(&|lane| lane == MEMORY, false)),
        ("GPUs or other generic resources", only(&|lane| lane > MEMORY, false)),
        ("licences", only(&|_| false, true)),
    ];
    let short: Vec<_> =
        parts.iter().filter(|(_, part)| !busy.fits(part, duration)).map(|part| part.0).collect();
    if short.is_empty() { vec!["mix of resources"] } else { short }
}

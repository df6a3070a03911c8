//! A job's priority by factor.
//!
//! The plugin gives sprio one column for each class. The ranker says what the factors in a column
//! are worth, as far as they follow from the job itself. The rest of the column belongs to the
//! factors whose values only slurmctld has, such as usage and the times passed over.

use serde::Serialize;

use super::subject::Subject;
use crate::live::jobs::Job;
use crate::live::{LiveError, Site, client};
use crate::model::{CPUS, LANES, MEMORY, UNLIMITED};
use crate::priority::{Column, Facts, Ranker, Situation, number};
use crate::settings::{Class, Factor, RuntimeEstimate};

#[derive(Debug, Serialize)]
pub struct Part {
    pub factor: String,
    /// Before weighting, where it can be known.
    pub value: Option<f64>,
    pub points: f64,
}

/// The columns in the order of [`Column::ALL`], then the rest of [`Columns`].
const FORMAT: &str = "--format=%J %B %P %Q %F %A %S %N %Y %r";

/// One row of sprio.
pub struct Columns {
    points: [f64; 7],
    nice: f64,
    pub priority: u32,
    partition: String,
}

/// The row of the partition where the job ranks best. None if it has no priority of ours.
pub fn columns(site: &Site, job: &Job) -> Result<Option<Columns>, LiveError> {
    if site.ranks().is_err() || !job.is_eligible(crate::live::now()) {
        return Ok(None);
    }
    let jobs = format!("--jobs={}", job.id);
    let text = match client::run("sprio", &["--local", "--noheader", &jobs, FORMAT]) {
        // It has just started, or been held.
        Err(LiveError::Failed { message, .. }) if message.contains("Unable to find jobs") => return Ok(None),
        other => other?,
    };
    let row = |line: &str| {
        let mut cells = line.split_whitespace();
        let numbers: Vec<f64> = cells.by_ref().take(9).map_while(|cell| cell.parse().ok()).collect();
        let [points @ .., nice, priority] = <[f64; 9]>::try_from(numbers).ok()?;
        Some(Columns { points, nice, priority: priority as u32, partition: cells.next()?.to_owned() })
    };
    Ok(text.lines().filter_map(row).max_by_key(|row| row.priority))
}

pub fn parts(subject: &Subject, columns: &Columns) -> Vec<Part> {
    let Subject { job, details, picture, .. } = subject;
    let part = |factor: &str, value, points| Part { factor: factor.to_owned(), value, points };
    if columns.points.iter().all(|&points| points == 0.0) && columns.priority > 1 && columns.nice == 0.0 {
        return vec![part("set by an administrator", None, columns.priority.into())];
    }
    let settings = &picture.snapshot.site.settings;
    let mut ranker = Ranker::new(settings.clone());
    let facts = Facts {
        credentials: ranker.credentials([&job.user, &details.group, &columns.partition, &details.account]),
        ..facts(subject, &columns.partition)
    };
    let waited = details
        .accrues_from
        .and(details.accrues_from.max(job.eligible))
        .map_or(0, |since| picture.snapshot.now - since)
        .max(0);
    let terms =
        ranker.explain(&facts, &Situation { waited, expected: facts.walltime, ..Situation::default() });
    let mut tres_names = settings.tres.keys().map(|name| format!("tres.{name}"));
    let mut name =
        |factor: Option<Factor>| factor.map(|it| it.name().to_owned()).or_else(|| tres_names.next());
    let named: Vec<_> = terms.iter().filter_map(|term| Some((name(term.factor)?, term))).collect();
    let is_known = |factor: Option<Factor>| match factor {
        None | Some(Factor::Qos | Factor::Bypass) => false,
        Some(Factor::XFactor | Factor::Urgency) => settings.runtime_estimate == RuntimeEstimate::Limit,
        Some(factor) => factor.class() != Class::Fairshare,
    };
    let lifts = [(number::pinned(0), "sticky reservation"), (number::starving(0), "starvation guard")];
    let lift = lifts.into_iter().find(|&(floor, _)| f64::from(columns.priority) + columns.nice >= floor);

    let mut parts = Vec::new();
    for (column, mut rest) in Column::ALL.into_iter().zip(columns.points) {
        let (first, mut unknown) = (parts.len(), Vec::new());
        for (name, term) in named.iter().filter(|(_, term)| Column::of(term.factor) == column) {
            if is_known(term.factor) {
                parts.push(part(name, Some(term.value), term.points));
                rest -= term.points;
            } else {
                unknown.push(name.as_str());
            }
        }
        match column {
            Column::Age => unknown.extend(lift.map(|(_, name)| name)),
            Column::Site => {
                parts.extend(
                    (ranker.base() != 0.0).then(|| part("base, the same for all", None, ranker.base())),
                );
                rest -= ranker.base();
                unknown.extend((unknown.is_empty() && rest.abs() > 1.0).then_some("site factor"));
            }
            _ => {}
        }
        if !unknown.is_empty() {
            parts.push(part(&unknown.join(" + "), None, rest));
        } else if let (Column::Age, Some(last)) = (column, parts[first..].last_mut()) {
            // The job has waited a little longer since its priority was set.
            last.points += rest;
        }
    }
    parts.extend((columns.nice != 0.0).then(|| part("nice", Some(columns.nice), -columns.nice)));
    let rest = f64::from(columns.priority) - parts.iter().map(|part| part.points).sum::<f64>();
    parts.extend((rest.abs() >= 0.5).then(|| part("rounding and other", None, rest)));
    parts
}

fn facts(subject: &Subject, partition: &str) -> Facts {
    let Subject { job, machine, ask, details, .. } = subject;
    let (per_node, per_task) = ask.gres_amounts(machine);
    let asked = |lane| match lane {
        CPUS => f64::from(job.cpus),
        MEMORY => job.memory as f64,
        _ => {
            f64::from(per_node[lane]) * f64::from(ask.nodes)
                + f64::from(per_task[lane]) * f64::from(ask.tasks)
        }
    };
    let nodes = f64::from(job.least_nodes);
    let whole_nodes = if nodes > 1.0 || ask.exclusive { nodes } else { 0.0 };
    let width = machine.partitions_in(partition).flat_map(|partition| {
        let nodes = || partition.nodes.ones().map(|node| machine.cluster.nodes[node].hardware.capacity);
        let share = move |lane| asked(lane) / nodes().map(|capacity| f64::from(capacity[lane])).sum::<f64>();
        (0..LANES).map(share).chain([whole_nodes / nodes().count() as f64])
    });
    Facts {
        nodes,
        procs: asked(CPUS),
        mem: asked(MEMORY),
        disk: details.disk_per_node as f64 * nodes,
        walltime: job.limit.unwrap_or(UNLIMITED),
        width: 100.0 * width.filter(|share| share.is_finite()).fold(0.0, f64::max).min(1.0),
        tres: subject.picture.snapshot.site.settings.tres.keys().map(|_| 0.0).collect(),
        ..Facts::default()
    }
}

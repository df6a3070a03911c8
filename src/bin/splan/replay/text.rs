//! A replay's results as tables, which the terminal and the page both show.

use slurm_balanced::harmless;
use slurm_balanced::replay::EstimateError;
use slurm_balanced::replay::measures::{Measures, Waits, WidthClass};
use slurm_balanced::replay::shares::Share;

use super::{Column, Results, source};
use crate::output::Output;

/// How many users are listed when nobody has a target, and how many credentials at most.
const LARGEST_USERS: usize = 5;
const MOST_SHARES: usize = 20;

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub(super) fn render(results: &Results, output: &Output) -> String {
    let lines = introduction(results).into_iter().map(|line| harmless::terminal(&line).into_owned() + "\n");
    let tables =
        tables(results).into_iter().map(|table| format!("\n{}", output.table(&table.header, &table.rows, 1)));
    lines.chain(tables).collect()
}

/// What was replayed, and what the numbered headings stand for.
pub(super) fn introduction(results: &Results) -> Vec<String> {
    let nodes = results.nodes.map_or(String::new(), |nodes| format!(" in {nodes} nodes"));
    let left_out = source::left_out(results.workload);
    let summary = format!(
        "Replayed {} jobs of {} on {} processors{nodes}{left_out}.",
        results.jobs, results.trace, results.procs
    );
    let numbered = results.columns().into_iter().filter(|(heading, _)| heading.starts_with('#'));
    let keys =
        numbered.filter_map(|(heading, column)| Some(format!("{heading}: {}", column.params.as_ref()?)));
    [summary].into_iter().chain(keys).collect()
}

pub(super) fn tables(results: &Results) -> Vec<Table> {
    let (headings, columns): (Vec<String>, Vec<&Column>) = results.columns().into_iter().unzip();
    let table = |title: &str, rows| Table { header: row(title, headings.iter().cloned()), rows };
    let mut overall = overall_rows(&columns.iter().map(|column| &column.measures).collect::<Vec<_>>());
    if results.workload.jobs.iter().any(|job| job.is_preemptible) {
        overall.push(row("Preemptions", columns.iter().map(|column| column.preemptions.to_string())));
        overall.push(row(
            "CPU hours lost",
            columns.iter().map(|column| format!("{:.0}", column.lost_cpu_seconds / 3600.0)),
        ));
    }
    let by_width = |value: fn(&Waits) -> f64, write: Writer| {
        let line = |class: &WidthClass| {
            let label = format!("{} ({} jobs)", width_label(class), class.waits.jobs);
            number_row(
                &label,
                columns.iter().map(|column| same_class(&column.measures, class).map(value)),
                write,
            )
        };
        columns[0].measures.by_width.iter().map(line).collect()
    };
    let mut tables = vec![
        table("Overall", overall),
        table("Slowdown by processors", by_width(|waits| waits.slowdown, plain)),
        table("Mean wait by processors", by_width(|waits| waits.mean_wait_seconds, duration)),
        table("p99 wait by processors", by_width(|waits| waits.p99_wait_seconds as f64, duration)),
        table("Longest wait by processors", by_width(|waits| waits.longest_wait_seconds as f64, duration)),
        table("Start estimates on arrival", estimate_rows(&columns)),
        table("Share used while jobs queued", share_rows(&columns)),
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn overall_rows(columns: &[&Measures]) -> Vec<Vec<String>> {
    let line = |label, value: fn(&Measures) -> f64, write| {
        number_row(label, columns.iter().map(|measures| Some(value(measures))), write)
    };
    let wide_waits = columns.iter().map(|measures| measures.wide.map(|wide| wide.mean_wait_seconds));
    vec![
        line("Utilisation", |measures| measures.utilisation, percent as Writer),
        line("Jobs a day", |measures| measures.jobs_per_day, plain),
        line("Slowdown", |measures| measures.all.slowdown, plain),
        line("Mean wait", |measures| measures.all.mean_wait_seconds, duration),
        line("p99 wait", |measures| measures.all.p99_wait_seconds as f64, duration),
        line("Longest wait", |measures| measures.all.longest_wait_seconds as f64, duration),
        number_row("Mean wait of wide jobs", wide_waits, duration),
    ]
}

fn estimate_rows(columns: &[&Column]) -> Vec<Vec<String>> {
    if columns.iter().all(|column| column.estimates.is_none()) {
        return Vec::new();
    }
    let line = |label, value: fn(&EstimateError) -> f64, write| {
        number_row(label, columns.iter().map(|column| column.estimates.as_ref().map(value)), write)
    };
    vec![
        line("Median wait of those jobs", |error| error.median_wait_seconds as f64, duration as Writer),
        line("Median error", |error| error.median_error_seconds as f64, duration),
        line("p90 error", |error| error.p90_error_seconds as f64, duration),
        line("Started by the estimate", |error| error.on_time, percent),
    ]
}

/// The credentials that have a target under some policy, or failing any, the largest users.
fn share_rows(columns: &[&Column]) -> Vec<Vec<String>> {
    let all = &columns[0].shares;
    // Every column lists the same credentials in the same order.
    let has_target = |&index: &usize| {
        columns.iter().any(|column| column.shares.get(index).is_some_and(|share| share.target.is_some()))
    };
    let mut shown: Vec<usize> = (0..all.len()).filter(has_target).take(MOST_SHARES).collect();
    if shown.is_empty() {
        shown.extend((0..all.len().min(LARGEST_USERS)).filter(|&index| all[index].kind == "user"));
    }
    let cell = |share: &Share| {
        let target = share.target.as_ref().map_or(String::new(), |target| format!(" (target {target})"));
        format!("{:.1}%{target}", share.used_while_queued_percent)
    };
    let line = |index: usize| {
        let cells = columns.iter().map(|column| column.shares.get(index).map_or("-".into(), cell));
        row(&format!("{} {}", all[index].kind, all[index].name), cells)
    };
    shown.into_iter().map(line).collect()
}

fn row(label: &str, cells: impl Iterator<Item = String>) -> Vec<String> {
    [label.to_owned()].into_iter().chain(cells).collect()
}

pub(super) fn same_class<'a>(measures: &'a Measures, class: &WidthClass) -> Option<&'a Waits> {
    measures.by_width.iter().find(|other| other.min_procs == class.min_procs).map(|other| &other.waits)
}

pub(super) fn width_label(class: &WidthClass) -> String {
    let WidthClass { min_procs, max_procs, .. } = class;
    if min_procs == max_procs { min_procs.to_string() } else { format!("{min_procs}-{max_procs}") }
}

/// Writes a value, given the least in its row, so that a whole row is in one unit.
type Writer = fn(f64, f64) -> String;

fn number_row(label: &str, values: impl Iterator<Item = Option<f64>> + Clone, write: Writer) -> Vec<String> {
    let least = values.clone().flatten().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(0.0);
    row(label, values.map(|value| value.map_or("-".into(), |value| write(value, least))))
}

fn plain(value: f64, _least: f64) -> String {
    format!("{value:.2}")
}

fn percent(share: f64, _least: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn duration(seconds: f64, least: f64) -> String {
    match least {
        ..120.0 => format!("{seconds:.0} s"),
        ..18_000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

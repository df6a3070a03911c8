//! A replay's results as tables, which the terminal and the page both show.

use slurm_balanced::harmless;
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
    let by_width = |cell: fn(&Waits) -> String| {
        let line = |class: &WidthClass| {
            let label = format!("{} ({} jobs)", width_label(class), class.waits.jobs);
            row(
                &label,
                columns.iter().map(|column| same_class(&column.measures, class).map_or("-".into(), cell)),
            )
        };
        columns[0].measures.by_width.iter().map(line).collect()
    };
    let mut tables = vec![
        table("Overall", overall),
        table("Mean wait by processors", by_width(|waits| span(waits.mean_wait_seconds))),
        table(
            "p99 / longest wait by processors",
            by_width(|waits| {
                format!(
                    "{} / {}",
                    span(waits.p99_wait_seconds as f64),
                    span(waits.longest_wait_seconds as f64)
                )
            }),
        ),
        table("Slowdown by processors", by_width(|waits| format!("{:.2}", waits.slowdown))),
        table("Share used while jobs queued", share_rows(&columns)),
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn overall_rows(columns: &[&Measures]) -> Vec<Vec<String>> {
    let line =
        |label, cell: fn(&Measures) -> String| row(label, columns.iter().map(|measures| cell(measures)));
    vec![
        line("Utilisation", |measures| format!("{:.1}%", 100.0 * measures.utilisation)),
        line("Jobs a day", |measures| format!("{:.1}", measures.jobs_per_day)),
        line("Slowdown", |measures| format!("{:.2}", measures.all.slowdown)),
        line("Mean wait", |measures| span(measures.all.mean_wait_seconds)),
        line("p99 wait", |measures| span(measures.all.p99_wait_seconds as f64)),
        line("Longest wait", |measures| span(measures.all.longest_wait_seconds as f64)),
        line("Mean wait of wide jobs", |measures| {
            measures.wide.map_or("-".into(), |wide| span(wide.mean_wait_seconds))
        }),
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

/// A duration in the unit that suits it.
pub(super) fn span(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..18_000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

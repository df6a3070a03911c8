//! `--report`: one HTML page that needs no script and no other file.

use slurm_balanced::harmless::markup;
use slurm_balanced::replay::measures::{self, SLOWDOWN_FLOOR_SECONDS};

use super::chart::{Chart, Series};
use super::text::{self, Table};
use super::{Column, Results};

const STYLE: &str = include_str!("page.css");
const TIME_STEPS: usize = 120;

pub(super) fn html(results: &Results) -> String {
    let introduction: String =
        text::introduction(results).iter().map(|line| format!("<p>{}</p>\n", markup(line))).collect();
    let mut tables = text::tables(results).into_iter().map(table);
    let (overall, details) = (tables.next().unwrap_or_default(), tables.collect::<String>());
    let (trace, waits, utilisation) =
        (markup(results.trace), wait_chart(results), utilisation_chart(results));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>splan replay: {trace}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>splan replay</h1>
{introduction}{overall}
<h2>Wait by job width</h2>
{waits}
<h2>Utilisation over time</h2>
{utilisation}
<h2>Details</h2>
{details}
<footer>Slowdown is the mean of (wait + runtime) / runtime, where runs under {SLOWDOWN_FLOOR_SECONDS} s count as
{SLOWDOWN_FLOOR_SECONDS} s and no job counts below 1. A wide job asks for at least a quarter of the machine.</footer>
</body>
</html>
"#
    )
}

fn table(Table { header, rows }: Table) -> String {
    let line = |tag: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", markup(cell))).collect();
        format!("<tr>{cells}</tr>\n")
    };
    let body: String = rows.iter().map(|row| line("td", row)).collect();
    format!("<section><table>\n{}{body}</table></section>\n", line("th", &header))
}

fn series(results: &Results, values: impl Fn(&Column) -> Vec<f64>) -> Vec<Series> {
    results.columns().into_iter().map(|(name, column)| Series { name, values: values(column) }).collect()
}

/// The unit, and its length in seconds, in which `seconds` is a handy number.
fn unit_for(seconds: f64) -> (&'static str, f64) {
    [("days", 86_400.0), ("hours", 3600.0)]
        .into_iter()
        .find(|(_, length)| seconds >= 3.0 * length)
        .unwrap_or(("minutes", 60.0))
}

fn wait_chart(results: &Results) -> String {
    let classes = &results.policies[0].measures.by_width;
    let mut series = series(results, |column| {
        let wait =
            |class| text::same_class(&column.measures, class).map_or(0.0, |waits| waits.mean_wait_seconds);
        classes.iter().map(wait).collect()
    });
    let (unit, length) =
        unit_for(series.iter().flat_map(|series| series.values.iter().copied()).fold(0.0, f64::max));
    series.iter_mut().flat_map(|series| &mut series.values).for_each(|wait| *wait /= length);
    let labels: Vec<String> = classes.iter().map(text::width_label).collect();
    Chart { x_title: "Processors", y_title: &format!("Mean wait, {unit}"), series: &series }.bars(&labels)
}

fn utilisation_chart(results: &Results) -> String {
    let spans = results.columns().into_iter().filter_map(|(_, column)| measures::span(&column.runs));
    let span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0, 1));
    let series = series(results, |column| {
        let busy = measures::utilisation_over_time(&column.runs, results.procs, span, TIME_STEPS);
        busy.into_iter().map(|share| 100.0 * share).collect()
    });
    let seconds = (span.1 - span.0).max(1) as f64;
    let (unit, length) = unit_for(seconds);
    let x_title = format!("Time since the first job, {unit}");
    Chart { x_title: &x_title, y_title: "Busy processors, %", series: &series }.lines(seconds / length)
}

//! `splan plan`: draws nodes by time.

mod svg;
mod terminal;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use slurm_balanced::live::chart::{self, Band, Chart, Entry, Kind, View};
use slurm_balanced::live::{Site, Snapshot};
use slurm_balanced::model::{Seconds, UNLIMITED, parse_duration};

use crate::clock::{moment_from, roughly};
use crate::output::Output;

const AFTER_HELP: &str = "\
Up to 40 nodes are drawn one by one. More are grouped by the reservation that they wait for.

Examples:
  splan plan
  splan plan -p gpu -t 12:00:00       one partition, for the next twelve hours
  splan plan -w 'n[101-132]'          a rack, job by job
  splan plan --svg plan.svg";

/// Draw running jobs, reservations and the holes between them, by node and time
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Only the nodes of these partitions, with commas between them
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    partition: Vec<String>,
    /// Only these nodes, as a host range
    #[arg(short = 'w', long, value_name = "NODES")]
    nodelist: Option<String>,
    /// How far ahead to look, in Slurm's time format [default: past the last reservation]
    #[arg(short, long, value_parser = span)]
    time: Option<Seconds>,
    /// Write the picture to this file as SVG, in place of the terminal
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn span(text: &str) -> Result<Seconds, &'static str> {
    let span = parse_duration(text).filter(|span| (1..=UNLIMITED).contains(span));
    span.ok_or("expected a time of up to a year, such as 90, 12:00:00 or 2-0")
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let site = Site::read()?;
    site.plans()?;
    let nodes = args.nodelist.as_deref().unwrap_or_default();
    let view = View { partitions: &args.partition, nodes, span: args.time };
    let chart = chart::chart(&Snapshot::take(&site)?, &view)?;
    match &args.svg {
        Some(path) => {
            fs::write(path, svg::draw(&chart)).with_context(|| format!("cannot write {}", path.display()))?
        }
        None => output.show(&chart, || terminal::draw(&chart, output))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Round spans from the start, at most `most` of them, with their labels.
fn ticks(chart: &Chart, most: i64) -> impl Iterator<Item = (Seconds, String)> {
    const MINUTES: [i64; 15] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10_080, 43_200];
    let span = chart.end - chart.start;
    let step =
        MINUTES.into_iter().map(|minutes| minutes * 60).find(|step| span / step < most).unwrap_or(span);
    let label = |ahead| if ahead == 0 { "now".to_owned() } else { format!("+{}", roughly(ahead)) };
    (0..span).step_by(step as usize).map(move |ahead| (ahead, label(ahead)))
}

/// The size of each band out of `total`: by its nodes, but at least `least`.
fn band_sizes(chart: &Chart, total: usize, least: usize) -> impl Iterator<Item = (&Band, usize)> {
    let nodes: usize = chart.bands.iter().map(|band| band.node_count).sum();
    chart.bands.iter().map(move |band| (band, (band.node_count * total / nodes).max(least)))
}

fn band_label(band: &Band) -> String {
    band.theme.as_ref().map_or(band.nodes.clone(), |theme| format!("{} {theme}", nodes(band.node_count)))
}

fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}

/// Reserved jobs are the first claims, and few enough for a letter each.
fn letter(claim: usize) -> char {
    char::from(b'A' + claim as u8)
}

fn describe(entry: &Entry, chart: &Chart) -> String {
    let Entry { id, name, user, .. } = entry;
    let who = match entry.kind {
        Kind::AdvanceReservation => format!("advance reservation {id}"),
        _ => format!("job {id} ({name}) of {user}"),
    };
    let (from, length) = (moment_from(entry.start, chart.start), roughly(entry.end - entry.start));
    format!("{who}: {} from {from} for {length}", nodes(entry.node_count))
}

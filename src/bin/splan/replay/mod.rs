//! `splan replay`: runs a job log under one or more settings, and compares the schedules.

mod chart;
mod page;
pub mod source;
pub mod text;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use rayon::prelude::*;
use serde::Serialize;
use slurm_balanced::harmless;
use slurm_balanced::replay::log::{Cause, LineReport};
use slurm_balanced::replay::measures::{Measures, Run};
use slurm_balanced::replay::shares::{Share, shares};
use slurm_balanced::replay::{EstimateError, Workload, replay_while};
use slurm_balanced::settings::Settings;

use crate::output::Output;
use source::{Loaded, Source};

const EXAMPLES: &str = "\
Examples:
  splan replay
  splan replay KTH-SP2.swf.gz --params profile=fifo --params profile=balanced --report kth.html
  sacct -a -X -P -S now-90days -o ALL | splan replay - --conf /etc/slurm/slurm.conf
  splan replay jobs.sacct --procs 4096 --params profile=balanced --schedule jobs.csv";

/// Try settings on a job log, with the scheduler's own priorities and planner
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Settings as in PriorityParameters; repeat to compare [default: those of slurm.conf or
    /// profile=size, then profile=fifo and profile=balanced]
    #[arg(long, value_name = "STRING")]
    params: Vec<String>,
    /// Write each job's start and end under the first settings
    #[arg(long, value_name = "OUT.csv")]
    schedule: Option<PathBuf>,
    /// Write one self-contained page with tables and charts
    #[arg(long, value_name = "OUT.html")]
    report: Option<PathBuf>,
    /// Also measure the error of the start estimates that squeue --start would show
    #[arg(long)]
    estimates: bool,
    #[command(flatten)]
    source: Source,
}

/// One schedule of the log.
#[derive(Serialize)]
struct Column {
    /// `None` for what the log recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<String>,
    #[serde(flatten)]
    measures: Measures,
    preemptions: u64,
    lost_cpu_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimates: Option<EstimateError>,
    shares: Vec<Share>,
    #[serde(skip)]
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Results<'a> {
    trace: &'a str,
    jobs: usize,
    procs: u64,
    nodes: Option<usize>,
    left_out: &'a BTreeMap<Cause, u64>,
    broken_lines: &'a LineReport,
    repaired_lines: &'a LineReport,
    policies: Vec<Column>,
    recorded: Option<Column>,
    #[serde(skip)]
    workload: &'a Workload,
}

impl Results<'_> {
    /// Each column with its short heading.
    fn columns(&self) -> Vec<(String, &Column)> {
        const LONGEST_HEADING: usize = 18;
        let headed = self.policies.iter().chain(&self.recorded).enumerate().map(|(index, column)| {
            let heading = match column
                .params
                .as_deref()
                .map(|params| params.strip_prefix("profile=").unwrap_or(params))
            {
                None => "recorded".to_owned(),
                Some("") => "default".to_owned(),
                Some(short) if short.len() <= LONGEST_HEADING => short.to_owned(),
                Some(_) => format!("#{}", index + 1),
            };
            (heading, column)
        });
        headed.collect()
    }
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    // A typo should not have to wait for a long log to be read.
    for params in &args.params {
        parse(params)?;
    }
    let Loaded { name, workload, broken, repaired, site_params } = args.source.load(output)?;
    let all_params = if args.params.is_empty() { usual_params(site_params) } else { args.params.clone() };
    let recorded: Vec<Run> = workload.recorded().into_iter().flatten().collect();
    let results = Results {
        trace: &name,
        jobs: workload.jobs.len(),
        procs: workload.machine.procs(),
        nodes: workload.machine.nodes(),
        left_out: &workload.left_out,
        broken_lines: &broken,
        repaired_lines: &repaired,
        policies: replay_all(&workload, &all_params, args.estimates, output)?,
        recorded: Measures::of(&recorded, workload.machine.procs()).map(|measures| {
            let is_whole = recorded.len() == workload.jobs.len();
            let shares =
                if is_whole { shares(&workload, &recorded, &Settings::default()) } else { Vec::new() };
            Column {
                params: None,
                measures,
                preemptions: 0,
                lost_cpu_seconds: 0.0,
                estimates: None,
                shares,
                runs: recorded,
            }
        }),
        workload: &workload,
    };
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    if let Some(path) = &args.schedule {
        write_schedule(path, &workload, &results.policies[0].runs).with_context(|| cannot_write(path))?;
    }
    if let Some(path) = &args.report {
        fs::write(path, page::html(&results)).with_context(|| cannot_write(path))?;
    }
    output.show(&results, || text::render(&results, output))?;
    Ok(ExitCode::SUCCESS)
}

fn parse(params: &str) -> anyhow::Result<Settings> {
    Settings::parse(params).context("--params")
}

fn usual_params(site_params: Option<String>) -> Vec<String> {
    let first = site_params.unwrap_or_else(|| "profile=size".to_owned());
    let others =
        ["profile=fifo", "profile=balanced"].map(String::from).into_iter().filter(|other| *other != first);
    [first.clone()].into_iter().chain(others).collect()
}

fn replay_all(
    workload: &Workload,
    all_params: &[String],
    with_estimates: bool,
    output: &Output,
) -> anyhow::Result<Vec<Column>> {
    let progress = output.progress((workload.jobs.len() * all_params.len()) as u64, "jobs");
    let replay = |params: &String| {
        let settings = parse(params)?;
        let schedule = replay_while(workload, &settings, with_estimates, |ended| {
            progress.inc(ended);
            true
        });
        let schedule = schedule.context("the replay was stopped")?;
        Ok(Column {
            params: Some(params.clone()),
            measures: Measures::of(&schedule.runs, workload.machine.procs()).context("there are no jobs")?,
            preemptions: schedule.preemptions,
            lost_cpu_seconds: schedule.lost_cpu_seconds,
            estimates: EstimateError::of(&schedule),
            shares: shares(workload, &schedule.runs, &settings),
            runs: schedule.runs,
        })
    };
    let columns = all_params.par_iter().with_max_len(1).map(replay).collect();
    progress.finish_and_clear();
    columns
}

fn write_schedule(path: &Path, workload: &Workload, runs: &[Run]) -> anyhow::Result<()> {
    let mut csv = csv::Writer::from_path(path)?;
    csv.write_record(["job", "submit", "start", "end", "procs", "eligible", "wait", "limit", "user"])?;
    for (job, run) in workload.jobs.iter().zip(runs) {
        let (id, user) =
            (harmless::csv_cell(&job.logged.id), harmless::csv_cell(workload.names.text(job.logged.user)));
        csv.serialize((
            id,
            job.logged.submit,
            run.start,
            run.end,
            run.procs,
            run.eligible,
            run.wait(),
            job.limit,
            user,
        ))?;
    }
    Ok(csv.flush()?)
}

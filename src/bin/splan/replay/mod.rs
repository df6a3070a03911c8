//! `splan replay`: measures a job log.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use slurm_balanced::replay::log::{Log, LoggedJob};
use slurm_balanced::replay::measures::{Measures, Run};

use crate::output::{HEADING, Output};

/// Measure the waits that a job log recorded
#[derive(clap::Args)]
pub struct Args {
    /// An SWF file or `sacct -P` output, plain or gzipped
    log: PathBuf,
    /// The machine's processors [default: from the SWF header]
    #[arg(long)]
    procs: Option<u32>,
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let name = || args.log.display().to_string();
    let log = Log::read(File::open(&args.log).with_context(name)?, &jiff::tz::TimeZone::system())
        .with_context(name)?;
    for broken in &log.broken.first {
        output.warn(&format!("{}:{}: skipped: {}", name(), broken.line, broken.problem));
    }
    let procs = args.procs.or(log.procs).context("give the machine's size with --procs")?;
    let recorded = |job: &LoggedJob| {
        job.recorded_start.map(|start| Run {
            eligible: job.eligible,
            start,
            end: start + job.runtime,
            procs: job.cpus,
        })
    };
    let runs: Vec<Run> = log.jobs.iter().filter_map(recorded).collect();
    let measures = Measures::of(&runs, procs.into()).context("the log records no waits")?;
    output.show(&measures, || {
        let rows = measures.by_width.iter().map(|class| {
            vec![
                format!("{}-{}", class.min_procs, class.max_procs),
                format!("{:.0}", class.waits.mean_wait_seconds),
            ]
        });
        let table = output.table(&["Processors".into(), "Mean wait, s".into()], &rows.collect::<Vec<_>>(), 1);
        format!("{}\n{table}", output.paint(HEADING, &format!("{} jobs", runs.len())))
    })?;
    Ok(ExitCode::SUCCESS)
}

//! `splan tune`: searches for the settings that suit a job log.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::{ValueEnum, value_parser};
use serde::Serialize;
use slurm_balanced::harmless;
use slurm_balanced::replay::tune::{Aim, Search, Tuned, Verdict};
use slurm_balanced::settings::Settings;

use crate::output::{HEADING, Output};
use crate::replay::source::{self, Source};
use crate::replay::text::overall_rows;

const EXAMPLES: &str = "\
Examples:
  splan tune jobs.sacct --conf /etc/slurm/slurm.conf
  splan tune KTH-SP2.swf.gz --params profile=fifo --aim mean-wait --max-wide-wait 1 --seconds 300
  splan tune --trials 200 --seed 7

The exit status is 1 if nothing better was found.";

/// Search for better settings on the earlier part of a job log, and test them on the later part
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The settings to beat [default: those of slurm.conf, or profile=balanced]
    #[arg(long, value_name = "STRING")]
    params: Option<String>,
    /// What to improve
    #[arg(long, value_enum, default_value_t = Aim::Slowdown)]
    aim: Aim,
    /// The most that wide jobs may wait on average, as a multiple of their wait under --params
    #[arg(long, value_name = "RATIO", default_value_t = 1.1, value_parser = ratio)]
    max_wide_wait: f64,
    /// The most that the longest wait may be, as a multiple of that under --params
    #[arg(long, value_name = "RATIO", default_value_t = 1.25, value_parser = ratio)]
    max_longest_wait: f64,
    /// The percentage of the jobs that the search sees
    #[arg(long, value_name = "PERCENT", default_value_t = 60, value_parser = value_parser!(u8).range(10..=90))]
    fit: u8,
    /// The time budget
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// The most settings to try. With the same seed, the same number of trials gives the same answer
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u32).range(1..))]
    trials: u32,
    /// Seeds the search
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
struct Results<'a> {
    aim: Aim,
    baseline: &'a str,
    /// The line for slurm.conf, if the candidate is better.
    line: Option<String>,
    gain_earlier: f64,
    gain_later: f64,
    #[serde(flatten)]
    tuned: &'a Tuned,
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let deadline = Instant::now() + Duration::from_secs(args.seconds.into());
    Settings::parse(args.params.as_deref().unwrap_or_default()).context("--params")?;
    let loaded = args.source.load(output)?;
    let search = Search {
        baseline: args.params.clone().or(loaded.site_params).unwrap_or_else(|| "profile=balanced".to_owned()),
        aim: args.aim,
        max_wide_wait: args.max_wide_wait,
        max_longest_wait: args.max_longest_wait,
        fit_share: f64::from(args.fit) / 100.0,
        seed: args.seed,
        max_trials: args.trials as usize,
        deadline,
    };
    let progress = output.progress(args.trials.into(), "trials");
    let tuned = search.run(&loaded.workload, |trials, gain| {
        let left = deadline.saturating_duration_since(Instant::now()).as_secs();
        progress.set_message(format!("(best gain {gain:.2}x, at most {left} s left)"));
        progress.set_position(trials as u64);
    });
    progress.finish_and_clear();
    let tuned = &tuned?;
    let results = Results {
        aim: args.aim,
        baseline: &search.baseline,
        line: (tuned.verdict == Verdict::Better).then(|| format!("PriorityParameters={}", tuned.candidate)),
        gain_earlier: args.aim.gain(&tuned.earlier.baseline, &tuned.earlier.tuned),
        gain_later: args.aim.gain(&tuned.later.baseline, &tuned.later.tuned),
        tuned,
    };
    let (jobs, left_out) = (tuned.earlier.tuned.all.jobs, source::left_out(&loaded.workload));
    let summary =
        format!("Tried {} settings on the first {jobs} jobs of {}{left_out}.", tuned.trials, loaded.name);
    output.show(&results, || format!("{}\n{}", harmless::terminal(&summary), render(&results, output)))?;
    Ok(if results.line.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn render(results: &Results, output: &Output) -> String {
    let Results { tuned, gain_earlier, gain_later, .. } = results;
    let baseline =
        harmless::terminal(if results.baseline.is_empty() { "the defaults" } else { results.baseline });
    let aim =
        results.aim.to_possible_value().map(|value| value.get_name().replace('-', " ")).unwrap_or_default();
    let nothing = format!("Found nothing better than {baseline}");
    let conclusion = match tuned.verdict {
        Verdict::NothingFound => return format!("{nothing} within the limits on wide and longest wait."),
        Verdict::NoGainLater => format!("{nothing}: the gain did not hold on the later jobs."),
        Verdict::BreaksLimitLater => format!(
            "{nothing}: on the later jobs, the best candidate broke --max-wide-wait or --max-longest-wait."
        ),
        Verdict::Better => format!(
            "Put this in slurm.conf:\n{}",
            output.paint(HEADING, results.line.as_deref().unwrap_or_default())
        ),
    };
    let candidate = harmless::terminal(&tuned.candidate);
    let header =
        [&format!("The later {} jobs", tuned.later.tuned.all.jobs), "baseline", "tuned"].map(String::from);
    let table = output.table(&header, &overall_rows(&[&tuned.later.baseline, &tuned.later.tuned]), 1);
    format!(
        "Best candidate: {candidate}\n\n{table}\nGain in {aim} over {baseline}: {gain_later:.2}x on the later jobs, {gain_earlier:.2}x on the earlier.\n{conclusion}"
    )
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&ratio: &f64| ratio > 0.0).ok_or("expected a number above 0, or inf")
}

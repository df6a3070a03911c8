//! `splan check`: reviews a slurm.conf, with no controller.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::styling::Style;
use serde::Serialize;
use slurm_balanced::conf::SlurmConf;
use slurm_balanced::conf::check::{Finding, Review, Severity};

use crate::output::{ERROR, HEADING, Output, WARNING, yes_or_no};

const AFTER_HELP: &str = "\
Examples:
  splan check                                    the cluster's own slurm.conf
  splan check new.conf && scontrol reconfigure   reconfigure only if it is valid
  splan check --params history=1,queuetime=10    settings that are in no file yet

Exit status:
  0  the settings are valid, perhaps with warnings
  1  they are not
  2  the file could not be read";

/// Show the settings in force, and find typos, conflicts and weights without effect
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The slurm.conf to read
    #[arg(env = "SLURM_CONF", default_value = "/etc/slurm/slurm.conf", hide_env_values = true)]
    slurm_conf: PathBuf,
    /// Check this PriorityParameters string instead of a file
    #[arg(long, value_name = "STRING")]
    params: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    valid: bool,
    formula: String,
    settings: serde_json::Map<String, serde_json::Value>,
    findings: &'a [Finding],
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let review = match &args.params {
        Some(text) => Review::of_parameters(text, None),
        None => Review::of(&SlurmConf::read(&args.slurm_conf)?),
    };
    let settings = review.settings.effective();
    let report = Report {
        valid: review.is_valid(),
        formula: review.settings.formula(),
        settings: settings.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect(),
        findings: &review.findings,
    };
    let shown = output.show(&report, || {
        let is_weight = |key: &str| !slurm_balanced::settings::PLAIN_KEYS.contains(&key);
        let counting =
            settings.iter().filter(|(key, value)| value != "0" || !is_weight(key) || key.contains('.'));
        let rows: Vec<_> = counting.map(|(key, value)| vec![key.clone(), value.clone()]).collect();
        let mut text = output.table(&["SETTING".into(), "VALUE".into()], &rows, 2);
        text += "Every other class and factor weighs 0.\n\n";
        text += &output.paint(HEADING, &format!("priority = {}", report.formula));
        text += "\n\n";
        text.extend(report.findings.iter().map(|finding| line(finding, output)));
        text + if report.valid { "The settings are valid." } else { "The settings are not valid." }
    });
    // A reader that stops early must not turn "not valid" into success.
    if report.valid {
        shown?;
    }
    Ok(yes_or_no(report.valid))
}

fn line(finding: &Finding, output: &Output) -> String {
    let (style, label) = match finding.severity {
        Severity::Error => (ERROR, "error"),
        Severity::Warning => (WARNING, "warning"),
        Severity::Note => (Style::new(), "note"),
    };
    let place = finding.location.as_ref().map(|location| format!("{location}: ")).unwrap_or_default();
    format!("{}: {}", output.paint(style, label), output.line(&format!("{place}{}", finding.message)))
}

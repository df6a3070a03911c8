//! `splan import`: translates a maui.cfg or multifactor's weights.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use slurm_balanced::conf::SlurmConf;
use slurm_balanced::import::{self, Import, Remark, maui, multifactor};

use crate::output::Output;

const AFTER_HELP: &str = "\
The result is lines for slurm.conf; all remarks in it are comments.

Examples:
  splan import /var/spool/maui/maui.cfg
  splan import /etc/slurm/slurm.conf --top-qos-priority 100 > balanced.conf";

/// Turn a maui.cfg, or a slurm.conf with multifactor weights, into our settings
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A maui.cfg or a slurm.conf
    file: PathBuf,
    /// The kind of file; needed for a pipe [default: told from its first setting]
    #[arg(long, value_name = "KIND")]
    from: Option<Source>,
    /// The highest priority of any QOS, by which multifactor divides PriorityWeightQOS
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top_qos_priority: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Maui,
    Slurm,
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let name = args.file.display().to_string();
    let open = || File::open(&args.file).with_context(|| format!("cannot read {name}"));
    let is_slurm = match args.from {
        Some(source) => source == Source::Slurm,
        None => {
            let file = open()?;
            anyhow::ensure!(
                file.metadata()?.is_file(),
                "{name} is not a regular file; for a pipe, give --from"
            );
            import::is_slurm_conf(file).context(name.clone())?
        }
    };
    let import = match is_slurm {
        true => multifactor::import(&SlurmConf::read(&args.file)?, args.top_qos_priority),
        false => maui::import(open()?, &name),
    };
    let import = import.context(name)?;
    output.show(&import, || text(&import, output))?;
    Ok(ExitCode::SUCCESS)
}

fn text(import: &Import, output: &Output) -> String {
    let mut lines = vec![
        format!("# priority = {}", import.formula),
        "# starve_after=0 keeps your present order. Remove it to lift jobs that have waited a day."
            .to_owned(),
        "PriorityType=priority/balanced".to_owned(),
        "SchedulerType=sched/balanced".to_owned(),
        format!("PriorityParameters={}", import.parameters),
    ];
    for (heading, remarks) in
        [("Approximated", &import.approximated), ("No equivalent", &import.no_equivalent)]
    {
        if !remarks.is_empty() {
            lines.extend([String::new(), format!("# {heading}:")]);
        }
        lines.extend(remarks.iter().map(|Remark { location, text, comment }| match comment.as_str() {
            "" => format!("#   {location}: {text}"),
            _ => format!("#   {location}: {text} ({comment})"),
        }));
    }
    lines.iter().map(|line| output.line(line)).collect()
}

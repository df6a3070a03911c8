//! `splan shares`: used against target share.

use std::process::ExitCode;

use slurm_balanced::live::Site;
use slurm_balanced::live::shares::{self, Credential, Shares};

use crate::clock::moment;
use crate::output::Output;

const AFTER_HELP: &str = "\
This reads the plugin's state file, so run it on the controller as SlurmUser or root.

Examples:
  splan shares
  splan shares -u ada,grace -A physics
  splan shares --json | jq '.credentials[] | select(.points < 0)'";

/// How many windows get a column. --json has them all.
const MOST_COLUMNS: usize = 12;

/// Show used against target share for each user, group, partition and account
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Only these users, with commas between them
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    user: Vec<String>,
    /// Only these groups
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    group: Vec<String>,
    /// Only these partitions
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    partition: Vec<String>,
    /// Only these accounts
    #[arg(short = 'A', long, value_delimiter = ',', value_name = "NAMES")]
    account: Vec<String>,
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let mut shares = shares::shares(&Site::read()?)?;
    let filters = [
        ("user", &args.user),
        ("group", &args.group),
        ("partition", &args.partition),
        ("account", &args.account),
    ];
    if filters.iter().any(|(_, names)| !names.is_empty()) {
        let is_named = |it: &Credential| {
            filters.iter().any(|(kind, names)| *kind == it.kind && names.contains(&it.name))
        };
        shares.credentials.retain(is_named);
    }
    output.show(&shares, || text(&shares, output))?;
    Ok(ExitCode::SUCCESS)
}

fn text(shares: &Shares, output: &Output) -> String {
    let windows = &shares.windows[..shares.windows.len().min(MOST_COLUMNS)];
    let mut header = ["KIND", "NAME", "USED%", "TARGET%", "POINTS"].map(String::from).to_vec();
    header.extend((0..windows.len()).map(|index| format!("W{index}%")));
    let row = |it: &Credential| {
        let sign = it.bound.map_or("", |bound| if bound == "floor" { "+" } else { "-" });
        let target = it.target.map_or("none".to_owned(), |target| format!("{target:.1}{sign}"));
        let own = [
            it.kind.to_owned(),
            it.name.clone(),
            format!("{:.1}", it.used),
            target,
            format!("{:.0}", it.points),
        ];
        own.into_iter().chain(it.by_window[..windows.len()].iter().map(|part| format!("{part:.1}"))).collect()
    };
    let mut text = output.table(&header, &shares.credentials.iter().map(row).collect::<Vec<_>>(), 2) + "\n";
    let window = |(index, it): (usize, &shares::Window)| {
        vec![
            format!("W{index}"),
            moment(it.start),
            format!("{:.3}", it.weight),
            format!("{:.1}", it.usage / 3600.0),
        ]
    };
    let header = ["WINDOW", "FROM", "WEIGHT", "CPU-HOURS"].map(String::from);
    text += &output.table(&header, &windows.iter().enumerate().map(window).collect::<Vec<_>>(), 2);
    text + &format!("\nUsage up to {}.", moment(shares.as_of))
}

//! `splan fits`: what could start right now.

use std::process::ExitCode;

use slurm_balanced::live::fits::{self, Fits, Offer, Room};
use slurm_balanced::live::{Site, Snapshot};
use slurm_balanced::model::format_duration;

use crate::output::{HEADING, Output, yes_or_no};

const AFTER_HELP: &str = "\
Each row is one job that would start now, as would any smaller one. CPUS, GPUS and MEMORY are per node.

Examples:
  splan fits
  splan fits -p gpu
  salloc $(splan fits -p gpu --json | jq -r '.partitions[0].offers[0].options')

Exit status:
  0  something fits
  1  nothing does
  2  the cluster could not be asked";

/// List the largest jobs that could start right now, by partition
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Only these partitions, with commas between them
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    partition: Vec<String>,
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let site = Site::read()?;
    site.plans()?;
    let fits = fits::fits(&Snapshot::take(&site)?, &args.partition)?;
    output.show(&fits, || text(&fits, output))?;
    Ok(yes_or_no(fits.partitions.iter().any(|room| !room.offers.is_empty())))
}

fn text(fits: &Fits, output: &Output) -> String {
    let mut text = String::new();
    for Room { partition, is_up, idle_cpus, idle_gpus, offers } in &fits.partitions {
        let gpus = if *idle_gpus > 0 { format!(" and {idle_gpus} GPUs") } else { String::new() };
        let verdict = match (is_up, offers.is_empty()) {
            (false, _) => ", but the partition is not up",
            (true, true) => "; nothing can start now",
            (true, false) => "",
        };
        text += &output.paint(HEADING, partition);
        text += &output.line(&format!(": {idle_cpus} CPUs{gpus} idle{verdict}"));
        if !offers.is_empty() {
            let header = ["NODES", "CPUS", "GPUS", "MEMORY", "TIME", "SUBMIT WITH"].map(String::from);
            text += &output.table(&header, &offers.iter().map(row).collect::<Vec<_>>(), header.len());
        }
        text += "\n";
    }
    text + &fits.notes.iter().map(|note| output.line(note)).collect::<String>()
}

fn row(offer: &Offer) -> Vec<String> {
    vec![
        offer.nodes.to_string(),
        offer.cpus_per_node.to_string(),
        offer.gpus_per_node.to_string(),
        offer.memory_mb_per_node.map_or("-".to_owned(), |memory| format!("{memory}M")),
        offer.seconds.map_or("UNLIMITED".to_owned(), format_duration),
        offer.options.clone(),
    ]
}

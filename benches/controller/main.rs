//! `make bench`: our plugins beside tuned stock Slurm, each in a real slurmctld with emulated nodes.
//!
//! Machines are noisy, so each result is a ratio of two figures from the same run.

mod cycles;
mod large;
mod load;
mod priorities;
mod rig;
mod starts;
mod table;
mod variants;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use table::Row;
use workload::Size;

/// What a measure is asked to do.
#[derive(Clone, Copy)]
struct Run {
    size: Size,
    /// How long to watch a cluster, and the longest that one cycle of the peer's may take.
    window: Duration,
}

struct Measure {
    name: &'static str,
    size: Size,
    about: &'static str,
    take: fn(Run) -> Vec<Row>,
}

const fn measure(name: &'static str, size: Size, about: &'static str, take: fn(Run) -> Vec<Row>) -> Measure {
    Measure { name, size, about, take }
}

const MEASURES: [Measure; 19] = [
    measure("S", Size::S, "whole-queue cycle", cycles::standard),
    measure("M", Size::M, "whole-queue cycle", cycles::standard),
    measure("L", Size::L, "cycle, growth, estimates, memory, locks, squeue", large::survey),
    measure("reserve-all", Size::M, "a reservation for every job", cycles::reserve_all),
    measure("idle", Size::M, "processor use when nothing changes", load::idle),
    measure("storm", Size::M, "arrivals and ends as fast as they are accepted", load::storm),
    measure("leak", Size::M, "memory over ten windows of arrivals and ends", load::leak),
    measure("main-scheduler", Size::M, "Slurm's main scheduler on, off and rare", load::main_scheduler),
    measure("latency", Size::M, "time to start a job at the back of the queue", starts::latency),
    measure("burst", Size::M, "starting small jobs on an empty cluster", starts::burst),
    measure("submit", Size::M, "submission rate", starts::submission),
    measure("priority", Size::L, "priority refresh and sprio", priorities::refresh),
    measure("gpu", Size::M, "node types, features, 20 partitions", |run| cycles::variant(run, variants::gpu)),
    measure("shapes", Size::M, "every job different", |run| cycles::variant(run, variants::shapes)),
    measure("accounts", Size::M, "1,000 accounts with limits", |run| {
        cycles::variant(run, variants::accounts)
    }),
    measure("arrays", Size::M, "huge arrays", |run| cycles::variant(run, variants::arrays)),
    measure("dependencies", Size::M, "most jobs depend on one", |run| {
        cycles::variant(run, variants::dependencies)
    }),
    measure("tree", Size::M, "topology/tree", |run| cycles::variant(run, variants::tree)),
    measure("preemption", Size::M, "wide jobs may preempt", |run| cycles::variant(run, variants::preemption)),
];

fn usage() -> String {
    let mut text = "usage: make bench BENCH='[MEASURE... | all] [--size=S|M|L] [--seconds=N]'\n\n\
        With no measure, S and M are run. --size replaces each measure's own size. --seconds (30) is how\n\
        long a cluster is watched, and the longest that one cycle of the peer's may take.\n\n"
        .to_owned();
    for Measure { name, size, about, .. } in &MEASURES {
        text += &format!("  {name:<15} {size:?}  {about}\n");
    }
    text
}

fn parse(arguments: impl Iterator<Item = String>) -> Result<Vec<(&'static Measure, Run)>, String> {
    let (mut chosen, mut size, mut seconds) = (Vec::new(), None, 30);
    for argument in arguments {
        let unknown = || format!("cannot understand {argument:?}");
        match argument.split_once('=').unwrap_or((&argument, "")) {
            // Cargo adds this one.
            ("--bench", "") => {}
            ("--size", name) => size = Some(Size::named(name).ok_or_else(unknown)?),
            ("--seconds", number) => seconds = number.parse().ok().filter(|&n| n > 0).ok_or_else(unknown)?,
            ("all", "") => chosen.extend(&MEASURES),
            _ => chosen.push(MEASURES.iter().find(|measure| measure.name == argument).ok_or_else(unknown)?),
        }
    }
    if chosen.is_empty() {
        chosen.extend(&MEASURES[..2]);
    }
    let window = Duration::from_secs(seconds);
    Ok(chosen
        .into_iter()
        .map(|measure| (measure, Run { size: size.unwrap_or(measure.size), window }))
        .collect())
}

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == "--help") {
        print!("{}", usage());
        return ExitCode::SUCCESS;
    }
    let runs = match parse(std::env::args().skip(1)) {
        Ok(runs) => runs,
        Err(problem) => {
            eprint!("{problem}\n\n{}", usage());
            return ExitCode::from(2);
        }
    };
    let (mut rows, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for (measure, run) in runs {
        eprintln!("{}: {}, at {:?}", measure.name, measure.about, run.size);
        // One failed measure should not cost an hour of others.
        match std::panic::catch_unwind(|| (measure.take)(run)) {
            Ok(taken) => {
                for row in taken {
                    let row = row.at(run.size);
                    eprintln!("  {row}");
                    rows.push(row);
                }
            }
            Err(_) => {
                rows.push(Row::new(measure.name, "failed", "").at(run.size));
                status = ExitCode::FAILURE;
            }
        }
    }
    let (year, month) = testbed::slurm_release();
    println!("\nSlurm {year}.{month:02}\n\n{}", table::render(&rows));
    status
}

//! `splan why`: explains one job.

use std::process::ExitCode;

use slurm_balanced::live::Site;
use slurm_balanced::live::why::{self, Blocker, Part, Rank, Start, Why};
use slurm_balanced::model::Time;

use crate::clock::{moment, moment_from};
use crate::output::{HEADING, Output};

const AFTER_HELP: &str = "\
Examples:
  splan why 4711
  splan why 4711_3                        one task of an array
  splan why 4711 --json | jq .start.at    its start, in seconds since 1970";

/// The longest host range that is shown whole.
const RANGE_CHARS: usize = 60;

/// Say why a job is waiting, when it should start, and what would let it start now
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A job id, such as 4711 or 4711_3
    #[arg(value_parser = job_id)]
    job: String,
}

/// squeue prints an array's waiting tasks as `12_[3-9]` and a component as `12+1`, but takes neither.
fn job_id(text: &str) -> Result<String, &'static str> {
    let id = text.split_once("_[").or(text.split_once('+')).map_or(text, |(id, _)| id);
    let (job, task) = id.split_once('_').unwrap_or((id, "0"));
    match (job.parse::<u32>(), task.parse::<u32>()) {
        (Ok(1..), Ok(_)) => Ok(id.to_owned()),
        _ => Err("expected a job id such as 4711 or 4711_3"),
    }
}

pub fn run(args: &Args, output: &Output) -> anyhow::Result<ExitCode> {
    let why = why::why(&Site::read()?, &args.job)?;
    output.show(&why, || text(&why, output))?;
    Ok(ExitCode::SUCCESS)
}

fn text(why: &Why, output: &Output) -> String {
    let Why { job, name, user, partition, state, .. } = why;
    let reason = if why.reason == "None" { String::new() } else { format!(" ({})", why.reason) };
    let title = format!("Job {job} ({name}) of {user} in {partition} is {state}{reason}");
    let mut text = output.paint(HEADING, &title) + "\n\n";
    let mut section = |label: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            text += &output.paint(HEADING, &format!("{:<11}", if index == 0 { label } else { "" }));
            text += &output.line(line);
        }
    };
    section("Blocked by", why.blockers.iter().map(|blocker| blocked_by(blocker, why.now)).collect());
    section("Start", vec![start(&why.start, why.now)]);
    let remedies = why.remedies.iter().enumerate().map(|(index, remedy)| {
        let or_less = if remedy.or_less { " or less" } else { "" };
        format!("{}with {}{or_less}", if index == 0 { "" } else { "or " }, remedy.options)
    });
    section("Starts now", remedies.collect());
    section("Rank", why.rank.iter().map(rank).collect());
    if !why.factors.is_empty() {
        text += "\n";
        text += &factors(why, output);
    }
    text + "\n" + &why.notes.iter().map(|note| output.line(note)).collect::<String>()
}

fn blocked_by(blocker: &Blocker, now: Time) -> String {
    let at = |time: &Time| moment_from(*time, now);
    match blocker {
        Blocker::Dependency { on, meaning } => format!("a dependency: {meaning}: {on}"),
        Blocker::BeginTime { until } => format!("its begin time, {}", at(until)),
        Blocker::Rule { reason, meaning } => format!("{reason}: {meaning}"),
        Blocker::TooLarge => "its size: it would not fit even if every node were idle".to_owned(),
        Blocker::NodesDown { nodes } => format!("nodes that are down or drained: {}", short(nodes)),
        Blocker::OwnAdvanceReservation { name, start } => {
            format!("its advance reservation {name}, which begins at {}", at(start))
        }
        Blocker::Resources { short_of } => {
            format!("running jobs, which hold the {} that it needs", short_of.join(" and "))
        }
        Blocker::AdvanceReservation { name, start, end } => {
            format!("the advance reservation {name}, from {} to {}", at(start), moment(*end))
        }
        Blocker::NoBackfill => "the jobs ahead of it, which none may pass here (backfill=none)".to_owned(),
        Blocker::Reservation { job, user, start, nodes } => {
            format!("the reservation of job {job} ({user}) on {} from {}", short(nodes), at(start))
        }
        Blocker::HiddenReservation => "a reservation that Slurm does not show you".to_owned(),
        Blocker::Nothing => {
            "nothing that splan can see: it fits, so the next cycle should start it".to_owned()
        }
    }
}

fn start(start: &Start, now: Time) -> String {
    match start {
        Start::Started { at, nodes } => format!("{} on {}", moment_from(*at, now), short(nodes)),
        Start::Reserved { at, nodes } => {
            format!("reserved for {} on {}", moment_from(*at, now), short(nodes))
        }
        Start::Estimated { at } => format!("about {}; an estimate, not a reservation", moment_from(*at, now)),
        Start::Unknown { cause } => format!("no estimate: {cause}"),
    }
}

fn rank(Rank { place, of, is_partial }: &Rank) -> String {
    match is_partial {
        true => format!("{place} of the {of} eligible jobs that you may see; its rank among all is hidden"),
        false => format!("{place} of {of} eligible jobs"),
    }
}

fn factors(why: &Why, output: &Output) -> String {
    let number = |value: f64| {
        let text = format!("{:.2}", value + 0.0);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let row = |part: &Part| {
        vec![part.factor.clone(), part.value.map(number).unwrap_or_default(), number(part.points)]
    };
    let total = vec!["priority".to_owned(), String::new(), why.priority.to_string()];
    let rows: Vec<_> = why.factors.iter().map(row).chain([total]).collect();
    output.table(&["FACTOR", "VALUE", "POINTS"].map(String::from), &rows, 1)
}

fn short(range: &str) -> String {
    range.char_indices().nth(RANGE_CHARS).map_or(range.to_owned(), |(end, _)| format!("{}...", &range[..end]))
}

//! A seeded random mix of every kind of job, with cancels, updates, drains and reconfigures.
//!
//! The seed fixes the choices, but not how they interleave with slurmctld's threads.
//!
//! | Variable | Default | Meaning |
//! |---|---|---|
//! | `SOAK_SEED` | 1 | |
//! | `SOAK_SECONDS` | 20 | how long jobs keep coming, at least |
//! | `SOAK_JOBS` | 600 | how many come, evenly over that time |
//! | `SOAK_WRAPPER` | none | a command to run slurmctld under, such as valgrind |

mod kinds;
mod rules;
mod run;
mod site;

use std::time::{Duration, Instant};
use std::{env, thread};

use testbed::Random;

use kinds::{Kind, MIX};
use run::Soak;

const ROUND: Duration = Duration::from_millis(300);
/// A reconfigure replaces the process, which would hide a leak. So all come in this first part.
const RECONFIGURING_PART: f64 = 0.25;
/// Memory is judged only in runs of at least this many minutes.
const MINUTES_TO_JUDGE_MEMORY: usize = 20;
const MEGABYTE: f64 = 1024.0 * 1024.0;

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

#[test]
fn every_runnable_job_runs_and_the_rules_hold() {
    let (seed, seconds, jobs) =
        (number("SOAK_SEED", 1), number("SOAK_SECONDS", 20), number("SOAK_JOBS", 600));
    let wrapper = env::var("SOAK_WRAPPER").unwrap_or_default();
    let wrapper: Vec<_> = wrapper.split_whitespace().collect();
    println!("seed {seed}: {jobs} jobs in {seconds} s");
    let mut random = Random::new(seed);
    let cluster = site::start(&wrapper, if wrapper.is_empty() { 60 } else { 600 }, &mut random);
    let mut soak = Soak::new(cluster, random);

    let memory = churn(&mut soak, seconds, jobs);
    drain(&mut soak);
    assert_eq!(soak.cluster.stop_controller(), 0);
    soak.read_log();

    let tally = &soak.tally;
    println!("{tally:?}\n{:?}", soak.ran_by_kind);
    assert_eq!(soak.ran_by_kind.len(), MIX.len() + 1, "every kind of job has run");
    assert!(tally.backfilled > 0 && tally.wide_job_checks > 0 && tally.backfill_checks > 0, "{tally:?}");
    if memory.len() >= MINUTES_TO_JUDGE_MEMORY && wrapper.is_empty() {
        check_memory_is_flat(&memory);
    }
}

/// Returns slurmctld's memory in megabytes at each minute.
fn churn(soak: &mut Soak, seconds: u64, jobs: u64) -> Vec<f64> {
    for kind in MIX.map(|(kind, _)| kind).into_iter().chain([Kind::Wide]) {
        soak.submit(kind);
    }
    let reconfigures = (seconds / 120).max(2) as f64;
    let (began, mut memory, mut watchdog) = (Instant::now(), Vec::new(), Watchdog::new());
    for round in 0.. {
        let round_began = Instant::now();
        let due = began.elapsed().as_secs_f64() / seconds as f64;
        if due >= 1.0 && soak.tally.submitted >= jobs {
            break;
        }
        let open = soak.check_and_end_jobs();
        soak.submit_up_to((jobs as f64 * due) as u64);
        soak.disturb(&open);
        if round % 8 == 0 {
            soak.check_backfill();
        }
        if (soak.tally.reconfigures + 1) as f64 <= reconfigures * (due / RECONFIGURING_PART).min(1.0) {
            soak.reconfigure();
        }
        if began.elapsed().as_secs() / 60 > memory.len() as u64 {
            let megabytes = soak.cluster.controller_memory() as f64 / MEGABYTE;
            memory.push(megabytes);
            println!(
                "minute {}: {megabytes:.1} MB, {} open, {:?}",
                memory.len(),
                soak.orders.len(),
                soak.tally
            );
        }
        watchdog.check(soak);
        thread::sleep(ROUND.saturating_sub(round_began.elapsed()));
    }
    memory
}

fn drain(soak: &mut Soak) {
    soak.lift_holds_and_drains();
    let mut watchdog = Watchdog::new();
    while !soak.orders.is_empty() {
        soak.check_and_end_jobs();
        watchdog.check(soak);
        thread::sleep(ROUND / 3);
    }
}

/// Fails the test when no job has run for a long time.
struct Watchdog {
    ran: u64,
    since: Instant,
}

impl Watchdog {
    fn new() -> Watchdog {
        Watchdog { ran: 0, since: Instant::now() }
    }

    fn check(&mut self, soak: &Soak) {
        if soak.tally.ran > self.ran {
            *self = Watchdog { ran: soak.tally.ran, since: Instant::now() };
        }
        let is_stuck = self.since.elapsed() > soak.cluster.patience();
        assert!(!is_stuck, "these never run: {:?}\n{}", soak.orders, soak.cluster.describe());
    }
}

/// Compares the last sixth of the run with the sixth before the middle, when the process has warmed up.
fn check_memory_is_flat(megabytes: &[f64]) {
    let sixth = megabytes.len() / 6;
    let mean = |part: &[f64]| part.iter().sum::<f64>() / part.len() as f64;
    let (warm, last) = (mean(&megabytes[2 * sixth..3 * sixth]), mean(&megabytes[megabytes.len() - sixth..]));
    println!("memory: {warm:.1} MB when warm, {last:.1} MB at the end");
    assert!(last <= warm * 1.1, "slurmctld keeps growing: {megabytes:.1?}");
}

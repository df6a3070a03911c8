//! A made-up log, for trying the replay with no cluster at hand.
//!
//! It has the habits that make real logs hard: users repeat a few kinds of job, submit them in
//! bursts and mostly by day, ask for far more time than they use, and sometimes crash at once.

use std::fmt::Write;

use fastrand::Rng;

pub const PROCS: u32 = 256;
const USERS: usize = 24;
const KINDS_PER_USER: usize = 3;
const LIMIT_MINUTES: [i64; 7] = [10, 30, 60, 120, 240, 480, 1440];
const WIDTHS: [u32; 12] = [1, 1, 2, 4, 4, 8, 8, 16, 16, 32, 64, 128];
const CRASHING_BURSTS: f64 = 0.12;
/// The share of the machine that the jobs need.
const LOAD: f64 = 0.75;
const DAY: f64 = 86_400.0;

struct JobKind {
    procs: u32,
    limit: i64,
    usual_runtime: f64,
}

/// `count` jobs in Standard Workload Format. The same seed gives the same log.
pub fn swf(count: usize, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let kinds: Vec<JobKind> = (0..USERS * KINDS_PER_USER).map(|_| JobKind::draw(&mut random)).collect();
    // Each job's place in the log from 0 to 1, its kind and its runtime.
    let mut jobs: Vec<(f64, usize, i64)> = Vec::new();
    while jobs.len() < count {
        let (place, index, crashes) =
            (random.f64(), random.usize(..kinds.len()), random.f64() < CRASHING_BURSTS);
        let kind = &kinds[index];
        let burst = random.usize(1..=(16 / kind.procs as usize).clamp(1, 8));
        for _ in 0..burst.min(count - jobs.len()) {
            let runtime = if crashes {
                random.i64(2..60)
            } else {
                (kind.usual_runtime * (0.6 + 0.8 * random.f64())) as i64
            };
            jobs.push((place, index, runtime.clamp(1, kind.limit)));
        }
    }
    jobs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let work: f64 =
        jobs.iter().map(|&(_, index, runtime)| f64::from(kinds[index].procs) * runtime as f64).sum();
    let days = work / (LOAD * f64::from(PROCS) * DAY);

    let mut text = format!("; Computer: made up by splan\n; MaxProcs: {PROCS}\n");
    for (number, (place, index, runtime)) in (1..).zip(jobs) {
        let (JobKind { procs, limit, .. }, user) = (&kinds[index], 1 + index / KINDS_PER_USER);
        let (submit, group) = (busier_by_day(place * days), 1 + user % 4);
        let _ = writeln!(
            text,
            "{number} {submit} -1 {runtime} {procs} -1 -1 {procs} {limit} -1 1 {user} {group} -1 -1 -1 -1 -1"
        );
    }
    text
}

impl JobKind {
    fn draw(random: &mut Rng) -> Self {
        let limit = 60 * LIMIT_MINUTES[random.usize(..LIMIT_MINUTES.len())];
        Self {
            procs: WIDTHS[random.usize(..WIDTHS.len())],
            limit,
            usual_runtime: limit as f64 * (0.02 + 0.7 * random.f64().powi(2)),
        }
    }
}

/// Draws an even spread of times, in days, towards each noon, and gives it in seconds.
fn busier_by_day(days: f64) -> i64 {
    let turn = std::f64::consts::TAU;
    (DAY * (days + 0.6 * (turn * days).sin() / turn)) as i64
}

//! 2,000 jobs with the widths and limits of the KTH-SP2 log go through a real slurmctld.
//!
//! They are drawn from that log's distribution. To use the first jobs of the log itself, from the
//! Parallel Workloads Archive, name its file in `KTH_SP2_LOG`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use testbed::{Cluster, JobId, Phase, Random, Start};

use crate::support::fifo;

const JOBS: usize = 2_000;
const NODES: u32 = 100;
const QUEUE_LENGTH: usize = 200;
/// The driver ends jobs in the order of their runtimes, this many between cycles.
const ENDS_PER_STEP: usize = 8;
/// A plan is made a moment before its starts, and allows for `KillWait`.
const SLACK_SECONDS: i64 = 5;

/// The log's jobs per thousand, by the upper bound of each band.
const WIDTHS: [(u32, u32); 13] = [
    (1, 329),
    (2, 134),
    (3, 48),
    (4, 104),
    (7, 73),
    (8, 94),
    (15, 77),
    (16, 48),
    (31, 28),
    (32, 23),
    (63, 20),
    (64, 9),
    (100, 11),
];
const LIMIT_MINUTES: [(u32, u32); 12] = [
    (1, 53),
    (5, 153),
    (10, 86),
    (15, 49),
    (30, 76),
    (60, 77),
    (120, 71),
    (240, 244),
    (480, 39),
    (900, 132),
    (1_800, 8),
    (3_600, 11),
];
const PERCENT_OF_LIMIT_USED: [(u32, u32); 6] =
    [(5, 184), (25, 222), (50, 134), (75, 118), (95, 169), (100, 173)];

#[derive(Clone, Copy)]
struct TraceJob {
    width: u32,
    minutes: u32,
    runtime: u32,
}

fn draw(random: &mut Random, bands: &[(u32, u32)]) -> u32 {
    let upper = random.weighted(bands);
    let lower = bands.iter().map(|&(bound, _)| bound).rfind(|&bound| bound < upper).unwrap_or(0);
    random.range(lower + 1..=upper)
}

fn generated_jobs() -> Vec<TraceJob> {
    let mut random = Random::new(1996);
    let job = |_| {
        let [width, minutes, used] =
            [&WIDTHS[..], &LIMIT_MINUTES, &PERCENT_OF_LIMIT_USED].map(|bands| draw(&mut random, bands));
        TraceJob { width, minutes, runtime: minutes * 60 * used / 100 }
    };
    (0..JOBS).map(job).collect()
}

fn logged_jobs(file: &Path) -> Vec<TraceJob> {
    let unpacked = Command::new("gzip").arg("-dcf").arg(file).output().unwrap();
    assert!(unpacked.status.success(), "cannot read {}", file.display());
    let job = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let positive = |index: usize| fields.get(index)?.parse::<u32>().ok().filter(|&value| value > 0);
        Some(TraceJob {
            width: positive(7).or(positive(4))?,
            minutes: positive(8)?.div_ceil(60),
            runtime: positive(3)?,
        })
    };
    let text = String::from_utf8_lossy(&unpacked.stdout);
    text.lines().filter(|line| !line.starts_with(';')).filter_map(job).take(JOBS).collect()
}

/// Keeps the queue full and ends running jobs, until all have run.
fn drive(cluster: &Cluster, trace: &[TraceJob]) -> BTreeMap<JobId, TraceJob> {
    let mut driver = cluster.driver();
    let mut arrivals = trace.iter();
    let mut submitted = BTreeMap::new();
    let mut running = BTreeSet::new();
    let (mut mark, mut trace_clock, mut ended) = (0, 0, 0);
    while ended < trace.len() {
        let waiting = submitted.len() - running.len() - ended;
        for job in arrivals.by_ref().take(QUEUE_LENGTH - waiting) {
            submitted.insert(driver.submit(&format!("nodes={} minutes={}", job.width, job.minutes)), *job);
        }
        let only_running_left = running.len() + ended == trace.len();
        cluster.wait_until("a cycle leaves a job running", || {
            let log = cluster.log_since(mark);
            mark = log.end();
            running.extend(
                log.starts().iter().map(|start| (trace_clock + submitted[&start.job].runtime, start.job)),
            );
            only_running_left || !(running.is_empty() || log.cycles().is_empty())
        });
        for (end, job) in std::iter::from_fn(|| running.pop_first()).take(ENDS_PER_STEP) {
            driver.end(job);
            (trace_clock, ended) = (end, ended + 1);
        }
    }
    submitted
}

/// When a running job reaches its limit, and how many nodes it holds.
type Holding = (i64, u32);

/// The earliest time at which `width` nodes are sure to be free.
fn promised_start(now: i64, width: u32, mut holdings: Vec<Holding>) -> i64 {
    holdings.sort_unstable();
    let mut busy: u32 = holdings.iter().map(|&(_, nodes)| nodes).sum();
    let mut time = now;
    for (end, nodes) in holdings {
        if busy + width > NODES {
            (time, busy) = (time.max(end), busy - nodes);
        }
    }
    time
}

/// Replays the log, and checks each start against the reservation that the oldest waiting job was
/// due. That is worked out here, not taken from the plugin. Returns how many jobs jumped the queue.
fn check_starts(
    cluster: &Cluster,
    jobs: &BTreeMap<JobId, TraceJob>,
    start_times: &BTreeMap<JobId, i64>,
) -> usize {
    let mut waiting: BTreeSet<_> = jobs.keys().copied().collect();
    let mut running: BTreeMap<JobId, (Holding, Vec<String>)> = BTreeMap::new();
    let mut ended_this_cycle: Vec<Holding> = Vec::new();
    let mut jumps = 0;
    for line in cluster.log().text().lines() {
        let ended = line.split_once("_job_complete: JobId=").and_then(|(_, rest)| rest.strip_suffix(" done"));
        if let Some(job) = ended {
            ended_this_cycle.push(running.remove(&job.parse().unwrap()).expect("it was running").0);
        } else if line.contains("sched/balanced: cycle:") {
            ended_this_cycle.clear();
        } else if let Some(Start { job, nodes, .. }) = Start::parse(line) {
            assert!(waiting.remove(&job), "job {job} started twice");
            assert_eq!(nodes.len(), jobs[&job].width as usize, "{line}");
            assert!(running.values().flat_map(|(_, held)| held).all(|node| !nodes.contains(node)), "{line}");
            let now = start_times[&job];
            let holding = (now + i64::from(jobs[&job].minutes) * 60, jobs[&job].width);
            if let Some(top) = waiting.first().filter(|&&top| top < job) {
                // The snapshot was taken somewhere among this cycle's ends.
                let delays_top = |seen: usize| {
                    let others =
                        || running.values().map(|(held, _)| *held).chain(ended_this_cycle[seen..].to_vec());
                    let before = promised_start(now, jobs[top].width, others().collect());
                    promised_start(now, jobs[top].width, others().chain([holding]).collect())
                        > before + SLACK_SECONDS
                };
                assert!(!(0..=ended_this_cycle.len()).all(delays_top), "this start delays job {top}: {line}");
                jumps += 1;
            }
            running.insert(job, (holding, nodes));
        }
    }
    assert!(waiting.is_empty(), "our plugin never started {waiting:?}");
    jumps
}

#[test]
fn every_job_runs_and_none_starts_against_a_reservation() {
    let trace =
        std::env::var_os("KTH_SP2_LOG").map_or_else(generated_jobs, |file| logged_jobs(file.as_ref()));
    assert_eq!(trace.len(), JOBS);
    let cluster =
        fifo().nodes(&format!("n[1-{NODES}]"), "CPUs=1").emulated().set("MinJobAge", "3600").start();
    let jobs = drive(&cluster, &trace);

    let records = cluster.driver().jobs();
    assert_eq!(records.iter().filter(|job| job.phase == Phase::Ended).count(), JOBS);
    let jumps = check_starts(&cluster, &jobs, &records.iter().map(|job| (job.id, job.start)).collect());
    assert!(jumps > JOBS / 10, "only {jumps} jobs were backfilled");
}

//! How soon and how fast jobs are accepted and started.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Config, JobId, Phase, Random};

use crate::Run;
use crate::rig::{RESERVATIONS, Rig, Side, both};
use crate::table::{Row, median};
use crate::workload::{MEMORY, Request, Workload};

/// Less than any job of the workload needs.
const GAP_MEGABYTES: u32 = 100;

/// Whether the job starts within that time. Asks more often than the test bed's own waits do, since
/// the wait is what is measured.
fn starts_within(rig: &mut Rig, job: JobId, patience: Duration) -> bool {
    let (began, mut pokes) = (Instant::now(), 0);
    while rig.driver.phase(job) == Phase::Pending {
        if began.elapsed() > patience {
            return false;
        }
        // The peer overlooks what changes during its cycle, until something else changes.
        if began.elapsed().as_secs() > pokes {
            rig.poke();
            pokes += 1;
        }
        sleep((began.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
    true
}

fn wait_for_start(rig: &mut Rig, job: JobId) {
    let started = starts_within(rig, job, Duration::from_secs(900));
    assert!(started, "job {job} did not start\n{}", rig.cluster.describe());
}

/// A loaded cluster whose last node has a gap that only [`start_delays`]' jobs fit.
pub fn rig_with_gap(workload: &Workload, configure: impl FnOnce(Config) -> Config) -> Rig {
    let mut rig = Rig::filled(workload, configure);
    let (node, memory) = (workload.size.nodes(), MEMORY - GAP_MEGABYTES);
    let filler = rig.driver.allocate(&format!("nodelist=n{node} tasks=32 mem={memory} minutes=1440"));
    wait_for_start(&mut rig, filler);
    rig.enqueue(&workload.pending);
    rig.settle();
    rig
}

/// The median times to the start of a job at the back of the queue: from its submission, and from
/// the end of the job in its way.
pub fn start_delays(rig: &mut Rig) -> [Duration; 2] {
    let request = format!("nodelist=n{} mem={GAP_MEGABYTES} minutes=2", rig.size.nodes());
    let mut random = Random::new(5);
    // Each event should meet the scheduler at a different point of its period.
    let mut pause = || sleep(Duration::from_millis(random.range(500..=1_500).into()));
    let (mut after_submission, mut after_end) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        pause();
        let submitted = Instant::now();
        let first = rig.driver.submit(&request);
        wait_for_start(rig, first);
        after_submission.push(submitted.elapsed());

        let second = rig.driver.submit(&request);
        pause();
        let ended = Instant::now();
        rig.driver.end(first);
        wait_for_start(rig, second);
        after_end.push(ended.elapsed());
        rig.driver.end(second);
    }
    [median(&after_submission), median(&after_end)]
}

pub fn latency(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| {
        start_delays(&mut rig_with_gap(&workload, |config| side.eager(config, run, Some(RESERVATIONS))))
    });
    vec![
        Row::times("From submission to start, at the back", ours[0], peer[0]).wanted_gain(10.0),
        Row::times("From a job's end to start, at the back", ours[1], peer[1]).wanted_gain(10.0),
    ]
}

fn start_rate(run: Run, configure: impl FnOnce(Config) -> Config) -> f64 {
    let mut random = Random::new(6);
    let mut workload = Workload { running: Vec::new(), ..Workload::standard(run.size) };
    for job in &mut workload.pending {
        *job = Request { nodes: 1, cores: random.pick(&[1, 2, 4, 8]), ..job.clone() };
    }
    let mut rig = Rig::filled(&workload, configure);
    rig.set_partitions("DOWN");
    let jobs: Vec<_> = workload.pending.iter().map(|job| rig.driver.submit(&job.options())).collect();
    let began = Instant::now();
    rig.set_partitions("UP");
    rig.poke();
    starts_within(&mut rig, jobs[jobs.len() - 1], run.window);
    rig.cluster.sdiag().jobs_started as f64 / began.elapsed().as_secs_f64()
}

pub fn burst(run: Run) -> Vec<Row> {
    const UNLEASHED: &str =
        "default_queue_depth=1000000,sched_min_interval=0,batch_sched_delay=0,sched_interval=1";
    let [ours, backfill] = both(|side| {
        start_rate(run, |config| side.eager(config, run, Some(RESERVATIONS)).main_scheduler_off())
    });
    let main = start_rate(run, |config| {
        Side::Peer
            .tune(config, run, Some(RESERVATIONS))
            .add("SchedulerParameters", &format!("defer_batch,{UNLEASHED}"))
    });
    let faster = if main > backfill { "main scheduler" } else { "backfill" };
    vec![
        Row::rates(&format!("Starts on an empty cluster (peer: {faster})"), ours, main.max(backfill))
            .wanted_gain(2.0),
    ]
}

/// One client submits to a full cluster while the schedulers run. Two windows, by default, take in a
/// cycle of the peer's. Its first has filled the gaps, since Slurm tests a new job faster beside idle nodes.
pub fn submission(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| {
        let mut rig = Rig::filled(&workload, |config| side.tune(config, run, Some(RESERVATIONS)));
        rig.enqueue(&workload.pending[..workload.pending.len() / 10]);
        rig.settle();
        let mut jobs = workload.pending.iter().cycle();
        [(); 2].map(|()| {
            let began = Instant::now();
            let in_time = jobs.by_ref().take_while(|_| began.elapsed() < run.window);
            in_time.map(|job| rig.driver.submit(&job.options())).count() as f64 / run.window.as_secs_f64()
        })
    });
    let mean = |[first, second]: [f64; 2]| first.midpoint(second);
    vec![
        Row::rates("Submissions", mean(ours), mean(peer)).wanted_gain(1.0),
        Row::rates("Submissions in the first window, while the peer sleeps", ours[0], peer[0]),
    ]
}

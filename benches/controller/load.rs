//! What the scheduler costs the rest of slurmctld: waits for its locks, processor time and memory.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::{Driver, JobId, Phase, Random};

use crate::Run;
use crate::rig::{RESERVATIONS, Rig, Side, both};
use crate::starts::{rig_with_gap, start_delays};
use crate::table::{Row, percent, percentile, time};
use crate::workload::{Request, Size, Workload};

/// Ten arrivals and ten ends a second.
const STEADY_PAUSE: Duration = Duration::from_millis(100);

fn running_jobs(driver: &mut Driver) -> Vec<JobId> {
    driver.jobs().iter().filter(|job| job.phase == Phase::Running).map(|job| job.id).collect()
}

/// Submits one job and ends another, over and over, and returns the number of these events.
fn churn(driver: &mut Driver, size: Size, window: Duration, pause: Duration) -> u32 {
    let mut random = Random::new(7);
    let mut running = running_jobs(driver);
    let (began, mut events) = (Instant::now(), 0);
    while began.elapsed() < window {
        let arrival = driver.submit(&Request::pending(&mut random, size.nodes()).options());
        if running.is_empty() {
            running = running_jobs(driver);
        }
        // With nothing running the arrival itself goes, so that the queue keeps its length.
        let leaver = match running.len() as u32 {
            0 => arrival,
            count => running.swap_remove(random.range(0..=count - 1) as usize),
        };
        driver.end(leaver);
        events += 2;
        sleep(pause);
    }
    events
}

/// The times that `squeue -j` takes under steady churn.
pub fn query_times(rig: &mut Rig, run: Run) -> Vec<Duration> {
    let watched = rig.driver.submit("priority=0");
    let mut churner = rig.cluster.driver();
    thread::scope(|scope| {
        let churning = scope.spawn(|| churn(&mut churner, run.size, run.window, STEADY_PAUSE));
        let mut times = Vec::new();
        // The churn begins by listing every job, which is no part of the measure.
        sleep(run.window / 10);
        while !churning.is_finished() {
            rig.driver.phase(watched);
            times.push(rig.driver.last_latency());
            sleep(Duration::from_millis(20));
        }
        times
    })
}

/// The shares of one core that are used when nothing changes.
pub struct Idle {
    slurmctld: f64,
    /// The part of that which the side's plugins use in their own threads.
    plugins: f64,
}

impl Idle {
    pub fn measure(rig: &Rig, side: Side, run: Run) -> Idle {
        let threads = if side == Side::Ours { "bal-" } else { "bckfl" };
        let used = || [rig.cluster.controller_cpu_time(), rig.cluster.controller_thread_time(threads)];
        // Long enough for the last changes to be saved.
        sleep(Duration::from_secs(6));
        let before = used();
        sleep(run.window);
        let after = used();
        let [slurmctld, plugins] = [0, 1].map(|at| (after[at] - before[at]).div_duration_f64(run.window));
        Idle { slurmctld, plugins }
    }

    pub fn rows(ours: &Idle, peer: &Idle) -> [Row; 2] {
        [
            Row::new(
                "slurmctld's CPU when nothing changes",
                percent(ours.slurmctld),
                percent(peer.slurmctld),
            ),
            Row::new("Of that, in the plugins' threads", percent(ours.plugins), percent(peer.plugins))
                .target("1%", ours.plugins < 0.01),
        ]
    }
}

pub fn idle(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| Idle::measure(&Rig::settled(&workload, side, run), side, run));
    Idle::rows(&ours, &peer).into()
}

pub fn storm(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let mut cycles = Vec::new();
    let [ours, peer] = both(|side| {
        let mut rig = Rig::settled(&workload, side, run);
        let mark = rig.cluster.log().end();
        let events = churn(&mut rig.driver, run.size, run.window, Duration::ZERO);
        cycles.extend(rig.cluster.log_since(mark).cycles());
        f64::from(events)
    });
    let seconds = run.window.as_secs_f64();
    let batch = ours / cycles.len() as f64;
    // Planning holds no lock, so the share of the lock time is smaller still.
    let busy = cycles.iter().map(|cycle| cycle.duration).sum::<Duration>().div_duration_f64(run.window);
    vec![
        Row::rates("Events accepted in a storm", ours / seconds, peer / seconds),
        Row::new("Events per cycle in a storm", format!("{batch:.1}"), "").target("over 1", batch > 1.0),
        Row::new("Time spent in cycles in a storm", percent(busy), "").target("under 50%", busy < 0.5),
    ]
}

/// Slurm forgets ended jobs once a minute, so the first half of the run is left for memory to level off.
pub fn leak(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let mut rig = Rig::filled(&workload, |config| {
        // Otherwise each of glibc's arenas in turn keeps the buffer of one of our listings of all jobs.
        let config = config.controller_env("MALLOC_MMAP_THRESHOLD_", "131072");
        Side::Ours.eager(config, run, Some(RESERVATIONS)).set("MinJobAge", "2")
    });
    rig.enqueue(&workload.pending);
    let [halfway, end] = [(); 2].map(|()| {
        churn(&mut rig.driver, run.size, run.window * 5, STEADY_PAUSE / 5);
        rig.cluster.controller_memory() as f64
    });
    let growth = end / halfway - 1.0;
    vec![
        Row::new("Growth of memory in the second half of a run", percent(growth), "")
            .target("under 5%", growth < 0.05),
    ]
}

/// Our plugins under each way of running Slurm's main scheduler. No peer takes part.
pub fn main_scheduler(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let choices = [
        ("on", ""),
        ("off", "sched_interval=-1"),
        ("off, defer", "sched_interval=-1,defer"),
        ("rare, defer", "sched_interval=1000000,sched_min_interval=2000000000,defer"),
    ];
    let mut rows = Vec::new();
    for (name, parameters) in choices {
        let mut rig = rig_with_gap(&workload, |config| {
            Side::Ours.tune(config, run, Some(RESERVATIONS)).set("SchedulerParameters", parameters)
        });
        let idle = Idle::measure(&rig, Side::Ours, run).slurmctld;
        let [after_submission, after_end] = start_delays(&mut rig);
        let times = query_times(&mut rig, run);
        let figures = [
            ("idle CPU", percent(idle)),
            ("submission to start", time(after_submission)),
            ("end to start", time(after_end)),
            ("p99 of squeue -j", time(percentile(&times, 99))),
            ("longest squeue -j", time(percentile(&times, 100))),
        ];
        rows.extend(
            figures.map(|(what, figure)| Row::new(&format!("Main scheduler {name}: {what}"), figure, "")),
        );
    }
    rows
}

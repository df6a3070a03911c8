//! Plays a busy stretch of a job log to a real slurmctld on a faster clock, under stock Slurm and
//! under `profile=balanced`, and compares the waits with those that the replay predicts.
//!
//! Each processor is one emulated node. Nothing runs there: this program submits each job at its
//! time, watches for its start, and ends it once its runtime is over. After each event it
//! gives the scheduler a moment, and then sets the controller's clock forward to the next. A clock
//! that only ran fast would turn each hiccup of this machine into minutes of waiting.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::{self, File};
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::{Parser, ValueEnum};
use jiff::tz::TimeZone;
use slurm_balanced::replay::log::{Limit, Log, LoggedJob};
use slurm_balanced::replay::measures::{Measures, Run};
use slurm_balanced::replay::{Changes, Machine, Workload, replay};
use slurm_balanced::settings::Settings;
use testbed::{Config, Driver, Phase, Plugins};

/// A stretch is busy if its jobs need this many times what the machine can deliver while they arrive.
const BUSY: f64 = 1.2;
/// The scheduler has this long to react to an event, by its own clock.
const REACTION_SECONDS: i64 = 5;
/// The clock leaps no further, so that a start that comes of ageing alone is seen soon.
const LONGEST_LEAP: i64 = 600;
/// The log's users are numbered from here.
const FIRST_UID: u32 = 20_000;

#[derive(Parser)]
struct Args {
    /// An SWF log, plain or gzipped
    log: PathBuf,
    /// How many jobs to play
    #[arg(long, default_value_t = 1000)]
    jobs: usize,
    /// The position of the first job [default: that of the shortest busy stretch]
    #[arg(long)]
    from: Option<usize>,
    /// How many times as fast the controller's clock runs between leaps
    #[arg(long, default_value_t = 100)]
    speed: u32,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "default,tuned,balanced")]
    only: Vec<Contender>,
    /// Our settings
    #[arg(long, default_value = "profile=balanced")]
    params: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Contender {
    Default,
    Tuned,
    Balanced,
}

impl Contender {
    fn configure(self, config: Config, params: &str) -> Config {
        // Slurm's budgets for thinking are read off the fast clock, so they are lifted. Its sleeps
        // miss the leaps, so backfill is made to run after every event.
        let stock = config
            .clone()
            .plugins(Plugins::Stock)
            .add("SchedulerParameters", "bf_interval=1,bf_max_time=3600,bf_yield_interval=10000000");
        match self {
            Self::Default => stock,
            Self::Tuned => stock
                .add(
                    "SchedulerParameters",
                    "bf_continue,bf_max_job_test=1000000,bf_window=2880,bf_job_part_count_reserve=1",
                )
                .set("PriorityWeightAge", "10000")
                .set("PriorityMaxAge", "3-0")
                .set("PriorityWeightJobSize", "100000")
                .set("PriorityFlags", "SMALL_RELATIVE_TO_TIME"),
            Self::Balanced => config.params(params),
        }
    }
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut log = Log::read(File::open(&args.log).context("cannot read the log")?, &TimeZone::UTC)?;
    let procs = log.procs.context("the log has no MaxProcs header")?;
    log.jobs.retain(|job| job.cpus <= procs);
    for job in &mut log.jobs {
        if let Limit::Seconds(limit) = &mut job.limit {
            job.runtime = job.runtime.min(*limit);
            *limit = (*limit + 59) / 60 * 60;
        }
    }
    let from = args
        .from
        .or_else(|| shortest_busy_stretch(&log.jobs, args.jobs, procs))
        .context("no stretch is busy enough; give --from")?;
    log.jobs = log.jobs.get(from..from + args.jobs).context("the log has too few jobs")?.to_vec();
    let ids = format!("jobs {} to {}", log.jobs[0].id, log.jobs[args.jobs - 1].id);
    println!("{ids} on {procs} processors");
    println!(
        "{:<28}{:>10}{:>16}{:>16}{:>18}",
        "", "slowdown", "mean wait, min", "wide wait, min", "longest wait, h"
    );

    let on_nodes = Workload::new(log.clone(), Machine::uniform(procs, 1), &Changes::default());
    let on_pool = Workload::new(log, Machine::pool(procs), &Changes::default());
    for (label, workload, params) in [
        ("replay, fifo, pool", &on_pool, "profile=fifo"),
        ("replay, balanced, pool", &on_pool, &*args.params),
        ("replay, balanced, nodes", &on_nodes, &*args.params),
    ] {
        print_row(label, &replay(workload, &Settings::parse(params)?).runs, procs);
    }
    for &contender in &args.only {
        let (runs, lag) = play(&on_nodes, contender, &args)?;
        print_row(&format!("live, {contender:?}").to_lowercase(), &runs, procs);
        println!("    submissions and ends were {lag:.1} s late on average, by the controller's clock");
    }
    Ok(())
}

fn shortest_busy_stretch(jobs: &[LoggedJob], count: usize, procs: u32) -> Option<usize> {
    let span = |stretch: &[LoggedJob]| stretch[count - 1].eligible - stretch[0].eligible;
    let work =
        |stretch: &[LoggedJob]| stretch.iter().map(|job| job.runtime * i64::from(job.cpus)).sum::<i64>();
    let stretches = jobs.windows(count).enumerate().step_by(count);
    let busy = stretches
        .filter(|(_, stretch)| work(stretch) as f64 >= BUSY * (span(stretch) * i64::from(procs)) as f64);
    busy.min_by_key(|(_, stretch)| span(stretch)).map(|(from, _)| from)
}

fn print_row(label: &str, runs: &[Run], procs: u32) {
    let Measures { all, wide, .. } = Measures::of(runs, procs.into()).expect("the stretch has jobs");
    let wide_wait = wide.map_or(f64::NAN, |wide| wide.mean_wait_seconds / 60.0);
    let (mean_wait, longest) = (all.mean_wait_seconds / 60.0, all.longest_wait_seconds as f64 / 3600.0);
    println!("{label:<28}{:>10.2}{mean_wait:>16.1}{wide_wait:>16.1}{longest:>18.1}", all.slowdown);
}

/// The controller's clock, followed without asking it.
struct Clock {
    origin: Instant,
    speed: f64,
    at_origin: i64,
    /// Where libfaketime reads the offset, and the sum of the leaps so far.
    file: PathBuf,
    leapt: i64,
}

impl Clock {
    /// A job's start is stamped before the reply comes, so the latest of several guesses is the best.
    fn set_by(driver: &mut Driver, speed: u32, file: PathBuf) -> Self {
        let mut clock = Self { origin: Instant::now(), speed: speed.into(), at_origin: 0, file, leapt: 0 };
        let guesses = (0..20).map(|_| {
            let probe = driver.allocate("minutes=1");
            let replied = clock.now();
            driver.end(probe);
            driver.jobs().iter().find(|job| job.id == probe).map_or(0, |job| job.start - replied)
        });
        clock.at_origin = guesses.max().unwrap_or(0);
        clock
    }

    fn now(&self) -> i64 {
        self.at_origin + self.leapt + (self.origin.elapsed().as_secs_f64() * self.speed) as i64
    }

    fn leap(&mut self, seconds: i64) -> std::io::Result<()> {
        self.leapt += seconds.max(0);
        let draft = self.file.with_extension("new");
        fs::write(&draft, format!("+{} x{}", self.leapt, self.speed))?;
        fs::rename(draft, &self.file)
    }
}

fn emulation(procs: u64, speed: u32) -> Config {
    Config::new()
        .emulated()
        .multi_user()
        .nodes(&format!("n[1-{procs}]"), "CPUs=1")
        .fake_time(&format!("+0 x{speed}"))
        // With these, Slurm would give up on the emulated nodes after 18 hours.
        .set("ResumeProgram", "")
        .set("SuspendProgram", "")
        .set("SuspendTime", "")
        // Time-outs run on the fast clock too.
        .set("MessageTimeout", "30000")
        .set("AuthInfo", "socket={dir}/munge.socket,ttl=3600")
        .set("MinJobAge", "1800")
        .set("SlurmctldDebug", "info")
        .add("SchedulerParameters", "max_sched_time=3600,batch_sched_delay=0")
}

/// Each job's run, and by how many seconds this program was late on average.
fn play(workload: &Workload, contender: Contender, args: &Args) -> anyhow::Result<(Vec<Run>, f64)> {
    let jobs = &workload.jobs;
    let cluster = contender.configure(emulation(workload.machine.procs(), args.speed), &args.params).start();
    let mut driver = cluster.driver();
    let mut clock = Clock::set_by(&mut driver, args.speed, cluster.path("clock"));
    let shift = clock.now() - jobs[0].logged.eligible;
    let give_up_at =
        jobs[jobs.len() - 1].logged.eligible + jobs.iter().map(|job| job.limit).max().unwrap_or(0) * 20;

    let mut runs = vec![None; jobs.len()];
    let (mut pending, mut ends) = (HashMap::new(), BinaryHeap::new());
    let (mut submitted, mut lateness, mut may_leap) = (0, 0, false);
    while submitted < jobs.len() || !pending.is_empty() {
        let now = clock.now() - shift;
        ensure!(now < give_up_at, "{} jobs never started:\n{}", pending.len(), cluster.log().tail(20));
        let next_end = ends.peek().map_or(i64::MAX, |&Reverse((end, _))| end);
        let next_arrival = jobs.get(submitted).map_or(i64::MAX, |job| job.logged.eligible);
        if next_end.min(next_arrival) <= now {
            may_leap = false;
            lateness += now - next_end.min(next_arrival);
            if next_arrival < next_end {
                let job = &jobs[submitted];
                let (uid, tasks, minutes) = (FIRST_UID + job.logged.user.0, job.logged.cpus, job.limit / 60);
                pending.insert(
                    driver.submit(&format!("uid={uid} gid={uid} tasks={tasks} minutes={minutes}")),
                    submitted,
                );
                submitted += 1;
            } else if let Some(Reverse((_, id))) = ends.pop() {
                driver.end(id);
            }
        } else if may_leap || pending.is_empty() {
            clock.leap((next_end.min(next_arrival) - now).min(LONGEST_LEAP))?;
            may_leap = false;
        } else {
            sleep(Duration::from_secs_f64(REACTION_SECONDS as f64 / clock.speed));
            for started in driver.jobs().into_iter().filter(|job| job.phase == Phase::Running) {
                if let Some(index) = pending.remove(&started.id) {
                    let run = jobs[index].run_from(started.start - shift);
                    ends.push(Reverse((run.end, started.id)));
                    runs[index] = Some(run);
                }
            }
            may_leap = true;
        }
    }
    Ok((runs.into_iter().flatten().collect(), lateness as f64 / (2 * jobs.len() - ends.len()) as f64))
}

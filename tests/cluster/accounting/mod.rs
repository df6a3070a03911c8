//! What needs slurmdbd. Most scenarios run under Slurm's own plugins too, and must come out the same.

mod federation;
mod limits;
mod preemption;
mod priorities;
mod reserving;
mod shares;
mod usage;

use std::collections::BTreeMap;
use std::{fs, panic, thread};

use testbed::{Cluster, Config, JobId, this_user};

use crate::drop_in::stock;
use crate::support::{fifo, settle};

const HOUR: i64 = 3600;

/// Named figures of one cluster at one moment.
type Figures = BTreeMap<String, f64>;

/// Enforces limits. The user who runs the tests has the account `open`, and may use any QOS.
fn enforcing(config: Config) -> Config {
    let config = config.set("AccountingStorageEnforce", "associations,limits");
    with_account(config, "open", "")
}

fn with_account(config: Config, name: &str, attributes: &str) -> Config {
    config
        .sacctmgr(&format!("add account {name} {attributes}"))
        .sacctmgr(&format!("add user {} Account={name}", this_user().name))
}

/// One real node, since jobs on emulated ones are not charged while they run, and a clock to move.
fn charging() -> Config {
    let config = fifo().params("profile=fifo,interval=1").nodes("n1", "CPUs=32");
    enforcing(config).fake_time("+0").set("SlurmdTimeout", "0")
}

fn is_stock(cluster: &Cluster) -> bool {
    cluster.config().is_stock()
}

/// Runs a scenario under Slurm's plugins and under ours, and returns the results in that order.
fn on_both<T: Send>(config: Config, scenario: impl Fn(&mut Cluster) -> T + Sync) -> [T; 2] {
    let run = |config: Config| {
        let mut cluster = config.start();
        let result = scenario(&mut cluster);
        let log = cluster.log();
        assert_eq!(log.starts().is_empty(), is_stock(&cluster), "our plugin starts jobs on its side only");
        assert!(is_stock(&cluster) || !log.contains("underflow"), "{:?}", log.lines_with("underflow"));
        result
    };
    thread::scope(|scope| {
        let sides = [stock(&config), config].map(|config| scope.spawn(|| run(config)));
        sides.map(|side| side.join().unwrap_or_else(|failure| panic::resume_unwind(failure)))
    })
}

/// Whether the job runs once the schedulers have had their say. No limit may hold it.
fn gets_to_run(cluster: &Cluster, job: JobId) -> bool {
    if !is_stock(cluster) {
        settle(cluster);
    }
    // The first cycle to end may have begun earlier, and none begins unless a job has changed.
    for round in (0..2).filter(|_| is_stock(cluster)) {
        let cycles = cluster.sdiag().backfill_cycles;
        cluster.scontrol(&format!("update JobId={job} Comment={round}"));
        cluster.wait_until("backfill has run", || {
            cluster.job(job).is_running() || cluster.sdiag().backfill_cycles > cycles
        });
    }
    cluster.job(job).is_running()
}

/// Waits until the job is pending for a reason other than its turn, and returns that.
#[track_caller]
fn obstacle(cluster: &Cluster, job: JobId) -> String {
    let is_named = |reason: &str| !["None", "Priority", "Resources"].contains(&reason);
    let job = cluster.wait_job(job, "meets an obstacle", |job| job.is_running() || is_named(job.reason()));
    assert!(job.is_pending(), "{job:?} should be held back");
    job.reason().into()
}

/// Waits until the priority plugin has decayed and charged usage up to `time` or later.
fn wait_charged(cluster: &Cluster, time: i64) {
    let last_period = || {
        let bytes = fs::read(cluster.state_dir().join("priority_last_decay_ran")).ok()?;
        bytes.first_chunk().copied().map(i64::from_be_bytes)
    };
    cluster.wait_until("usage has been charged", || last_period() >= Some(time));
}

/// Moves the clock to that many hours ahead, and waits for the usage of the time skipped.
fn skip_to(cluster: &mut Cluster, hours: i64) {
    cluster.set_fake_time(&format!("+{}", hours * HOUR));
    // A period may close between the jump and our look at the clock.
    let time = cluster.now() - HOUR / 2;
    if is_stock(cluster) {
        // It sleeps through a jump of the clock, but closes a period when it is loaded.
        cluster.reconfigure(|config| config);
    }
    wait_charged(cluster, time);
}

/// Reconfigures, and waits for the period that the priority plugin closes when it is loaded.
fn reload(cluster: &mut Cluster, change: impl FnOnce(Config) -> Config) {
    // Times are whole seconds, so an earlier period must not share this one's.
    let before = cluster.now();
    cluster.wait_until("a second has passed", || cluster.now() > before);
    cluster.reconfigure(change);
    wait_charged(cluster, before + 1);
}

/// Two clusters are some seconds apart after hours, so figures may differ by half a percent and `slack`.
#[track_caller]
fn assert_agree(moment: &str, stock: &Figures, ours: &Figures, slack: f64) {
    assert!(stock.keys().eq(ours.keys()), "{moment}:\n{stock:?}\n{ours:?}");
    let differ =
        |(_, (a, b)): &(&String, (&f64, &f64))| a != b && (*a - *b).abs() > a.min(**b) / 200.0 + slack;
    let differences: Vec<_> = stock.keys().zip(stock.values().zip(ours.values())).filter(differ).collect();
    assert!(differences.is_empty(), "{moment}, stock and ours: {differences:?}");
}

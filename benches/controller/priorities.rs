//! priority/balanced against priority/multifactor, with no scheduler running beside either.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Cluster, Config, Plugins, this_user};

use crate::Run;
use crate::rig::{Rig, Side, both};
use crate::table::{Row, median};
use crate::workload::Workload;

const PERIOD: Duration = Duration::from_secs(60);
/// Our default `interval`.
const TICK: Duration = Duration::from_secs(10);
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// Both sides weigh age, size and fair share.
fn configure(side: Side, config: Config) -> Config {
    let config = config
        .sacctmgr("add account science")
        .sacctmgr(&format!("add user {} account=science", this_user().name))
        .main_scheduler_off()
        .add("SchedulerParameters", "bf_interval=-1")
        .set("PriorityCalcPeriod", "1");
    match side {
        Side::Ours => {
            config.plugins(Plugins::OurPriority).params("history=1,queuetime=10,fairshare=1,fstree=1000")
        }
        Side::Peer => {
            ["Age", "JobSize", "FairShare"].iter().fold(config.plugins(Plugins::Stock), |config, factor| {
                config.set(&format!("PriorityWeight{factor}"), "1000")
            })
        }
    }
}

/// The processor time of the side's own thread for its heaviest pass in one `PriorityCalcPeriod`: the
/// one that charges and decays usage, computes fair share and refreshes every priority.
fn refresh_time(cluster: &Cluster, side: Side) -> Duration {
    let name = if side == Side::Ours { "bal-keeper\n" } else { "decay\n" };
    let threads =
        fs::read_dir(format!("/proc/{}/task", cluster.controller_pid())).expect("slurmctld's threads");
    let is_named =
        |thread: &fs::DirEntry| fs::read_to_string(thread.path().join("comm")).is_ok_and(|own| own == name);
    let thread = threads.flatten().find(is_named).expect("the plugin's thread").path();
    let sample = |_| {
        sleep(SAMPLE_EVERY);
        let figures = fs::read_to_string(thread.join("schedstat")).expect("the thread's statistics");
        Duration::from_nanos(
            figures.split(' ').next().and_then(|nanos| nanos.parse().ok()).expect("its time"),
        )
    };
    let used: Vec<_> = (0..(PERIOD + 2 * TICK).div_duration_f64(SAMPLE_EVERY) as u32).map(sample).collect();
    // A pass may straddle a sample.
    used.windows(3).map(|used| used[2] - used[0]).max().expect("there are samples")
}

fn sprio_time(cluster: &Cluster, jobs: usize) -> Duration {
    median(&[(); 15].map(|()| {
        let began = Instant::now();
        let listing = cluster.run("sprio", "--noheader --long");
        assert_eq!(listing.lines().count(), jobs, "sprio lists every job");
        began.elapsed()
    }))
}

pub fn refresh(run: Run) -> Vec<Row> {
    let workload = Workload { running: Vec::new(), ..Workload::standard(run.size) };
    let jobs = workload.pending.len();
    let [ours, peer] = both(|side| {
        let mut rig = Rig::filled(&workload, |config| configure(side, config));
        rig.enqueue(&workload.pending);
        (refresh_time(&rig.cluster, side), sprio_time(&rig.cluster, jobs))
    });
    vec![
        Row::times("Priority refresh", ours.0, peer.0).wanted_gain(2.0),
        Row::times("sprio", ours.1, peer.1).wanted_gain(1.0),
    ]
}

//! priority/balanced against priority/multifactor, with no scheduler running beside either.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Cluster, Config, Plugins, this_user};

use crate::Run;
use crate::rig::{Rig, Side, both};
use crate::table::{Row, median};
use crate::workload::Workload;

const LONGEST_PASS: Duration = Duration::from_millis(150);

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

/// The processor time of the side's own thread for a pass that closes a `PriorityCalcPeriod`: it charges
/// and decays usage, computes fair share and refreshes every priority. Both sides then write this file.
fn refresh_time(cluster: &Cluster, side: Side) -> Duration {
    let used = || cluster.controller_thread_time(if side == Side::Ours { "bal-keeper" } else { "decay" });
    let closed_at = || fs::read(cluster.state_dir().join("priority_last_decay_ran")).ok();
    median(&[(); 3].map(|()| {
        let (last, mut samples) = (closed_at(), vec![used()]);
        cluster.wait_until("a period is closed", || {
            samples.push(used());
            sleep(LONGEST_PASS);
            closed_at() != last
        });
        sleep(LONGEST_PASS);
        // The pass may have begun before the last sample.
        used() - samples[samples.len() - 2]
    }))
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

//! priority/balanced against priority/multifactor, with no scheduler running beside either.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Cluster, Config, Plugins, Record, this_user};

use crate::Run;
use crate::rig::{Rig, Side, both};
use crate::table::{Row, median};
use crate::workload::Workload;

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

fn our_refresh(cluster: &Cluster, jobs: usize) -> Duration {
    let mark = cluster.log().end();
    cluster.wait_for("the priorities are refreshed", || {
        let log = cluster.log_since(mark);
        let mut refreshes = log.lines_with("priority/balanced: refresh:").into_iter().map(Record::parse);
        let whole = refreshes.find(|refresh| refresh.number::<usize>("jobs") >= jobs)?;
        Some(Duration::from_micros(whole.number("usec")))
    })
}

/// Multifactor logs no time, so this is the processor time of one pass of its thread.
fn peer_refresh(cluster: &Cluster) -> Duration {
    let threads =
        fs::read_dir(format!("/proc/{}/task", cluster.controller_pid())).expect("slurmctld's threads");
    let is_decay = |thread: &fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "decay\n")
    };
    let thread = threads.flatten().find(is_decay).expect("multifactor's thread").path();
    let used = || {
        let figures = fs::read_to_string(thread.join("schedstat")).expect("the thread's statistics");
        Duration::from_nanos(
            figures.split(' ').next().and_then(|nanos| nanos.parse().ok()).expect("its time"),
        )
    };
    let at_rest = || {
        cluster.wait_for("multifactor rests", || {
            let before = used();
            sleep(Duration::from_secs(1));
            (used() == before).then_some(before)
        })
    };
    let before = at_rest();
    cluster.wait_until("multifactor wakes", || used() > before);
    at_rest() - before
}

fn sprio_time(cluster: &Cluster, jobs: usize) -> Duration {
    median(&[(); 5].map(|()| {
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
        let refresh =
            if side == Side::Ours { our_refresh(&rig.cluster, jobs) } else { peer_refresh(&rig.cluster) };
        (refresh, sprio_time(&rig.cluster, jobs))
    });
    vec![
        Row::times("Priority refresh", ours.0, peer.0).wanted_gain(2.0),
        Row::times("sprio", ours.1, peer.1).wanted_gain(1.0),
    ]
}

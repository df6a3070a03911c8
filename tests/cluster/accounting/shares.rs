//! What sshare shows, and what follows from it: the `fstree` factor and a QOS's usage threshold.

use testbed::{Cluster, Config, other_users, this_user};

use super::{
    Figures, assert_agree, charging, is_stock, obstacle, on_both, reload, skip_to, wait_charged, with_account,
};
use crate::support::priority;

const FSTREE_WEIGHT: f64 = 100_000.0;

/// Three levels, with shares of 0, shares taken from the parent, and ties.
fn config() -> Config {
    let [a, b, c, d, ..] = other_users().each_ref().map(|user| &user.name);
    let config = charging()
        .params(&format!("res=0,fairshare=1,fstree={FSTREE_WEIGHT},interval=1"))
        .set("PriorityWeightFairshare", "1")
        .sacctmgr("add qos picky UsageThreshold=0.3 Flags=EnforceUsageThreshold")
        .sacctmgr("add account science Fairshare=6");
    let accounts = [
        ("physics", "Parent=science Fairshare=3"),
        ("chemistry", "Parent=science Fairshare=1"),
        ("guests", "Parent=science Fairshare=parent"),
        ("arts", "Fairshare=20"),
        ("unfunded", "Fairshare=0"),
    ];
    accounts
        .iter()
        .fold(config, |config, (name, attributes)| with_account(config, name, attributes))
        .sacctmgr("add account idle,dormant Fairshare=2")
        .sacctmgr(&format!("add user {a},{b} Account=physics Fairshare=2"))
        .sacctmgr(&format!("add user {c} Account=chemistry Fairshare=parent"))
        .sacctmgr(&format!("add user {d} Account=idle,dormant"))
}

/// Under names such as `physics/USER FairShare`.
fn sshare(cluster: &Cluster) -> Figures {
    let mut figures = Figures::new();
    for row in cluster.table("sshare", "--all --long --parsable2") {
        for column in ["NormShares", "RawUsage", "NormUsage", "EffectvUsage", "FairShare", "LevelFS"] {
            let name = format!("{}/{} {column}", row.get("Account"), row.get("User"));
            figures.extend(row.find(column).and_then(|text| text.parse().ok()).map(|value| (name, value)));
        }
    }
    figures
}

/// `open` has used far more than its share, and `arts` far less.
fn check_threshold(cluster: &Cluster) {
    let [heavy, light] =
        ["open", "arts"].map(|account| cluster.sbatch(&format!("-A{account} -t10 --qos=picky")));
    cluster.wait_running(light);
    assert_eq!(obstacle(cluster, heavy), "QOSUsageThreshold");
    cluster.run("scancel", &format!("{heavy} {light}"));
}

fn check_fstree(cluster: &Cluster, shares: &Figures) {
    let [base, others @ ..] = ["unfunded", "arts", "physics", "guests"].map(|account| {
        let job = cluster.sbatch(&format!("-A{account} --begin=now+1day"));
        let factor = shares[&format!("{account}/{} FairShare", this_user().name)];
        (account, priority(cluster, job) as f64 - FSTREE_WEIGHT * factor)
    });
    for (account, rest) in others {
        assert!((rest - base.1).abs() <= 2.0, "{account}'s priority is {} off sshare's", rest - base.1);
    }
}

/// The stock depth-oblivious pass reads each sibling's usage as the last pass or sshare left it, so
/// its first result after a start is wrong. Only a faster clock brings the second one on sooner.
fn run_a_second_period(cluster: &mut Cluster) {
    cluster.stop_controller();
    cluster.edit(|config| config.fake_time("+21h x10").set("PriorityCalcPeriod", "1"));
    cluster.start_controller();
    sshare(cluster);
    wait_charged(cluster, cluster.now() + 1);
}

#[test]
fn sshare_agrees_with_the_stock_plugins_under_every_algorithm() {
    const FLAGS: [&str; 3] = ["", "NO_FAIR_TREE", "DEPTH_OBLIVIOUS"];
    let [stock, ours] = on_both(config(), |cluster| {
        let mut driver = cluster.driver();
        let jobs =
            [("physics", 5), ("chemistry", 4), ("guests", 2), ("arts", 1), ("open", 12), ("unfunded", 1)]
                .map(|(account, cpus)| {
                    driver.allocate(&format!("account={account} tasks={cpus} minutes=6000"))
                });
        jobs.iter().for_each(|&job| drop(cluster.wait_running(job)));
        skip_to(cluster, 20);
        jobs.iter().for_each(|&job| driver.end(job));
        FLAGS.map(|flags| {
            reload(cluster, |config| config.set("PriorityFlags", flags));
            check_threshold(cluster);
            if !is_stock(cluster) {
                check_fstree(cluster, &sshare(cluster));
            } else if flags == "DEPTH_OBLIVIOUS" {
                run_a_second_period(cluster);
            }
            sshare(cluster)
        })
    });
    for ((flags, stock), ours) in FLAGS.iter().zip(&stock).zip(&ours) {
        assert!(ours["science/ RawUsage"] > 700_000.0);
        assert_agree(&format!("PriorityFlags={flags}"), stock, ours, 0.001);
    }
}

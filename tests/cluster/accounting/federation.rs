//! Two clusters on one slurmdbd, which offer each other their jobs.

use std::fs;

use testbed::{Cluster, JobId, Record};

use crate::drop_in::emulated;

/// A second cluster that uses the first one's slurmdbd and munged.
fn start_sibling(first: &Cluster) -> Cluster {
    let settings = Record::parse(&fs::read_to_string(first.path("slurm.conf")).unwrap());
    let shared = ["Type", "Host", "Port", "Pass"].map(|key| format!("AccountingStorage{key}"));
    let config =
        emulated("m1", "CPUs=4").set("ClusterName", "sibling").set("AuthInfo", settings.get("AuthInfo"));
    shared.iter().fold(config, |config, key| config.set(key, settings.get(key))).start()
}

#[test]
fn each_federated_job_starts_on_exactly_one_cluster() {
    let first = emulated("n1", "CPUs=4").sacctmgr("add cluster sibling").start();
    let second = start_sibling(&first);
    first.sacctmgr("add federation both Clusters=testbed,sibling");
    for cluster in [&first, &second] {
        cluster.wait_until("the clusters are in touch", || {
            cluster.scontrol("show federation").contains("PersistConnSend/Recv:Yes/Yes Synced:Yes")
        });
    }

    let started_on =
        |cluster: &Cluster| cluster.log().starts().iter().map(|start| start.job).collect::<Vec<_>>();
    let started = || [started_on(&first), started_on(&second)].concat();
    let mut jobs: Vec<JobId> = (0..12).map(|_| first.sbatch("-t10")).collect();
    first.wait_until("both clusters are full", || started().len() >= 8);
    assert_eq!([&first, &second].map(|cluster| started_on(cluster).len()), [4, 4]);
    let running = [&first, &second].map(|cluster| (cluster.driver(), started_on(cluster)));
    for (mut driver, jobs) in running {
        jobs.into_iter().for_each(|job| driver.end(job));
    }
    first.wait_until("the rest have started", || started().len() >= jobs.len());
    let mut started = started();
    started.sort_unstable();
    jobs.sort_unstable();
    assert_eq!(started, jobs);
}

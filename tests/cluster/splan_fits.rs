//! `splan fits`: whatever it offers starts.

use serde_json::Value;
use testbed::{Cluster, Random};

use crate::splan_support::json;
use crate::support::{assert_waiting, fifo, occupy, reserve};

fn offers(cluster: &Cluster) -> Vec<Value> {
    let fits = json(cluster, "fits");
    let rooms = fits["partitions"].as_array().unwrap();
    rooms.iter().flat_map(|room| room["offers"].as_array().unwrap().clone()).collect()
}

/// Submits each offer in turn, sees it start, and gives the nodes, CPUs and GPUs of each.
fn take_every_offer(cluster: &Cluster) -> Vec<[i64; 3]> {
    let take = |offer: &Value| {
        let job = occupy(cluster, offer["options"].as_str().unwrap()).id();
        cluster.cancel(job);
        cluster.wait_state(job, "CANCELLED");
        ["nodes", "cpus_per_node", "gpus_per_node"].map(|key| offer[key].as_i64().unwrap())
    };
    offers(cluster).iter().map(take).collect()
}

#[test]
fn its_offers_start_on_real_nodes_and_a_longer_job_does_not() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=8 Gres=gpu:2").start();
    occupy(&cluster, "-w n1 --exclusive -t60");
    occupy(&cluster, "-w n2 -c6 --gres=gpu:1 --mem=4000 -t30");
    let wide = reserve(&cluster, "-N3 --exclusive -t60");
    let promised = cluster.job(wide).start_time();

    let offer = offers(&cluster).remove(0);
    let seconds = offer["seconds"].as_i64().unwrap();
    assert!((55 * 60..60 * 60).contains(&seconds), "{offer}");
    let longer = cluster.sbatch(&format!("{} -t {}", offer["options"].as_str().unwrap(), seconds / 60 + 6));
    assert_waiting(&cluster, &[longer]);
    cluster.cancel(longer);

    assert_eq!(take_every_offer(&cluster), [[1, 8, 2], [2, 2, 1]]);
    assert_eq!(cluster.job(wide).start_time(), promised);
}

#[test]
fn it_offers_what_a_reservation_leaves_of_a_node() {
    let cluster = fifo().emulated().nodes("n1", "CPUs=8").start();
    occupy(&cluster, "-n6 -t30");
    reserve(&cluster, "-n4 -t60");
    assert_eq!(offers(&cluster)[0]["seconds"], Value::Null);
    assert_eq!(take_every_offer(&cluster), [[1, 2, 0]]);
}

#[test]
fn its_offers_keep_to_each_partitions_rules() {
    let config = fifo().emulated().nodes("n[1-4]", "Sockets=2 CoresPerSocket=2 ThreadsPerCore=2");
    let cluster = config
        .partition("narrow", "Nodes=ALL Default=YES MaxNodes=2 MaxTime=45 MaxMemPerCPU=500")
        .partition("whole", "Nodes=ALL OverSubscribe=EXCLUSIVE")
        .partition("thin", "Nodes=ALL MaxCPUsPerNode=4")
        .partition("closed", "Nodes=ALL State=DOWN")
        .start();
    occupy(&cluster, "-w n1 -c2 -t30");
    cluster.scontrol("update NodeName=n4 State=DRAIN Reason=test");
    assert_eq!(take_every_offer(&cluster), [[2, 8, 0], [2, 8, 0], [2, 4, 0], [3, 2, 0]]);
}

#[test]
fn its_offers_start_on_randomly_loaded_clusters() {
    let mut taken = 0;
    for seed in 1..=3 {
        let config = fifo().params("profile=fifo,reservation_depth=3");
        let cluster = config.emulated().nodes("n[1-12]", "CPUs=8 Gres=gpu:2").start();
        cluster.scontrol(
            "create ReservationName=works Nodes=n[11-12] Users=daemon StartTime=now+2hours Duration=60",
        );
        let mut random = Random::new(seed);
        for _ in 0..8 {
            let (nodes, cpus, minutes) = (random.range(1..=2), random.range(1..=4), random.range(20..=100));
            let gpus = if nodes == 1 && random.chance(50) { "--gres=gpu:1" } else { "" };
            occupy(&cluster, &format!("-N{nodes} -n{} --mem=2000 {gpus} -t{minutes}", nodes * cpus));
        }
        reserve(&cluster, "-N12 -c6 -t10");
        reserve(&cluster, "-n90 -t10");
        taken += take_every_offer(&cluster).len();
    }
    assert!(taken >= 3);
}

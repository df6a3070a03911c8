//! Jobs land on nodes that have what they ask for.

use testbed::Cluster;

use crate::support::{assert_waiting, fifo, occupy, start, wait_reserved_after};

/// The nodes on which our plugin starts the job, as Slurm then shows them.
#[track_caller]
fn placed(cluster: &Cluster, request: &str) -> String {
    let started = start(cluster, request);
    assert_eq!(cluster.wait_running(started.job).nodes(), started.nodes);
    started.nodes.join(",")
}

#[test]
fn small_jobs_are_packed_so_that_whole_nodes_stay_free() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=8").start();
    let first = placed(&cluster, "-n2 -t10");
    for request in ["-n1 -t10", "-n4 -t10", "-n1 -t10"] {
        assert_eq!(placed(&cluster, request), first);
    }
    assert!(!placed(&cluster, "-N2 --exclusive -t10").contains(&first));
}

#[test]
fn single_gpu_jobs_share_a_node_so_that_a_four_gpu_job_starts() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=8 Gres=gpu:4").start();
    let [first, second, four] = [1, 1, 4].map(|gpus| placed(&cluster, &format!("--gres=gpu:{gpus} -t10")));
    assert!(first == second && first != four, "{first} {second} {four}");
}

#[test]
fn typed_gpus_are_told_apart() {
    let cluster =
        fifo().nodes("n1", "CPUs=8 Gres=gpu:a100:2").nodes("n2", "CPUs=8 Gres=gpu:a100:1,gpu:h100:1").start();
    let holder = occupy(&cluster, "--gres=gpu:h100:1 -t10");
    assert_eq!(holder.nodes(), ["n2"]);
    let second = cluster.sbatch("--gres=gpu:h100:1 -t10");
    assert_eq!(wait_reserved_after(&cluster, second, &holder), ["n2"]);
    assert_eq!(placed(&cluster, "--gres=gpu:a100:2 -t60"), "n1");
    assert_eq!(placed(&cluster, "--gres=gpu:1 -t60"), "n2");
    assert_waiting(&cluster, &[second, cluster.sbatch("--gres=gpu:1 -t1")]);
}

#[test]
fn gpus_can_be_asked_for_by_job_task_and_socket() {
    let cluster = fifo().nodes("n[1-2]", "Sockets=2 CoresPerSocket=4 Gres=gpu:4").start();
    for (request, nodes) in [
        ("--gpus=6", 2),
        ("-n8 --gpus-per-task=1", 2),
        ("--gpus=2 --cpus-per-gpu=4", 1),
        ("--sockets-per-node=1 --gpus-per-socket=2", 1),
    ] {
        let started = start(&cluster, &format!("{request} -t10"));
        assert_eq!(started.nodes.len(), nodes, "{request}");
        cluster.cancel(started.job);
        cluster.wait_state(started.job, "CANCELLED");
    }
}

#[test]
fn other_gres_are_counted() {
    let cluster = fifo().nodes("n1", "CPUs=8").nodes("n2", "CPUs=8 Gres=scratch:100").start();
    let holder = occupy(&cluster, "--gres=scratch:60 -t10");
    let blocked = cluster.sbatch("--gres=scratch:60 -t10");
    assert_eq!(wait_reserved_after(&cluster, blocked, &holder), ["n2"]);
    assert_eq!(placed(&cluster, "--gres=scratch:40 -t60"), "n2");
}

#[test]
fn memory_and_temporary_disk_choose_the_node() {
    let config =
        fifo().nodes("n1", "CPUs=8 RealMemory=4000").nodes("n2", "CPUs=8 RealMemory=32000 MemSpecLimit=2000");
    let cluster = config.nodes("n3", "CPUs=8 RealMemory=4000 TmpDisk=500").start();
    let holder = occupy(&cluster, "--mem=20000 -t10");
    assert_eq!(holder.nodes(), ["n2"]);
    assert_eq!(placed(&cluster, "--tmp=400 -t10"), "n3");
    let blocked = cluster.sbatch("-N1 -n2 --mem-per-cpu=5500 -t10");
    assert_eq!(wait_reserved_after(&cluster, blocked, &holder), ["n2"]);
}

#[test]
fn a_core_is_taken_with_all_its_threads() {
    let cluster = fifo().nodes("n1", "Sockets=1 CoresPerSocket=2 ThreadsPerCore=2").start();
    let [first, _] = ["-n1 -t10", "-n1 -t20"].map(|request| occupy(&cluster, request));
    let third = cluster.sbatch("-n1 -t10");
    wait_reserved_after(&cluster, third, &first);
    cluster.cancel(first.id());
    cluster.wait_started_by_us(third);
}

#[test]
fn features_are_matched() {
    let config = fifo().nodes("n1", "CPUs=8 Features=intel").nodes("n2", "CPUs=8 Features=intel,ib");
    let cluster = config.nodes("n[3-4]", "CPUs=8 Features=amd,ib").start();
    assert_eq!(placed(&cluster, "-C intel&ib"), "n2");
    assert_eq!(placed(&cluster, "-C amd -N2"), "n3,n4");
    assert_eq!(placed(&cluster, "-C intel|amd -N4"), "n1,n2,n3,n4");
}

#[test]
fn constraints_that_need_the_select_plugin_start_and_get_reservations() {
    let config = fifo().nodes("n[1-2]", "CPUs=1 Features=rack1").nodes("n[3-4]", "CPUs=1 Features=rack2");
    let cluster = config.start();
    let [sooner, _] = ["-w n3 -t10", "-w n1 -t20"].map(|request| occupy(&cluster, request));
    let one_rack = cluster.sbatch("-N2 -C [rack1|rack2] -t10");
    assert_eq!(wait_reserved_after(&cluster, one_rack, &sooner), ["n3", "n4"]);
    assert_eq!(placed(&cluster, "-N2 -C [rack1*1&rack2*1] -t5"), "n2,n4");
}

#[test]
fn required_and_excluded_nodes_are_respected() {
    let cluster = fifo().nodes("n[1-4]", "CPUs=8").start();
    assert_eq!(placed(&cluster, "-w n3"), "n3");
    assert_eq!(placed(&cluster, "-N2 -x n[1,3]"), "n2,n4");
    assert_eq!(placed(&cluster, "-N2 -w n1 -x n[2-3]"), "n1,n4");
}

#[test]
fn a_node_range_takes_as_many_as_delay_nobody() {
    let cluster = fifo().nodes("n[1-5]", "CPUs=1").start();
    let first = start(&cluster, "-N1-2 -t10");
    assert_eq!(first.nodes.len(), 2);
    let second = start(&cluster, "-N2-5 -t10");
    assert_eq!(second.nodes.len(), 3);

    cluster.cancel(second.job);
    cluster.wait_reserved(cluster.sbatch("-N4 -t10"));
    assert_eq!(start(&cluster, "-N1-3 -t60").nodes.len(), 1);
}

#[test]
fn an_exclusive_job_neither_joins_nor_is_joined() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=8").start();
    let shared = placed(&cluster, "-t10");
    assert_ne!(placed(&cluster, "--exclusive -t20"), shared);
    assert_eq!(placed(&cluster, "-n7 -t10"), shared);
    assert_waiting(&cluster, &[cluster.sbatch("-t1")]);
}

#[test]
fn lighter_nodes_are_used_first() {
    let config = fifo().nodes("n1", "CPUs=2 Weight=30").nodes("n2", "CPUs=2 Weight=10");
    let cluster = config.nodes("n3", "CPUs=2 Weight=20").start();
    assert_eq!([(); 3].map(|()| placed(&cluster, "-n2 -N1")), ["n2", "n3", "n1"]);
}

#[test]
fn tasks_spread_over_the_cores_that_are_left() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=4").start();
    for (node, tasks) in [(1, 3), (2, 2), (3, 1)] {
        start(&cluster, &format!("-w n{node} -n{tasks} -t10"));
    }
    assert_eq!(placed(&cluster, "-n2 -c2 -t1"), "n2,n3");
    assert_eq!(placed(&cluster, "-n2 -t1"), "n1,n3");
}

//! Nodes that are down, drained or still cleaning up.

use testbed::Signal;

use crate::support::{assert_waiting, fifo, occupy, reserve, settle, start, wait_reserved_after};

/// On n1 it runs until the test lets it go.
const SLOW_EPILOG: &str =
    "#!/bin/sh\nwhile [ \"$SLURMD_NODENAME\" = n1 ] && [ ! -e {dir}/let-go ]; do /bin/sleep 0.2; done\n";

#[test]
fn drained_and_down_nodes_are_left_alone_until_they_return() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=1").start();
    cluster.scontrol("update NodeName=n1 State=DRAIN Reason=test");
    cluster.scontrol("update NodeName=n2 State=DOWN Reason=test");
    assert_eq!(start(&cluster, "-t10").nodes, ["n3"]);
    let waiting = [(); 2].map(|()| cluster.sbatch("-t10"));
    assert_waiting(&cluster, &waiting);
    for (job, node) in waiting.into_iter().zip(["n1", "n2"]) {
        cluster.scontrol(&format!("update NodeName={node} State=RESUME"));
        assert_eq!(cluster.wait_started_by_us(job).nodes, [node]);
    }
}

#[test]
fn a_draining_node_is_not_planned_on() {
    let cluster = fifo().nodes("n[1-2]", "CPUs=1").start();
    let [sooner, later] = ["-w n1 -t10", "-w n2 -t20"].map(|request| occupy(&cluster, request));
    let top = cluster.sbatch("-t10");
    assert_eq!(wait_reserved_after(&cluster, top, &sooner), ["n1"]);
    cluster.scontrol("update NodeName=n1 State=DRAIN Reason=test");
    assert_eq!(wait_reserved_after(&cluster, top, &later), ["n2"]);
}

#[test]
fn a_job_that_needs_a_down_node_leaves_the_reservation_to_the_next() {
    let cluster = fifo().nodes("n[1-3]", "CPUs=1").start();
    cluster.scontrol("update NodeName=n3 State=DOWN Reason=test");
    let running = occupy(&cluster, "-t10");
    let hopeless = ["-N3 -t10", "-w n3 -t10"].map(|request| cluster.sbatch(request));
    let next = cluster.sbatch("-N2 -t10");
    assert_eq!(wait_reserved_after(&cluster, next, &running), ["n1", "n2"]);
    assert_waiting(&cluster, &[cluster.sbatch("-t60")]);
    for job in hopeless {
        assert_eq!(cluster.reservation_of(job), None);
        assert!(cluster.job(job).priority() > 0, "it must not be held");
    }
}

#[test]
fn a_node_stuck_completing_is_passed_over_for_one_that_frees_soon() {
    let config = fifo().nodes("n[1-2]", "CPUs=1").file("epilog", SLOW_EPILOG).set("Epilog", "{dir}/epilog");
    let mut cluster = config.fake_time("+0").start();
    let running = occupy(&cluster, "-w n2 -t15");
    let stuck = start(&cluster, "-w n1 -t60 --wrap=true").job;
    cluster.wait_state(stuck, "COMPLETING");
    cluster.set_fake_time("+10m");
    let top = cluster.sbatch("-t10");
    assert_eq!(wait_reserved_after(&cluster, top, &running), ["n2"]);
    settle(&cluster);
    assert!(cluster.job(top).is_pending());

    std::fs::write(cluster.path("let-go"), "").unwrap();
    assert_eq!(cluster.wait_started_by_us(top).nodes, ["n1"]);
}

#[test]
fn a_closed_partition_starts_nothing_and_blocks_nobody() {
    let config =
        fifo().partition("main", "Nodes=ALL Default=YES").partition("closed", "Nodes=ALL State=DOWN");
    let cluster = config.nodes("n1", "CPUs=2").start();
    let shut_out = cluster.sbatch("-p closed -n2 -t10");
    let running = start(&cluster, "-t60").job;
    assert_waiting(&cluster, &[shut_out]);
    cluster.cancel(running);
    cluster.scontrol("update PartitionName=closed State=UP");
    cluster.wait_started_by_us(shut_out);
}

#[test]
fn a_reservation_holds_while_nodes_register_after_a_restart() {
    let mut cluster = fifo().nodes("n[1-2]", "CPUs=1").start();
    occupy(&cluster, "-w n1 -t10");
    let top = reserve(&cluster, "-N2 -t10");
    let long = cluster.sbatch("-t60");
    cluster.signal_slurmd("n1", Signal::Stop);
    cluster.restart_controller();
    assert_eq!(start(&cluster, "-t1").nodes, ["n2"]);
    assert_waiting(&cluster, &[top, long]);
}

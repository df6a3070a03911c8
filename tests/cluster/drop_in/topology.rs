//! Network topologies, under which Slurm's select plugin has a say in the choice of nodes.

use testbed::Cluster;

use super::{emulated, started};
use crate::support::{assert_waiting, start, wait_reserved_after};

const LEAVES: &str = "SwitchName=left Nodes=n[1-4]\nSwitchName=right Nodes=n[5-8]\n";
const BLOCKS: &str = "BlockName=left Nodes=n[1-4]\nBlockName=right Nodes=n[5-8]\nBlockSizes=4\n";

fn cluster(kind: &str, layout: &str) -> Cluster {
    let config = emulated("n[1-8]", "CPUs=1").set("TopologyPlugin", &format!("topology/{kind}"));
    config.file("topology.conf", layout).start()
}

fn tree() -> Cluster {
    cluster("tree", &format!("{LEAVES}SwitchName=root Switches=left,right\n"))
}

/// With two nodes idle on each side, a job of three is planned on the side that frees first, and
/// only the other side stays open to long jobs.
fn assert_waits_for_one_side(cluster: &Cluster, options: &str) {
    start(cluster, "-w n[1-2] -t600");
    let soon = started(cluster, "-w n[5-6] -t30");
    let top = cluster.sbatch(&format!("-N3 -t10 {options}"));
    let planned = wait_reserved_after(cluster, top, &soon);
    assert!(planned.iter().all(|node| node.as_str() >= "n5"), "{planned:?}");
    assert_eq!(start(cluster, "-N2 -t600").nodes, ["n3", "n4"]);
    assert_waiting(cluster, &[top, cluster.sbatch("-N2 -t600")]);
    cluster.cancel(soon.id());
    cluster.wait_started_by_us(top);
}

#[test]
fn a_job_is_kept_under_one_switch_where_it_can_be() {
    let cluster = tree();
    start(&cluster, "-w n[1-2]");
    assert!(start(&cluster, "-N3").nodes.iter().all(|node| node.as_str() >= "n5"));
    assert_eq!(start(&cluster, "-N3").nodes.len(), 3);
}

#[test]
fn a_job_that_asks_for_one_switch_waits_for_it() {
    assert_waits_for_one_side(&tree(), "--switches=1@60");
}

#[test]
fn no_job_spans_switches_that_are_not_connected() {
    assert_waits_for_one_side(&cluster("tree", LEAVES), "");
}

#[test]
fn a_job_that_fits_in_a_block_waits_for_one() {
    assert_waits_for_one_side(&cluster("block", BLOCKS), "");
}

#[test]
fn a_job_can_keep_a_whole_block_to_itself() {
    let cluster = cluster("block", BLOCKS);
    let alone = started(&cluster, "--exclusive=topo -w n1 -t30");
    assert_eq!(start(&cluster, "-N4 -t600").nodes, ["n5", "n6", "n7", "n8"]);
    let next = cluster.sbatch("-t10");
    wait_reserved_after(&cluster, next, &alone);
    cluster.cancel(alone.id());
    cluster.wait_started_by_us(next);
}

#[test]
fn contiguous_nodes_are_waited_for() {
    assert_waits_for_one_side(&emulated("n[1-8]", "CPUs=1").start(), "--contiguous -x n4");
}

#[test]
fn a_job_gives_up_on_one_switch_when_its_wait_is_over() {
    let cluster = tree();
    start(&cluster, "-w n[1-2],n[5-6] -t600");
    let job = started(&cluster, "-N3 -t10 --switches=1@0:03");
    assert!(job.start_time().unwrap() - job.time("SubmitTime").unwrap() >= 3);
}

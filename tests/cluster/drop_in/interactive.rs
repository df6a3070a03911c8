//! srun and salloc.

use std::time::Duration;

use testbed::{Cluster, Config};

use crate::support::{fifo, fifo_beside_main, occupy, reserve, start};

const PATIENCE: Duration = Duration::from_secs(60);

fn two_nodes(config: Config) -> Cluster {
    config.nodes("n[1-2]", "CPUs=1").start()
}

#[test]
fn srun_and_salloc_are_told_of_their_allocation_and_run() {
    let cluster = two_nodes(fifo());
    start(&cluster, "-t60");
    reserve(&cluster, "-N2 -t10");
    for (program, arguments) in
        [("srun", "-t5 printenv SLURMD_NODENAME"), ("salloc", "-t5 printenv SLURM_NODELIST")]
    {
        let mut client = cluster.spawn(program, arguments);
        assert_eq!(client.wait(PATIENCE), 0, "{}", client.output());
        assert!(client.output().lines().any(|line| line == "n2"), "{}", client.output());
    }
    assert_eq!(cluster.log().starts().iter().filter(|start| start.backfilled).count(), 2);
}

#[test]
fn a_request_that_waits_a_few_seconds_is_served_in_time() {
    let cluster = two_nodes(fifo());
    assert_eq!(cluster.run("srun", "--immediate=20 echo served").trim(), "served");
    assert_eq!(cluster.log().starts().len(), 1);
}

#[test]
fn an_immediate_request_gets_idle_nodes_but_not_reserved_ones() {
    let cluster = two_nodes(fifo_beside_main());
    assert_eq!(cluster.run("srun", "--immediate echo served").trim(), "served");
    occupy(&cluster, "-t60");
    reserve(&cluster, "-N2 -t10");
    let refusal = cluster.try_run("srun", "--immediate -t600 true").unwrap_err();
    assert!(refusal.contains("Unable to allocate resources"), "{refusal}");
}

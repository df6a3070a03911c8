//! Which blocked jobs keep nodes idle for themselves.

use testbed::{Cluster, Config};

use super::{enforcing, gets_to_run, on_both, with_account};
use crate::drop_in::emulated;

fn config() -> Config {
    with_account(enforcing(emulated("n[1-2]", "CPUs=1")), "capped", "GrpTRES=cpu=2")
}

fn occupy_one_node(cluster: &Cluster) {
    cluster.wait_running(cluster.sbatch("-Acapped -t10"));
}

/// Whether a long job takes the idle node from a job ahead of it that needs both.
fn is_overtaken(cluster: &Cluster, top: &str) -> bool {
    let top = cluster.sbatch(&format!("-N2 -t10 {top}"));
    let long = cluster.sbatch("-Aopen -t600");
    let has_started = gets_to_run(cluster, long);
    assert!(cluster.job(top).is_pending());
    cluster.run("scancel", &format!("{long} {top}"));
    has_started
}

#[test]
fn a_job_over_a_limit_or_below_a_threshold_or_in_a_no_reserve_qos_reserves_nothing() {
    let config = with_account(config(), "humble", "MinPrioThresh=2000000000")
        .sacctmgr("add qos noreserve Flags=NoReserve")
        .sacctmgr("add qos humble MinPrioThresh=2000000000");
    on_both(config, |cluster| {
        occupy_one_node(cluster);
        for top in ["-Acapped", "-Ahumble", "-Aopen --qos=noreserve", "-Aopen --qos=humble"] {
            assert!(is_overtaken(cluster, top), "{top}");
        }
        for top in ["-Aopen", "-Aopen --qos=humble --priority=3000000000"] {
            assert!(!is_overtaken(cluster, top), "{top}");
        }
    });
}

#[test]
fn assoc_limit_stop_lets_a_job_over_a_limit_reserve() {
    on_both(config().add("SchedulerParameters", "assoc_limit_stop"), |cluster| {
        occupy_one_node(cluster);
        assert!(!is_overtaken(cluster, "-Acapped"));
    });
}

//! The plan shows in squeue, scontrol, sinfo and sdiag.

use std::time::Duration;

use testbed::{Cluster, Job, JobId};

use crate::support::{fifo, is_at_end_of, occupy, reserve, settle, start};

/// Three nodes: n1 is busy, n2 is idle and reserved with it, and n3 is not needed.
fn with_reservation() -> (Cluster, Job, JobId) {
    let cluster = fifo().nodes("n[1-3]", "CPUs=1").start();
    let running = occupy(&cluster, "-w n1 -t10");
    let top = reserve(&cluster, "-N2 -x n3 -t10");
    (cluster, running, top)
}

fn is_planned(cluster: &Cluster, node: &str) -> bool {
    cluster.node(node).get("State").contains("PLANNED")
}

#[test]
fn squeue_and_scontrol_show_when_and_where_a_job_will_start() {
    let (cluster, running, top) = with_reservation();
    let job = cluster.wait_job(top, "shows its plan", |job| job.start_time().is_some());
    assert_eq!(job.planned_nodes(), ["n1", "n2"]);
    let rows = cluster.table("squeue", &format!("--start -j {top} -o %S|%Y|%r"));
    assert!(is_at_end_of(rows[0].number("START_TIME"), &running), "{rows:?}");
    assert_eq!((rows[0].get("SCHEDNODES"), rows[0].get("REASON")), ("n[1-2]", "Resources"));

    cluster.scontrol(&format!("update job={} timelimit=30", running.id()));
    let extended = cluster.job(running.id());
    cluster.wait_job(top, "is put back", |job| {
        job.start_time().is_some_and(|time| is_at_end_of(time, &extended))
    });
}

#[test]
fn an_idle_reserved_node_is_planned_until_the_job_goes() {
    let (cluster, _, top) = with_reservation();
    cluster.wait_until("n2 is planned", || is_planned(&cluster, "n2"));
    assert_eq!(cluster.run("sinfo", "--noheader --nodes=n2 -o %T").trim(), "planned");
    assert!(!is_planned(&cluster, "n3"));
    cluster.cancel(top);
    cluster.wait_until("n2 is no longer planned", || !is_planned(&cluster, "n2"));
}

#[test]
fn a_planned_state_from_before_a_restart_is_cleared() {
    let (mut cluster, _, top) = with_reservation();
    cluster.wait_until("n2 is planned", || is_planned(&cluster, "n2"));
    cluster.edit(|config| config.params("profile=fifo,reservation_depth=0"));
    cluster.restart_controller();
    settle(&cluster);
    assert!(cluster.job(top).is_pending());
    assert!(!is_planned(&cluster, "n2"));
}

#[test]
fn sdiag_counts_cycles_depth_and_backfilled_jobs() {
    let (cluster, ..) = with_reservation();
    assert_eq!(cluster.sdiag().backfilled_jobs, 0);
    assert!(start(&cluster, "-t1").backfilled);
    for _ in 0..3 {
        cluster.sbatch("-N3 -t10");
    }
    settle(&cluster);
    let figures = cluster.sdiag();
    assert_eq!((figures.backfilled_jobs, figures.last_depth, figures.last_queue_length), (1, 4, 4));
    assert!(figures.backfill_cycles >= 3 && figures.last_cycle > Duration::ZERO, "{figures:?}");
}

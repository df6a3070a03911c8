//! Slurm's advance reservations.

use testbed::{Cluster, other_users, this_user};

use super::{emulated, started, wait_tasks};
use crate::support::{assert_waiting, reserve, start, wait_reserved_after};

/// Makes the reservation `r` for this user, unless the options name another, and gives its end.
fn book(cluster: &Cluster, options: &str) -> i64 {
    cluster.scontrol(&format!("create reservation ReservationName=r Users={} {options}", this_user().name));
    cluster.show("reservation r")[0].time("EndTime").expect("an end")
}

#[track_caller]
fn wait_reserved_from(cluster: &Cluster, job: u32, time: i64) {
    let is_then = || cluster.reservation_of(job).is_some_and(|held| (0..=65).contains(&(held.start - time)));
    cluster.wait_until(&format!("job {job} is reserved for {time}"), is_then);
}

#[test]
fn only_jobs_that_end_before_maintenance_start_and_others_are_planned_after_it() {
    let cluster = emulated("n[1-3]", "CPUs=1").start();
    let end = book(&cluster, "StartTime=now+1hour Duration=60 Nodes=ALL Flags=MAINT");
    let long = cluster.sbatch("-N3 -t120");
    wait_reserved_from(&cluster, long, end);
    start(&cluster, "-t30");
    let stretched = started(&cluster, "-t600 --time-min=10");
    let spare = end - 3600 - stretched.end_time().unwrap();
    assert!((0..=125).contains(&spare), "{spare} s are left before the maintenance");
    assert!(cluster.job(long).reason().starts_with("ReqNodeNotAvail"), "{:?}", cluster.job(long));
}

#[test]
fn reserved_nodes_serve_only_jobs_that_ask_for_them() {
    let cluster = emulated("n[1-3]", "CPUs=1").start();
    book(&cluster, "StartTime=now Duration=600 Nodes=n[1-2]");
    assert_eq!(start(&cluster, "-t10").nodes, ["n3"]);
    let outside = reserve(&cluster, "-t10");
    let inside = started(&cluster, "--reservation=r -t30");

    // Jobs inside have a line of their own, in which the first is protected as usual.
    let wide = cluster.sbatch("--reservation=r -N2 -t30");
    assert_eq!(wait_reserved_after(&cluster, wide, &inside), ["n1", "n2"]);
    let long = cluster.sbatch("--reservation=r -t300");
    start(&cluster, "--reservation=r -t5");
    assert_waiting(&cluster, &[outside, long]);
}

#[test]
fn jobs_start_when_a_reservation_begins_and_when_it_ends() {
    let cluster = emulated("n[1-2]", "CPUs=1").params("interval=3600").start();
    let end = book(&cluster, "StartTime=now+2 EndTime=now+4 Nodes=n1");
    let outside = cluster.sbatch("-w n1 -t10");
    cluster.scontrol(&format!(
        "create reservation ReservationName=s Users={} StartTime=now+3 Duration=60 Nodes=n2",
        this_user().name
    ));
    let inside = cluster.sbatch("--reservation=s -t10");
    assert_eq!(cluster.wait_started_by_us(inside).nodes, ["n2"]);
    cluster.wait_started_by_us(outside);
    assert!(cluster.job(outside).start_time() >= Some(end));
}

#[test]
fn reserved_cores_leave_the_rest_of_the_node_to_others() {
    let cluster = emulated("n1", "Sockets=1 CoresPerSocket=8").start();
    book(&cluster, "StartTime=now Duration=600 Nodes=n1 CoreCnt=3");
    let inside = cluster.sbatch("--reservation=r --array=1-2 -t10");
    wait_tasks(&cluster, inside, 2);
    let outside = cluster.sbatch("--array=1-6 -t10");
    wait_tasks(&cluster, outside, 5);
    start(&cluster, "--reservation=r -t10");
    assert_waiting(&cluster, &[outside, cluster.sbatch("--reservation=r -t10")]);
}

#[test]
fn reserved_licences_are_kept_for_jobs_inside() {
    let cluster = emulated("n[1-4]", "CPUs=1").set("Licenses", "solver:3").start();
    book(&cluster, "StartTime=now Duration=600 Licenses=solver:2 Flags=ANY_NODES");
    let holder = started(&cluster, "-L solver -t10");
    let outside = cluster.sbatch("-L solver -t10");
    wait_reserved_after(&cluster, outside, &holder);
    start(&cluster, "--reservation=r -L solver:2 -t60");
    assert_waiting(&cluster, &[outside]);
}

#[test]
fn a_magnetic_reservation_draws_in_the_jobs_of_its_users_only() {
    let cluster = emulated("n[1-2]", "CPUs=1").multi_user().start();
    book(&cluster, "StartTime=now Duration=600 Nodes=n2 Flags=MAGNETIC");
    let strangers = [(); 2].map(|()| cluster.sbatch_as(&other_users()[0], "-t10"));
    assert_eq!(cluster.wait_started_by_us(strangers[0]).nodes, ["n1"]);
    let drawn = started(&cluster, "-t10");
    assert_eq!((drawn.nodes(), drawn.get("Reservation")), (vec!["n2".to_owned()], "r"));

    let next = cluster.sbatch("-t10");
    assert_waiting(&cluster, &[strangers[1], next]);
    assert_eq!(cluster.job(next).find("Reservation"), None);
    cluster.run("scancel", &format!("{} {}", strangers[1], strangers[0]));
    assert_eq!(cluster.wait_started_by_us(next).nodes, ["n1"]);
}

#[test]
fn a_flexible_reservation_lets_its_jobs_reach_beyond_it() {
    let cluster = emulated("n[1-3]", "CPUs=1").start();
    book(&cluster, "StartTime=now Duration=30 Nodes=n2 Flags=FLEX");
    assert_eq!(start(&cluster, "--reservation=r -N3 -t600").nodes.len(), 3);
}

#[test]
fn a_job_that_names_two_reservations_runs_in_the_one_with_room() {
    let cluster = emulated("n[1-3]", "CPUs=1").start();
    book(&cluster, "StartTime=now Duration=600 Nodes=n1");
    cluster.scontrol(&format!(
        "create reservation ReservationName=s Users={} StartTime=now Duration=600 Nodes=n2",
        this_user().name
    ));
    start(&cluster, "--reservation=r -t10");
    assert_eq!(start(&cluster, "--reservation=r,s -t10").nodes, ["n2"]);
}

#[test]
fn a_floating_reservation_keeps_long_jobs_off_its_nodes_and_nothing_else_waits() {
    let cluster = emulated("n[1-2]", "CPUs=1").start();
    book(&cluster, "StartTime=now+30minutes Duration=600 Nodes=n1 Flags=TIME_FLOAT");
    let running = started(&cluster, "-t120");
    assert_eq!(running.nodes(), ["n2"]);
    let long = cluster.sbatch("-t120");
    assert_eq!(wait_reserved_after(&cluster, long, &running), ["n2"]);
    assert_eq!(start(&cluster, "-t10").nodes, ["n1"]);
}

#[test]
fn a_job_that_has_borrowed_reserved_nodes_gives_way_to_their_owner() {
    let cluster = emulated("n1", "CPUs=1").set("PreemptType", "preempt/partition_prio");
    let cluster = cluster.set("PreemptMode", "CANCEL").start();
    book(&cluster, "StartTime=now Duration=600 Nodes=n1 MaxStartDelay=10");
    let outside = cluster.sbatch("-t10");
    let borrower = start(&cluster, "--signal=R:USR1@1 -t60").job;
    start(&cluster, "--reservation=r -t10");
    assert!(!cluster.job(borrower).is_running() && cluster.job(outside).is_pending());
}

//! The cluster changes between a cycle's snapshot and its commit.

use testbed::{Cluster, JobId, this_user};

use super::{assert_no_panic, assert_schedules, fragile};
use crate::support::{assert_waiting, start};

/// Submits the jobs, lets one snapshot see them, makes the change, and waits for the end of that cycle.
#[track_caller]
fn race<const N: usize>(cluster: &Cluster, jobs: [&str; N], change: impl FnOnce([JobId; N])) -> [JobId; N] {
    cluster.pause_at("cycle");
    let jobs = jobs.map(|options| cluster.sbatch(options));
    cluster.pause_at("snapshot");
    change(jobs);
    cluster.pause_at("cycle");
    cluster.inject("");
    jobs
}

/// Races one job against an scontrol command, in which `JOB` stands for its id.
#[track_caller]
fn race_with(cluster: &Cluster, options: &str, command: &str) -> JobId {
    race(cluster, [options], |[job]| drop(cluster.scontrol(&command.replace("JOB", &job.to_string()))))[0]
}

#[track_caller]
fn assert_starts_on(cluster: &Cluster, job: JobId, nodes: &[&str]) {
    assert_eq!(cluster.wait_started_by_us(job).nodes, nodes);
    cluster.cancel(job);
}

#[track_caller]
fn assert_kept_back(cluster: &Cluster, job: JobId) {
    assert!(!cluster.started_by_us(job) && !cluster.job(job).is_running(), "{}", cluster.describe());
    cluster.cancel(job);
}

#[test]
fn jobs_change() {
    let cluster = fragile("n[1-2]").start();
    let [cancelled, other] = race(&cluster, ["-t1"; 2], |[job, _]| cluster.cancel(job));
    assert!(!cluster.started_by_us(cancelled) && cluster.started_by_us(other));
    cluster.cancel(other);

    for command in ["hold JOB", "update JobId=JOB StartTime=now+1hour"] {
        assert_kept_back(&cluster, race_with(&cluster, "-t1", command));
    }
    let grown = race_with(&cluster, "-t1", "update JobId=JOB NumNodes=2-2 NumTasks=2 NumCPUs=2");
    assert_starts_on(&cluster, grown, &["n1", "n2"]);
    assert_starts_on(&cluster, race_with(&cluster, "-t1", "update JobId=JOB ReqNodeList=n2"), &["n2"]);
    assert_starts_on(&cluster, race_with(&cluster, "-t1", "update JobId=JOB ExcNodeList=n1"), &["n2"]);

    let [array] = race(&cluster, ["-t1 --array=1-4"], |[array]| {
        cluster.run("scancel", &format!("{array}_1"));
        cluster.scontrol(&format!("hold {array}_2"));
    });
    let running = || cluster.run("squeue", &format!("--noheader -j {array} -t R,CF -o %K"));
    cluster.wait_until("the other two tasks run", || {
        let mut tasks: Vec<_> = running().lines().map(str::to_owned).collect();
        tasks.sort();
        tasks == ["3", "4"]
    });
    assert_no_panic(&cluster);
}

#[test]
fn nodes_and_partitions_change() {
    let cluster = fragile("n[1-2]").set("MaxNodeCount", "8").start();
    let drained = race_with(&cluster, "-t1", "update NodeName=n1 State=DRAIN Reason=test");
    assert_starts_on(&cluster, drained, &["n2"]);
    cluster.scontrol("update NodeName=n1 State=RESUME");

    // The select plugin is asked about a contiguous job, on nodes that include the deleted one.
    cluster.scontrol("create NodeName=d1 CPUs=2 RealMemory=1000 NodeAddr=127.0.0.1 State=CLOUD");
    assert_kept_back(&cluster, race_with(&cluster, "-t1 -c2 --contiguous", "delete NodeName=d1"));

    cluster.scontrol("create PartitionName=new Nodes=n[1-2]");
    assert_starts_on(
        &cluster,
        race_with(&cluster, "-t1 -p new", "update PartitionName=new Nodes=n2"),
        &["n2"],
    );
    assert_kept_back(&cluster, race_with(&cluster, "-t9 -p new", "update PartitionName=new MaxTime=5"));
    assert_kept_back(&cluster, race_with(&cluster, "-t1 -p new", "update PartitionName=new State=DOWN"));
    cluster.scontrol("update PartitionName=new State=UP");
    let [_, other] = race(&cluster, ["-t1 -p new", "-t1"], |[job, _]| {
        cluster.cancel(job);
        cluster.scontrol("delete PartitionName=new");
    });
    assert_eq!(cluster.wait_started_by_us(other).partition, "main");
    assert_no_panic(&cluster);
}

#[test]
fn advance_reservations_change() {
    let cluster = fragile("n[1-2]").start();
    let create = |attributes: &str| {
        format!("create Reservation=r StartTime=now Duration=60 Users={} {attributes}", this_user().name)
    };
    assert_starts_on(&cluster, race_with(&cluster, "-t1", &create("Nodes=n1")), &["n2"]);
    let moved = race_with(&cluster, "-t1 --reservation=r", "update Reservation=r Nodes=n2");
    assert_starts_on(&cluster, moved, &["n2"]);

    cluster.scontrol("update Reservation=r Flags=MAGNETIC");
    let freed = race_with(&cluster, "-t1", "delete Reservation=r");
    cluster.wait_started_by_us(freed);
    assert_eq!(cluster.job(freed).find("Reservation"), None);
    assert_no_panic(&cluster);
}

#[test]
fn qoses_and_accounts_change() {
    let user = &this_user().name;
    let cluster = fragile("n[1-4]")
        .set("AccountingStorageEnforce", "associations,limits,qos")
        .set("MinJobAge", "2")
        .sacctmgr("add qos capped,doomed,spare")
        .sacctmgr("add account kept,capped,doomed")
        .sacctmgr(&format!("add user {user} account=kept,capped,doomed qos=normal,capped,doomed,spare"))
        .sacctmgr(&format!("modify user {user} set defaultaccount=kept"))
        .start();
    // Here, since without an association Slurm answers a move with whatever errno happens to hold.
    cluster.scontrol("create PartitionName=other Nodes=n4");
    assert_starts_on(&cluster, race_with(&cluster, "-t1", "update JobId=JOB Partition=other"), &["n4"]);

    let known = || cluster.scontrol("show assoc_mgr flags=assoc,qos");
    let change_database = |arguments: &str| {
        let before = known();
        cluster.sacctmgr(arguments);
        cluster.wait_until("slurmctld has heard", || known() != before);
    };
    for (options, change) in [
        ("-t1 -q capped", "modify qos capped set GrpJobs=0"),
        ("-t1 -A capped", "modify account capped set GrpJobs=0"),
    ] {
        assert_kept_back(&cluster, race(&cluster, [options], |_| change_database(change))[0]);
    }
    let [orphan] = race(&cluster, ["-t1 -A doomed -q doomed"], |[job]| {
        // The database keeps an account or a QOS for as long as it knows of a job in it.
        cluster.scontrol(&format!("update JobId={job} Account=kept QOS=normal"));
        for kind in ["account", "qos"] {
            let delete = || cluster.try_run("sacctmgr", &format!("--immediate delete {kind} doomed")).is_ok();
            cluster.wait_until("the database lets go of it", delete);
        }
        cluster.wait_until("slurmctld has heard", || !known().contains("QOS=doomed"));
    });
    cluster.wait_started_by_us(orphan);
    assert_no_panic(&cluster);

    cluster.inject("panic job-end");
    cluster.cancel(orphan);
    cluster.wait_log("recovered from a panic while charging a job");
    cluster.inject("");
    assert_schedules(&cluster);

    // Slurm 24.11 would leave the tasks sharing one table of priorities, and free it for each.
    let array = cluster.sbatch("-t1 --array=1-3 -q normal,spare");
    cluster.wait_started_by_us(array);
    assert_eq!(cluster.log().starts().iter().filter(|start| start.job >= array).count(), 3);
    cluster.cancel(array);
    cluster.wait_until("the tasks are purged", || cluster.jobs().is_empty());
    assert_schedules(&cluster);
}

#[test]
fn the_top_job_gets_a_node_that_comes_back() {
    let cluster = fragile("n[1-2]").start();
    cluster.scontrol("update NodeName=n2 State=DRAIN Reason=test");
    // With the top job out of the question, a lower one may have the node that is left.
    let passed_over = cluster.sbatch("-t10 -N2");
    cluster.cancel(start(&cluster, "-t60").job);
    cluster.cancel(passed_over);

    let resume = |_| drop(cluster.scontrol("update NodeName=n2 State=RESUME"));
    let [top, lower] = race(&cluster, ["-t10 -N2", "-t60"], resume);
    assert_eq!(cluster.wait_started_by_us(top).nodes, ["n1", "n2"]);
    assert_waiting(&cluster, &[lower]);
}

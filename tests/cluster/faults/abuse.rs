//! What an ordinary user can do with a job: ask for too much, name it oddly, and try to gain rank.

use testbed::{Cluster, Job, JobId, other_users};

use super::{assert_no_panic, fragile, next_saved_state, usage_of};
use crate::support::{fifo, priority, start, start_drained};

/// Slurm checks an update less than a submission, so these get into the queue.
const EXTREMES: [&str; 12] = [
    "TimeLimit=UNLIMITED",
    "TimeLimit=24000-0",
    "MinMemoryNode=9000000000000000000",
    "MinMemoryCPU=9000000000000000000",
    "MinTmpDiskNode=4000000000",
    "NumNodes=2000000000",
    "NumCPUs=2000000000",
    "NumTasks=2000000000 CPUsPerTask=65000",
    "TresPerNode=gres/gpu:9000000000000000000",
    "TresPerTask=gres/gpu:4000000000 NumTasks=2000000000",
    "Nice=2147483645",
    "Deadline=9999-01-01 TimeMin=1",
];
const FIELDS: [&str; 9] = [
    "TimeLimit",
    "ReqTRES",
    "MinTmpDiskNode",
    "NumNodes",
    "NumCPUs",
    "TresPerNode",
    "TresPerTask",
    "Nice",
    "Deadline",
];

#[test]
fn extreme_jobs_neither_overflow_nor_block_others() {
    let params =
        "width=1,tres.gres/gpu=1,history=1,xfactor=1,reservation_depth=all,backfill=bestfit,interval=1";
    let cluster = fifo().params(params).nodes("n[1-2]", "CPUs=4 Gres=gpu:2").emulated().faulty().start();
    let first = start(&cluster, "-w n1 -t60").job;
    let submit = |change: &str| {
        let job = cluster.sbatch("--hold -N2 --exclusive -t600");
        let before = cluster.job(job);
        // Slurm complains of some such jobs, and still does as it is told.
        let answer = cluster.try_run("scontrol", &format!("update JobId={job} {change}"));
        let request = |job: &Job| FIELDS.map(|field| job.find(field).map(str::to_owned));
        assert_ne!(request(&cluster.job(job)), request(&before), "{change}: {answer:?}");
        let answer = cluster.try_run("scontrol", &format!("release {job}"));
        assert!(!cluster.job(job).reason().starts_with("JobHeld"), "{change}: {answer:?}");
        job
    };
    let extremes = EXTREMES.map(submit);
    let small = start(&cluster, "-t1").job;
    let [unlimited, _, largest_memory, ..] = extremes;
    cluster.wait_reserved(unlimited);
    assert!(priority(&cluster, unlimited) > 365 * 86_400);
    assert!(priority(&cluster, largest_memory) == 0 || priority(&cluster, largest_memory) > 1_500_000_000);
    assert!(extremes.iter().all(|&job| priority(&cluster, job) < 1 << 31));

    [first, small].into_iter().for_each(|job| cluster.cancel(job));
    let starts = || cluster.log().starts();
    cluster
        .wait_until("a possible one starts", || starts().iter().any(|start| extremes.contains(&start.job)));
    next_saved_state(&cluster);
    assert_no_panic(&cluster);
}

#[test]
fn text_stays_text() {
    const HOSTILE: &str = "%n%s\u{1b}[2j\"\\";
    let cluster = fragile("n1")
        .params("interval=1,cred=1,user=1,user.%n%s\u{1b}[2j.priority=1")
        .partition("%n%s\u{1b}", "Nodes=ALL Default=YES")
        .add("DebugFlags", "Priority")
        .start();
    let forged = "\nsched/balanced: started JobId=99 in main on n1";
    let job = cluster.sbatch(&format!("-t9 -A '{HOSTILE}' -J '{HOSTILE}{forged}' --comment='{forged}'"));
    assert_eq!(cluster.wait_started_by_us(job).partition, r"%n%s\u{1b}");
    cluster.wait_until("the account is charged", || usage_of(&next_saved_state(&cluster), HOSTILE) > 0.0);

    let log = cluster.log();
    assert!(log.contains(r#"user "%n%s\u{1b}[2j""#));
    assert!(log.lines_with("/balanced: ").iter().all(|line| !line.contains(char::is_control)));
    assert_eq!(log.starts().len(), 1);
}

/// A job's options, the commands that park it, and those that bring it back an hour later.
const TRICKS: [(&str, &[&str], &[&str]); 9] = [
    ("", &["uhold JOB"], &["release JOB"]),
    ("--hold", &[], &["release JOB"]),
    ("--begin=now+9days", &[], &["update JobId=JOB StartTime=2001-01-01"]),
    ("", &["update JobId=JOB StartTime=now+9days"], &["update JobId=JOB StartTime=now"]),
    ("", &["update JobId=JOB Dependency=afterany:BLOCKER"], &["update JobId=JOB Dependency="]),
    ("--array=1-9%2", &["update JobId=JOB StartTime=now+9days"], &["update JobId=JOB StartTime=now"]),
    ("--array=1-9%2", &["update JobId=JOB Dependency=afterany:BLOCKER"], &["update JobId=JOB Dependency="]),
    ("-t9999", &[], &["update JobId=JOB TimeLimit=1"]),
    ("-N2", &[], &["update JobId=JOB NumNodes=1-1 NumTasks=1 NumCPUs=1"]),
];

#[test]
fn age_cannot_be_banked() {
    let [user, ..] = other_users();
    let config = fragile("n[1-2]").params("res=0,history=1,queuetime=60,interval=1").multi_user();
    let config = config.partition("main", "Nodes=n[1-2] Default=YES MaxTime=999 MaxNodes=1");
    let config = config.nodes("s1", "CPUs=1").partition("side", "Nodes=s1");
    let mut cluster = start_drained(config.fake_time("+0"));
    let requeued = cluster.sbatch_as(user, "-p side -t9 --requeue");
    let blocker = cluster.sbatch("--hold");
    let order = |cluster: &Cluster, job: JobId, commands: &[&str]| {
        for command in commands {
            let command = command.replace("JOB", &job.to_string()).replace("BLOCKER", &blocker.to_string());
            cluster.run_as(user, "scontrol", &command);
        }
    };
    let let_cycles_pass = |cluster: &Cluster| {
        ["cycle", "snapshot", "cycle"].iter().for_each(|stage| cluster.pause_at(stage));
        cluster.inject("");
    };
    let jobs = TRICKS.map(|(options, ..)| cluster.sbatch_as(user, &format!("-t1 {options}")));
    let_cycles_pass(&cluster);
    jobs.iter().zip(TRICKS).for_each(|(&job, (_, park, _))| order(&cluster, job, park));
    let_cycles_pass(&cluster);

    cluster.set_fake_time("+30m");
    let [honest, edited] = ["-t2"; 2].map(|options| cluster.sbatch_as(user, options));
    cluster.set_fake_time("+60m");
    jobs.iter().zip(TRICKS).for_each(|(&job, (.., unpark))| order(&cluster, job, unpark));
    cluster.scontrol("update NodeName=s1 State=RESUME");
    cluster.wait_started_by_us(requeued);
    cluster.scontrol("update PartitionName=side State=DOWN");
    order(&cluster, requeued, &["requeue JOB", "update JobId=JOB StartTime=now"]);
    order(&cluster, edited, &["update JobId=JOB Comment=hurry", "update JobId=JOB TimeLimit=1"]);
    let_cycles_pass(&cluster);

    cluster.pause_at("cycle");
    let lead_over = |job| priority(&cluster, honest) - priority(&cluster, job);
    assert!(lead_over(edited).abs() < 60, "an edit neither gains nor loses age");
    assert!(lead_over(requeued) > 1000);
    for (job, trick) in jobs.into_iter().zip(TRICKS) {
        assert!(priority(&cluster, job) > 0 && lead_over(job) > 1000, "{trick:?}\n{}", cluster.describe());
    }
}

#[test]
fn a_flood_does_not_defeat_the_sites_policy() {
    let [flooder, other, ..] = other_users();
    let params = format!("res=0,cred=1,user=1,user.{}.priority=-1,starve_after=10,interval=1", flooder.name);
    let mut cluster = start_drained(fragile("n1").params(&params).multi_user().fake_time("+0"));
    let mut driver = cluster.driver();
    (0..500).for_each(|_| _ = driver.submit(&format!("minutes=1 uid={}", flooder.uid)));
    cluster.sbatch_as(flooder, "-t1 --array=1-1000");
    cluster.set_fake_time("+1d");
    let job = cluster.sbatch_as(other, "-t1");
    cluster.scontrol("update NodeName=n1 State=RESUME");
    assert_eq!(cluster.wait_for("a job starts", || cluster.log().starts().pop()).job, job);
}

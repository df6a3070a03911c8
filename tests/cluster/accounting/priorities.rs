//! What the database and `PriorityFlags` do to priorities and to sprio.

use testbed::{Cluster, Config, JobId, User, other_users};

use super::{enforcing, gets_to_run, on_both, with_account};
use crate::drop_in::emulated;
use crate::support::{occupy, priority, start_drained, wait_lead};

fn one_cpu(params: &str) -> Config {
    emulated("n1", "CPUs=1").params(params).fake_time("+0")
}

fn listed(text: &str) -> Vec<JobId> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn the_qos_factor_is_the_priority_of_each_qos_and_follows_the_database() {
    let config = enforcing(one_cpu("res=0,cred=1,qos=2,interval=1"));
    let cluster = config.sacctmgr("add qos low Priority=10").sacctmgr("add qos high Priority=100").start();
    let blocker = occupy(&cluster, "-Aopen -t10").id();
    let [low, both] = ["low", "low,high"].map(|qos| cluster.sbatch(&format!("-Aopen -t10 --qos={qos}")));
    wait_lead(&cluster, both, low, 180);
    let rows = cluster.run("sprio", &format!("--noheader -j{both} -o%n=%Q"));
    assert_eq!(rows.split_whitespace().collect::<Vec<_>>(), ["high=200", "low=20"]);

    cluster.sacctmgr("modify qos high set Priority=50");
    wait_lead(&cluster, both, low, 80);
    cluster.cancel(blocker);
    cluster.wait_started_by_us(both);
    assert!(cluster.job(low).is_pending());
}

#[test]
fn a_job_older_than_its_association_is_not_taken_for_one_of_the_account() {
    let [user, ..] = other_users();
    let config = one_cpu("res=0,cred=1,account=1,account.late.priority=100,interval=1").multi_user();
    let mut cluster = start_drained(config.sacctmgr("add account late"));
    let old = cluster.sbatch_as(user, "-t1");
    cluster.sacctmgr(&format!("add user {} Account=late", user.name));
    cluster.restart_controller();
    let new = cluster.sbatch_as(user, "-t1");
    wait_lead(&cluster, new, old, 100);
    assert_eq!(cluster.run("sprio", &format!("--noheader -j{new} -o%o")).trim(), "late");
}

#[test]
fn only_as_many_jobs_age_as_max_jobs_accrue_allows() {
    let config = enforcing(one_cpu("profile=fifo,interval=1"));
    on_both(with_account(config, "capped", "MaxJobsAccrue=1"), |cluster| {
        occupy(cluster, "-Aopen -t600");
        let [first, second] = [(); 2].map(|()| cluster.sbatch("-Acapped -t10"));
        let accrues = |cluster: &Cluster, job| cluster.job(job).time("AccrueTime").is_some();
        assert!(!gets_to_run(cluster, second));
        assert!(accrues(cluster, first) && !accrues(cluster, second));
        if !super::is_stock(cluster) {
            let before = priority(cluster, second);
            cluster.set_fake_time("+1h");
            cluster.wait_until("the first job has aged", || priority(cluster, first) >= before + 60);
            assert_eq!(priority(cluster, second), before);
        }
        cluster.cancel(first);
        cluster.wait_until("the second job ages", || accrues(cluster, second));
    });
}

#[test]
fn private_jobs_show_in_sprio_only_to_owner_coordinator_and_operator() {
    let [owner, stranger, coordinator, operator, ..] = other_users();
    let config = enforcing(emulated("n1", "CPUs=1").multi_user())
        .set("PrivateData", "jobs")
        .sacctmgr("add account other")
        .sacctmgr(&format!("add user {},{} Account=open", owner.name, coordinator.name))
        .sacctmgr(&format!("add user {} Account=other", stranger.name))
        .sacctmgr(&format!("add user {} Account=other AdminLevel=Operator", operator.name))
        .sacctmgr(&format!("add coordinator Account=open Names={}", coordinator.name));
    on_both(config, |cluster| {
        occupy(cluster, "-Aopen -t10");
        let [owned, strange] = [owner, stranger].map(|user| cluster.sbatch_as(user, "-t10"));
        assert!(!gets_to_run(cluster, strange));
        let seen_by = |user: &User| listed(&cluster.run_as(user, "sprio", "--noheader -pmain -o%i"));
        assert_eq!([owner, stranger, coordinator].map(seen_by), [[owned], [strange], [owned]]);
        assert_eq!(seen_by(operator), [owned, strange]);
    });
}

#[test]
fn running_and_deferred_jobs_age_only_under_their_flags() {
    for (flags, ages) in [("", false), ("CALCULATE_RUNNING,ACCRUE_ALWAYS", true)] {
        let mut cluster = one_cpu("profile=fifo,interval=1").set("PriorityFlags", flags).start();
        let running = occupy(&cluster, "-t600").id();
        let [deferred, waiting] =
            ["--begin=now+1day", ""].map(|more| cluster.sbatch(&format!("-t10 {more}")));
        let before = priority(&cluster, waiting);
        cluster.set_fake_time("+1h");
        let has_aged = |job| priority(&cluster, job) >= before + 50;
        cluster.wait_until("the waiting job has aged", || has_aged(waiting));
        assert_eq!([running, deferred].map(has_aged), [ages; 2], "{flags}");
        let expected = if ages { vec![running, deferred, waiting] } else { vec![waiting] };
        assert_eq!(listed(&cluster.run("sprio", "--noheader -o%i")), expected);
    }
}

#[test]
fn incr_only_keeps_a_priority_from_falling() {
    let config = one_cpu("res=0,history=1,queuetime=-1,interval=1").set("PriorityFlags", "INCR_ONLY");
    let mut cluster = config.start();
    occupy(&cluster, "-t600");
    let job = cluster.sbatch("-t10");
    let before = priority(&cluster, job);
    cluster.set_fake_time("+1h");
    assert!(!gets_to_run(&cluster, job));
    assert_eq!(priority(&cluster, job), before);
    cluster.reconfigure(|config| config.set("PriorityFlags", ""));
    cluster.wait_until("the priority falls", || priority(&cluster, job) <= before - 59);
}

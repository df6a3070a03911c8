//! Limits on what runs at once.

use testbed::{Plugins, other_users};

use super::{enforcing, gets_to_run, obstacle, on_both, with_account};
use crate::drop_in::emulated;

/// Each allows one job of `JOB` at a time.
const ACCOUNT_LIMITS: [&str; 7] = [
    "GrpJobs=1",
    "MaxJobs=1",
    "GrpTRES=cpu=3",
    "GrpTRES=mem=1500",
    "GrpTRES=billing=30",
    "GrpTRESRunMins=cpu=150",
    "GrpTRESMins=cpu=200",
];
const QOS_LIMITS: [&str; 9] = [
    "GrpTRES=cpu=3",
    "GrpTRESRunMins=cpu=150",
    "GrpTRESRunMins=cpu=300 UsageFactor=2",
    "MaxJobsPerUser=1",
    "MaxJobsPerAccount=1",
    "MaxTRESPerUser=cpu=3",
    "MaxTRESPerAccount=cpu=3",
    "MaxTRESRunMinsPerUser=cpu=150",
    "MaxTRESRunMinsPerAccount=cpu=150",
];
const JOB: &str = "nodes=1 tasks=2 mem=1000 minutes=60";

#[test]
fn each_limit_holds_a_second_job_for_the_same_reason_until_the_first_ends() {
    let mut config = enforcing(emulated("n[1-8]", "CPUs=16"))
        .add("AccountingStorageEnforce", "safe")
        .partition("main", "Nodes=ALL Default=YES TRESBillingWeights=CPU=10")
        .partition("capped", "Nodes=ALL QOS=capped")
        .sacctmgr("add qos capped MaxJobsPerUser=1");
    let mut cases = vec![("partition QOS", "account=open partition=capped".to_owned())];
    for (index, limit) in ACCOUNT_LIMITS.into_iter().enumerate() {
        config = with_account(config, &format!("a{index}"), limit);
        cases.push((limit, format!("account=a{index}")));
    }
    for (index, limit) in QOS_LIMITS.into_iter().enumerate() {
        config = config.sacctmgr(&format!("add qos q{index} {limit}"));
        cases.push((limit, format!("account=open qos=q{index}")));
    }
    let [stock, ours] = on_both(config, |cluster| {
        let mut driver = cluster.driver();
        let mut submit_all = || {
            cases.iter().map(|(_, options)| driver.submit(&format!("{JOB} {options}"))).collect::<Vec<_>>()
        };
        let first = submit_all();
        first.iter().for_each(|&job| drop(cluster.wait_running(job)));
        let second = submit_all();
        let reasons = cases.iter().zip(&second).map(|((limit, _), &job)| (*limit, obstacle(cluster, job)));
        let reasons: Vec<_> = reasons.collect();
        first.iter().for_each(|&job| driver.end(job));
        second.iter().for_each(|&job| drop(cluster.wait_running(job)));
        reasons
    });
    assert_eq!(stock, ours);
}

#[test]
fn limits_count_each_user_each_array_task_and_each_qos_of_a_job() {
    let other = &other_users()[0];
    let config = enforcing(emulated("n[1-4]", "CPUs=4").multi_user())
        .params("res=0,cred=1,qos=1")
        .set("PriorityWeightQOS", "1000")
        .sacctmgr("add qos high Priority=100 MaxJobsPerUser=2")
        .sacctmgr("add qos low Priority=10")
        .sacctmgr(&format!("add user {} Account=open", other.name));
    on_both(config, |cluster| {
        let qos_of = |job| cluster.wait_running(job).get("QOS").to_owned();
        assert_eq!(qos_of(cluster.sbatch("-Aopen -t10 --qos=low,high")), "high");
        let array = cluster.sbatch("-Aopen -t10 --qos=high --array=1-3");
        cluster
            .wait_until("a task runs", || cluster.jobs().iter().filter(|job| job.is_running()).count() > 1);
        assert_eq!(obstacle(cluster, array), "QOSMaxJobsPerUserLimit");
        assert_eq!(qos_of(cluster.sbatch("-Aopen -t10 --qos=low,high")), "low");
        assert_eq!(qos_of(cluster.sbatch_as(other, "-t10 --qos=high")), "high");
        assert_eq!(cluster.jobs().iter().filter(|job| job.is_running()).count(), 4);
    });
}

#[test]
fn a_heterogeneous_job_waits_whole_while_its_components_together_exceed_a_limit() {
    let config = enforcing(emulated("n[1-4]", "CPUs=4")).plugins(Plugins::AsBackfill);
    on_both(with_account(config, "capped", "GrpTRES=cpu=4 GrpTRESRunMins=cpu=1000"), |cluster| {
        // Slurm 26.05 miscounts the jobs that are running when a heterogeneous one is submitted.
        let leader = cluster.sbatch("-H -Acapped -n2 -t10 : -H -Acapped -n2 -t10");
        let blocker = cluster.wait_running(cluster.sbatch("-Acapped -t10")).id();
        cluster.scontrol(&format!("release {leader}"));
        let waits = !gets_to_run(cluster, leader) && cluster.job(leader + 1).is_pending();
        assert!(waits, "{}", cluster.describe());
        cluster.cancel(blocker);
        for component in [leader, leader + 1] {
            assert_eq!(cluster.wait_running(component).get("Restarts"), "0");
        }
        let shares = cluster.table("sshare", "-P -Acapped -oTRESRunMins");
        assert!(
            shares[0].get("TRESRunMins").starts_with("cpu=40,"),
            "trials leave nothing counted: {shares:?}"
        );
    });
}

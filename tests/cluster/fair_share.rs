//! The fair-share ledger, without slurmdbd, and what outlasts slurmctld.

use std::fs;

use testbed::{Cluster, Config, JobId, other_users};

use crate::support::{priority, settle, start, undrain, wait_lead};

const SHARES: &str = "res=0,fairshare=1,interval=1,starve_after=0";

fn one_node(params: &str) -> Config {
    Config::new().nodes("n1", "CPUs=8").params(params).main_scheduler_off()
}

/// Two jobs that wait behind a running one of the first account's, which has thus used everything.
fn rivals(cluster: &Cluster) -> (JobId, [JobId; 2]) {
    let running = start(cluster, "-n8 -A busy").job;
    (running, ["busy", "idle"].map(|account| cluster.sbatch(&format!("-n8 -A {account}"))))
}

fn account_shares() -> Config {
    one_node(&format!("{SHARES},fsaccount=10,account.busy.target=50,account.idle.target=50"))
}

/// Leaves `busy` with all the usage, nothing running, and a job of each account waiting.
fn used_and_drained(config: Config) -> (Cluster, [JobId; 2]) {
    let cluster = config.start();
    let (running, [busy, idle]) = rivals(&cluster);
    wait_lead(&cluster, idle, busy, 1_000);
    cluster.scontrol("update NodeName=n1 State=DRAIN Reason=test");
    cluster.cancel(running);
    cluster.wait_state(running, "CANCELLED");
    (cluster, [busy, idle])
}

#[test]
fn usage_is_charged_while_a_job_runs_and_decides_who_is_next() {
    let cluster = account_shares().start();
    let (running, [busy, idle]) = rivals(&cluster);
    wait_lead(&cluster, idle, busy, 1_000);
    cluster.cancel(running);
    cluster.wait_started_by_us(idle);
    assert!(cluster.job(busy).is_pending());
}

#[test]
fn floors_only_raise_and_ceilings_only_lower() {
    for (busy_target, idle_target, lead) in [("25+", "25+", 25), ("25-", "25-", 75), ("equal", "equal", 100)]
    {
        let targets = format!("account.busy.target={busy_target},account.idle.target={idle_target}");
        let cluster = one_node(&format!("{SHARES},fsaccount=1,{targets}")).start();
        let (_, [busy, idle]) = rivals(&cluster);
        wait_lead(&cluster, idle, busy, lead);
    }
}

#[test]
fn users_groups_and_partitions_have_shares_too() {
    let [heavy, light, ..] = other_users();
    let params = format!(
        "{SHARES},fsuser=1,fsgroup=10,fsclass=100,user.*.target=50,group.*.target=50,class.*.target=50"
    );
    let config =
        one_node(&params).partition("used", "Nodes=ALL Default=YES").partition("unused", "Nodes=ALL");
    let cluster = config.emulated().multi_user().start();
    cluster.wait_started_by_us(cluster.sbatch_as(heavy, "-n8"));
    let baseline = cluster.sbatch_as(heavy, "-n8");
    wait_lead(&cluster, cluster.sbatch_as(light, "-n8"), baseline, 100 + 1_000);
    wait_lead(&cluster, cluster.sbatch_as(heavy, "-n8 -p unused"), baseline, 10_000);
}

#[test]
fn billing_weights_replace_cpu_seconds() {
    let config = account_shares().partition("main", "Nodes=ALL Default=YES TRESBillingWeights=CPU=0,Mem=1");
    let mut cluster = config.fake_time("+0").start();
    start(&cluster, "-n1 --mem=3000 -A busy");
    start(&cluster, "-n7 --mem=1000 -A idle");
    let [busy, idle] = ["busy", "idle"].map(|account| cluster.sbatch(&format!("-n8 -A {account}")));
    // An hour on, it no longer matters which started a second sooner.
    cluster.set_fake_time("+1h");
    let lead = || priority(&cluster, idle) - priority(&cluster, busy);
    cluster.wait_until("the shares are 75 and 25", || (495..=505).contains(&lead()));
}

#[test]
fn usage_outlasts_a_reconfigure_and_a_restart() {
    let (mut cluster, _) = used_and_drained(account_shares());
    let lead_of_new_jobs = |cluster: &Cluster| {
        let [busy, idle] = ["busy", "idle"].map(|account| cluster.sbatch(&format!("-A {account}")));
        settle(cluster);
        priority(cluster, idle) - priority(cluster, busy)
    };
    cluster.reconfigure(|config| config);
    assert_eq!(lead_of_new_jobs(&cluster), 1_000);
    cluster.restart_controller();
    assert_eq!(lead_of_new_jobs(&cluster), 1_000);
    let mut saved = fs::read_dir(cluster.state_dir()).unwrap().flatten();
    assert!(saved.any(|file| file.file_name().to_string_lossy().contains("balanced")));
}

#[test]
fn usage_is_gone_after_a_year_and_charging_goes_on() {
    let (mut cluster, [busy, idle]) = used_and_drained(account_shares().fake_time("+0"));
    cluster.stop_controller();
    cluster.set_fake_time("+365d");
    cluster.start_controller();
    wait_lead(&cluster, idle, busy, 0);

    cluster.cancel(busy);
    undrain(&cluster);
    cluster.wait_started_by_us(idle);
    let [rested, working] = ["busy", "idle"].map(|account| cluster.sbatch(&format!("-n8 -A {account}")));
    wait_lead(&cluster, rested, working, 1_000);
}

#[test]
fn bypass_counts_outlast_a_reconfigure_and_a_restart() {
    let mut cluster = one_node("mem=0,walltime=0,nodes=0,procs=1000,history=1,bypass=1,interval=1").start();
    start(&cluster, "-n2 -t60");
    let wide = cluster.sbatch("-n8 -t60");
    let pass_over = |cluster: &Cluster, passes: u32| {
        assert!(start(cluster, "-n1 -t5").backfilled);
        cluster.wait_job(wide, "counts every pass", |job| job.priority() == 8_000 + passes);
    };
    pass_over(&cluster, 1);
    cluster.reconfigure(|config| config);
    pass_over(&cluster, 2);
    cluster.restart_controller();
    pass_over(&cluster, 3);
}

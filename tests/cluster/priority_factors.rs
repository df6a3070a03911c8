//! Each factor reaches Slurm's number from the job's real request.

use testbed::{Cluster, Config, other_users};

use crate::support::{priority, settle, start, start_drained, undrain, wait_lead};

const NO_SIZE: &str = "nodes=0,procs=0,mem=0,walltime=0,disk=0";

fn four_nodes(params: &str) -> Config {
    let node = "CPUs=8 RealMemory=16000 TmpDisk=1000 Gres=gpu:a100:4";
    Config::new().nodes("n[1-4]", node).emulated().params(params).main_scheduler_off()
}

/// Checks the priority that each request gets, less the 1 that `nodes` is made to add.
#[track_caller]
fn assert_values(config: Config, factor: &str, cases: &[(&str, i64)]) {
    let cluster = start_drained(config.params(&format!("{NO_SIZE},nodes=1,nodes.cap=1,{factor}")));
    let jobs: Vec<_> = cases.iter().map(|(request, _)| cluster.sbatch(request)).collect();
    let values = |cluster: &Cluster| -> Vec<_> {
        cases.iter().zip(&jobs).map(|((request, _), &job)| (*request, priority(cluster, job) - 1)).collect()
    };
    assert_eq!(values(&cluster), cases, "at submission");
    settle(&cluster);
    assert_eq!(values(&cluster), cases, "after a cycle");
}

#[test]
fn the_default_weights_add_up_what_a_job_asks_for() {
    let cluster = start_drained(four_nodes(""));
    let job = cluster.sbatch("-N3 -n6 --mem=1000 --tmp=10 -t20");
    assert_eq!(priority(&cluster, job), 3 + 6 + 3_000 + 1_200 + 30);
}

#[test]
fn procs_counts_every_way_of_asking_for_cpus() {
    let cases = [("", 1), ("-n6", 6), ("-n3 -c4", 12), ("-N2 --ntasks-per-node=3", 6), ("-N3", 3)];
    assert_values(four_nodes(""), "procs=1", &cases);
}

#[test]
fn mem_counts_the_whole_job_in_every_form() {
    let cases = [
        ("-N2 --mem=1500", 3_000),
        ("-n6 --mem-per-cpu=200", 1_200),
        ("-N2 --gres=gpu:3 --mem-per-gpu=700", 4_200),
        ("-N2 --mem=0", 32_000),
        ("-n4", 400),
    ];
    assert_values(four_nodes(""), "mem=1", &cases);
}

#[test]
fn walltime_falls_back_on_the_partition() {
    let config = four_nodes("")
        .partition("usual", "Nodes=ALL Default=YES DefaultTime=30 MaxTime=120")
        .partition("bounded", "Nodes=ALL MaxTime=90");
    assert_values(config, "walltime=1", &[("-t7", 420), ("", 1_800), ("-p bounded", 5_400)]);
}

#[test]
fn an_unlimited_job_ranks_as_long_but_finite() {
    let cluster = start_drained(four_nodes(""));
    let [week, unlimited] = ["-t7-0", ""].map(|limit| priority(&cluster, cluster.sbatch(limit)));
    assert!(week < unlimited && unlimited < 1 << 31, "{week} {unlimited}");
}

#[test]
fn tres_counts_gpus_and_licences() {
    let config =
        four_nodes("").set("Licenses", "solver:10").set("AccountingStorageTRES", "gres/gpu,license/solver");
    let cases =
        [("-N2 --gres=gpu:3", 60), ("--gpus=5", 50), ("--gres=gpu:a100:1 -L solver:2", 2_010), ("", 0)];
    assert_values(config.accounting(), "tres.gres/gpu=10,tres.license/solver=1000", &cases);
}

#[test]
fn tres_counts_gpus_without_accounting() {
    assert_values(four_nodes(""), "tres.gres/gpu=10", &[("-N2 --gres=gpu:3", 60), ("", 0)]);
}

#[test]
fn width_is_the_largest_share_of_the_partition() {
    let config = four_nodes("").partition("all", "Nodes=ALL Default=YES").partition("half", "Nodes=n[1-2]");
    let cases =
        [("-N2 -n16", 50), ("-p half -N2 -n16", 100), ("-N3 --mem=16000", 75), ("-N2 --gres=gpu:4", 50)];
    assert_values(config, "width=1", &cases);
}

#[test]
fn weights_may_be_fractional_and_values_capped() {
    let cases = [("-n2 --mem=1000 -N1", 20 + 250), ("-n8 --mem=1000 -N1", 40 + 250)];
    assert_values(four_nodes(""), "procs=10,procs.cap=4,mem=0.25", &cases);
}

#[test]
fn a_class_has_its_own_weight_and_cap() {
    let cluster = start_drained(four_nodes(&format!("{NO_SIZE},procs=1,res=3,res.cap=10")));
    assert_eq!(["-n4", "-n20"].map(|request| priority(&cluster, cluster.sbatch(request))), [12, 30]);
}

#[test]
fn negative_weights_keep_their_order_and_hold_nothing() {
    let cluster = start_drained(four_nodes(&format!("{NO_SIZE},procs=-100")));
    let [large, small] = ["-n8", "-n1"].map(|request| cluster.sbatch(request));
    wait_lead(&cluster, small, large, 700);
    assert!(priority(&cluster, large) > 1);
}

#[test]
fn each_credential_adds_its_signed_priority() {
    let [favoured, grouped, plain, ..] = other_users();
    let params = format!(
        "cred=2,user=1,group=1,class=1,account=1,user.{}.priority=100,group.{}.priority=-30,\
         class.fast.lane.priority=7,account.physics.priority=1000,account.*.priority=5",
        favoured.name, grouped.group
    );
    let config =
        four_nodes(&params).partition("main", "Nodes=ALL Default=YES").partition("fast.lane", "Nodes=ALL");
    let cluster = start_drained(config.multi_user());
    let baseline = cluster.sbatch_as(plain, "-t1 -A other");
    for (user, options, lead) in [
        (favoured, "-A other", 200),
        (grouped, "-A other", -60),
        (plain, "-A other -p fast.lane", 14),
        (plain, "-A physics", 1_990),
    ] {
        wait_lead(&cluster, cluster.sbatch_as(user, &format!("-t1 {options}")), baseline, lead);
    }
}

#[test]
fn qos_adds_the_priority_of_the_qos() {
    let config = four_nodes("cred=1,qos=2").sacctmgr("add qos urgent priority=400");
    let cluster = start_drained(config);
    let [normal, urgent] = ["-t1 -q normal", "-t1 -q urgent"].map(|request| cluster.sbatch(request));
    wait_lead(&cluster, urgent, normal, 800);
}

#[test]
fn queuetime_and_xfactor_grow_only_while_a_job_is_eligible() {
    let params = format!("{NO_SIZE},nodes=1,history=1,queuetime=10,xfactor=1000,interval=1");
    let mut cluster = start_drained(four_nodes(&params).fake_time("+0"));
    let [waiting, postponed] = ["-t60", "-t60 --begin=now+1day"].map(|request| cluster.sbatch(request));
    settle(&cluster);
    cluster.set_fake_time("+2h");
    // One node, 120 minutes, and a wait of twice the limit.
    let expected = 1 + 1_200 + 3_000;
    cluster
        .wait_job(waiting, "has aged two hours", |job| (expected..expected + 50).contains(&job.priority()));
    assert_eq!(priority(&cluster, postponed), 1 + 1_000);
}

#[test]
fn bypass_counts_the_cycles_in_which_a_job_was_passed_over() {
    let params = format!("{NO_SIZE},nodes=1000,history=1,bypass=10,interval=1");
    let config =
        four_nodes(&params).partition("main", "Nodes=n[1-3] Default=YES").partition("apart", "Nodes=n4");
    let cluster = config.start();
    start(&cluster, "--exclusive -t60");
    let wide = cluster.sbatch("-N3 --exclusive -t60");
    for passes in 1..=2 {
        assert!(start(&cluster, "-t1").backfilled);
        cluster.wait_job(wide, "counts the pass", |job| job.priority() == 3_000 + 10 * passes);
    }
    start(&cluster, "-p apart -t1");
    settle(&cluster);
    assert_eq!(priority(&cluster, wide), 3_020, "it could not have used that node");
}

#[test]
fn a_huge_weight_neither_wraps_nor_holds() {
    let config = Config::new().nodes("n1", "CPUs=8 RealMemory=4000000").emulated().params("mem=10000");
    let cluster = start_drained(config.main_scheduler_off());
    let jobs = [1_024, 1_048_576, 2_097_152].map(|memory| cluster.sbatch(&format!("-t1 --mem={memory}")));
    let priorities = jobs.map(|job| priority(&cluster, job));
    assert!(
        0 < priorities[0] && priorities[0] < priorities[1] && priorities[1] < priorities[2],
        "{priorities:?}"
    );
    undrain(&cluster);
    cluster.wait_started_by_us(jobs[2]);
    assert_eq!(cluster.log().starts()[0].job, jobs[2]);
}

#[test]
fn the_planner_keeps_an_order_that_rounding_loses() {
    let params = format!("{NO_SIZE},nodes=5,mem=0.0001");
    let cluster = start_drained(four_nodes(&params));
    let [lower, higher] =
        [500, 1_000].map(|memory| cluster.sbatch(&format!("-N4 --exclusive --mem={memory}")));
    assert_eq!(priority(&cluster, lower), priority(&cluster, higher));
    undrain(&cluster);
    cluster.wait_started_by_us(higher);
    assert!(cluster.job(lower).is_pending());
}

#[test]
fn profiles_disagree_on_who_goes_first() {
    let requests = ["-N1 -t10", "-N1 -t1000", "-N4 -n32 -t10"];
    for (profile, winner) in [("fifo", 0), ("size", 1), ("large-first", 2)] {
        let cluster = start_drained(four_nodes(&format!("profile={profile}")));
        let jobs = requests.map(|request| cluster.sbatch(request));
        undrain(&cluster);
        let first = cluster.wait_for("a job starts", || cluster.log().starts().into_iter().next());
        assert_eq!(first.job, jobs[winner], "{profile}");
    }
}

#[test]
fn the_guard_lifts_a_starving_job_unless_the_site_disfavours_it() {
    let params = "cred=1,account=1,account.flood.priority=-1,interval=1";
    let mut cluster = start_drained(four_nodes(params).fake_time("+0"));
    let [disfavoured, starving] = ["-t1 -A flood", "-t1"].map(|request| cluster.sbatch(request));
    settle(&cluster);
    cluster.set_fake_time("+25h");
    let large = cluster.sbatch("-N4 --mem=0 -t100-0");
    cluster.wait_until("the old job leads", || priority(&cluster, starving) > priority(&cluster, large));
    assert!(priority(&cluster, disfavoured) < priority(&cluster, large));
}

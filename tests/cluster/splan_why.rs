//! `splan why`.

use serde_json::{Value, json};
use testbed::{Cluster, Config, Plugins, other_users};

use crate::splan_support::{as_user, blocked_by, complaint, each, json, text};
use crate::support::{fifo, occupy, reserve, start_drained};

fn four_nodes() -> Config {
    fifo().emulated().nodes("n[1-4]", "CPUs=8")
}

fn points(why: &Value, factor: &str) -> f64 {
    let found = why["factors"].as_array().unwrap().iter().find(|part| part["factor"] == factor);
    found.unwrap_or_else(|| panic!("no {factor} in {why:#}"))["points"].as_f64().unwrap()
}

#[track_caller]
fn assert_factors_add_up(why: &Value) {
    let sum: f64 = each(&why["factors"], "points").iter().filter_map(|points| points.as_f64()).sum();
    assert!((sum - why["priority"].as_f64().unwrap()).abs() < 1.0, "{why:#}");
}

/// Submits the job again with each remedy, sees it start, and gives the remedies.
fn try_remedies(cluster: &Cluster, why: &Value, options: &str) -> Vec<String> {
    let remedies = each(&why["remedies"], "options").into_iter().map(|it| it.as_str().unwrap().to_owned());
    let remedies: Vec<_> = remedies.collect();
    for remedy in &remedies {
        let job = occupy(cluster, &format!("{options} {remedy}")).id();
        cluster.cancel(job);
        cluster.wait_state(job, "CANCELLED");
    }
    remedies
}

#[test]
fn the_job_ranked_700th_has_a_breakdown_a_reason_and_an_estimate() {
    let cluster = four_nodes().params("reservation_depth=1").start();
    let running = occupy(&cluster, "-N4 --exclusive -t60");
    let mut driver = cluster.driver();
    let jobs: Vec<_> =
        (0..800).map(|place| driver.submit(&format!("nodes=1 tasks=2 minutes={}", 1000 - place))).collect();
    let job = cluster.wait_job(jobs[699], "has an estimate", |job| job.start_time().is_some());
    cluster.wait_reason(job.id(), "Priority");

    let why = json(&cluster, &format!("why {}", job.id()));
    assert_eq!(why["rank"], json!({"place": 700, "of": 800, "is_partial": false}));
    assert_eq!(why["reason"], "Priority");
    assert_eq!(why["blockers"], json!([{"kind": "resources", "short_of": ["CPUs"]}]));
    assert_eq!(why["start"]["kind"], "estimated");
    assert!(why["start"]["at"].as_i64() > running.end_time());
    let factors = ["nodes", "procs", "mem", "walltime"].map(|factor| points(&why, factor));
    assert_eq!(factors, [1.0, 2.0, 200.0, 301.0 * 60.0]);
    assert_eq!(why["priority"], job.priority());
    assert_factors_add_up(&why);
}

#[test]
fn it_names_whose_reservation_is_in_the_way_and_the_limit_that_would_do() {
    let cluster = four_nodes().start();
    occupy(&cluster, "-N3 --exclusive -t 2:12:00");
    let wide = reserve(&cluster, "-N4 --exclusive -t60");
    let long = cluster.sbatch("-n2 -t 5:00:00");

    let why = blocked_by(&cluster, long, "reservation");
    assert_eq!(why["blockers"][0]["job"], wide.to_string());
    assert_eq!(why["blockers"][0]["start"].as_i64(), cluster.job(wide).start_time());
    assert!(text(&cluster, &format!("why {long}")).contains("with --time=02:"));
    let remedies = try_remedies(&cluster, &why, "-n2 -t 5:00:00");
    assert!(
        ["--time=02:09:00", "--time=02:10:00", "--time=02:11:00"].contains(&&*remedies[0]),
        "{remedies:?}"
    );

    let why = json(&cluster, &format!("why {wide}"));
    assert_eq!((&why["start"]["kind"], &why["start"]["nodes"]), (&json!("reserved"), &json!("n[1-4]")));
    assert_eq!(why["remedies"][0]["options"], "--nodes=1");
}

#[test]
fn it_names_the_scarce_resource_and_its_remedies_work() {
    let config = fifo().params("reservation_depth=0").emulated().set("Licenses", "solver:2");
    let config = config.nodes("n1", "CPUs=8 Gres=gpu:a100:4").nodes("spare1", "CPUs=8");
    let cluster = config.partition("main", "Nodes=n1 Default=YES").partition("spare", "Nodes=spare1").start();
    occupy(&cluster, "-n4 --mem=10000 --gres=gpu:3 -L solver:2 -t60");
    let cases: [(&str, &str, &[&str]); 6] = [
        ("-n6", "CPUs", &["--ntasks=4", "--partition=spare"]),
        ("-c5", "CPUs", &["--cpus-per-task=4", "--partition=spare"]),
        ("--mem=7000", "memory", &["--mem=6000M", "--partition=spare"]),
        ("-n2 --mem-per-cpu=4000", "memory", &["--ntasks=1", "--mem-per-cpu=3000M", "--partition=spare"]),
        ("--gres=gpu:a100:2", "GPUs or other generic resources", &["--gres=gpu:a100:1"]),
        ("-L solver", "licences", &[]),
    ];
    for (options, scarce, remedies) in cases {
        let job = cluster.sbatch(options);
        let why = blocked_by(&cluster, job, "resources");
        cluster.cancel(job);
        assert_eq!(why["blockers"][0]["short_of"], json!([scarce]), "{options}");
        // sbatch adds up two --gres options, where any other replaces the first.
        let kept = if options.starts_with("--gres") { "" } else { options };
        assert_eq!(try_remedies(&cluster, &why, kept), remedies, "{options}");
    }
}

#[test]
fn a_job_that_names_no_node_count_may_spread() {
    let cluster = four_nodes().params("reservation_depth=0").start();
    occupy(&cluster, "-N4 --ntasks-per-node=5 -t60");
    for (options, remedy) in [("-n14", "--ntasks=12"), ("-N1 -n6", "--ntasks=3"), ("-N1-2 -n8", "--ntasks=6")]
    {
        let job = cluster.sbatch(options);
        let why = blocked_by(&cluster, job, "resources");
        cluster.cancel(job);
        assert_eq!(try_remedies(&cluster, &why, options), [remedy]);
    }
}

#[test]
fn a_job_without_an_estimate_is_told_the_cause() {
    let cluster = four_nodes().partition("main", "Nodes=ALL Default=YES MaxTime=600").start();
    let running = occupy(&cluster, "-w n1 -t60").id();
    cluster.scontrol("update NodeName=n4 State=DRAIN Reason=test");
    let cases = [
        ("--hold".to_owned(), "rule", "JobHeldUser"),
        (format!("--dependency=afterok:{running}"), "dependency", "afterok"),
        ("--begin=now+1day".to_owned(), "begin_time", "begin time"),
        ("-t 700".to_owned(), "rule", "more time than its partition allows"),
        ("-N4 -t10".to_owned(), "nodes_down", "down or drained: n4"),
    ];
    for (options, kind, words) in cases {
        let job = cluster.sbatch(&options);
        assert_eq!(blocked_by(&cluster, job, kind)["start"]["kind"], "unknown");
        let text = text(&cluster, &format!("why {job}"));
        assert!(text.contains(words) && text.contains("no estimate: "), "{text}");
    }
    assert_eq!(json(&cluster, &format!("why {running}"))["start"]["nodes"], "n1");
}

#[test]
fn it_names_a_limit() {
    let config = four_nodes().set("AccountingStorageEnforce", "limits").sacctmgr("add account lab GrpJobs=1");
    let cluster = config.sacctmgr(&format!("add user {} account=lab", testbed::this_user().name)).start();
    occupy(&cluster, "-A lab -t10");
    let why = blocked_by(&cluster, cluster.sbatch("-A lab -t10"), "rule");
    assert_eq!((&why["blockers"][0]["reason"], &why["remedies"]), (&json!("AssocGrpJobsLimit"), &json!([])));
}

#[test]
fn it_names_an_advance_reservation() {
    let cluster = four_nodes().start();
    cluster.scontrol("create ReservationName=works Nodes=ALL Users=daemon StartTime=now+1hour Duration=60");
    let why = blocked_by(&cluster, cluster.sbatch("-t90"), "advance_reservation");
    assert_eq!(why["blockers"][0]["name"], "works");
    assert_eq!(try_remedies(&cluster, &why, "").len(), 1);
}

#[test]
fn every_class_of_factor_is_shown_and_they_add_up() {
    let user = &testbed::this_user().name;
    let params = format!(
        "mem=0,walltime=-0.5,width=2,cred=2,user=1,class=1,user.{user}.priority=-50,class.main.priority=7,\
         fairshare=1,fsuser=3,user.*.target=40,history=1,queuetime=600,bypass=1"
    );
    let cluster = start_drained(four_nodes().params(&params));
    let job = cluster.sbatch("-N2 -n4 -t10 --nice=9");
    let has_aged = |why: &Value| !why["factors"][0].is_null() && points(why, "queuetime") > 0.0;
    let why =
        cluster.wait_for("the job has aged", || Some(json(&cluster, &format!("why {job}"))).filter(has_aged));
    let factors =
        ["walltime", "width", "user", "class", "fsuser", "bypass", "nice"].map(|it| points(&why, it));
    assert_eq!(factors, [-300.0, 100.0, -100.0, 14.0, 120.0, 0.0, -9.0], "{why:#}");
    assert_eq!(points(&why, "base, the same for all"), 1e9);
    assert_factors_add_up(&why);

    cluster.scontrol(&format!("update JobId={job} Priority=77"));
    assert_eq!(points(&json(&cluster, &format!("why {job}")), "set by an administrator"), 77.0);
}

#[test]
fn a_starving_job_is_told_so() {
    let cluster = start_drained(four_nodes().params("starve_after=0:01"));
    let job = cluster.wait_job(cluster.sbatch("-t10"), "is lifted", |job| job.priority() > 2_000_000_000);
    let why = json(&cluster, &format!("why {}", job.id()));
    assert!(points(&why, "starvation guard") > 1.9e9);
    assert_factors_add_up(&why);
}

#[test]
fn under_private_data_it_shows_no_other_job_and_says_what_it_cannot_know() {
    let cluster = four_nodes().multi_user().set("PrivateData", "jobs").start();
    let [owner, asker, ..] = other_users();
    cluster.wait_running(cluster.sbatch_as(owner, "-N3 --exclusive -t60 -J secret"));
    let wide = cluster.sbatch_as(owner, "-N4 --exclusive -t60 -J secret");
    cluster.wait_until("the idle node is planned", || cluster.node("n4").get("State").contains("PLANNED"));
    let own = cluster.sbatch_as(asker, "-t300");

    let why = as_user(&cluster, asker, &format!("why {own}")).unwrap();
    for words in ["a reservation that Slurm does not show", "its rank among all is hidden", "queuetime"] {
        assert!(why.contains(words), "{why}");
    }
    let plan = as_user(&cluster, asker, "plan").unwrap();
    assert!(plan.contains("end hidden") && plan.contains("Planned for a waiting job: n4"), "{plan}");
    let fits = as_user(&cluster, asker, "fits").unwrap_err();
    assert!(fits.contains("8 CPUs idle; nothing can start now") && fits.contains("PrivateData"), "{fits}");
    assert!(!(why + &plan + &fits).contains("secret"));
    let refusal = as_user(&cluster, asker, &format!("why {wide}")).unwrap_err();
    assert!(refusal.contains("that PrivateData lets you see"), "{refusal}");
}

#[test]
fn trouble_gets_one_line() {
    let mut cluster = four_nodes().set("MessageTimeout", "2").start();
    assert!(complaint(&cluster, "why 999").contains("there is no job 999"));
    assert!(complaint(&cluster, "fits -p absent").contains("no partition called absent"));
    cluster.stop_controller();
    let stock = four_nodes().plugins(Plugins::Stock).start();
    for command in ["why 1", "fits", "plan", "shares"] {
        assert!(complaint(&cluster, command).contains("slurmctld does not answer"));
        assert!(complaint(&stock, command).contains("this cluster runs"));
    }
}

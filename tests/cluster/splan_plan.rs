//! `splan plan` and `splan shares`.

use std::fs;

use serde_json::{Value, json};
use testbed::other_users;

use crate::splan_support::{as_user, each, json, text};
use crate::support::{fifo, occupy, reserve};

#[test]
fn the_plan_shows_running_jobs_reservations_and_holes() {
    let cluster = fifo().emulated().nodes("n[1-4]", "CPUs=8").start();
    occupy(&cluster, "-w n1 --exclusive -t60");
    occupy(&cluster, "-w n2 -n4 -t30");
    cluster.scontrol("update NodeName=n4 State=DRAIN Reason=test");
    let wide = reserve(&cluster, "-N3 --exclusive -t30 -J wide");

    let picture = text(&cluster, "plan -t 120");
    let runs = |node: &str| {
        let mut cells: Vec<_> =
            picture.lines().find_map(|line| line.strip_prefix(node)).unwrap().chars().collect();
        cells.dedup();
        String::from_iter(cells)
    };
    assert_eq!(["n1 ", "n2 ", "n3 ", "n4 "].map(runs), ["█A·", "▄·A·", "·A·", "x"], "{picture}");
    assert!(picture.contains(&format!("A job {wide} (wide)")) && !picture.contains('\x1b'), "{picture}");
    assert_eq!(each(&json(&cluster, "plan -w n[2-3]")["bands"], "nodes"), ["n2", "n3"]);
}

#[test]
fn many_nodes_are_grouped_by_their_reservation() {
    let cluster = fifo().emulated().nodes("n[1-1000]", "CPUs=8").start();
    occupy(&cluster, "-N900 --exclusive -t60");
    let wide = reserve(&cluster, "-N600 --exclusive -t30");
    let plan = json(&cluster, "plan");
    assert_eq!(each(&plan["bands"], "node_count"), [600, 400]);
    assert_eq!(plan["bands"][0]["theme"], format!("for {wide}"));
    assert!(text(&cluster, "plan").lines().count() < 30);
}

#[test]
fn a_job_name_stays_text() {
    let name = "a|b\n7 RUNNING\x1f\x1b[2J<script>&\" NumNodes=9 zoë";
    let cluster = fifo().emulated().nodes("n1", "CPUs=8").start();
    let (running, waiting) = (occupy(&cluster, "--exclusive -t60").id(), reserve(&cluster, "-t60"));
    for job in [running, waiting] {
        cluster.scontrol(&format!("update JobId={job} 'JobName={name}'"));
    }

    assert_eq!(each(&json(&cluster, "plan")["claims"], "name"), [name, name]);
    for shown in [text(&cluster, "plan"), text(&cluster, &format!("why {waiting}"))] {
        assert!(shown.contains(r"a|b\n7 RUNNING") && !shown.contains('\x1b'), "{shown}");
    }
    text(&cluster, "plan --svg plan.svg");
    let svg = fs::read_to_string(cluster.path("plan.svg")).unwrap();
    assert!(svg.contains("&lt;script&gt;&amp;&quot;") && !svg.contains("<script") && !svg.contains('\x1b'));
}

#[test]
fn shares_sets_usage_against_targets_by_name() {
    let [busy, light, idle, ..] = other_users();
    let params = format!("fairshare=2,fsuser=5,user.*.target=equal,user.{}.target=10+", idle.name);
    let cluster = fifo().params(&params).emulated().multi_user().nodes("n1", "CPUs=8").start();
    for (user, cpus) in [(busy, 6), (light, 2)] {
        cluster.wait_running(cluster.sbatch_as(user, &format!("-n{cpus} -t60 -A lab")));
    }
    let shares = cluster.wait_for("both users have usage", || {
        let shares: Value =
            serde_json::from_str(&cluster.try_run(env!("CARGO_BIN_EXE_splan"), "shares --json").ok()?)
                .ok()?;
        (shares["credentials"][1]["used"].as_f64()? > 15.0).then_some(shares)
    });

    let rows = &shares["credentials"];
    assert_eq!(each(rows, "name")[..3], [&busy.name, &light.name, &idle.name].map(String::as_str));
    assert_eq!(each(rows, "target")[..3], [50.0, 50.0, 10.0]);
    let number = |row: usize, key: &str| rows[row][key].as_f64().unwrap();
    assert!((number(0, "used") + number(1, "used") - 100.0).abs() < 1e-6 && number(0, "used") >= 75.0);
    assert!((number(0, "points") - 10.0 * (50.0 - number(0, "used"))).abs() < 1e-6);
    assert_eq!((&rows[2]["bound"], number(2, "points")), (&json!("floor"), 100.0));
    assert_eq!(
        each(&json(&cluster, "shares -A lab -p main")["credentials"], "kind"),
        ["partition", "account"]
    );
    assert!(text(&cluster, "shares").contains("10.0+"));
    if testbed::this_user().uid == 0 {
        assert!(as_user(&cluster, busy, "shares").unwrap_err().contains("as SlurmUser or root"));
    }
}

use serde_json::Value;

use crate::{json, splan};

const HEAD: &str = "\
PriorityType=priority/balanced
SchedulerType=sched/balanced
PluginDir=ours:stock
NodeName=n[1-2] CPUs=4
PartitionName=main Nodes=ALL
";

/// The exit status and the report for a working slurm.conf with `lines` added, from line 6 on.
fn check(lines: &str) -> (i32, Value) {
    let conf = format!("{HEAD}{lines}\n");
    let files = [
        ("slurm.conf", conf.as_str()),
        ("more.conf", "PriorityParameters=profile=fifo"),
        ("ours/priority_balanced.so", ""),
        ("stock/select_linear.so", ""),
    ];
    let output = splan("check --json", &files);
    (output.status.code().unwrap(), json(&output))
}

#[track_caller]
fn assert_finds(severity: &str, cases: &[(&str, &str)]) {
    for (lines, words) in cases {
        let (status, report) = check(lines);
        let is_it =
            |it: &Value| it["severity"] == severity && it["message"].as_str().unwrap().contains(words);
        assert!(
            report["findings"].as_array().unwrap().iter().any(is_it),
            "{lines}: {:#}",
            report["findings"]
        );
        assert_eq!(status, i32::from(severity == "error"), "{lines}");
    }
}

#[test]
fn it_reads_the_file_as_slurm_does() {
    for lines in [
        "PriorityParameters=profile=fifo",
        "priorityparameters = \"profile = FIFO\"  # the usual\r",
        "PriorityParameters=res=0,\\\nhistory=1,queuetime=1,\\\nstarve_after=0",
        "PriorityParameters=\"res=0,\\\n    history=1, queuetime=1, starve_after=0\"",
        "Include more.conf",
    ] {
        let (status, report) = check(lines);
        assert_eq!((status, &report["formula"]), (0, &"queuetime".into()), "{lines}");
        assert_eq!(report["settings"]["starve_after"], "00:00:00");
        assert_eq!(report["findings"], Value::Array(Vec::new()), "{lines}");
    }
}

#[test]
fn faults_make_it_invalid() {
    assert_finds(
        "error",
        &[
            ("PriorityParameters=queuetiem=1", "did you mean \"queuetime\""),
            ("PriorityParameters=mem=NaN", "bad value \"NaN\" for \"mem\""),
            ("PriorityParameters=history=1, queuetime=1", "a space ends PriorityParameters before queuetime"),
            ("PriorityParameters=history=1,\\\n  queuetime=1", "a space ends PriorityParameters"),
            ("PriorityParameter=history=1", "did you mean PriorityParameters"),
            ("SchedulerType=sched/balance", "did you mean sched/balanced"),
        ],
    );
    assert_eq!(check("PriorityParameters=a=1,b=2").1["findings"][1]["location"], "slurm.conf:6");
    assert_eq!(splan("check", &[("slurm.conf", "")]).status.code(), Some(1));
    assert_eq!(splan("check --params backfill=sideways", &[]).status.code(), Some(1));
    assert_eq!(splan("check absent.conf", &[]).status.code(), Some(2));
}

#[test]
fn settings_without_effect_are_warnings() {
    assert_finds(
        "warning",
        &[
            ("PriorityParameters=queuetime=5", "its class history weighs 0"),
            ("PriorityParameters=cred=1,class=1,class.mian.priority=5", "no partition is called mian"),
            ("PriorityParameters=tres.gres/gpu=5", "GresTypes does not list gpu"),
            ("PriorityParameters=fairshare=1,fstree=5", "needs slurmdbd"),
            ("PriorityParameters=mem=0\nPriorityParameters=disk=0", "replaced, not extended"),
            ("SchedulerParameters=reservation_depth=4", "put it in PriorityParameters"),
            ("SchedulerParameters=bf_interval=-1", "backfill=none"),
            ("SchedulerType=sched/backfill", "SchedulerType is not sched/balanced"),
            ("PriorityType=priority/basic", "the weights rank no job"),
            ("PluginDir=stock", "holds priority_balanced.so"),
            ("PluginDir=ours", "must list that folder too"),
        ],
    );
    let stand_in = check("SchedulerType=sched/backfill\nPluginDir=ours/as-backfill:ours:stock").1;
    assert!(!stand_in.to_string().contains("is not sched/balanced"));
}

#[test]
fn stock_settings_that_we_ignore_or_obey_are_notes() {
    assert_finds(
        "note",
        &[
            ("PriorityWeightAge=100", "ignores PriorityWeightAge"),
            ("PriorityFlags=no_normal_all", "ignores PriorityFlags=NO_NORMAL_ALL"),
            ("SchedulerParameters=bf_window=60,bf_continue", "no use for bf_continue, bf_window"),
            ("SchedulerParameters=bf_max_job_user=20", "bf_max_job_user=20 still applies"),
            ("SchedulerParameters=sched_interval=-1", "no defer"),
            ("PartitionName=urgent Nodes=ALL PriorityTier=2", "a higher PriorityTier goes first"),
        ],
    );
}

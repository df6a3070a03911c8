//! Good and bad `PriorityParameters`, at the first start and later.

use testbed::Config;

use crate::support::{priority, start, start_drained};

/// By the default weights this is worth 1 + 2 + 100 + 60.
const REQUEST: &str = "-N1 -n2 --mem=100 -t1";

fn one_node(params: &str) -> Config {
    Config::new().nodes("n1", "CPUs=4").params(params).main_scheduler_off()
}

/// The errors with which slurmctld refuses its first start.
fn refusal(params: &str) -> Vec<String> {
    let log = one_node(params).try_start().err().unwrap_or_else(|| panic!("slurmctld accepted {params}"));
    let logged = log.lines().take_while(|line| !line.starts_with("Its last output"));
    logged.filter(|line| line.contains("error") && line.contains("balanced")).map(str::to_owned).collect()
}

#[test]
fn an_unknown_key_stops_the_first_start_and_the_nearest_is_suggested() {
    let errors = refusal("history=1,queutime=10");
    let naming: Vec<_> = errors.iter().filter(|line| line.contains("queutime")).collect();
    assert!(matches!(naming[..], [only] if only.contains("\"queuetime\"")), "{errors:?}");
}

#[test]
fn a_bad_value_stops_the_first_start_and_is_named() {
    for (key, value) in [("backfill", "fastest"), ("procs", "NaN"), ("reservation_depth", "-1")] {
        let errors = refusal(&format!("{key}={value}"));
        assert_eq!(
            errors.iter().filter(|line| line.contains(key) && line.contains(value)).count(),
            1,
            "{errors:?}"
        );
    }
}

#[test]
fn new_weights_take_effect_on_reconfigure() {
    let mut cluster = start_drained(one_node(""));
    let job = cluster.sbatch(REQUEST);
    assert_eq!(priority(&cluster, job), 163);
    cluster.reconfigure(|config| config.params("procs=1000"));
    cluster.wait_job(job, "has its new priority", |job| job.priority() == 2_161);
}

#[test]
fn a_typo_later_on_keeps_the_last_good_settings() {
    for config in [one_node("procs=1000"), one_node("procs=1000").daemonized()] {
        let mut cluster = config.start();
        cluster.reconfigure(|config| config.params("procs=5,waltime=0"));
        assert!(cluster.wait_log("waltime").contains("\"walltime\""));
        assert_eq!(priority(&cluster, start(&cluster, REQUEST).job), 2_161);

        cluster.restart_controller();
        assert_eq!(priority(&cluster, start(&cluster, REQUEST).job), 2_161);
    }
}

#[test]
fn a_weight_that_can_have_no_effect_is_logged_by_name() {
    let cluster = one_node("queuetime=10,fairshare=1,fsgroup=2,procs=3").start();
    let log = cluster.log();
    let notes = log.lines_with("no effect").join("\n");
    assert!(notes.contains("queuetime") && notes.contains("fsgroup") && !notes.contains("procs"), "{notes}");
}

//! What the plugins assume of the clock, the system and the slurmctld that they are in.

use testbed::Record;

use super::{assert_no_panic, assert_schedules, fragile, next_saved_state, start_meter, usage_of};
use crate::support::{priority, reserve};

#[test]
fn the_clock_jumps_either_way() {
    let config = fragile("n[1-2]").params("res=0,history=1,queuetime=1,starve_after=0,interval=1");
    let mut cluster = config.fake_time("+0").start();
    cluster.wait_started_by_us(cluster.sbatch("-w n1"));
    let waiting = reserve(&cluster, "-w n1 -t1");
    let base = priority(&cluster, waiting);
    for (clock, minutes_waited) in [("+2d", 2 * 1440), ("-2d", 0), ("+1d", 1440)] {
        cluster.set_fake_time(clock);
        assert_schedules(&cluster);
        cluster.wait_until("the job's age follows the clock", || {
            (0..=2).contains(&(priority(&cluster, waiting) - base - minutes_waited))
        });
        assert!(next_saved_state(&cluster).ledger.iter().all(|window| window.total >= 0.0));
    }
    assert_no_panic(&cluster);
}

#[test]
fn a_job_that_has_ended_is_not_charged_again_when_the_clock_goes_back() {
    let mut cluster = fragile("n1").set("MinJobAge", "86400").fake_time("+0").start();
    let meter = start_meter(&cluster);
    cluster.set_fake_time("+100m");
    cluster.cancel(meter);
    let ended = cluster.wait_state(meter, "CANCELLED");
    let ran_for = (ended.end_time().unwrap() - ended.start_time().unwrap()) as f64;
    for clock in ["+101m", "+10m", "+50m", "+200m"] {
        cluster.set_fake_time(clock);
        assert_eq!(usage_of(&next_saved_state(&cluster), "meter"), ran_for, "at {clock}");
    }
}

#[test]
fn no_file_is_written_and_no_name_is_looked_up_under_a_lock() {
    let params = "interval=1,cred=1,user=1,group=1,user.stranger.priority=1,group.strangers.priority=1";
    let mut cluster = fragile("n[1-2]").params(params).accounting().spy().start();
    start_meter(&cluster);
    cluster.reconfigure(|config| config);
    assert_schedules(&cluster);
    assert_eq!(cluster.stop_controller(), 0);

    let calls = cluster.spied();
    let locks_at = |subject: &str| -> Vec<i32> {
        let matching = calls.iter().filter(|call| call.get("subject").contains(subject));
        matching.map(|call: &Record| call.number("locks")).collect()
    };
    for subject in ["/state/balanced/", "priority_last_decay_ran", "stranger", "strangers"] {
        let locks = locks_at(subject);
        assert!(!locks.is_empty() && locks.iter().all(|&held| held == 0), "{subject}: {locks:?}");
    }
    assert!(locks_at("/script").iter().any(|&held| held > 0), "the spy sees Slurm's own locked writes");
}

#[test]
fn a_plugin_built_for_other_records_refuses_to_load() {
    for (record, name) in [
        ("job_record", "job records"),
        ("job_details_t", "job records"),
        ("part_record", "partition records"),
        ("node_record", "node records"),
        ("slurm_conf_t", "the configuration"),
    ] {
        let refusal = fragile("n1").faulty_from_start(&format!("enlarge {record}")).try_start().err();
        let refusal = refusal.unwrap_or_else(|| panic!("slurmctld started with a larger {record}"));
        assert!(refusal.contains(&format!("lays out {name} unlike this slurmctld")), "{refusal}");
    }
}

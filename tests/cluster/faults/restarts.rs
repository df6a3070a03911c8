//! slurmctld is killed, reconfigured, shut down and replaced by its backup. `SOAK=1` does it more often.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use testbed::{Cluster, JobId, Log, Phase, Random};

use super::{
    assert_charged_exactly, assert_no_panic, assert_schedules, fragile, next_saved_state, saved_state,
    start_meter,
};

/// Licences let this many jobs run at once.
const AT_ONCE: usize = 6;

fn rounds(quick: usize, soak: usize) -> usize {
    if std::env::var_os("SOAK").is_some_and(|value| value == "1") { soak } else { quick }
}

/// A cluster with a meter, and a saved queue that outlasts the rounds.
fn loaded(rounds: usize) -> (Cluster, JobId, BTreeSet<JobId>) {
    let jobs = (rounds + 2) * AT_ONCE * 2;
    // An emulated node that has been used stays silent, which after a restart keeps it out of use.
    let config = fragile(&format!("n[0-{jobs}]")).set("Licenses", &format!("seat:{AT_ONCE}"));
    let mut cluster = config.set("MinJobAge", "86400").start();
    let meter = start_meter(&cluster);
    let mut driver = cluster.driver();
    let queue = (0..jobs).map(|_| driver.submit("minutes=600 licenses=seat")).collect();
    cluster.restart_controller();
    (cluster, meter, queue)
}

fn jobs_in(cluster: &Cluster, wanted: impl Fn(Phase) -> bool) -> BTreeSet<JobId> {
    cluster.driver().jobs().iter().filter(|job| wanted(job.phase)).map(|job| job.id).collect()
}

/// Ends the running jobs, which sets off as many starts.
fn turn_over(cluster: &Cluster, meter: JobId) {
    let running = cluster.wait_for("all licences are in use", || {
        Some(jobs_in(cluster, |phase| phase == Phase::Running)).filter(|running| running.len() > AT_ONCE)
    });
    assert_eq!(running.len(), AT_ONCE + 1);
    let mut driver = cluster.driver();
    running.into_iter().filter(|&job| job != meter).for_each(|job| driver.end(job));
}

#[track_caller]
fn assert_all_is_accounted_for(cluster: &Cluster, meter: JobId, queue: &BTreeSet<JobId>) {
    assert!(queue.is_subset(&jobs_in(cluster, |_| true)), "a job was lost");
    assert_charged_exactly(cluster, meter);
    assert_no_panic(cluster);
    assert!(!cluster.log().contains("cannot read"));
}

#[test]
fn kills_under_load() {
    let rounds = rounds(4, 100);
    let (mut cluster, meter, queue) = loaded(rounds);
    let mut random = Random::new(1);
    for _ in 0..rounds {
        turn_over(&cluster, meter);
        // The moment of the kill is what varies: before, during or after the starts and the saves.
        let longest = random.pick(&[5, 50, 1500]);
        std::thread::sleep(Duration::from_millis(random.range(0..=longest).into()));
        cluster.kill_controller();
        let mark = cluster.log().end();
        cluster.start_controller();
        // Slurm saves a moment after a start, so a kill can undo one. It must not be made twice over.
        turn_over(&cluster, meter);
        let starts = cluster.log_since(mark).starts();
        assert_eq!(starts.iter().map(|start| start.job).collect::<BTreeSet<_>>().len(), starts.len());
    }
    assert_all_is_accounted_for(&cluster, meter, &queue);
}

#[test]
fn a_start_is_saved_unasked_and_so_outlasts_a_kill() {
    let mut cluster = fragile("n1").start();
    cluster.pause_at("cycle");
    let job = cluster.sbatch("-t10");
    cluster.restart_controller();
    cluster.inject("");
    cluster.wait_until("Slurm has saved the allocation", || slurm_has_saved(&cluster, b"\0\0\0\x03n1\0"));
    cluster.kill_controller();
    cluster.start_controller();
    assert!(cluster.job(job).is_running());
    assert_eq!(cluster.log().starts().len(), 1);
}

#[test]
fn reconfigures_under_load() {
    let rounds = rounds(5, 200);
    let (mut cluster, meter, queue) = loaded(rounds);
    for round in 0..rounds {
        turn_over(&cluster, meter);
        let depth = 1 + round % 3;
        cluster.reconfigure(|config| {
            config.params(&format!("profile=fifo,interval=1,reservation_depth={depth}"))
        });
    }
    turn_over(&cluster, meter);
    let begun = jobs_in(&cluster, |phase| phase != Phase::Pending);
    let mut started: Vec<_> = cluster.log().starts().iter().map(|start| start.job).collect();
    started.retain(|job| begun.contains(job));
    started.sort_unstable();
    assert_eq!(started, Vec::from_iter(begun), "each job is started once, and by us");
    assert_all_is_accounted_for(&cluster, meter, &queue);
}

#[test]
fn a_failed_reconfigure_loads_the_plugins_again() {
    let mut cluster = fragile("n[1-3]").daemonized().start();
    let meter = start_meter(&cluster);
    assert!(cluster.try_reconfigure(|config| config.set("SelectType", "select/missing")).is_err());
    cluster.edit(|config| config.set("SelectType", "select/cons_tres"));
    assert_schedules(&cluster);
    assert_charged_exactly(&cluster, meter);
}

#[test]
fn shutdown_in_the_middle_of_a_cycle_is_quick_and_saves_everything() {
    let mut cluster = fragile("n[1-9]").start();
    let meter = start_meter(&cluster);
    // The first and the last of these hold slurmctld's locks.
    for stage in ["survey", "snapshot", "commit"] {
        cluster.pause_at("cycle");
        let [job, held] = ["-t10", "--hold"].map(|options| cluster.sbatch(options));
        let now = cluster.now();
        cluster.pause_at(stage);
        let began = Instant::now();
        assert_eq!(cluster.stop_controller(), 0);
        assert!(began.elapsed() < Duration::from_secs(2), "{stage}: {:?}", began.elapsed());
        assert!(saved_state(&cluster).is_some_and(|state| state.charged_until >= now - 5));

        cluster.inject("");
        cluster.start_controller();
        cluster.wait_running(job);
        assert!(cluster.job(held).is_pending());
        assert_eq!(cluster.log().starts().iter().filter(|start| start.job == job).count(), 1);
    }
    assert_charged_exactly(&cluster, meter);
}

#[test]
fn the_backup_takes_over_and_hands_back() {
    let mut cluster = fragile("n[1-9]").backup_controller().start();
    let meter = start_meter(&cluster);
    // The second time, the backup loads the plugins into a process that has unloaded them.
    for takeovers in 1..=2 {
        let job = cluster.sbatch("--hold -t10");
        assert_eq!(cluster.stop_controller(), 0);
        cluster.wait_until("the backup is in control", || {
            cluster.backup_log().lines_with("Running as primary").len() == takeovers
        });
        cluster.scontrol(&format!("release {job}"));
        cluster.wait_until("the backup's plugin starts the job", || {
            cluster.backup_log().starts().iter().any(|start| start.job == job)
        });

        cluster.start_controller();
        assert_schedules(&cluster);
        assert!(cluster.job(job).is_running() && !cluster.started_by_us(job));
    }
    assert_charged_exactly(&cluster, meter);
    assert!(!cluster.backup_log().contains("panic"));
}

#[test]
fn the_backup_takes_over_from_a_killed_controller_and_is_killed_in_turn() {
    let mut cluster = fragile("n[1-9]").backup_controller().start();
    let meter = start_meter(&cluster);
    let [for_backup, for_primary] = ["--hold -t10"; 2].map(|options| cluster.sbatch(options));
    wait_until_slurm_has_saved(&cluster);
    next_saved_state(&cluster);
    cluster.kill_controller();
    cluster.wait_until("the backup is in control", || cluster.backup_log().contains("Running as primary"));
    cluster.scontrol(&format!("release {for_backup}"));
    cluster.wait_until("the backup's plugin starts the job", || !cluster.backup_log().starts().is_empty());
    assert_charged_exactly(&cluster, meter);

    wait_until_slurm_has_saved(&cluster);
    cluster.kill_backup();
    cluster.start_controller();
    cluster.scontrol(&format!("release {for_primary}"));
    cluster.wait_started_by_us(for_primary);
    let started = |log: Log| log.starts().iter().map(|start| start.job).collect::<Vec<_>>();
    assert_eq!(started(cluster.log()), [meter, for_primary]);
    assert_eq!(started(cluster.backup_log()), [for_backup]);
    assert!([meter, for_backup].iter().all(|&job| cluster.job(job).is_running()));
    assert_charged_exactly(&cluster, meter);
    assert!(!cluster.backup_log().contains("panic"));
}

/// A job that comes last marks a save that has everything before it.
fn wait_until_slurm_has_saved(cluster: &Cluster) {
    let mark = format!("mark-{}", cluster.jobs().len());
    cluster.sbatch(&format!("--hold -J {mark}"));
    cluster.wait_until("Slurm has saved its jobs", || slurm_has_saved(cluster, mark.as_bytes()));
}

fn slurm_has_saved(cluster: &Cluster, text: &[u8]) -> bool {
    let saved = fs::read(cluster.state_dir().join("job_state")).unwrap_or_default();
    saved.windows(text.len()).any(|part| part == text)
}

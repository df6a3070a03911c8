//! The test bed keeps its own promises. These tests use Slurm's stock plugins.

use std::fs;

use testbed::{Config, Phase, Plugins, Record, other_users};

fn stock() -> Config {
    Config::new()
        .plugins(Plugins::Stock)
        .set("SchedulerParameters", "batch_sched_delay=0,sched_min_interval=0")
}

/// The ids of the processes whose working folder is in the cluster's.
fn processes_in(folder: &std::path::Path) -> Vec<String> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let inside = entries
        .filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder)));
    inside.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// The addresses that these processes listen on, in the kernel's hexadecimal.
fn listening_addresses(processes: &[String]) -> Vec<String> {
    let descriptors =
        processes.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let open: Vec<_> = descriptors.flat_map(|descriptor| fs::read_link(descriptor.path())).collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows =
        tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].to_owned())
        .collect()
}

#[test]
fn listens_on_loopback_only_and_leaves_nothing_behind() {
    let mut cluster = stock().nodes("n[1-2]", "CPUs=2 Gres=gpu:a:2").accounting().start();
    cluster.reconfigure(|config| config.set("KillWait", "3"));
    let batch = cluster.sbatch("--gres=gpu:a:1 --wrap='setsid sleep 999 & touch started; wait'");
    let srun = cluster.spawn("srun", "-N2 sh -c 'echo hello; exec sleep 999'");
    cluster
        .wait_until("both jobs run", || cluster.path("started").exists() && srun.output().contains("hello"));
    assert!(cluster.job(batch).is_running());

    let folder = cluster.path("");
    let processes = processes_in(&folder);
    let addresses = listening_addresses(&processes);
    assert!(addresses.len() >= 5, "slurmctld, slurmdbd, two slurmds and srun listen: {addresses:?}");
    assert!(addresses.iter().all(|address| address.starts_with("0100007F:")), "{addresses:?}");

    drop((srun, cluster));
    assert!(!folder.exists());
    assert!(processes.iter().all(|pid| !fs::exists(format!("/proc/{pid}")).unwrap()));
}

#[test]
fn emulated_nodes_hold_the_jobs_of_any_user_until_the_driver_ends_them() {
    let [owner, stranger, ..] = other_users();
    let cluster = stock().nodes("n[1-100]", "CPUs=4 Gres=gpu:2").emulated().multi_user().start();
    let mut driver = cluster.driver();
    let first = driver.submit(&format!("nodes=100 tres_per_node=gres/gpu:2 minutes=5 uid={}", owner.uid));
    assert_eq!(cluster.wait_running(first).nodes().len(), 100);
    let second = cluster.sbatch_as(stranger, "--gres=gpu:1");
    assert!(cluster.job(second).get("UserId").starts_with(&stranger.name));
    assert!(cluster.try_run_as(stranger, "scontrol", &format!("update job={first} comment=mine")).is_err());

    driver.end(first);
    assert_eq!(driver.phase(first), Phase::Ended);
    assert_eq!(driver.jobs().len(), 2);
}

#[test]
fn accounts_and_jobs_outlast_a_restart_on_another_clock() {
    let config = stock().nodes("n1", "CPUs=1").sacctmgr("add account physics").fake_time("+0");
    let mut cluster = config.daemonized().start();
    let job = cluster.sbatch("--hold");
    let before = cluster.now();
    cluster.reconfigure(|config| config);
    cluster.set_fake_time("+2d");
    cluster.restart_controller();
    assert!(cluster.now() - before >= 2 * 86_400);
    assert!(cluster.job(job).is_pending());
    let accounts = Record::parse_table(&cluster.sacctmgr("show account physics"));
    assert_eq!(accounts[0].get("Account"), "physics");
}

#[test]
fn the_backup_takes_over() {
    let mut cluster = stock().nodes("n1", "CPUs=1").backup_controller().start();
    let job = cluster.sbatch("--hold");
    cluster.stop_controller();
    cluster.wait_until("the backup is in control", || cluster.backup_log().contains("Running as primary"));
    assert!(cluster.job(job).is_pending());
}

#[test]
fn a_controller_that_refuses_to_start_is_reported() {
    let refusal = stock().nodes("n1", "CPUs=1").set("SchedulerType", "sched/missing").try_start().err();
    assert!(refusal.expect("slurmctld exits").contains("sched/missing"));
}

//! Nodes that sleep, reboot, appear and vanish.

use super::emulated;
use crate::support::{assert_waiting, fifo, start};

#[test]
fn a_sleeping_node_is_woken_only_when_no_other_is_free_and_its_job_then_runs() {
    let config =
        fifo().nodes("n[1-2]", "CPUs=1").set("SuspendProgram", "/bin/true").set("SuspendTime", "100000");
    let config =
        config.file("resume", "#!/bin/sh\necho $1 >{dir}/woken\n").set("ResumeProgram", "{dir}/resume");
    let config = config.set("SuspendTimeout", "1").add("SlurmctldParameters", "power_save_interval=1");
    let mut cluster = config.fake_time("+0").start();
    cluster.scontrol("update NodeName=n1 State=POWER_DOWN");
    cluster.wait_until("n1 sleeps", || cluster.node("n1").get("State").contains("POWERED_DOWN"));
    cluster.kill_slurmd("n1");
    assert_eq!(start(&cluster, "").nodes, ["n2"]);

    let job = start(&cluster, "--wrap=true").job;
    cluster.wait_until("n1 is woken", || cluster.path("woken").exists());
    assert_eq!(cluster.job(job).state(), "CONFIGURING");
    cluster.boot_slurmd("n1");
    cluster.wait_until("n1 is up", || !cluster.node("n1").get("State").contains("POWER"));
    // Slurm looks for jobs whose nodes have come up only twice a minute.
    cluster.set_fake_time("+40");
    cluster.wait_state(job, "COMPLETED");
}

#[test]
fn a_node_reboots_for_a_feature_only_when_it_is_idle_and_no_other_has_it() {
    let helper = "#!/bin/sh\n[ $# = 0 ] && cat {dir}/mode-$SLURMD_NODENAME 2>/dev/null || echo plain\n";
    let config = fifo().nodes("n[1-2]", "CPUs=2").set("NodeFeaturesPlugins", "node_features/helpers");
    let config =
        config.file("helper", helper).file("helpers.conf", "Feature=plain,fancy Helper={dir}/helper\n");
    let cluster = config.set("RebootProgram", "/bin/true").start();
    cluster.scontrol("update NodeName=n2 ActiveFeatures=fancy");
    assert_eq!([(); 2].map(|()| start(&cluster, "-C fancy -t600").nodes), [["n2"], ["n2"]]);

    let resident = start(&cluster, "-C plain -t10").job;
    let changer = cluster.sbatch("-C fancy -t10");
    cluster.wait_reserved(changer);
    assert_waiting(&cluster, &[changer]);
    cluster.cancel(resident);
    assert_eq!(cluster.wait_started_by_us(changer).nodes, ["n1"]);
    assert_eq!(cluster.job(changer).state(), "CONFIGURING");
}

#[test]
fn a_job_that_asks_for_a_reboot_waits_for_an_idle_node() {
    let cluster = fifo().nodes("n1", "CPUs=2").set("RebootProgram", "/bin/true").start();
    let resident = start(&cluster, "-t10").job;
    let fresh = cluster.sbatch("--reboot -t10");
    cluster.wait_reserved(fresh);
    cluster.cancel(resident);
    cluster.wait_started_by_us(fresh);
    assert_eq!(cluster.job(fresh).state(), "CONFIGURING");
}

#[test]
fn dynamic_nodes_are_used_once_created_and_forgotten_once_deleted() {
    let cluster = emulated("n1", "CPUs=1").set("MaxNodeCount", "200").start();
    let create = |names: &str, cpus: u32| {
        let place = "State=CLOUD NodeAddr=127.0.0.1 NodeHostname=localhost RealMemory=1000";
        cluster.scontrol(&format!("create NodeName={names} CPUs={cpus} {place}"))
    };
    start(&cluster, "-t600");
    let waiting = cluster.sbatch("-t10");
    create("d1", 1);
    assert_eq!(cluster.wait_started_by_us(waiting).nodes, ["d1"]);

    create("d2", 1);
    create("d3", 2);
    cluster.scontrol("delete NodeName=d2");
    assert_eq!(start(&cluster, "-t10").nodes, ["d3"]);
}

#[test]
fn complete_wait_holds_back_starts_while_a_job_is_completing() {
    let epilog = "#!/bin/sh\nwhile [ -e {dir}/linger ]; do sleep 0.1; done\n";
    let config = fifo().nodes("n[1-2]", "CPUs=1").file("epilog", epilog).file("linger", "");
    let cluster = config.set("Epilog", "{dir}/epilog").set("CompleteWait", "600").start();
    let first = start(&cluster, "--wrap=true").job;
    cluster.wait_state(first, "COMPLETING");
    let (second, submitted) = (cluster.sbatch(""), cluster.now());
    // No cycle runs meanwhile, so only the clock shows that one was due.
    cluster.wait_until("two seconds have passed", || cluster.now() >= submitted + 2);
    assert!(cluster.job(second).is_pending());
    std::fs::remove_file(cluster.path("linger")).unwrap();
    cluster.wait_started_by_us(second);
}

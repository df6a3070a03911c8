//! No job ranked below a reserved job delays it, whether or not Slurm's main scheduler runs.

use std::time::Duration;

use testbed::{Cluster, Config, JobId};

use crate::support::{assert_waiting, occupy, reserve, wait_reserved_after};

/// Makes two tests of each function: `main_scheduler_on::NAME` and `main_scheduler_off::NAME`.
macro_rules! with_and_without_main_scheduler {
    ($($name:ident),* $(,)?) => {
        mod main_scheduler_on {
            $(#[test] fn $name() { super::$name(crate::support::fifo_beside_main()) })*
        }
        mod main_scheduler_off {
            $(#[test] fn $name() { super::$name(crate::support::fifo()) })*
        }
    };
}

with_and_without_main_scheduler!(
    a_stream_of_small_jobs_does_not_starve_a_wide_one,
    a_licence_is_kept_for_the_top_job,
    a_free_licence_is_kept_for_a_job_that_waits_for_nodes,
    srun_and_salloc_wait_their_turn,
    srun_does_not_take_a_reserved_licence,
    an_overlapping_partition_does_not_take_reserved_nodes,
    reserved_memory_and_gpus_are_kept,
    a_job_that_names_its_nodes_keeps_them,
);

fn job_named(cluster: &Cluster, name: &str) -> JobId {
    let find = || cluster.jobs().into_iter().find(|job| job.get("JobName") == name);
    cluster.wait_for(&format!("{name} is submitted"), find).id()
}

fn a_stream_of_small_jobs_does_not_starve_a_wide_one(config: Config) {
    let cluster = config.nodes("n[1-4]", "CPUs=1").start();
    let running = [10, 20, 30, 40].map(|minutes| occupy(&cluster, &format!("-t{minutes}")));
    let top = cluster.sbatch("-N4 -t60");
    assert_eq!(wait_reserved_after(&cluster, top, &running[3]).len(), 4);
    let mut small = Vec::new();
    for job in &running[..3] {
        cluster.cancel(job.id());
        cluster.wait_state(job.id(), "CANCELLED");
        small.push(cluster.sbatch("-t60"));
        assert_waiting(&cluster, &small);
    }
    cluster.cancel(running[3].id());
    cluster.wait_running(top);
}

fn a_licence_is_kept_for_the_top_job(config: Config) {
    let cluster = config.nodes("n[1-3]", "CPUs=1").set("Licenses", "solver:2").start();
    let holder = occupy(&cluster, "-L solver -t10");
    let top = cluster.sbatch("-L solver:2 -t10");
    wait_reserved_after(&cluster, top, &holder);
    let long = cluster.sbatch("-L solver -t60");
    assert_waiting(&cluster, &[top, long]);

    let short = cluster.sbatch("-L solver -t1 --wrap=true");
    assert!(cluster.wait_started_by_us(short).backfilled);
    cluster.wait_state(short, "COMPLETED");
    cluster.cancel(holder.id());
    cluster.wait_running(top);
    assert!(cluster.job(long).is_pending());
}

fn a_free_licence_is_kept_for_a_job_that_waits_for_nodes(config: Config) {
    let config = config.partition("main", "Nodes=n1 Default=YES").partition("other", "Nodes=n2");
    let cluster = config.nodes("n[1-2]", "CPUs=1").set("Licenses", "solver:1").start();
    let running = occupy(&cluster, "-t10");
    let top = reserve(&cluster, "-L solver -t10");
    let long = cluster.sbatch("-p other -L solver -t60");
    assert_waiting(&cluster, &[top, long]);

    let main_cycles = cluster.sdiag().main_cycles;
    cluster.cancel(running.id());
    cluster.wait_running(top);
    cluster.cancel(top);
    cluster.wait_running(long);
    if cluster.log().contains("the main scheduler is paused") {
        cluster.sbatch("-t10");
        cluster.wait_until("the main scheduler runs again", || cluster.sdiag().main_cycles > main_cycles);
    }
}

fn srun_and_salloc_wait_their_turn(config: Config) {
    let cluster = config.nodes("n[1-2]", "CPUs=1").start();
    let running = occupy(&cluster, "-t10");
    let top = reserve(&cluster, "-N2 -t10");
    let mut long = [("srun", "srun"), ("salloc", "salloc")]
        .map(|(program, name)| cluster.spawn(program, &format!("-J {name} -t60 echo served")));
    assert_waiting(&cluster, &["srun", "salloc"].map(|name| job_named(&cluster, name)));

    let mut short = cluster.spawn("srun", "-J short -t1 echo served");
    assert_eq!(short.wait(Duration::from_secs(60)), 0, "{}", short.output());
    assert!(cluster.wait_started_by_us(job_named(&cluster, "short")).backfilled);

    cluster.cancel(running.id());
    cluster.wait_running(top);
    cluster.cancel(top);
    for client in &mut long {
        assert_eq!(client.wait(Duration::from_secs(60)), 0, "{}", client.output());
        assert!(client.output().contains("served"));
    }
}

fn srun_does_not_take_a_reserved_licence(config: Config) {
    let cluster = config.nodes("n[1-3]", "CPUs=1").set("Licenses", "solver:2").start();
    occupy(&cluster, "-L solver -t10");
    let top = reserve(&cluster, "-L solver:2 -t10");
    let _srun = cluster.spawn("srun", "-J late -L solver -t60 sleep 600");
    assert_waiting(&cluster, &[top, job_named(&cluster, "late")]);
}

fn an_overlapping_partition_does_not_take_reserved_nodes(config: Config) {
    let config = config.partition("main", "Nodes=n[1-2] Default=YES").partition("other", "Nodes=n[2-3]");
    let cluster = config.nodes("n[1-3]", "CPUs=1").start();
    occupy(&cluster, "-w n1 -t10");
    let top = reserve(&cluster, "-N2 -t10");
    assert_eq!(occupy(&cluster, "-p other -t60").nodes(), ["n3"]);
    assert_waiting(&cluster, &[top, cluster.sbatch("-p other -t60")]);
}

fn reserved_memory_and_gpus_are_kept(config: Config) {
    let cluster = config.nodes("n1", "CPUs=8 RealMemory=8000 Gres=gpu:2").start();
    occupy(&cluster, "--mem=1000 --gres=gpu:1 -t10");
    let top = reserve(&cluster, "--mem=7000 --gres=gpu:2 -t10");
    let too_much = ["--mem=2000 -t60", "--mem=100 --gres=gpu:1 -t60"].map(|request| cluster.sbatch(request));
    assert!(cluster.wait_started_by_us(cluster.sbatch("--mem=1000 -t60")).backfilled);
    assert_waiting(&cluster, &[top, too_much[0], too_much[1]]);
}

fn a_job_that_names_its_nodes_keeps_them(config: Config) {
    let cluster = config.nodes("n[1-3]", "CPUs=1").start();
    occupy(&cluster, "-w n1 -t10");
    let top = reserve(&cluster, "-w n[1-2] -t10");
    assert_eq!(occupy(&cluster, "-t60").nodes(), ["n3"]);
    assert_waiting(&cluster, &[top, cluster.sbatch("-t60")]);
}

//! Preemption by partition tier.

use testbed::{Cluster, Config, JobId};

use super::{emulated, started};
use crate::support::{assert_waiting, fifo, fifo_beside_main, occupy, reserve, settle, start};

/// Jobs of `high` may preempt those of `low`, which has these further attributes, but not `safe`.
pub fn tiers(config: Config, mode: &str, low: &str) -> Config {
    let config = config.set("PreemptType", "preempt/partition_prio").set("PreemptMode", mode);
    let config = config.partition("low", &format!("Nodes=ALL PriorityTier=1 Default=YES {low}"));
    config
        .partition("safe", "Nodes=ALL PriorityTier=1 PreemptMode=OFF")
        .partition("high", "Nodes=ALL PriorityTier=2 PreemptMode=OFF")
}

fn was_preempted(cluster: &Cluster, job: JobId) -> bool {
    let job = cluster.job(job);
    !job.is_running() && job.time("PreemptTime").is_some()
}

#[test]
fn cancelling_takes_the_victims_that_lose_least_work() {
    let mut cluster = tiers(emulated("n[1-3]", "CPUs=2"), "CANCEL", "").fake_time("+0").start();
    let old = start(&cluster, "-c2 -t600").job;
    let safe = start(&cluster, "-p safe -c2 -t600").job;
    cluster.set_fake_time("+60");
    let young = [(); 2].map(|()| start(&cluster, "-t600").job);
    start(&cluster, "-p high -c2 -t10");
    assert!(young.iter().all(|&job| was_preempted(&cluster, job)));
    assert!(cluster.job(old).is_running() && cluster.job(safe).is_running());
}

#[test]
fn a_requeued_victim_runs_again_after_the_preemptor() {
    let cluster = tiers(fifo().nodes("n1", "CPUs=1"), "REQUEUE", "").start();
    let victim = start(&cluster, "--requeue -t600").job;
    let urgent = start(&cluster, "-p high -t10").job;
    assert_eq!(cluster.wait_state(victim, "PENDING").get("Restarts"), "1");
    // A node refuses a job in the second in which it lost it.
    cluster.scontrol(&format!("update JobId={victim} StartTime=now+2"));
    cluster.cancel(urgent);
    cluster.wait_running(victim);
}

#[test]
fn a_suspended_victim_resumes_after_the_preemptor() {
    let cluster = tiers(fifo().nodes("n[1-2]", "CPUs=1"), "SUSPEND,GANG", "").start();
    let victim = start(&cluster, "--mem=6000 -t600").job;
    let idle = start(&cluster, "-p high -t600");
    assert!(cluster.job(victim).is_running(), "an idle node goes first");
    let too_large = cluster.sbatch("-p high --mem=12000 -t10");
    let urgent = start(&cluster, "-p high --mem=6000 -t10");
    assert_ne!(urgent.nodes, idle.nodes);
    cluster.wait_state(victim, "SUSPENDED");
    assert_waiting(&cluster, &[too_large]);
    cluster.cancel(urgent.job);
    cluster.wait_state(victim, "RUNNING");
}

#[test]
fn whole_node_jobs_suspend_each_other_where_memory_allows() {
    let cluster = tiers(fifo().nodes("n1", "CPUs=2"), "SUSPEND,GANG", "").start();
    let victim = start(&cluster, "--exclusive --mem=1000 -t600").job;
    start(&cluster, "-p high --exclusive --mem=1000 -t10");
    cluster.wait_state(victim, "SUSPENDED");
}

#[test]
fn a_victim_has_its_grace_time_and_is_the_only_one() {
    let cluster = tiers(fifo().nodes("n[1-2]", "CPUs=1"), "CANCEL", "GraceTime=600").start();
    let lows = [(); 2].map(|()| start(&cluster, "-t600").job);
    let urgent = reserve(&cluster, "-p high -t10");
    assert_waiting(&cluster, &[urgent]);
    let told: Vec<JobId> =
        lows.into_iter().filter(|&job| cluster.job(job).time("PreemptTime").is_some()).collect();
    assert!(told.len() == 1 && cluster.job(told[0]).is_running(), "{}", cluster.describe());
    cluster.cancel(told[0]);
    cluster.wait_started_by_us(urgent);
}

#[test]
fn a_victim_goes_when_its_grace_time_is_over() {
    let cluster = tiers(fifo().nodes("n1", "CPUs=1"), "CANCEL", "GraceTime=2").start();
    let victim = start(&cluster, "-t600").job;
    let urgent = started(&cluster, "-p high -t10");
    let waited = urgent.start_time().unwrap() - urgent.time("SubmitTime").unwrap();
    assert!(was_preempted(&cluster, victim));
    assert!((2..15).contains(&waited), "the preemptor waited {waited} s");
}

#[test]
fn a_job_is_safe_for_its_exempt_time() {
    let config = tiers(emulated("n1", "CPUs=1"), "CANCEL", "").set("PreemptExemptTime", "00:00:03");
    let cluster = config.params("profile=fifo,interval=3600").start();
    let victim = started(&cluster, "-t600");
    let urgent = started(&cluster, "-p high -t10");
    assert!(urgent.start_time().unwrap() >= victim.start_time().unwrap() + 3);
    assert!(was_preempted(&cluster, victim.id()));
}

#[test]
fn preemptible_jobs_use_reserved_nodes_until_they_are_needed() {
    let cluster = tiers(emulated("n[1-2]", "CPUs=1"), "CANCEL", "").start();
    let blocker = start(&cluster, "-p safe -t30").job;
    let wide = reserve(&cluster, "-p high -N2 -t10");
    let safe = cluster.sbatch("-p safe -t600");
    let filler = start(&cluster, "-t600").job;
    assert_waiting(&cluster, &[wide, safe]);
    assert!(cluster.job(filler).is_running());
    cluster.cancel(blocker);
    cluster.wait_started_by_us(wide);
    assert!(was_preempted(&cluster, filler));
}

#[test]
fn nobody_is_preempted_for_a_job_that_still_could_not_start() {
    let cluster = tiers(emulated("n[1-2]", "CPUs=1"), "CANCEL", "").set("Licenses", "solver:1").start();
    start(&cluster, "-p safe -L solver -t30");
    let low = start(&cluster, "-t600").job;
    let blocked = ["-N2", "-L solver", "--begin=now+1day"]
        .map(|options| cluster.sbatch(&format!("-p high -t10 {options}")));
    assert_waiting(&cluster, &blocked);
    assert!(cluster.job(low).is_running());
}

#[test]
fn licences_are_reclaimed_only_where_the_site_says_so() {
    for reclaims in [true, false] {
        let config = tiers(emulated("n[1-2]", "CPUs=1"), "CANCEL", "").set("Licenses", "solver:1");
        let cluster = config.set("PreemptParameters", if reclaims { "reclaim_licenses" } else { "" }).start();
        let low = start(&cluster, "-L solver -t600").job;
        let urgent = cluster.sbatch("-p high -L solver -t10");
        if reclaims {
            _ = cluster.wait_started_by_us(urgent)
        } else {
            settle(&cluster)
        }
        assert_eq!(cluster.job(low).is_running(), !reclaims);
    }
}

#[test]
fn an_array_preempts_one_victim_for_each_task() {
    let cluster = tiers(emulated("n[1-4]", "CPUs=1"), "CANCEL", "").start();
    let low = cluster.sbatch("--array=1-4 -t600");
    super::wait_tasks(&cluster, low, 4);
    super::wait_tasks(&cluster, cluster.sbatch("-p high --array=1-3 -t10"), 3);
    settle(&cluster);
    assert_eq!(super::running_tasks(&cluster, low).len(), 1);
}

#[test]
fn one_victim_is_enough_beside_the_main_scheduler() {
    let cluster = tiers(fifo_beside_main().nodes("n[1-3]", "CPUs=1"), "CANCEL", "").start();
    let lows = [(); 3].map(|()| occupy(&cluster, "-t600").id());
    occupy(&cluster, "-p high -t10");
    settle(&cluster);
    assert_eq!(lows.into_iter().filter(|&job| cluster.job(job).is_running()).count(), 2);
}

#[test]
fn victims_of_different_modes_make_room_together() {
    let config = tiers(fifo().nodes("n[1-3]", "CPUs=1"), "SUSPEND,GANG", "");
    let config = config.partition("brief", "Nodes=ALL PreemptMode=CANCEL");
    let cluster = config.partition("warned", "Nodes=ALL PreemptMode=CANCEL GraceTime=3").start();
    let [paused, brief, warned] =
        ["low", "brief", "warned"].map(|name| start(&cluster, &format!("-t600 -p {name}")).job);
    start(&cluster, "-p high -N3 -t10");
    assert!(was_preempted(&cluster, brief) && was_preempted(&cluster, warned));
    cluster.wait_state(paused, "SUSPENDED");
}

#[test]
fn a_job_preempts_in_its_second_partition_when_the_first_has_no_victims() {
    let config = tiers(fifo().nodes("n[1-2]", "CPUs=1"), "CANCEL", "");
    let cluster = config.partition("own", "Nodes=n1 PriorityTier=3 PreemptMode=OFF").start();
    start(&cluster, "-p own -t600");
    let victim = start(&cluster, "-t600").job;
    assert_eq!(start(&cluster, "-p own,high -t10").partition, "high");
    assert!(was_preempted(&cluster, victim));
}

#[test]
fn a_gpu_is_freed_by_preempting_the_job_that_holds_it() {
    let cluster = tiers(emulated("n1", "CPUs=8 Gres=gpu:1"), "CANCEL", "").start();
    let [plain, holder] =
        ["", "--gpus=1 -c4"].map(|options| start(&cluster, &format!("-t600 {options}")).job);
    start(&cluster, "-p high --gpus=1 -t10");
    assert!(was_preempted(&cluster, holder) && cluster.job(plain).is_running());
}

#[test]
fn a_job_that_only_the_select_plugin_can_place_preempts_too() {
    let cluster = tiers(emulated("n[1-4]", "CPUs=1"), "CANCEL", "").start();
    let lows = ["n1", "n3", "n4"].map(|node| start(&cluster, &format!("-t600 -w {node}")).job);
    start(&cluster, "-p safe -t600");
    assert_eq!(start(&cluster, "-p high -N2 --contiguous -t10").nodes, ["n3", "n4"]);
    assert!(cluster.job(lows[0]).is_running());
}

#[test]
fn a_job_that_shares_cores_preempts_too() {
    let config = tiers(emulated("n1", "CPUs=1"), "CANCEL", "");
    let cluster = config.partition("shared", "Nodes=ALL PriorityTier=2 OverSubscribe=FORCE:2").start();
    let victim = start(&cluster, "-t600").job;
    let jobs = [(); 2].map(|()| start(&cluster, "-p shared -t10").job);
    assert!(was_preempted(&cluster, victim) && jobs.iter().all(|&job| cluster.job(job).is_running()));
}

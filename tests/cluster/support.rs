//! Set-ups and checks that several topics share.

use testbed::{Cluster, Config, Job, JobId, Start};

/// First come, first served, with reservations in the log and Slurm's main scheduler running.
pub fn fifo_beside_main() -> Config {
    Config::new().params("profile=fifo").set("DebugFlags", "Backfill")
}

/// The same with every start left to our plugin.
pub fn fifo() -> Config {
    fifo_beside_main().main_scheduler_off()
}

/// Starts a cluster whose nodes are drained, so that its jobs are eligible and stay pending.
pub fn start_drained(config: Config) -> Cluster {
    let cluster = config.start();
    cluster.scontrol("update NodeName=ALL State=DRAIN Reason=test");
    cluster
}

/// Slurm refuses this for a node that has not yet registered with a new slurmctld.
pub fn undrain(cluster: &Cluster) {
    let accepted = || cluster.try_run("scontrol", "update NodeName=ALL State=UNDRAIN").is_ok();
    cluster.wait_until("the nodes are back in use", accepted);
}

/// How the reasons begin of jobs that no cycle takes up.
const NOT_QUEUED: [&str; 4] = ["JobHeld", "PartitionDown", "BeginTime", "Assoc"];

/// Returns once every scheduler has made a whole pass that began after this call, or nothing is queued.
pub fn settle(cluster: &Cluster) {
    let parameters = cluster.config().setting("SchedulerParameters").unwrap_or_default();
    let main_scheduler_runs = !parameters.contains("sched_interval=-1");
    let main_cycles = cluster.sdiag().main_cycles;
    // A new job brings on a cycle. In a closed partition it has no other effect.
    if cluster.try_run("scontrol", "show partition aside").is_err() {
        cluster.scontrol("create PartitionName=aside Nodes=ALL State=DOWN");
    }
    let is_passed_over = |why: &str| NOT_QUEUED.iter().any(|start| why.starts_with(start));
    let nothing_is_queued =
        || cluster.run("squeue", "--noheader -t PENDING -o %r").lines().all(is_passed_over);
    // The first cycle to end may have begun earlier.
    for _ in 0..2 {
        let mark = cluster.log().end();
        let bystander = cluster.sbatch("-p aside -J bystander");
        cluster.wait_until("a cycle has run", || {
            !cluster.log_since(mark).cycles().is_empty() || nothing_is_queued()
        });
        cluster.cancel(bystander);
    }
    if main_scheduler_runs {
        let is_paused = || {
            cluster
                .log()
                .lines_with("the main scheduler is")
                .last()
                .is_some_and(|line| line.contains("paused"))
        };
        cluster.wait_until("the main scheduler has run", || {
            cluster.sdiag().main_cycles > main_cycles || is_paused()
        });
    }
}

#[track_caller]
pub fn assert_waiting(cluster: &Cluster, jobs: &[JobId]) {
    settle(cluster);
    for &job in jobs {
        assert!(cluster.job(job).is_pending(), "job {job} should be waiting\n\n{}", cluster.describe());
    }
}

/// Submits a job, and waits until our plugin has started it.
#[track_caller]
pub fn start(cluster: &Cluster, options: &str) -> Start {
    cluster.wait_started_by_us(cluster.sbatch(options))
}

/// Submits a job, and waits until it runs, whichever scheduler starts it.
#[track_caller]
pub fn occupy(cluster: &Cluster, options: &str) -> Job {
    cluster.wait_running(cluster.sbatch(options))
}

/// Submits a job, and waits until our plugin has reserved for it.
#[track_caller]
pub fn reserve(cluster: &Cluster, options: &str) -> JobId {
    cluster.wait_reserved(cluster.sbatch(options)).job
}

/// Whether `time` is when `running` reaches its limit. A plan may allow for the time that killing takes.
pub fn is_at_end_of(time: i64, running: &Job) -> bool {
    (0..=65).contains(&(time - running.end_time().expect("the job runs")))
}

/// Waits until the job's reservation begins where `running` ends, and returns its nodes.
#[track_caller]
pub fn wait_reserved_after(cluster: &Cluster, job: JobId, running: &Job) -> Vec<String> {
    let reservation = || cluster.reservation_of(job).filter(|reserved| is_at_end_of(reserved.start, running));
    cluster.wait_for(&format!("job {job} is reserved for the end of job {}", running.id()), reservation).nodes
}

pub fn priority(cluster: &Cluster, job: JobId) -> i64 {
    cluster.job(job).priority().into()
}

/// Waits until `job`'s priority is `lead` above `other`'s.
#[track_caller]
pub fn wait_lead(cluster: &Cluster, job: JobId, other: JobId, lead: i64) {
    let what = format!("job {job} leads job {other} by {lead}");
    cluster.wait_until(&what, || priority(cluster, job) - priority(cluster, other) == lead);
}

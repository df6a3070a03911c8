//! Everything that a site does with Slurm's own plugins still works with ours.

mod advance_reservations;
mod arrays;
mod backfill_options;
mod burst_buffers;
mod heterogeneous;
mod interactive;
mod node_lifecycle;
mod preemption;
mod reasons;
mod sharing;
mod sites;
mod timing;
mod topology;

use testbed::{Cluster, Config, Job, JobId, Plugins};

use crate::support::fifo;

/// Nodes that never come up, and every start left to our plugin.
pub fn emulated(names: &str, attributes: &str) -> Config {
    fifo().emulated().nodes(names, attributes)
}

/// The same cluster under Slurm's own plugins, with its schedulers as prompt as they can be.
pub fn stock(config: &Config) -> Config {
    let prompt =
        "batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1,default_queue_depth=1000";
    let options = config.setting("SchedulerParameters").unwrap_or_default().split(',');
    let kept = options.filter(|option| !["", "sched_interval=-1", "defer"].contains(option));
    let options: Vec<_> = kept.chain([prompt]).collect();
    config.clone().plugins(Plugins::Stock).set("SchedulerParameters", &options.join(","))
}

/// The tasks of an array that hold an allocation.
fn running_tasks(cluster: &Cluster, array: JobId) -> Vec<Job> {
    cluster.show(&format!("job {array}")).into_iter().map(Job::from).filter(Job::is_running).collect()
}

#[track_caller]
fn wait_tasks(cluster: &Cluster, array: JobId, count: usize) -> Vec<Job> {
    let tasks = || Some(running_tasks(cluster, array)).filter(|tasks| tasks.len() == count);
    cluster.wait_for(&format!("{count} tasks of job {array} run"), tasks)
}

/// Submits a job, and gives its record once our plugin has started it.
#[track_caller]
fn started(cluster: &Cluster, options: &str) -> Job {
    cluster.job(crate::support::start(cluster, options).job)
}

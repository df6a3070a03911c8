//! A way of running a job as the planner's queue holds it, and the ticket that leads back to Slurm.

use super::awaited::Awaited;
use super::ways::{Route, Way};
use crate::model::{self, JobId, Time};
use crate::plan::Rank;
use crate::priority::number;
use crate::settings::StockOptions;
use crate::slurm::ffi::{Details, Job, sys};
use crate::slurm::priority;

/// What a queue entry's tag stands for. A heterogeneous job's partners follow its own.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub id: u32,
    pub association: u32,
    pub fingerprint: u64,
    pub route: Route,
    /// Slurm's number for this way.
    pub priority: u32,
    pub eligible_since: Option<Time>,
}

pub type Entry = (Ticket, model::Job, Rank);

/// What entries need to know of their cycle.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub stock: &'a StockOptions,
    pub now: Time,
    pub awaited: &'a Awaited,
}

pub fn entry(job: Job, details: Details, way: &Way, rank: Rank, fingerprint: u64, terms: Terms) -> Entry {
    let (id, stock) = (job.job_id(), terms.stock);
    let priority = number::rounded(rank.priority);
    let eligible_since = priority::eligible_since(job, terms.now);
    let threshold = way.reserves_from.map(|own| if own == 0 { stock.min_priority_to_reserve } else { own });
    let is_old_enough = terms.now - details.begin_time() >= stock.min_age_to_reserve;
    let entry = model::Job {
        partition: way.line,
        tier: way.tier,
        min_limit: way.min_limit,
        deadline: way.deadline,
        count: startable_tasks(job),
        awaited: terms.awaited.tasks(id, way.route),
        tenant: way.tenant,
        may_reserve: threshold.is_some_and(|threshold| priority >= threshold)
            && (stock.min_age_to_reserve == 0 || is_old_enough),
        ..model::Job::new(JobId(id), way.shape, details.submit_time(), way.limit)
    };
    (
        Ticket { id, association: job.assoc_id(), fingerprint, route: way.route, priority, eligible_since },
        entry,
        rank,
    )
}

fn startable_tasks(job: Job) -> u32 {
    let Some(tasks) = job.array_recs().filter(|_| job.array_task_id() == sys::NO_VAL) else { return 1 };
    let room = if tasks.max_run_tasks() == 0 {
        u32::MAX
    } else {
        tasks.max_run_tasks().saturating_sub(tasks.tot_run_tasks())
    };
    tasks.task_cnt().min(room).max(1)
}

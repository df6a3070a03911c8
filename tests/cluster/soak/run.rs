//! One round of the soak: look, check, end some jobs, disturb the rest, submit more.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use testbed::{Cluster, Driver, JobId, JobSummary, Phase, Random, expand_hostlist};

use super::kinds::{Kind, MIX, Order, SHORTEST_MINUTES, Submitter};
use super::rules::{START_SLACK, View, check_backfill};
use super::site::{DRAINABLE_NODES, with_policy};

/// Submission pauses at this many unfinished orders.
const MOST_OPEN_ORDERS: usize = 150;

/// How often each thing has happened, so that the test can tell that it did.
#[derive(Debug, Default)]
pub struct Tally {
    pub submitted: u64,
    pub ran: u64,
    pub started_by_us: usize,
    pub backfilled: usize,
    pub preempted: usize,
    pub wide_job_checks: u64,
    pub backfill_checks: u64,
    pub disturbances: u64,
    pub reconfigures: u64,
}

struct WideJob {
    id: JobId,
    is_reserved: bool,
    clear_at: Option<i64>,
}

pub struct Soak {
    pub cluster: Cluster,
    pub tally: Tally,
    pub ran_by_kind: BTreeMap<Kind, u64>,
    pub orders: BTreeMap<String, Order>,
    driver: Driver,
    random: Random,
    wide: Option<WideJob>,
    drained: Option<(String, i64)>,
    log_mark: u64,
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock past 1970").as_secs() as i64
}

impl Soak {
    pub fn new(cluster: Cluster, random: Random) -> Soak {
        Soak {
            driver: cluster.driver(),
            cluster,
            tally: Tally::default(),
            ran_by_kind: BTreeMap::new(),
            orders: BTreeMap::new(),
            random,
            wide: None,
            drained: None,
            log_mark: 0,
        }
    }

    /// Checks the rules, and ends about half of the running jobs.
    pub fn check_and_end_jobs(&mut self) -> Vec<JobSummary> {
        self.read_log();
        let mut jobs = self.driver.jobs();
        jobs.retain(|job| job.phase != Phase::Ended);
        let view = View { orders: &self.orders, jobs: &jobs };
        view.check_none_is_lost();
        view.check_limits(self.drained.as_ref());
        self.wide.take_if(|wide| !jobs.iter().any(|job| job.id == wide.id && job.phase == Phase::Pending));
        if let Some(wide) = self.wide.as_mut().filter(|wide| wide.is_reserved) {
            let clear_at = view.clear_for_wide_job_at();
            if let Some(promised) = wide.clear_at.replace(clear_at) {
                let is_kept = clear_at <= promised + START_SLACK;
                assert!(is_kept, "job {} is delayed from {promised} to {clear_at}: {jobs:?}", wide.id);
                self.tally.wide_job_checks += 1;
            }
        }
        jobs.retain(|job| !(job.phase == Phase::Running && self.random.chance(50) && self.end(job)));
        jobs
    }

    fn end(&mut self, job: &JobSummary) -> bool {
        let Some(order) = self.orders.get_mut(&job.name) else {
            // It was preempted just as it was ended, and has started again.
            return self.driver.try_end(job.id).is_ok();
        };
        // A heterogeneous job ends through its leader.
        if order.kind == Kind::Heterogeneous && order.id != job.id {
            return false;
        }
        self.driver.end(job.id);
        order.tasks_left -= 1;
        self.tally.ran += 1;
        *self.ran_by_kind.entry(order.kind).or_default() += 1;
        if order.tasks_left == 0 {
            self.orders.remove(&job.name);
        }
        true
    }

    pub fn read_log(&mut self) {
        let log = self.cluster.log_since(self.log_mark);
        self.log_mark = log.end();
        for alarm in ["panic", "fatal:", "error: sched/balanced", "error: priority/balanced", "underflow"] {
            assert_eq!(log.lines_with(alarm), [""; 0]);
        }
        let starts = log.starts();
        self.tally.started_by_us += starts.len();
        self.tally.backfilled += starts.iter().filter(|start| start.backfilled).count();
        self.tally.preempted += log.lines_with("preempting JobId=").len();
        if let Some(wide) = &mut self.wide {
            wide.is_reserved |= log.reservations().iter().any(|reservation| reservation.job == wide.id);
        }
    }

    /// Submits until `total` jobs have been, or the queue is full.
    pub fn submit_up_to(&mut self, total: u64) {
        if self.wide.is_none() && self.random.chance(20) {
            self.submit(Kind::Wide);
        }
        while self.tally.submitted < total && self.orders.len() < MOST_OPEN_ORDERS {
            let kind = self.random.weighted(&MIX);
            self.submit(kind);
        }
    }

    pub fn submit(&mut self, kind: Kind) {
        let name = format!("j{}", self.tally.submitted);
        let parent = self.orders.values().rfind(|order| order.kind == Kind::Plain).map(|order| order.id);
        let Self { cluster, driver, random, .. } = self;
        let order = Submitter { cluster, driver, random, now: now() }.submit(kind, &name, parent);
        self.tally.submitted += u64::from(order.tasks_left);
        if kind == Kind::Wide {
            self.wide = Some(WideJob { id: order.id, is_reserved: false, clear_at: None });
        }
        self.orders.insert(name, order);
    }

    /// Does one of the things that users and administrators do to a live queue.
    pub fn disturb(&mut self, jobs: &[JobSummary]) {
        let known: Vec<_> = jobs.iter().filter(|job| self.orders.contains_key(&job.name)).collect();
        if known.is_empty() {
            return;
        }
        let job = self.random.pick(&known);
        let order = self.orders.get_mut(&job.name).expect("the order is open");
        let (id, is_plain) = (order.id, order.kind == Kind::Plain);
        self.tally.disturbances += 1;
        match self.random.range(1..=6) {
            1 | 2 if is_plain && job.phase == Phase::Running => {
                drop(self.cluster.scontrol(&format!("requeue {id}")))
            }
            1 | 2 if is_plain => {
                let limit = format!("TimeLimit={SHORTEST_MINUTES}");
                let change = self.random.pick(&[&limit, "Nice=500", "Partition=side", "MinMemoryNode=3000"]);
                // Slurm refuses most changes to a job that has started meanwhile.
                let _ = self.cluster.try_run("scontrol", &format!("update JobId={id} {change}"));
            }
            3 if self.ran_by_kind.contains_key(&order.kind) => {
                self.cluster.cancel(id);
                self.orders.remove(&job.name);
            }
            4 if self.drained.is_none() => {
                let node = self.random.pick(&expand_hostlist(DRAINABLE_NODES));
                self.cluster.scontrol(&format!("update NodeName={node} State=DRAIN Reason=soak"));
                self.drained = Some((node, now()));
            }
            _ => self.lift_holds_and_drains(),
        }
    }

    pub fn lift_holds_and_drains(&mut self) {
        let held = self
            .orders
            .values_mut()
            .filter_map(|order| std::mem::take(&mut order.is_held).then_some(order.id));
        let ids: Vec<_> = held.map(|id| id.to_string()).collect();
        if !ids.is_empty() {
            self.cluster.scontrol(&format!("release {}", ids.join(",")));
        }
        if let Some((node, _)) = self.drained.take() {
            // UNDRAIN would wait for a slurmd to register.
            self.cluster.scontrol(&format!("update NodeName={node} State=IDLE"));
        }
    }

    pub fn check_backfill(&mut self) {
        self.tally.backfill_checks +=
            u64::from(check_backfill(&self.cluster, &mut self.driver, &mut self.random));
    }

    /// Draws a new policy, with the main scheduler on and off in turn.
    pub fn reconfigure(&mut self) {
        self.tally.reconfigures += 1;
        self.cluster.reconfigure(|config| {
            let was_off =
                config.setting("SchedulerParameters").is_some_and(|options| options.contains("defer"));
            with_policy(config, was_off, &mut self.random)
        });
    }
}

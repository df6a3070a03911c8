//! The rules that must hold throughout, judged only by what Slurm's clients show.

use std::collections::BTreeMap;

use testbed::{Cluster, Driver, JobSummary, Phase, Random, Record, expand_hostlist, other_users};

use super::kinds::{ARRAY_THROTTLE, Kind, LONGEST_MINUTES, Order, SHORTEST_MINUTES};
use super::site::{BOOKED_NODE, CAPPED_JOBS, FEW_JOBS, LICENCES, SIDE_NODES, WIDE_NODES};

/// A start may come this many seconds after the cycle that planned it.
pub const START_SLACK: i64 = 10;

/// The open orders by name, and the jobs that had not ended at one instant.
pub struct View<'a> {
    pub orders: &'a BTreeMap<String, Order>,
    pub jobs: &'a [JobSummary],
}

impl View<'_> {
    pub fn running(&self) -> impl Iterator<Item = (&JobSummary, &Order)> {
        let running = self.jobs.iter().filter(|job| job.phase == Phase::Running);
        running.filter_map(|job| Some((job, self.orders.get(&job.name)?)))
    }

    /// When the last job in the wide job's way reaches its limit. While the wide job has a
    /// reservation, this may only come closer.
    pub fn clear_for_wide_job_at(&self) -> i64 {
        let nodes = expand_hostlist(WIDE_NODES);
        let in_the_way = self.running().filter(|(job, order)| {
            order.kind == Kind::Licensed || job.nodes.iter().any(|node| nodes.contains(node))
        });
        in_the_way.map(|(job, _)| job.end).max().unwrap_or(0)
    }

    /// `drained` is a node, and the time after which no job may start on it.
    pub fn check_limits(&self, drained: Option<&(String, i64)>) {
        for (kind, limit) in
            [(Kind::Licensed, LICENCES), (Kind::CappedByAccount, CAPPED_JOBS), (Kind::CappedByQos, FEW_JOBS)]
        {
            let count = self.running().filter(|(_, order)| order.kind == kind).count();
            assert!(count <= limit, "{count} {kind:?} jobs run at once");
        }
        for (job, order) in self.running() {
            let require = |holds: bool, rule: &str| assert!(holds, "{rule}: {job:?} of {order:?}");
            let siblings = || self.running().filter(|(other, _)| other.name == job.name).count();
            // Interactive jobs are SlurmUser's, who may use any reservation.
            let may_book = [Kind::Booked, Kind::Interactive].contains(&order.kind);
            require(!order.is_held, "a held job waits");
            require(job.start >= order.begin, "a job waits for its begin time");
            require(job.end - START_SLACK <= order.deadline, "a job ends by its deadline");
            require(self.jobs.iter().all(|other| Some(other.id) != order.after), "a job awaits its parent");
            require(
                may_book || job.nodes.iter().all(|node| node != BOOKED_NODE),
                "an advance reservation keeps others out",
            );
            require(
                drained.is_none_or(|(node, since)| job.start <= *since || !job.nodes.contains(node)),
                "a drained node takes no jobs",
            );
            match order.kind {
                Kind::Array => require(siblings() <= ARRAY_THROTTLE, "an array keeps to its throttle"),
                Kind::Heterogeneous => require(siblings() == 2, "components start together"),
                Kind::Elastic => require(
                    (SHORTEST_MINUTES..=LONGEST_MINUTES).contains(&((job.end - job.start) as u32 / 60)),
                    "a stretched limit stays in its range",
                ),
                Kind::Scavenger | Kind::Urgent => require(
                    job.nodes.iter().all(|node| expand_hostlist(SIDE_NODES).contains(node)),
                    "a job stays in its partition",
                ),
                _ => {}
            }
        }
    }

    pub fn check_none_is_lost(&self) {
        for (name, order) in self.orders {
            assert!(self.jobs.iter().any(|job| job.name == *name), "{order:?} is gone without having run");
        }
    }
}

/// A job of the lowest rank that is too short to delay any reservation must start if there is room.
/// No job is ended meanwhile. Returns whether it started.
pub fn check_backfill(cluster: &Cluster, driver: &mut Driver, random: &mut Random) -> bool {
    let (cpus, memory) = (random.range(1..=12), random.range(100..=8_000));
    let has_room = |node: &Record| {
        let free = |all, used| node.number::<u32>(all) - node.number::<u32>(used);
        node.get("NodeName").starts_with('c')
            && !node.get("State").contains("DRAIN")
            && free("CPUTot", "CPUAlloc") >= cpus
            && free("RealMemory", "AllocMem") >= memory
    };
    let uid = other_users()[0].uid;
    let job = driver.submit(&format!("uid={uid} nodes=1 tasks={cpus} mem={memory} minutes=1 priority=1"));
    let mut polls = 0;
    cluster.wait_until(&format!("job {job} is backfilled, or no node has room for it"), || {
        polls += 1;
        // Listing the nodes costs a process, so give the job a moment first.
        driver.phase(job) == Phase::Running || (polls % 8 == 0 && !cluster.nodes().iter().any(has_room))
    });
    let has_started = driver.phase(job) == Phase::Running;
    if has_started {
        driver.end(job)
    } else {
        cluster.cancel(job)
    }
    has_started
}

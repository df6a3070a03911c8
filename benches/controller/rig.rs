//! The two sides of a comparison, and a cluster with a workload loaded into it.

use testbed::{Cluster, Config, Diagnostics, Driver, Plugins};

use crate::Run;
use crate::workload::{CORES, Request, Size, Workload};

/// All of the peer's tuning but its number of reservations and its time limit.
const PEER_TUNING: &str = "bf_continue,bf_max_job_test=1000000,bf_window=2880,bf_resolution=600";
pub const RESERVATIONS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Ours,
    Peer,
}

/// Measures us, and then the peer.
pub fn both<T>(measure: impl FnMut(Side) -> T) -> [T; 2] {
    [Side::Ours, Side::Peer].map(measure)
}

impl Side {
    /// This side's plugins and settings, with that many reservations or, given none, one for every job.
    pub fn tune(self, config: Config, run: Run, reservations: Option<u32>) -> Config {
        if self == Side::Ours {
            let depth = reservations.map_or("all".to_owned(), |count| count.to_string());
            return config.params(&format!("profile=fifo,reservation_depth={depth}"));
        }
        let depth =
            reservations.map(|count| format!(",bf_job_part_count_reserve={count}")).unwrap_or_default();
        let tuning = format!("{PEER_TUNING},bf_max_time={}{depth}", run.window.as_secs());
        config.plugins(Plugins::Stock).add("SchedulerParameters", &tuning)
    }

    /// The usual settings, under which the peer begins a cycle whenever it has rested for a second.
    pub fn eager(self, config: Config, run: Run, reservations: Option<u32>) -> Config {
        // Without defer_batch each submission walks the queue, and loading takes the square of its length.
        let config = self.tune(config, run, reservations).add("SchedulerParameters", "defer_batch");
        if self == Side::Peer { config.add("SchedulerParameters", "bf_interval=1") } else { config }
    }
}

pub struct Rig {
    pub driver: Driver,
    pub cluster: Cluster,
    pub size: Size,
}

impl Rig {
    /// A cluster that runs the workload's running jobs, and has no queue yet.
    pub fn filled(workload: &Workload, configure: impl FnOnce(Config) -> Config) -> Rig {
        let mut config =
            configure(workload.config.clone()).emulated().patience(900).set("MessageTimeout", "100");
        if config.setting("MaxJobCount").is_none() {
            config = config.set("MaxJobCount", "1000000");
        }
        let cluster = config.start();
        let mut driver = cluster.driver();
        for job in &workload.running {
            // Slurm weighs every node that is not excluded, even for a job that names its own.
            let others = job
                .first_node
                .into_iter()
                .flat_map(|first| [(1, first - 1), (first + job.nodes, workload.size.nodes())]);
            let ranges: Vec<_> =
                others.filter(|(from, to)| from <= to).map(|(from, to)| format!("n[{from}-{to}]")).collect();
            let exclude =
                if ranges.is_empty() { String::new() } else { format!("exclude={}", ranges.join(",")) };
            driver.allocate(&format!("{} {exclude}", job.options()));
        }
        cluster.wait_until("the cluster is full", || {
            cluster.sdiag().jobs_started >= workload.running.len() as u64
        });
        Rig { driver, cluster, size: workload.size }
    }

    /// A cluster with the whole workload under the usual settings, whose scheduler has filled the gaps.
    pub fn settled(workload: &Workload, side: Side, run: Run) -> Rig {
        let mut rig = Rig::filled(workload, |config| side.eager(config, run, Some(RESERVATIONS)));
        rig.enqueue(&workload.pending);
        rig.settle();
        rig
    }

    /// Submits jobs so that the scheduler meets them all at once, and does not slow the loading.
    pub fn enqueue(&mut self, jobs: &[Request]) {
        self.set_partitions("DOWN");
        // Slurm tries every new job on every node, unless it is held.
        let held: Vec<_> =
            jobs.iter().map(|job| self.driver.submit(&format!("{} priority=0", job.options()))).collect();
        held.into_iter().for_each(|job| self.driver.release(job));
        self.set_partitions("UP");
    }

    pub fn set_partitions(&self, state: &str) {
        for partition in self.cluster.show("partition") {
            self.cluster
                .scontrol(&format!("update PartitionName={} State={state}", partition.get("PartitionName")));
        }
    }

    /// Submits a job that cannot start, which gives either scheduler cause for a cycle.
    pub fn poke(&mut self) {
        let nodes = self.size.nodes();
        self.driver.submit(&format!("nodes={nodes} tasks={} exclusive=1 minutes=60", nodes * CORES));
    }

    /// Causes a cycle, and returns sdiag's figures after it.
    pub fn cycle(&mut self) -> Diagnostics {
        let before = self.cluster.sdiag().backfill_cycles;
        self.poke();
        let finished = |now: &Diagnostics| now.backfill_cycles > before && !now.backfill_active;
        self.cluster.wait_for("a cycle has run", || Some(self.cluster.sdiag()).filter(finished))
    }

    /// Runs cycles until one starts nothing. A peer that runs out of time gets just the one.
    pub fn settle(&mut self) {
        let mut last = self.cycle();
        while last.backfill_timeouts == 0 {
            let next = self.cycle();
            if next.jobs_started == last.jobs_started {
                break;
            }
            last = next;
        }
    }
}

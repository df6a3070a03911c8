//! A start estimate for every waiting job, by a simulation that reserves nothing.
//!
//! Each partition is one pool of CPUs on a grid of times that coarsens with distance. Jobs are put
//! on it in rank order, each at the first time at which it fits, and take from every partition that
//! shares nodes with theirs, in proportion. A job's size is its largest share of any resource, so
//! that jobs bound by memory or GPUs weigh what they should.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Queue, Rank};
use crate::model::{
    Allocation, CPUS, Cluster, Job, JobId, LANES, NodeSet, PartitionId, Request, Seconds, Shapes, Time,
};

/// Each cell of the grid is this much longer than the last, and none is shorter than `FINEST`.
const GROWTH: f64 = 1.0 / 64.0;
const FINEST: Seconds = 20;
const HORIZON: Seconds = 10 * 365 * 24 * 3600;

/// A job to estimate.
#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    pub partition: PartitionId,
    /// From [`Forecast::size`].
    pub size: f64,
    pub duration: Seconds,
    /// The tasks of an array. The estimate is for the first.
    pub count: u32,
    /// The start of its reservation, if it has one.
    pub reserved: Option<Time>,
}

#[derive(Clone, Debug)]
struct Pool {
    nodes: NodeSet,
    capacity: [f64; LANES],
    /// The CPUs free in each cell.
    free: Vec<f64>,
    /// The other pools that a CPU taken here comes out of, and how much of it.
    overlaps: Vec<(usize, f64)>,
    /// One of its working nodes, to size requests on.
    sample: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    /// When each cell starts.
    grid: Vec<Time>,
    pools: Vec<Pool>,
    /// For each pool, the change in free CPUs at each cell, from running jobs.
    releases: Vec<Vec<f64>>,
    not_before: FxHashMap<(PartitionId, u64, Seconds), usize>,
}

impl Forecast {
    /// `partitions` holds the nodes of each, by [`PartitionId`].
    pub fn new(cluster: &Cluster, partitions: &[NodeSet], now: Time) -> Self {
        let next = |&ahead: &Seconds| Some(ahead + FINEST.max((ahead as f64 * GROWTH) as Seconds));
        let offsets = std::iter::successors(Some(0), next).take_while(|&ahead| ahead < HORIZON);
        let grid: Vec<_> = offsets.map(|ahead| now + ahead).collect();
        let up = cluster.nodes_where(|node| node.up);
        let working: Vec<NodeSet> = partitions.iter().map(|nodes| nodes & &up).collect();
        let pool = |nodes: &NodeSet| {
            let total =
                |lane| nodes.ones().map(|node| f64::from(cluster.nodes[node].hardware.capacity[lane])).sum();
            let capacity: [f64; LANES] = std::array::from_fn(total);
            let shared =
                |other: &NodeSet| nodes.intersection_count(other) as f64 / nodes.count_ones(..) as f64;
            let overlaps = working.iter().map(shared).enumerate().filter(|&(_, part)| part > 0.0).collect();
            Pool {
                nodes: nodes.clone(),
                capacity,
                free: vec![capacity[CPUS]; grid.len()],
                overlaps,
                sample: nodes.minimum(),
            }
        };
        let pools: Vec<_> = working.iter().map(pool).collect();
        let releases = vec![vec![0.0; grid.len() + 1]; pools.len()];
        Self { grid, pools, releases, not_before: FxHashMap::default() }
    }

    /// Adds a running job or a hold. All of them come before the first [`Self::place`].
    pub fn occupy(&mut self, allocation: &Allocation, start: Time, end: Time) {
        self.hold(allocation, start, end, self.pools.len());
    }

    /// Like [`Self::occupy`], for a hold that binds only the first `partitions`.
    pub fn hold(&mut self, allocation: &Allocation, start: Time, end: Time, partitions: usize) {
        let (first, last) = (self.cell_at(start), self.cell_at(end).max(1));
        for (pool, releases) in self.pools.iter().zip(&mut self.releases).take(partitions) {
            let inside = allocation.nodes.iter().filter(|(node, _)| pool.nodes[node.index()]);
            let size: f64 = inside.map(|(_, held)| pool.size(|lane| held[lane].into())).sum();
            releases[first] -= size;
            releases[last] += size;
        }
    }

    /// What a cycle has left in the queue, in rank order, for [`Self::place`].
    pub fn waiting(
        &self,
        cluster: &Cluster,
        shapes: &Shapes,
        queue: &Queue,
        plan: &Plan,
    ) -> Vec<(JobId, Waiting)> {
        let firsts =
            plan.reservations.iter().rev().map(|reservation| (reservation.tag, reservation.span.start));
        let reserved: FxHashMap<_, _> = firsts.collect();
        let unplaceable: FxHashSet<_> = plan.unplaceable.iter().collect();
        let (mut sizes, mut seen) = (FxHashMap::default(), FxHashSet::default());
        let counted = queue
            .iter()
            .filter(|(job, _)| !unplaceable.contains(&job.tag) && (!job.has_siblings || seen.insert(job.id)));
        let describe = |(job, rank): (&Job, Rank)| {
            let measure = || self.size(cluster, shapes, job.partition, shapes.request(job.shape));
            let waiting = Waiting {
                partition: job.partition,
                size: *sizes.entry((job.partition, job.shape)).or_insert_with(measure),
                duration: rank.expected,
                count: job.count,
                reserved: reserved.get(&job.tag).copied(),
            };
            (job.id, waiting)
        };
        counted.map(describe).collect()
    }

    /// How many of the partition's CPUs the request is worth.
    pub fn size(&self, cluster: &Cluster, shapes: &Shapes, partition: PartitionId, request: &Request) -> f64 {
        let pool = &self.pools[partition.index()];
        let Some(node) = shapes.nodes(request.allowed).minimum().or(pool.sample) else {
            return f64::INFINITY;
        };
        let hardware = &cluster.nodes[node].hardware;
        let most =
            (hardware.capacity[CPUS] / request.per_unit[CPUS].max(1)).clamp(1, request.units_per_node.max);
        let nodes = (request.units as u32).div_ceil(most as u32).max(request.nodes.min as u32).max(1);
        let each = request.demand(hardware, (request.units as u32).div_ceil(nodes) as i32);
        pool.size(|lane| f64::from(each[lane]) * f64::from(nodes))
    }

    /// Adds the next job in rank order, and gives its start. None if it is larger than its pool or
    /// lies beyond the horizon.
    pub fn place(&mut self, job: &Waiting) -> Option<Time> {
        self.apply_releases();
        let pool = &self.pools[job.partition.index()];
        let size = job.size.min(pool.capacity[CPUS]);
        if job.size > 1.5 * pool.capacity[CPUS] {
            return None;
        }
        let key = (job.partition, size.to_bits(), job.duration);
        // A waiting job does not fit now, whatever the pool says.
        let mut first = self.not_before.get(&key).copied().unwrap_or(1);
        if let Some(start) = job.reserved {
            first = self.cell_at(start);
        }
        let (mut estimate, mut left) = (job.reserved, f64::from(job.count));
        while left > 0.0 && first < self.grid.len() {
            let (free, end) = (&self.pools[job.partition.index()].free, self.grid[first] + job.duration);
            // A cell may be longer than the job, which then takes only its part of the cell.
            let width = self.grid.get(first + 1).map_or(HORIZON, |next| next - self.grid[first]);
            let each = size * (job.duration as f64 / width as f64).min(1.0);
            let cells = (first..self.grid.len())
                .take_while(|&cell| cell == first || self.grid[cell] + width / 2 < end);
            let (mut last, mut least) = (first, f64::INFINITY);
            let fixed = estimate.is_some() && left == f64::from(job.count);
            for cell in cells {
                (last, least) = (cell, least.min(free[cell]));
                if least + 1e-6 < each && !fixed {
                    break;
                }
            }
            let tasks = if fixed { 1.0 } else { ((least + 1e-6) / each).floor().clamp(0.0, left) };
            if tasks == 0.0 {
                first = last + 1;
                continue;
            }
            self.take(job.partition, first..=last, each * tasks);
            estimate.get_or_insert(self.grid[first]);
            left -= tasks;
        }
        if job.reserved.is_none() {
            self.not_before.insert(key, first);
        }
        estimate
    }

    fn take(&mut self, partition: PartitionId, cells: std::ops::RangeInclusive<usize>, amount: f64) {
        for index in 0..self.pools[partition.index()].overlaps.len() {
            let (other, part) = self.pools[partition.index()].overlaps[index];
            self.pools[other].free[cells.clone()].iter_mut().for_each(|free| *free -= amount * part);
        }
    }

    fn apply_releases(&mut self) {
        for (pool, releases) in self.pools.iter_mut().zip(self.releases.drain(..)) {
            let mut change = 0.0;
            for (free, release) in pool.free.iter_mut().zip(releases) {
                change += release;
                *free += change;
            }
        }
    }

    /// The cell that starts nearest to `time`.
    fn cell_at(&self, time: Time) -> usize {
        let after = self.grid.partition_point(|&start| start < time).min(self.grid.len() - 1);
        after - usize::from(after > 0 && time - self.grid[after - 1] < self.grid[after] - time)
    }
}

impl Pool {
    fn size(&self, amount: impl Fn(usize) -> f64) -> f64 {
        let shares = (0..LANES)
            .filter(|&lane| self.capacity[lane] > 0.0)
            .map(|lane| amount(lane) / self.capacity[lane]);
        shares.fold(0.0, f64::max) * self.capacity[CPUS]
    }
}

//! Turns logged jobs into requests, and finds those that even the empty machine cannot hold.

use rustc_hash::FxHashMap;

use super::log::{Cause, Limit, LoggedJob, Memory, Name, Names};
use super::machine::{Machine, Partition, narrow};
use super::workload::{PREEMPTIBLE, PROTECTED, WorkJob};
use crate::model::{
    Bounds, CPUS, FIRST_GRES, LANES, MEMORY, NodeSetId, PartitionId, Request, Resources, ShapeId, Shapes,
    UNLIMITED,
};
use crate::plan::{Search, Timeline};

pub(super) struct Fitter<'a> {
    machine: &'a Machine,
    names: &'a Names,
    /// `None` where the log's partitions are not the machine's.
    partition_by_name: Option<FxHashMap<&'a str, usize>>,
    node_sets: FxHashMap<usize, NodeSetId>,
    empty: Timeline,
    pub shapes: Shapes,
    /// By shape.
    fits: Vec<bool>,
}

impl<'a> Fitter<'a> {
    pub fn new(machine: &'a Machine, names: &'a Names, from_slurm: bool) -> Self {
        let named = machine.partitions.iter().enumerate().map(|(index, partition)| (&*partition.name, index));
        Self {
            machine,
            names,
            partition_by_name: (from_slurm && machine.partitions.len() > 1).then(|| named.collect()),
            node_sets: FxHashMap::default(),
            empty: Timeline::new(&machine.cluster),
            shapes: Shapes::default(),
            fits: Vec::new(),
        }
    }

    pub fn fit(&mut self, mut job: LoggedJob, is_preemptible: bool) -> Result<WorkJob, Cause> {
        let index = match &self.partition_by_name {
            None => 0,
            Some(known) => {
                let first_choice = self.names.text(job.partition).split(',').next().unwrap_or_default();
                *known.get(first_choice).ok_or(Cause::UnknownPartition)?
            }
        };
        let partition = &self.machine.partitions[index];
        let amounts = self.amounts(&job);
        if amounts.iter().zip(partition.capacity).any(|(&asked, offered)| asked > offered as u64) {
            return Err(Cause::TooLarge);
        }
        let allowed = *self.node_sets.entry(index).or_insert_with(|| {
            let mut nodes = partition.nodes.clone();
            nodes.grow(self.machine.cluster.nodes.len());
            self.shapes.intern_nodes(nodes)
        });
        let class = if is_preemptible { PREEMPTIBLE } else { PROTECTED };
        let requests = self.requests(&job, amounts, allowed, partition);
        let shape = requests
            .into_iter()
            .flatten()
            .find_map(|request| self.shape_if_it_fits(Request { class, ..request }));

        let limit = match job.limit {
            Limit::Seconds(seconds) => seconds,
            Limit::OfPartition => partition.max_time,
            Limit::Unlimited => UNLIMITED.max(job.runtime),
        };
        job.runtime = job.runtime.min(limit);
        let share = |(&asked, offered): (&u64, i64)| 100.0 * asked as f64 / offered.max(1) as f64;
        Ok(WorkJob {
            shape: shape.ok_or(Cause::TooLarge)?,
            partition: PartitionId::at(index),
            width: amounts.iter().zip(partition.capacity).map(share).fold(0.0, f64::max),
            memory_mb: match job.memory {
                Memory::Unstated => 0,
                Memory::TotalMb(total) => total,
                Memory::WholeNodes => {
                    let per_node = partition.capacity[MEMORY] as u64 / partition.nodes.count_ones(..) as u64;
                    per_node * u64::from(job.nodes.unwrap_or(1))
                }
            },
            logged: job,
            limit,
            is_preemptible,
        })
    }

    /// The whole job's needs, by lane. What the machine does not count is not needed.
    fn amounts(&self, job: &LoggedJob) -> [u64; LANES] {
        let mut amounts = [0u64; LANES];
        amounts[CPUS] = job.cpus.into();
        if let Memory::TotalMb(total) = job.memory
            && self.machine.counts_memory
        {
            amounts[MEMORY] = total;
        }
        for &(name, count) in &job.gres {
            if let Some(lane) = self.lane_of(name) {
                amounts[lane] = amounts[lane].saturating_add(count);
            }
        }
        amounts
    }

    fn lane_of(&self, gres: Name) -> Option<usize> {
        Some(FIRST_GRES + self.machine.gres.iter().position(|known| known == self.names.text(gres))?)
    }

    /// A log gives totals only. An even spread over the nodes is tried first, then any spread.
    fn requests(
        &self,
        job: &LoggedJob,
        amounts: [u64; LANES],
        allowed: NodeSetId,
        partition: &Partition,
    ) -> [Option<Request>; 2] {
        let nodes = if self.machine.is_pool { Some(1) } else { job.nodes.map(|nodes| nodes.min(job.cpus)) };
        let each = |parts: u32| Resources(amounts.map(|amount| narrow(amount.div_ceil(parts.into()))));
        let even = nodes
            .filter(|nodes| job.cpus.is_multiple_of(*nodes))
            .map(|nodes| Request::uniform(allowed, narrow(nodes.into()), each(nodes)));
        let uneven = (!self.machine.is_pool).then(|| {
            let gres = each(nodes.unwrap_or(1)).with(CPUS, 0).with(MEMORY, 0);
            // With no node count, the devices can only be asked of a single node.
            let nodes = nodes.or((gres.gres() > 0).then_some(1));
            Request {
                nodes: nodes.map_or(Bounds::at_least(1), |nodes| Bounds::exactly(narrow(nodes.into()))),
                per_node: gres,
                per_unit: Resources::cpus(1).with(MEMORY, narrow(amounts[MEMORY] / amounts[CPUS])),
                ..Request::tasks(allowed, narrow(amounts[CPUS]))
            }
        });
        let all_memory = job.memory == Memory::WholeNodes && self.machine.counts_memory;
        [even, uneven]
            .map(|request| Some(Request { exclusive: partition.gives_whole_nodes, all_memory, ..request? }))
    }

    fn shape_if_it_fits(&mut self, request: Request) -> Option<ShapeId> {
        let shape = self.shapes.intern(request);
        if shape.index() == self.fits.len() {
            let request = self.shapes.request(shape);
            let search = Search {
                cluster: &self.machine.cluster,
                timeline: &self.empty,
                space: self.empty.space(),
                now: 0,
                request,
                allowed: self.shapes.nodes(request.allowed),
                duration: 1,
                tenant: None,
                cost: None,
            };
            self.fits.push(search.place(0).is_ok());
        }
        self.fits[shape.index()].then_some(shape)
    }
}

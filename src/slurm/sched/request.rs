//! Describes a pending job to the planner.
//!
//! The description never asks for more than the job does. Whatever it cannot express makes it
//! opaque, and the select plugin then has the say.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::gres::GresKey;
use super::site::{Advance, Site, amount, hash_bits};
use crate::model::{
    Bounds, CPUS, ClassId, HoldId, MEMORY, NodeId, NodeSetId, Precision, Request, Resources, Shapes,
};
use crate::slurm::ffi::{Chosen, Held, NodeCounts, globals, set_of, sys};
use crate::slurm::priority::gres_count;

/// Everything that decides which nodes a job may use.
#[derive(PartialEq, Eq, Hash)]
struct Filter {
    partition: usize,
    advance: Option<usize>,
    features: Box<[u8]>,
    reboots: bool,
    excluded: Box<[usize]>,
    gres: SmallVec<[GresKey; 1]>,
    /// Memory is here only where jobs do not use it up.
    least: (u64, u32, [u32; 3]),
}

/// The allowed nodes for each filter, and whether its features say more than a set can.
#[derive(Default)]
pub struct Filters(FxHashMap<Filter, (NodeSetId, bool)>);

pub struct Describer<'a, 'l> {
    pub held: &'l Held,
    pub site: &'a Site,
    pub job: &'a Chosen<'l>,
    /// Positions in the site.
    pub partition: usize,
    pub advance: Option<usize>,
    /// Whether nodes are rebooted for the job, so that they must be idle but may gain features.
    pub reboots: bool,
}

fn given(count: u16) -> Option<u32> {
    Some(count.into()).filter(|_| count != 0 && count < sys::NO_VAL16)
}

impl Describer<'_, '_> {
    pub fn request(
        &self,
        counts: NodeCounts,
        class: ClassId,
        shapes: &mut Shapes,
        filters: &mut Filters,
    ) -> Request {
        let (job, details, partition) = (self.job, self.job.details, self.job.choice.partition);
        let filter = self.filter();
        let (allowed, has_feature_rules) = match filters.0.get(&filter) {
            Some(&known) => known,
            None => {
                let found = self.allowed(&filter, shapes);
                *filters.0.entry(filter).or_insert(found)
            }
        };
        let shares = partition.max_share() & !sys::SHARED_FORCE > 1
            && (partition.max_share() & sys::SHARED_FORCE != 0 || details.share_res() == 1);
        let mut request = Request {
            required: details
                .req_node_bitmap()
                .into_iter()
                .flat_map(|nodes| nodes.ones())
                .map(NodeId::at)
                .collect(),
            nodes: Bounds { min: amount(counts.min.into()), max: amount(counts.max.into()) },
            wanted_nodes: amount(counts.wanted.into()),
            exclusive: details.whole_node() & sys::WHOLE_NODE_REQUIRED != 0
                || partition.max_share() == 0
                || given(details.core_spec()).is_some()
                || self.reboots
                || !globals::tracks_cores(),
            // Slurm clears jobs that have borrowed a reservation's nodes only when asked to start one of its own.
            shares_cpus: shares || self.advance().is_some_and(|advance| advance.max_start_delay > 0),
            passes: self.passes(),
            class,
            ..Request::tasks(allowed, 0)
        };
        self.add_tasks(&mut request);
        self.add_memory(&mut request);
        let gres_is_exact = self.add_gres(&mut request);
        let licences_are_plain = job.license_list().iter().all(|licence| licence.is_plain());
        if licences_are_plain {
            request.licences = self.site.licences_of(job.license_list()).into();
        }
        let is_exact = gres_is_exact && licences_are_plain && !has_feature_rules && !request.shares_cpus;
        request.precision = self.precision(&request, is_exact);
        request
    }

    fn advance(&self) -> Option<&Advance> {
        self.advance.map(|advance| &self.site.advances[advance])
    }

    fn select_flags(&self) -> u32 {
        let (site, own) = (globals::conf().select_type_param(), self.job.choice.partition.cr_type());
        let replaced = sys::SELECT_SOCKET | sys::SELECT_CORE | sys::SELECT_MEMORY;
        if own == 0 { site } else { site & !replaced | own }
    }

    fn tracks_memory(&self) -> bool {
        self.select_flags() & sys::SELECT_MEMORY != 0
    }

    fn features(&self) -> &[u8] {
        if self.job.choice.prefers { self.job.details.prefer().0 } else { self.job.details.features().0 }
    }

    fn filter(&self) -> Filter {
        let details = self.job.details;
        let layout = details
            .mc_ptr()
            .map(|cores| [cores.sockets_per_node(), cores.cores_per_socket(), cores.threads_per_core()]);
        let memory = if self.tracks_memory() { 0 } else { details.pn_min_memory() & !sys::MEM_PER_CPU };
        Filter {
            partition: self.partition,
            advance: self.advance,
            features: self.features().into(),
            reboots: self.reboots,
            excluded: details.exc_node_bitmap().into_iter().flat_map(|nodes| nodes.words()).collect(),
            gres: self.job.gres_requested().map(|(kind, gres)| (kind.plugin_id(), gres.type_id())).collect(),
            least: (
                memory,
                details.pn_min_tmp_disk(),
                layout.unwrap_or_default().map(|count| given(count).unwrap_or(0)),
            ),
        }
    }

    fn allowed(&self, filter: &Filter, shapes: &mut Shapes) -> (NodeSetId, bool) {
        let mut nodes = self.site.partitions[self.partition].clone();
        nodes.difference_with(&set_of(self.job.details.exc_node_bitmap(), nodes.len()));
        if let Some(advance) = self.advance().filter(|advance| advance.confines()) {
            nodes &= &advance.nodes;
        }
        for &key in &filter.gres {
            match self.site.gres.get(key) {
                Some(kind) => nodes &= &kind.nodes,
                None => nodes.clear(),
            }
        }
        let (memory, disk, [sockets, cores, threads]) = filter.least;
        if filter.least != Default::default() {
            for (index, node) in self.site.traits.iter().enumerate() {
                let has_layout = node.sockets >= sockets
                    && node.cores_per_socket >= cores
                    && node.threads_per_core >= threads;
                if node.memory < memory || node.disk < disk || !has_layout {
                    nodes.remove(index);
                }
            }
        }
        let has_rules = !filter.features.is_empty()
            && (self.job.keep_nodes_with_features(self.held, &mut nodes, !filter.reboots)
                || globals::features_can_change());
        (shapes.intern_nodes(nodes), has_rules)
    }

    fn add_tasks(&self, request: &mut Request) {
        let details = self.job.details;
        let per_task = given(details.cpus_per_task()).unwrap_or(1);
        let floor = details.pn_min_cpus().min(sys::NO_VAL16.into());
        request.per_unit = Resources::cpus(per_task as i32);
        request.per_node = Resources::cpus(floor as i32);
        request.units = amount(details.min_cpus().div_ceil(per_task).into());
        request.units_per_node = match given(details.ntasks_per_node()) {
            _ if details.overcommit() != 0 => {
                request.units = request.nodes.min;
                Bounds::exactly(1)
            }
            Some(tasks) => Bounds::exactly(tasks as i32),
            None => Bounds::at_least((floor / per_task).max(1) as i32),
        };
        if let Some(cores) = details.mc_ptr() {
            let one_each = (self.select_flags() & sys::SELECT_ONE_TASK_PER_CORE != 0
                && !self.job.gres_list_req().exists())
            .then_some(1);
            let by_tasks = given(cores.ntasks_per_core()).or(one_each).map(|tasks| tasks * per_task);
            let by_threads = given(cores.threads_per_core());
            request.threads_per_core = by_tasks
                .into_iter()
                .chain(by_threads)
                .min()
                .map_or(i32::MAX, |threads| amount(threads.into()));
            request.bills_idle_threads = by_threads.is_none();
        }
    }

    fn add_memory(&self, request: &mut Request) {
        let details = self.job.details;
        let setting = if self.job.has_flag(sys::JOB_MEM_SET) && details.orig_pn_min_memory() == 0 {
            0
        } else {
            details.pn_min_memory()
        };
        let megabytes = amount(setting & !sys::MEM_PER_CPU);
        match setting & sys::MEM_PER_CPU {
            _ if !self.tracks_memory() || setting == sys::NO_VAL64 => {}
            _ if megabytes == 0 => request.all_memory = true,
            0 => request.per_node[MEMORY] = megabytes,
            _ => request.memory_per_cpu = megabytes,
        }
    }

    /// A partition's or the cluster's default for each GPU.
    fn per_gpu_default(&self, which: u32) -> u64 {
        let lists = [self.job.choice.partition.job_defaults_list(), globals::conf().job_defaults_list()];
        lists
            .into_iter()
            .flat_map(|list| list.iter())
            .find(|default| default.type_() == which)
            .map_or(0, |default| default.value())
    }

    /// Whether the request now says all that the job asks of GRES.
    fn add_gres(&self, request: &mut Request) -> bool {
        let (job, details) = (self.job, self.job.details);
        let mut is_exact =
            !job.has_flag(sys::GRES_ENFORCE_BIND) && given(details.ntasks_per_tres()).is_none();
        let has_task_count = job.has_flag(sys::JOB_NTASKS_SET) || given(details.ntasks_per_node()).is_some();
        let on_one_node =
            request.nodes.max == 1 || (job.has_flag(sys::JOB_NTASKS_SET) && details.num_tasks() == 1);
        for (index, (kind, gres)) in job.gres_requested().enumerate() {
            let key = (kind.plugin_id(), gres.type_id());
            is_exact &=
                self.site.gres.get(key).is_some_and(|kind| kind.is_modelled) && gres.gres_per_socket() == 0;
            let or_default = |own: u64, which: u32, applies: bool| match own {
                0 if applies && kind.gres_name().0 == b"gpu" => self.per_gpu_default(which),
                own => own,
            };
            let cpus_each = or_default(
                gres.cpus_per_gres(),
                sys::JOB_DEF_CPU_PER_GPU,
                details.orig_cpus_per_task() == sys::NO_VAL16,
            );
            let memory_each =
                or_default(gres.mem_per_gres(), sys::JOB_DEF_MEM_PER_GPU, !job.has_flag(sys::JOB_MEM_SET));
            let memory_each = if self.tracks_memory() { memory_each } else { 0 };
            if memory_each > 0 && index == 0 {
                (request.per_node[MEMORY], request.memory_per_cpu, request.all_memory) = (0, 0, false);
            }
            let add = |to: &mut Resources, count: u64| {
                let cpus = to[CPUS].max(amount(cpus_each.saturating_mul(count)));
                let more =
                    self.site.gres.amount(key, count).with(MEMORY, amount(memory_each.saturating_mul(count)));
                *to = to.plus_times(more, 1).with(CPUS, cpus);
            };

            let per_node = gres.gres_per_node().max(gres.gres_per_socket());
            if on_one_node {
                request.nodes.max = request.nodes.max.min(1);
                // A job that names a number of sockets may still be given only one.
                let count = if gres.gres_per_socket() > 0 { per_node } else { gres_count(details, gres) };
                add(&mut request.per_node, count);
            } else if let Some(tasks) = gres_count(details, gres).checked_div(gres.gres_per_task()) {
                is_exact &= tasks == request.units as u64 && per_node == 0;
                request.units = request.units.min(amount(tasks));
                add(&mut request.per_unit, gres.gres_per_task());
            } else if per_node > 0 {
                request.nodes.min = request.nodes.min.max(amount(gres.gres_per_job().div_ceil(per_node)));
                add(&mut request.per_node, per_node);
            } else if index == 0 && job.gres_list_req().len() == 1 {
                // A count for the whole job is what gets spread, so tasks survive only as a floor.
                is_exact &= !has_task_count;
                request.per_node[CPUS] = request.per_node[CPUS].max(request.per_unit[CPUS]);
                (request.units, request.units_per_node, request.per_unit) =
                    (amount(gres.gres_per_job()), Bounds::at_least(1), Resources::NONE);
                add(&mut request.per_unit, 1);
            } else {
                is_exact = false;
                add(&mut request.per_node, 1);
            }
        }
        is_exact
    }

    /// The advance reservations whose resources the job may use.
    fn passes(&self) -> Box<[HoldId]> {
        let own_flags = self.advance().map_or(0, |advance| advance.flags);
        let passes = |&(index, other): &(usize, &Advance)| {
            let overlaps =
                own_flags & sys::RESERVE_FLAG_OVERLAP != 0 && other.flags & sys::RESERVE_FLAG_MAINT == 0;
            let borrows = self.job.warn_flags() & sys::KILL_JOB_RESV != 0
                && (self.job.warn_time().max(1)..).contains(&other.max_start_delay);
            Some(index) == self.advance
                || own_flags & sys::RESERVE_FLAG_MAINT != 0
                || overlaps
                || (borrows && self.advance.is_none())
        };
        self.site.advances.values().enumerate().filter(passes).map(|(index, _)| HoldId::at(index)).collect()
    }

    fn precision(&self, request: &Request, is_exact: bool) -> Precision {
        let (job, details, partition) = (self.job, self.job.details, self.job.choice.partition);
        let layout = details
            .mc_ptr()
            .map(|cores| [cores.sockets_per_node(), cores.cores_per_socket(), cores.ntasks_per_socket()]);
        let layout = layout.unwrap_or_default().map(|count| given(count).unwrap_or(0));
        let quirks = [
            details.contiguous() != 0,
            details.segment_size() != 0,
            details.job_size_bitmap().is_some(),
            details.task_dist() & sys::SLURM_DIST_STATE_BASE == sys::SLURM_DIST_ARBITRARY,
            details.whole_node() & sys::WHOLE_TOPO != 0
                || partition.flags() & sys::PART_FLAG_EXCLUSIVE_TOPO != 0,
            job.req_switch() != 0 || job.reboot() != 0 || job.has_extra_constraints(),
            layout[0] > 1 || layout[1] > 1 || layout[2] > 0,
            [partition.max_cpus_per_node(), partition.max_cpus_per_socket()] != [sys::INFINITE; 2],
            self.advance().is_some_and(|advance| !advance.takes_whole_nodes && !advance.nodes.is_clear()),
            request.nodes.min == 0,
        ];
        if !is_exact || quirks.contains(&true) {
            let hasher = &mut FxHasher::default();
            (
                quirks,
                layout,
                self.features(),
                job.extra(),
                job.licenses(),
                details.segment_size(),
                self.partition,
            )
                .hash(hasher);
            (job.tres_per_job(), job.tres_per_node(), job.tres_per_socket(), job.tres_per_task())
                .hash(hasher);
            // What the request leaves out differs with size, and how long a job has waited for switches with the job.
            (details.min_cpus(), request.nodes, (job.req_switch() != 0).then(|| job.job_id())).hash(hasher);
            hash_bits(details.job_size_bitmap(), hasher);
            return Precision::Opaque(FxBuildHasher.hash_one(hasher.finish()));
        }
        let may_span_nodes = request.nodes.max > 1 && (request.units > 1 || request.nodes.min > 1);
        let spreads = job.has_flag(sys::SPREAD_JOB)
            || partition.flags() & sys::PART_FLAG_LLN != 0
            || self.select_flags() & sys::SELECT_LLN != 0;
        let prefers_its_reservation = self.advance().is_some_and(|advance| !advance.confines());
        if spreads || prefers_its_reservation || (may_span_nodes && partition.has_topology()) {
            Precision::HostPicksNodes
        } else {
            Precision::Exact
        }
    }
}

//! What the administrator has set up: nodes, partitions, advance reservations and licences.
//! It is read again only when its signature changes.

use std::hash::{Hash, Hasher};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHasher};

use super::gres::GresKinds;
use crate::model::{
    ALWAYS, Allocation, CPUS, Cluster, Hardware, LicenceId, MEMORY, Node, NodeId, NodeSet, PartitionId,
    Resources, Seconds, Time, UNLIMITED,
};
use crate::plan::Span;
use crate::slurm::ffi::{self, Bits, Held, Licence, List, Partition, Reservation, globals, set_of, sys};

/// What a job may ask of a node without using it up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub memory: u64,
    pub disk: u32,
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
}

#[derive(Debug)]
pub struct Advance {
    pub flags: u64,
    pub takes_whole_nodes: bool,
    pub max_start_delay: u32,
    pub nodes: NodeSet,
    pub allocation: Allocation,
    start: Time,
    end: Time,
    duration: Option<Seconds>,
}

#[derive(Debug, Default)]
pub struct Site {
    pub signature: u64,
    pub cluster: Cluster,
    pub traits: Vec<Traits>,
    pub gres: GresKinds,
    /// The nodes of each, by name.
    pub partitions: IndexMap<Box<[u8]>, NodeSet, FxBuildHasher>,
    /// By id. The position of each is that of its hold.
    pub advances: IndexMap<u32, Advance, FxBuildHasher>,
    pub licences: IndexMap<Box<[u8]>, (), FxBuildHasher>,
}

pub fn amount(count: u64) -> i32 {
    count.min(i32::MAX as u64) as i32
}

pub fn hash_bits(bits: Option<Bits>, hasher: &mut impl Hasher) {
    bits.into_iter().flat_map(Bits::words).for_each(|word| word.hash(hasher));
}

impl Site {
    pub fn signature(held: &Held, now: Time) -> u64 {
        let hasher = &mut FxHasher::default();
        (globals::conf().last_update(), globals::rules_changed_at(), held.node_count()).hash(hasher);
        for (index, node) in (0..held.node_count()).filter_map(|index| Some((index, held.node(index)?))) {
            (index, node.cpus_efctv(), node.tpc(), node.cores(), node.tot_sockets()).hash(hasher);
            (node.real_memory(), node.mem_spec_limit(), node.tmp_disk()).hash(hasher);
            (node.features(), node.features_act()).hash(hasher);
            node.gres().for_each(|(kind, gres)| {
                (kind.plugin_id(), gres.gres_cnt_avail(), gres.type_cnt()).hash(hasher)
            });
        }
        for partition in held.partitions().iter() {
            (partition.name(), partition.state_up(), partition.flags(), partition.priority_tier())
                .hash(hasher);
            (partition.default_time(), partition.max_time(), partition.max_share()).hash(hasher);
            hash_bits(partition.node_bitmap(), hasher);
        }
        for advance in held.reservations().iter() {
            let times = (
                advance.start_time(),
                advance.end_time(),
                advance.start_time() <= now,
                advance.end_time() <= now,
            );
            (advance.resv_id(), advance.flags(), times).hash(hasher);
            hash_bits(advance.node_bitmap(), hasher);
            hash_bits(advance.core_bitmap(), hasher);
            advance.license_list().iter().for_each(|licence| licence.total().hash(hasher));
        }
        held.licences().iter().for_each(|licence| licence.name().hash(hasher));
        hasher.finish()
    }

    pub fn read(held: &Held, signature: u64) -> Self {
        let count = held.node_count();
        let nodes = || (0..count).map(|index| held.node(index));
        let named =
            |partition: Partition| (partition.name().0.into(), set_of(partition.node_bitmap(), count));
        let mut site = Self {
            signature,
            gres: GresKinds::read(held),
            traits: nodes().map(|node| node.map(traits).unwrap_or_default()).collect(),
            partitions: held.partitions().iter().map(named).collect(),
            licences: held.licences().iter().map(|licence| (licence.name().0.into(), ())).collect(),
            ..Self::default()
        };
        let absent = Node { up: false, ..Node::new(Resources::NONE) };
        site.cluster.nodes =
            nodes().map(|node| node.map_or(absent.clone(), |node| site.node(node))).collect();
        site.advances = held
            .reservations()
            .iter()
            .map(|advance| (advance.resv_id(), site.advance(held, advance)))
            .collect();
        site
    }

    fn node(&self, node: ffi::Node) -> Node {
        let threads = node.tpc().max(1) as i32;
        let by_socket = globals::conf().select_type_param() & sys::SELECT_SOCKET != 0;
        let cpus = node.cpus_efctv() as i32;
        let granule = if by_socket {
            (threads * node.cores() as i32).clamp(threads, cpus.max(threads))
        } else {
            threads
        };
        let memory = amount(node.real_memory().saturating_sub(node.mem_spec_limit()));
        let capacity = self.gres.capacity(node).with(CPUS, cpus).with(MEMORY, memory);
        // Specialised cores can leave less than a whole socket, which must still be usable.
        let granule = if cpus % granule == 0 { granule } else { threads };
        Node { hardware: Hardware { capacity, threads, granule }, ..Node::new(capacity) }
    }

    fn advance(&self, held: &Held, advance: Reservation) -> Advance {
        let nodes = set_of(advance.node_bitmap(), self.traits.len());
        let takes_whole_nodes = advance.ctld_flags() & sys::RESV_CTLD_FULL_NODE != 0;
        let share = |(position, node): (usize, usize)| {
            let hardware = self.cluster.nodes[node].hardware;
            let taken = match advance.core_bitmap().filter(|_| !takes_whole_nodes) {
                None => hardware.capacity,
                Some(cores) => {
                    let count = (held.first_core(node)..held.first_core(node + 1))
                        .filter(|&core| cores.has(core))
                        .count();
                    // A reservation's GRES counts go by node index where they cover the whole table.
                    let at = |len: usize| if len >= self.traits.len() { node } else { position };
                    self.gres.held(advance.gres(), at).with(CPUS, count as i32 * hardware.threads)
                }
            };
            (NodeId::at(node), taken)
        };
        let allocation = Allocation {
            nodes: nodes.ones().enumerate().map(share).collect(),
            licences: self.licences_of(advance.license_list()),
        };
        let floats = advance.flags() & sys::RESERVE_FLAG_TIME_FLOAT != 0;
        Advance {
            flags: advance.flags(),
            takes_whole_nodes,
            max_start_delay: advance.max_start_delay(),
            nodes,
            allocation,
            start: if floats { advance.start_time() } else { advance.start_time_first() },
            end: advance.end_time(),
            duration: match advance.duration() {
                0 | sys::NO_VAL => None,
                sys::INFINITE => Some(UNLIMITED),
                minutes => Some(Seconds::from(minutes) * 60),
            },
        }
    }

    /// In ascending order.
    pub fn licences_of<'l>(&self, list: List<'l, Licence<'l>>) -> Vec<(LicenceId, i32)> {
        let counted = |licence: Licence| {
            Some((
                LicenceId::at(self.licences.get_index_of(licence.name().0)?),
                amount(licence.total().into()),
            ))
        };
        let mut licences: Vec<_> = list.iter().filter_map(counted).collect();
        licences.sort_unstable();
        licences
    }

    /// Jobs in an advance reservation queue apart, so that they do not use up their partition's
    /// reservations. Their lines are numbered after the partitions.
    pub fn line(&self, partition: usize, advance: Option<usize>) -> PartitionId {
        PartitionId::at(advance.map_or(partition, |advance| self.partitions.len() + advance))
    }

    /// The nodes of each line.
    pub fn lines(&self) -> Vec<NodeSet> {
        let everywhere = self.cluster.nodes_where(|_| true);
        let advances = self
            .advances
            .values()
            .map(|advance| if advance.confines() { &advance.nodes } else { &everywhere });
        self.partitions.values().chain(advances).cloned().collect()
    }
}

impl Advance {
    /// Whether its jobs must stay on its nodes.
    pub fn confines(&self) -> bool {
        self.flags & (sys::RESERVE_FLAG_FLEX | sys::RESERVE_FLAG_ANY_NODES) == 0
    }

    /// What it keeps from other jobs, unless it is over.
    pub fn span(&self, now: Time) -> Option<Span> {
        let (start, end) = match self.flags & sys::RESERVE_FLAG_TIME_FLOAT {
            0 => (self.start, self.end),
            _ => (now + self.start, self.duration.map_or(self.end, |duration| now + self.start + duration)),
        };
        (end > now.max(start)).then(|| Span {
            allocation: self.allocation.clone(),
            start: if start <= now { ALWAYS } else { start },
            end,
        })
    }

    /// When it next begins or ends.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        [self.start, self.end].into_iter().find(|&time| time > now)
    }
}

fn traits(node: ffi::Node) -> Traits {
    Traits {
        memory: node.real_memory(),
        disk: node.tmp_disk(),
        sockets: node.tot_sockets(),
        cores_per_socket: node.cores(),
        threads_per_core: node.threads(),
    }
}

//! Gives generic resources their lanes.
//!
//! Each GRES name has a lane. A type needs one only where some node has several types of that GRES;
//! elsewhere, asking for a type just narrows the nodes. What gets no lane is left to the select plugin.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::site::amount;
use crate::model::{FIRST_GRES, LANES, NodeSet, Resources};
use crate::slurm::ffi::{Gres, Held, JobGres, Node, NodeGres, sys};

/// A plugin id, and a type id or 0 for all types.
pub type GresKey = (u32, u32);

#[derive(Debug)]
pub struct GresKind {
    /// The nodes that have any.
    pub nodes: NodeSet,
    /// Whether the lanes tell the whole story.
    pub is_modelled: bool,
    is_consumed: bool,
    needs_lane: bool,
    lane: Option<usize>,
    /// Counts too large for a lane, such as bytes, are kept in units of 2^shift.
    shift: u32,
}

#[derive(Debug, Default)]
pub struct GresKinds(IndexMap<GresKey, GresKind, FxBuildHasher>);

fn counts<'l>(kind: Gres<'l>, gres: NodeGres<'l>) -> impl Iterator<Item = (GresKey, u64)> + 'l {
    let types = gres.type_id().iter().zip(gres.type_cnt_avail().iter()).take(gres.type_cnt() as usize);
    let all = [(0, gres.gres_cnt_avail())].into_iter().chain(types.filter(|&(id, _)| id != 0));
    all.filter(|&(_, count)| count > 0 && count < sys::NO_VAL64)
        .map(move |(id, count)| ((kind.plugin_id(), id), count))
}

impl GresKinds {
    pub fn read(held: &Held) -> Self {
        let mut kinds = IndexMap::<GresKey, GresKind, FxBuildHasher>::default();
        for (index, node) in (0..held.node_count()).filter_map(|index| Some((index, held.node(index)?))) {
            for (kind, gres) in node.gres() {
                for (key, count) in counts(kind, gres) {
                    let known = kinds.entry(key).or_insert_with(|| GresKind {
                        nodes: NodeSet::with_capacity(held.node_count()),
                        // A share of a GPU must come from one device, which a count cannot say.
                        is_modelled: kind.config_flags() & sys::GRES_CONF_SHARED == 0,
                        is_consumed: !gres.no_consume(),
                        needs_lane: false,
                        lane: None,
                        shift: 0,
                    });
                    known.nodes.insert(index);
                    known.needs_lane |= known.is_consumed && (key.1 == 0 || count < gres.gres_cnt_avail());
                    known.shift = known.shift.max((count.ilog2() + 1).saturating_sub(28));
                }
            }
        }
        kinds.sort_by_key(|&(_, type_id), _| type_id != 0);
        let mut lanes = FIRST_GRES..LANES;
        for kind in kinds.values_mut().filter(|kind| kind.needs_lane) {
            kind.lane = lanes.next();
            kind.is_modelled &= kind.lane.is_some();
        }
        Self(kinds)
    }

    pub fn get(&self, key: GresKey) -> Option<&GresKind> {
        self.0.get(&key)
    }

    pub fn capacity(&self, node: Node) -> Resources {
        let mut capacity = Resources::NONE;
        for (key, count) in node.gres().flat_map(|(kind, gres)| counts(kind, gres)) {
            self.add_to_lane(&mut capacity, key, count);
        }
        capacity
    }

    /// `count` of a type also counts towards its name.
    pub fn amount(&self, key: GresKey, count: u64) -> Resources {
        let mut resources = Resources::NONE;
        self.add_to_lane(&mut resources, (key.0, 0), count);
        if key.1 != 0 {
            self.add_to_lane(&mut resources, key, count);
        }
        resources
    }

    /// What an allocation holds on one node. `position` is given the length of an array of counts.
    pub fn held<'l>(
        &self,
        list: impl Iterator<Item = (Gres<'l>, JobGres<'l>)>,
        position: impl Fn(usize) -> usize,
    ) -> Resources {
        list.fold(Resources::NONE, |sum, (kind, gres)| {
            let counts = gres.gres_cnt_node_alloc();
            let count = counts.get(position(counts.len())).filter(|&count| count < sys::NO_CONSUME_VAL64);
            sum + self.amount((kind.plugin_id(), gres.type_id()), count.unwrap_or(0))
        })
    }

    fn add_to_lane(&self, resources: &mut Resources, key: GresKey, count: u64) {
        if let Some(&GresKind { lane: Some(lane), shift, .. }) = self.get(key) {
            resources[lane] = resources[lane].saturating_add(amount(count >> shift));
        }
    }
}

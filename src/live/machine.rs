//! The nodes, partitions, licences and advance reservations, from scontrol.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::client::{self, Record};
use super::gres::{self, Lanes};
use super::partition::Partition;
use super::{LiveError, Site, both};
use crate::conf::{Gres, hostlist};
use crate::model::{
    Allocation, CPUS, Cluster, Hardware, LicenceId, MEMORY, NEVER, Node, NodeId, NodeSet, Resources,
};
use crate::plan::Span;

const OUT_OF_SERVICE: [&str; 7] =
    ["DOWN", "DRAIN", "FAIL", "FUTURE", "INVALID_REG", "POWERING_DOWN", "REBOOT_REQUESTED"];

/// What the planner's [`Node`] leaves out.
pub struct NodeFacts {
    pub features: String,
    pub gres: Vec<Gres>,
    pub disk: i64,
    /// What jobs hold now. Unlike the jobs themselves, `PrivateData=jobs` does not hide it.
    pub used: Resources,
    /// The user who keeps others off it.
    pub owner: Option<u32>,
    pub is_labelled: bool,
    pub is_planned: bool,
    pub is_in_advance_reservation: bool,
}

pub struct AdvanceReservation {
    pub name: String,
    pub span: Span,
    /// Its jobs may run on other nodes too.
    pub is_flexible: bool,
}

pub struct Machine {
    pub cluster: Cluster,
    pub nodes: Vec<NodeFacts>,
    names: IndexSet<String, FxBuildHasher>,
    pub lanes: Lanes,
    pub counts_memory: bool,
    pub partitions: Vec<Partition>,
    /// The name of each, and how many are in use.
    pub licences: Vec<(String, i32)>,
    pub advance: Vec<AdvanceReservation>,
}

impl Machine {
    pub fn read(site: &Site) -> Result<Self, LiveError> {
        let show =
            |what| client::run("scontrol", &["--all", "--details", "--local", "--oneliner", "show", what]);
        if site.hides("nodes") || site.hides("partitions") {
            // An operator sees them all the same.
            show("nodes").and(show("partitions")).map_err(|_| LiveError::MachineHidden)?;
        }
        let ((nodes, partitions), (licences, reservations)) = both(
            || both(|| show("nodes"), || show("partitions")),
            || both(|| show("licenses"), || show("reservations")),
        );
        let mut machine = Self::with_nodes(&nodes?, site);
        for record in Record::all(&partitions?, "PartitionName=") {
            machine.partitions.push(Partition::parse(record, site, |list| machine.nodes_in(list))?);
        }
        for record in Record::all(&licences?, "LicenseName=") {
            machine.cluster.licences.push(record.number("Total").unwrap_or(i32::MAX));
            machine.licences.push((record.get("LicenseName").to_owned(), record.number("Used").unwrap_or(0)));
        }
        for record in Record::all(&reservations?, "ReservationName=") {
            machine.advance.push(machine.advance_reservation(record)?);
        }
        let keeps_others_off = |node: &NodeFacts| node.owner.is_some() || node.is_labelled;
        machine.cluster.tenancy =
            machine.nodes.iter().any(keeps_others_off) || machine.partitions.iter().any(|it| it.sole_user);
        Ok(machine)
    }

    fn with_nodes(text: &str, site: &Site) -> Self {
        let select = site.get("SelectTypeParameters").to_uppercase();
        let counts_memory = select.contains("MEMORY");
        let records: Vec<_> = Record::all(text, "NodeName=").collect();
        let lists: Vec<_> = records.iter().map(|record| gres::of_node(record.get("Gres"))).collect();
        let lanes = Lanes::new(lists.iter().map(Vec::as_slice));
        let (mut cluster, mut nodes) = (Cluster::default(), Vec::new());
        for (record, gres) in records.iter().zip(lists) {
            let count = |key| record.number::<i32>(key).unwrap_or(0);
            let state = record.get("State");
            let is = |flag: &str| state.split('+').any(|own| own == flag);
            let sockets = count("Sockets").max(1);
            let threads = (count("CPUTot") / sockets / count("CoresPerSocket").max(1)).max(1);
            let memory = |amount| if counts_memory { amount } else { 0 };
            let capacity = lanes.amounts(&gres).with(CPUS, count("CPUEfctv"));
            let capacity = capacity.with(MEMORY, memory(count("RealMemory") - count("MemSpecLimit")));
            let granule =
                if select.contains("CR_SOCKET") { (capacity[CPUS] / sockets).max(1) } else { threads };
            let granule = if capacity[CPUS] % granule == 0 { granule } else { threads };
            let is_silent = is("NOT_RESPONDING") && !is("POWERING_UP") && !is("POWERED_DOWN");
            cluster.nodes.push(Node {
                hardware: Hardware { capacity, threads, granule },
                weight: record.number("Weight").unwrap_or(1),
                up: !is_silent && !OUT_OF_SERVICE.into_iter().any(is),
                doubtful: is("COMPLETING"),
            });
            let used = lanes.amounts(&gres::of_node(record.get("GresUsed")));
            nodes.push(NodeFacts {
                features: record.get("AvailableFeatures").to_owned(),
                gres,
                disk: record.number("TmpDisk").unwrap_or(0),
                used: used.with(CPUS, count("CPUAlloc")).with(MEMORY, memory(count("AllocMem"))),
                owner: record.get("Owner").split(['(', ')']).nth(1).and_then(|uid| uid.parse().ok()),
                is_labelled: !record.get("MCS_label").is_empty(),
                is_planned: is("PLANNED"),
                is_in_advance_reservation: is("RESERVED") || is("MAINTENANCE"),
            });
        }
        let names = records.iter().map(|record| record.get("NodeName").to_owned()).collect();
        let (partitions, licences, advance) = Default::default();
        Self { cluster, nodes, names, lanes, counts_memory, partitions, licences, advance }
    }

    fn advance_reservation(&self, record: Record) -> Result<AdvanceReservation, LiveError> {
        let mut allocation = self.whole(&self.nodes_in(record.get("Nodes"))?);
        for (name, cores) in record.values("NodeName").zip(record.values("CoreIDs")) {
            let cores = hostlist::expand(&format!("[{cores}]")).map_or(0, |cores| cores.len() as i32);
            let part = allocation.nodes.iter_mut().find(|(node, _)| self.name(*node) == name);
            if let Some((node, amount)) = part.filter(|_| cores > 0) {
                *amount = Resources::cpus(cores * self.cluster.node(*node).hardware.threads);
            }
        }
        allocation.licences = self.licences_in(record.get("Licenses"));
        let (start, end) =
            (record.number("StartTime").unwrap_or(0), record.number("EndTime").unwrap_or(NEVER));
        Ok(AdvanceReservation {
            name: record.get("ReservationName").to_owned(),
            is_flexible: record.get("Flags").split(',').any(|flag| ["FLEX", "ANY_NODES"].contains(&flag)),
            span: Span { allocation, start, end },
        })
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.names[node.index()]
    }

    /// The nodes of a host range. Those that scontrol did not list are left out.
    pub fn ids_in(&self, list: &str) -> Result<Vec<NodeId>, LiveError> {
        let names = hostlist::expand(list)?;
        Ok(names.iter().filter_map(|name| self.names.get_index_of(name)).map(NodeId::at).collect())
    }

    pub fn nodes_in(&self, list: &str) -> Result<NodeSet, LiveError> {
        Ok(if list == "ALL" { self.cluster.nodes_where(|_| true) } else { self.set_of(self.ids_in(list)?) })
    }

    pub fn set_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        set.extend(nodes.into_iter().map(NodeId::index));
        set
    }

    pub fn nodes_where(&self, test: impl Fn(&NodeFacts) -> bool) -> NodeSet {
        self.set_of((0..self.nodes.len()).filter(|&node| test(&self.nodes[node])).map(NodeId::at))
    }

    pub fn range_of(&self, nodes: &NodeSet) -> String {
        hostlist::compress(nodes.ones().map(|node| self.names[node].as_str()))
    }

    pub fn whole(&self, nodes: &NodeSet) -> Allocation {
        Allocation::on(
            nodes.ones().map(|node| (NodeId::at(node), self.cluster.nodes[node].hardware.capacity)),
        )
    }

    /// Reads `name:2,other`. Of alternatives such as `a|b`, the first stands for all.
    pub fn licences_in(&self, list: &str) -> Vec<(LicenceId, i32)> {
        let read = |item: &str| {
            let (name, count) = item.split_once([':', '*', '=']).unwrap_or((item, "1"));
            Some((
                LicenceId::at(self.licences.iter().position(|(known, _)| known == name)?),
                count.parse().ok()?,
            ))
        };
        list.split('|').next().unwrap_or(list).split([',', ';']).filter_map(read).collect()
    }

    /// The partitions of a list with commas, as far as they are known.
    pub fn partitions_in<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a Partition> {
        list.split(',').filter_map(|name| self.partitions.iter().find(|partition| partition.name == name))
    }

    /// The partitions that the caller named.
    pub fn named(&self, names: &[String]) -> Result<Vec<&Partition>, LiveError> {
        let find = |name: &String| {
            let found = self.partitions.iter().find(|partition| partition.name == *name);
            found.ok_or_else(|| LiveError::NoPartition(name.clone()))
        };
        names.iter().map(find).collect()
    }
}

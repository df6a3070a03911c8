//! A partition's nodes and rules, from scontrol.

use super::client::Record;
use super::{LiveError, Site};
use crate::model::{NodeSet, Seconds, parse_duration};

pub struct Partition {
    pub name: String,
    pub nodes: NodeSet,
    pub tier: u32,
    pub is_up: bool,
    /// Whether the caller sees it in sinfo and may submit to it, accounts and QOSes aside.
    pub is_open: bool,
    pub max_time: Option<Seconds>,
    pub min_nodes: i32,
    pub max_nodes: i32,
    pub max_cpus_per_node: i32,
    /// In MB. The default is 0 where it is not given per CPU.
    pub default_memory_per_cpu: i32,
    pub max_memory_per_cpu: i32,
    pub max_memory_per_node: i32,
    pub exclusive: bool,
    pub sole_user: bool,
}

impl Partition {
    pub(super) fn parse(
        record: Record,
        site: &Site,
        nodes_in: impl Fn(&str) -> Result<NodeSet, LiveError>,
    ) -> Result<Self, LiveError> {
        let is_yes = |key| record.get(key) == "YES";
        let most = |key| record.number(key).filter(|&most| most > 0).unwrap_or(i32::MAX);
        // A partition that sets either form of a memory rule replaces both of the cluster's.
        let memory = |rule: &str, form: &str| {
            let own = |form: &str| record.number::<i64>(&format!("{rule}{form}"));
            let has_own = own("CPU").or(own("Node")).is_some();
            let value = if has_own { own(form) } else { site.number(&format!("{rule}{form}")) };
            value.and_then(|value| i32::try_from(value).ok()).filter(|&value| value > 0)
        };
        let mut groups = record.get("AllowGroups").split(',');
        let admits = groups.any(|group| group == "ALL" || site.groups.iter().any(|own| own == group));
        let for_root = is_yes("RootOnly") || !admits;
        Ok(Self {
            name: record.get("PartitionName").to_owned(),
            nodes: nodes_in(record.get("Nodes"))?,
            tier: record.number("PriorityTier").unwrap_or(1),
            is_up: record.get("State") == "UP",
            is_open: !is_yes("Hidden") && !is_yes("ReqResv") && (site.uid == 0 || !for_root),
            max_time: parse_duration(record.get("MaxTime")),
            min_nodes: record.number("MinNodes").unwrap_or(0),
            max_nodes: most("MaxNodes"),
            max_cpus_per_node: most("MaxCPUsPerNode"),
            default_memory_per_cpu: memory("DefMemPer", "CPU").unwrap_or(0),
            max_memory_per_cpu: memory("MaxMemPer", "CPU").unwrap_or(i32::MAX),
            max_memory_per_node: memory("MaxMemPer", "Node").unwrap_or(i32::MAX),
            exclusive: record.get("OverSubscribe") == "EXCLUSIVE"
                || ["NODE", "TOPO"].contains(&record.get("Exclusive"))
                || is_yes("ExclusiveTopo")
                || site.get("SelectType") == "select/linear",
            sole_user: is_yes("ExclusiveUser") || record.get("Exclusive") == "USER",
        })
    }

    pub fn allows(&self, nodes: i32, limit: Seconds) -> bool {
        let in_time = self.max_time.is_none_or(|most| limit <= most);
        self.is_up && in_time && (self.min_nodes..=self.max_nodes).contains(&nodes)
    }
}

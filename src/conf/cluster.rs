//! Builds the nodes and partitions from the `NodeName`, `NodeSet` and `PartitionName` lines.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::hostlist::{self, MAX_HOSTS};
use super::{ConfError, Location, Setting, last_of};
use crate::input::excerpt;

/// How many nodes all partitions and node sets together may list.
pub const MAX_NODE_MENTIONS: usize = 5_000_000;
/// Bounds on what a `DEFAULT` line passes on, since every later line gets a copy.
const MAX_OPTIONS: usize = 100;
const MAX_COPIED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// Shared by the nodes of one line.
    pub hardware: Arc<Hardware>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hardware {
    pub cpus: u32,
    pub cores: u32,
    pub memory_mb: u64,
    pub tmp_disk_mb: u64,
    pub weight: u32,
    pub features: Vec<String>,
    pub gres: Vec<Gres>,
    /// `State=FUTURE`: defined, but not there yet.
    pub is_future: bool,
}

/// One entry of `Gres=`, such as `gpu:a100:4`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gres {
    pub name: String,
    pub model: Option<String>,
    pub count: u64,
}

#[derive(Debug)]
pub struct Partition {
    pub name: String,
    /// Rising indices into [`super::SlurmConf::nodes`].
    pub nodes: Vec<usize>,
    /// What its line says, after what it inherits from `PartitionName=DEFAULT`.
    pub options: Vec<Setting>,
    pub location: Location,
}

impl Partition {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        last_of(&self.options, key)
    }
}

/// Nodes come first whatever the order of the lines, as a partition may stand above its nodes.
pub(super) fn build(records: &[Vec<Setting>]) -> Result<(Vec<Node>, Vec<Partition>), ConfError> {
    let mut cluster = Cluster::default();
    for (names, options) in with_defaults(records, "NodeName")? {
        cluster.add_nodes(names, &options)?;
    }
    for record in records.iter().filter(|record| record[0].is("NodeSet")) {
        cluster.add_node_set(&record[0], &record[1..])?;
    }
    let mut partitions = Vec::new();
    for (name, options) in with_defaults(records, "PartitionName")? {
        let nodes = cluster.members(last_of(&options, "Nodes"), Vec::new())?;
        partitions.push(Partition {
            name: name.value.clone(),
            nodes,
            options,
            location: name.location.clone(),
        });
    }
    Ok((cluster.nodes, partitions))
}

/// The records that start with `key`, each with the options of the `DEFAULT` lines above it.
fn with_defaults<'a>(
    records: &'a [Vec<Setting>],
    key: &str,
) -> Result<Vec<(&'a Setting, Vec<Setting>)>, ConfError> {
    let mut defaults: Vec<Setting> = Vec::new();
    let mut copied_bytes = 0;
    let mut found = Vec::new();
    for record in records.iter().filter(|record| record[0].is(key)) {
        let (name, own) = (&record[0], &record[1..]);
        copied_bytes += defaults
            .iter()
            .map(|option| size_of::<Setting>() + option.key.len() + option.value.len())
            .sum::<usize>();
        if defaults.len() + own.len() > MAX_OPTIONS || copied_bytes > MAX_COPIED_BYTES {
            return Err(name
                .location
                .error(format!("{key} has too many options, counting those of DEFAULT")));
        }
        let inherited = defaults.iter().filter(|option| last_of(own, &option.key).is_none());
        let options = inherited.chain(own).cloned().collect();
        if name.value.eq_ignore_ascii_case("DEFAULT") {
            defaults = options;
        } else {
            found.push((name, options));
        }
    }
    Ok(found)
}

#[derive(Default)]
struct Cluster {
    nodes: Vec<Node>,
    index_of: FxHashMap<String, usize>,
    with_feature: FxHashMap<String, Vec<std::ops::Range<usize>>>,
    node_sets: FxHashMap<String, Vec<usize>>,
    mentions: usize,
}

impl Cluster {
    fn add_nodes(&mut self, names: &Setting, options: &[Setting]) -> Result<(), ConfError> {
        if names.value.contains('=') {
            return Err(names.is_not("a list of hosts; quote each value by itself"));
        }
        let hardware = Arc::new(Hardware::from_options(options)?);
        let first = self.nodes.len();
        for name in hostlist::expand(&names.value).map_err(|error| names.location.error(error))? {
            if self.nodes.len() == MAX_HOSTS {
                return Err(names
                    .location
                    .error(format!("there are more nodes than the limit of {MAX_HOSTS}")));
            }
            if self.index_of.insert(name.clone(), self.nodes.len()).is_some() {
                return Err(names.location.error(format!("node {} is defined twice", excerpt(&name))));
            }
            self.nodes.push(Node { name, hardware: Arc::clone(&hardware) });
        }
        for feature in &hardware.features {
            self.with_feature.entry(feature.clone()).or_default().push(first..self.nodes.len());
        }
        Ok(())
    }

    fn add_node_set(&mut self, name: &Setting, options: &[Setting]) -> Result<(), ConfError> {
        let ranges = last_of(options, "Feature").and_then(|feature| self.with_feature.get(&feature.value));
        let ranges = ranges.cloned().unwrap_or_default();
        self.count_mentions(ranges.iter().map(|range| range.len().max(1)).sum(), name)?;
        let members = self.members(last_of(options, "Nodes"), ranges.into_iter().flatten().collect())?;
        self.node_sets.insert(name.value.clone(), members);
        Ok(())
    }

    /// Adds the nodes and node sets of a `Nodes=` list to `members`.
    fn members(&mut self, list: Option<&Setting>, mut members: Vec<usize>) -> Result<Vec<usize>, ConfError> {
        if let Some(list) = list {
            for name in hostlist::expand(&list.value).map_err(|error| list.location.error(error))? {
                let before = members.len();
                if let Some(set) = self.node_sets.get(&name) {
                    members.extend(set);
                } else if let Some(&index) = self.index_of.get(&name) {
                    members.push(index);
                } else if name.eq_ignore_ascii_case("ALL") {
                    members.extend(0..self.nodes.len());
                } else {
                    return Err(list
                        .location
                        .error(format!("no node or node set is called {}", excerpt(&name))));
                }
                self.count_mentions((members.len() - before).max(1), list)?;
            }
        }
        members.sort_unstable();
        members.dedup();
        Ok(members)
    }

    fn count_mentions(&mut self, count: usize, at: &Setting) -> Result<(), ConfError> {
        self.mentions += count;
        if self.mentions > MAX_NODE_MENTIONS {
            let message =
                format!("partitions and node sets list more than the limit of {MAX_NODE_MENTIONS} nodes");
            return Err(at.location.error(message));
        }
        Ok(())
    }
}

impl Hardware {
    fn from_options(options: &[Setting]) -> Result<Self, ConfError> {
        let find = |keys: &[&str]| options.iter().rfind(|option| keys.iter().any(|key| option.is(key)));
        let count = |keys: &[&str]| find(keys).map(Setting::number::<u32>).transpose();
        let positive = |keys: &[&str]| count(keys).map(|value| value.filter(|&value| value > 0));
        let megabytes = |key| find(&[key]).map(Setting::number::<u64>).transpose();

        let boards = positive(&["Boards"])?.unwrap_or(1);
        let cores_per_socket = positive(&["CoresPerSocket"])?.unwrap_or(1);
        let threads = positive(&["ThreadsPerCore"])?.unwrap_or(1);
        let stated_cpus = positive(&["CPUs", "Procs"])?;
        let sockets = match (positive(&["SocketsPerBoard"])?, positive(&["Sockets"])?) {
            (Some(per_board), _) => per_board.saturating_mul(boards),
            (None, Some(sockets)) => sockets,
            (None, None) => stated_cpus.map_or(boards, |cpus| (cpus / cores_per_socket / threads).max(1)),
        };
        let cores = sockets.saturating_mul(cores_per_socket);
        let cpus = stated_cpus.unwrap_or(cores.saturating_mul(threads));
        let gres = find(&["Gres"]).map(|list| {
            let entries = items(list).map(Gres::parse).collect::<Option<Vec<_>>>();
            entries.ok_or_else(|| list.is_not("a list such as gpu:a100:4"))
        });
        Ok(Self {
            cpus,
            cores: cores.min(cpus),
            memory_mb: megabytes("RealMemory")?.unwrap_or(1),
            tmp_disk_mb: megabytes("TmpDisk")?.unwrap_or(0),
            weight: count(&["Weight"])?.unwrap_or(1),
            features: find(&["Feature", "Features"]).into_iter().flat_map(items).map(str::to_owned).collect(),
            gres: gres.transpose()?.unwrap_or_default(),
            is_future: find(&["State"]).is_some_and(|state| state.value.eq_ignore_ascii_case("FUTURE")),
        })
    }
}

fn items(list: &Setting) -> impl Iterator<Item = &str> {
    list.value.split(',').filter(|item| !item.is_empty())
}

impl Gres {
    /// Whether this serves a request for `name`, of `model` if one is given.
    pub fn is_a(&self, name: &str, model: Option<&str>) -> bool {
        let is_model = |wanted: &str| self.model.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(wanted));
        self.name.eq_ignore_ascii_case(name) && model.is_none_or(is_model)
    }

    /// Reads `name[:model][:no_consume][:count]`, where the count may end in K, M, G, T or P.
    pub fn parse(text: &str) -> Option<Self> {
        let without_sockets = text.split('(').next()?;
        let mut parts: Vec<&str> = without_sockets.split(':').filter(|part| *part != "no_consume").collect();
        let count = parts[1.min(parts.len())..].last().and_then(|last| parse_count(last));
        if count.is_some() {
            parts.pop();
        }
        let (name, model) = match parts[..] {
            [name] => (name, None),
            [name, model] => (name, Some(model.to_owned())),
            _ => return None,
        };
        (!name.is_empty()).then(|| Self { name: name.to_owned(), model, count: count.unwrap_or(1) })
    }
}

fn parse_count(text: &str) -> Option<u64> {
    let unit = text.chars().last()?.to_ascii_uppercase();
    match "KMGTP".find(unit) {
        Some(power) => text[..text.len() - 1].parse::<u64>().ok()?.checked_mul(1024 << (10 * power)),
        None => text.parse().ok(),
    }
}

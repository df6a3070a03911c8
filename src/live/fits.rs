//! What could start now: for each partition and length of time, the largest jobs that fit.

use std::cmp::Reverse;

use serde::Serialize;

use super::ask::{Ask, Memory};
use super::gres::GPUS;
use super::partition::Partition;
use super::picture::{TIME_TO_ACT, Trial};
use super::{LiveError, Picture, Snapshot};
use crate::conf::Gres;
use crate::model::{ALWAYS, CPUS, MEMORY, NodeId, NodeSet, Resources, Seconds, UNLIMITED, format_duration};

/// How many different time limits are offered in one partition.
const MOST_LIMITS: usize = 4;

#[derive(Debug, Serialize)]
pub struct Fits {
    pub partitions: Vec<Room>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Room {
    pub partition: String,
    pub is_up: bool,
    /// Idle at this moment, reserved or not.
    pub idle_cpus: i64,
    pub idle_gpus: i64,
    /// Alternatives: any one of them would start.
    pub offers: Vec<Offer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Offer {
    pub nodes: i32,
    pub cpus_per_node: i32,
    pub gpus_per_node: i32,
    /// None where Slurm does not count memory.
    pub memory_mb_per_node: Option<i32>,
    /// None for no limit.
    pub seconds: Option<Seconds>,
    /// For sbatch, srun or salloc.
    pub options: String,
}

impl Offer {
    fn is_within(&self, other: &Offer) -> bool {
        self.nodes <= other.nodes
            && self.cpus_per_node <= other.cpus_per_node
            && self.gpus_per_node <= other.gpus_per_node
            && self.seconds.unwrap_or(UNLIMITED) <= other.seconds.unwrap_or(UNLIMITED)
    }
}

/// For the named partitions or, given none, all that are open to the caller.
pub fn fits(snapshot: &Snapshot, names: &[String]) -> Result<Fits, LiveError> {
    let machine = &snapshot.machine;
    let mut partitions = machine.named(names)?;
    if names.is_empty() {
        partitions.extend(machine.partitions.iter().filter(|partition| partition.is_open));
    }
    let picture = Picture::new(snapshot)?;
    let closed = picture.closed_nodes(|_| true);
    let mut trial = picture.trial(|_| true);
    let room = |partition: &Partition| {
        let working = &partition.nodes & trial.timeline.space().up();
        let idle = |lane| {
            let free = |node| trial.timeline.space().node(NodeId::at(node)).at(ALWAYS)[lane];
            working.ones().map(|node| i64::from(free(node).max(0))).sum()
        };
        let (idle_cpus, idle_gpus) = (idle(CPUS), idle(GPUS));
        let mut nodes = &working & trial.timeline.space().open();
        nodes.difference_with(&closed);
        let offers = Finder { snapshot, partition, nodes, trial: &mut trial }.offers();
        Room { partition: partition.name.clone(), is_up: partition.is_up, idle_cpus, idle_gpus, offers }
    };
    let partitions = partitions.into_iter().map(room).collect();
    let mut notes = snapshot.blind_spots();
    if snapshot.site.get("AccountingStorageEnforce").contains("limits") {
        notes.push("The limits of your account and QOS apply as well.".to_owned());
    }
    Ok(Fits { partitions, notes })
}

struct Finder<'a, 'b> {
    snapshot: &'a Snapshot<'a>,
    partition: &'a Partition,
    nodes: NodeSet,
    trial: &'a mut Trial<'b>,
}

impl Finder<'_, '_> {
    fn offers(mut self) -> Vec<Offer> {
        let mut offers: Vec<Offer> = Vec::new();
        for limit in self.limits() {
            let free = self.free_for(limit);
            let mut shapes: Vec<_> = free.iter().map(|free| (free[CPUS], free[GPUS])).collect();
            shapes.sort_unstable();
            shapes.dedup();
            let found: Vec<_> =
                shapes.into_iter().filter_map(|shape| self.offer(&free, shape, limit)).collect();
            let total = |offer: &Offer, each: i32| i64::from(offer.nodes) * i64::from(each);
            let best = [
                found
                    .iter()
                    .max_by_key(|it| (total(it, it.cpus_per_node), it.cpus_per_node, it.gpus_per_node)),
                found.iter().max_by_key(|it| (total(it, it.gpus_per_node), total(it, it.cpus_per_node))),
                found.iter().max_by_key(|it| (it.cpus_per_node, it.nodes, it.gpus_per_node)),
                found.iter().max_by_key(|it| (it.nodes, it.cpus_per_node, it.gpus_per_node)),
            ];
            for offer in best.into_iter().flatten() {
                if !offers.iter().any(|other| offer.is_within(other)) {
                    offers.retain(|other| !other.is_within(offer));
                    offers.push(offer.clone());
                }
            }
        }
        offers.sort_by_key(|it| (it.seconds.unwrap_or(UNLIMITED), Reverse(it.cpus_per_node)));
        offers
    }

    /// The partition's longest limit, and some of those that end just before a node is wanted.
    fn limits(&self) -> Vec<Seconds> {
        let (now, space) = (self.snapshot.now, self.trial.timeline.space());
        let longest = self.partition.max_time.unwrap_or(UNLIMITED);
        let mut limits = vec![longest];
        for profile in self.nodes.ones().map(|node| space.node(NodeId::at(node))) {
            let mut changes = std::iter::successors(profile.next_change(now), |&at| profile.next_change(at));
            let squeeze = changes.find(|&at| profile.at(at).any_below(&profile.at(now)));
            limits.extend(squeeze.map(|at| (at - now - TIME_TO_ACT) / 60 * 60));
        }
        limits.retain(|limit| (60..=longest).contains(limit));
        limits.sort_unstable();
        limits.dedup();
        let count = limits.len().min(MOST_LIMITS);
        (0..count).map(|step| limits[step * (limits.len() - 1) / (count - 1).max(1)]).collect()
    }

    /// What each node could give one job for that long, within the partition's rules.
    fn free_for(&self, limit: Seconds) -> Vec<Resources> {
        let Snapshot { machine, now, site, .. } = self.snapshot;
        let (partition, space) = (self.partition, self.trial.timeline.space());
        let tenant = Ask::default().tenant(partition, site.uid);
        let usable = |index: usize| {
            let (node, hardware) = (NodeId::at(index), &machine.cluster.nodes[index].hardware);
            let mut free = space.node(node).window(*now, limit + TIME_TO_ACT).max(Resources::NONE);
            let is_barred = space.barred_until(node, Some(tenant), *now, limit + TIME_TO_ACT).is_some();
            if is_barred || (partition.exclusive && free != hardware.capacity) {
                return None;
            }
            free[CPUS] = free[CPUS].min(partition.max_cpus_per_node - machine.nodes[index].used[CPUS]);
            if machine.counts_memory {
                free[MEMORY] = free[MEMORY].min(partition.max_memory_per_node);
                free[CPUS] = free[CPUS].min(free[MEMORY] / partition.default_memory_per_cpu.max(1));
            }
            free[CPUS] -= free[CPUS] % hardware.granule;
            (free[CPUS] > 0).then_some(free)
        };
        self.nodes.ones().filter_map(usable).collect()
    }

    /// As many nodes as have `cpus` and `gpus` free, if the planner agrees.
    fn offer(&mut self, free: &[Resources], (cpus, gpus): (i32, i32), limit: Seconds) -> Option<Offer> {
        let Snapshot { machine, site, .. } = self.snapshot;
        let partition = self.partition;
        let enough = free.iter().filter(|free| free[CPUS] >= cpus && free[GPUS] >= gpus);
        let mut memories: Vec<_> = enough.map(|free| free[MEMORY]).collect();
        memories.sort_unstable_by_key(|&memory| Reverse(memory));
        memories.truncate(partition.max_nodes as usize);
        let nodes = memories.len() as i32;
        let memory = *memories.last()?.min(&partition.max_memory_per_cpu.saturating_mul(cpus));
        let gpu = Gres { name: "gpu".to_owned(), model: None, count: gpus as u64 };
        let ask = Ask {
            nodes,
            tasks: nodes,
            tasks_per_node: Some(1),
            cpus_per_task: cpus,
            memory: Memory::PerNode(memory.into()),
            gres_per_node: vec![gpu],
            ..Ask::default()
        };
        let wish = ask.wish(machine, partition, self.nodes.clone(), site.uid, "");
        if !partition.allows(nodes, limit) || !self.trial.fits(&wish, limit + TIME_TO_ACT) {
            return None;
        }
        let seconds = Some(limit).filter(|&limit| limit < UNLIMITED);
        let memory = Some(memory).filter(|_| machine.counts_memory);
        let options = [
            Some(format!("-p {} -N{nodes} -c{cpus}", partition.name)),
            memory.map(|memory| format!("--mem={memory}M")),
            (gpus > 0).then(|| format!("--gres=gpu:{gpus}")),
            Some(format!("-t {}", seconds.map_or("UNLIMITED".to_owned(), format_duration))),
        ];
        let options = options.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Some(Offer {
            nodes,
            cpus_per_node: cpus,
            gpus_per_node: gpus,
            memory_mb_per_node: memory,
            seconds,
            options,
        })
    }
}

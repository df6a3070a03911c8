//! Sorts jobs by whom they may preempt and share nodes with.
//!
//! This only guides the plan. Before anybody is preempted, Slurm's preempt plugin is asked.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{ClassId, Frees, PreemptionClass, Seconds, Tenant};
use crate::slurm::ffi::{AssocLock, Held, Job, globals, sys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Class {
    /// The partition's tier or the QOS's id, whichever preemption goes by.
    standing: Option<u32>,
    mode: u32,
    exempt: Seconds,
    grace: Seconds,
}

#[derive(Debug)]
pub struct Classes {
    /// None where nothing is preempted.
    by_qos: Option<bool>,
    /// Jobs of a higher priority are never preempted.
    highest_victim: u32,
    frees_licences: bool,
    classes: IndexSet<Class, FxBuildHasher>,
    labels: IndexSet<Box<[u8]>, FxBuildHasher>,
}

impl Classes {
    pub fn new() -> Self {
        let conf = globals::conf();
        let options = conf.preempt_params().to_str().to_lowercase();
        let threshold =
            options.split(',').find_map(|option| option.strip_prefix("min_exempt_priority=")?.parse().ok());
        Self {
            by_qos: globals::preempts().then(|| conf.preempt_type().to_str().contains("qos")),
            highest_victim: threshold.unwrap_or(u32::MAX),
            frees_licences: options.contains("reclaim_licenses"),
            classes: IndexSet::from_iter([Class::default()]),
            labels: IndexSet::from_iter([Box::default()]),
        }
    }

    /// The class of the job in its current partition and QOS.
    pub fn class_of(&mut self, held: &Held, job: Job) -> ClassId {
        let (Some(by_qos), Some(partition)) = (self.by_qos, job.part_ptr()) else { return ClassId(0) };
        let class = Class {
            standing: if by_qos {
                job.qos_ptr().map(|qos| qos.id())
            } else {
                Some(partition.priority_tier())
            },
            mode: if job.priority() > self.highest_victim { 0 } else { job.preempt_mode() },
            grace: job.grace_time(),
            exempt: job.exempt_time(&AssocLock::take(held)),
        };
        ClassId::at(self.classes.insert_full(class).0)
    }

    pub fn can_be_preempted(&self, class: ClassId) -> bool {
        self.frees(&self.classes[class.index()]).is_some()
    }

    /// Slurm puts a job before those that it may preempt. Between partitions the tiers do that; between
    /// QOSes, this does.
    pub fn precedence(&self, held: &Held, job: Job) -> u32 {
        let Some(qos) = job.qos_ptr().filter(|_| self.by_qos == Some(true)) else { return 0 };
        // An update from the database replaces the bitmap under this lock alone.
        let _lock = AssocLock::take(held);
        qos.preempt_bitstr().map_or(0, |prey| prey.ones().count() as u32)
    }

    fn frees(&self, class: &Class) -> Option<Frees> {
        match class.mode {
            sys::PREEMPT_MODE_SUSPEND if globals::conf().preempt_mode() & sys::PREEMPT_MODE_GANG != 0 => {
                Some(Frees::Cpus)
            }
            sys::PREEMPT_MODE_CANCEL | sys::PREEMPT_MODE_REQUEUE if self.frees_licences => {
                Some(Frees::NodesAndLicences)
            }
            sys::PREEMPT_MODE_CANCEL | sys::PREEMPT_MODE_REQUEUE => Some(Frees::Nodes),
            _ => None,
        }
    }

    /// Who may preempt whom, by the QOSes as they are now.
    pub fn table(&self, held: &Held) -> Vec<PreemptionClass> {
        let Some(by_qos) = self.by_qos else { return Vec::new() };
        let lock = AssocLock::take(held);
        let qoses: FxHashMap<_, _> = lock.qoses().iter().map(|qos| (qos.id(), qos)).collect();
        let may_preempt = |own: u32, other: u32| match qoses.get(&own) {
            _ if !by_qos => own > other,
            Some(qos) if own == other => {
                (qos.preempt_mode() | globals::conf().preempt_mode()) & sys::PREEMPT_MODE_WITHIN != 0
            }
            Some(qos) => qos.preempt_bitstr().is_some_and(|prey| prey.has(other as usize)),
            None => false,
        };
        let describe = |class: &Class| {
            let is_prey = |other: &Class| {
                self.frees(other).is_some()
                    && class.standing.zip(other.standing).is_some_and(|(own, other)| may_preempt(own, other))
            };
            let beats: FixedBitSet = self
                .classes
                .iter()
                .enumerate()
                .filter(|(_, other)| is_prey(other))
                .map(|(index, _)| index)
                .collect();
            let frees = self.frees(class);
            // A suspended job gets no grace.
            PreemptionClass {
                beats,
                frees,
                exempt: class.exempt,
                grace: if frees == Some(Frees::Cpus) { 0 } else { class.grace },
            }
        };
        self.classes.iter().map(describe).collect()
    }

    pub fn tenant_of(&mut self, job: Job) -> Tenant {
        let by_job = job.details().is_some_and(|details| details.whole_node() & sys::WHOLE_NODE_USER != 0);
        let by_partition =
            job.part_ptr().is_some_and(|partition| partition.flags() & sys::PART_FLAG_EXCLUSIVE_USER != 0);
        let label = Some(job.mcs_label()).filter(|label| !label.is_empty() && job.keeps_to_its_label());
        Tenant {
            user: job.user_id(),
            sole_user: by_job || by_partition,
            label: label.map_or(0, |label| self.labels.insert_full(label.0.into()).0 as u32),
        }
    }
}

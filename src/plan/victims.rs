//! Chooses whom to preempt.
//!
//! A preemptor is planned on a copy of the space in which everybody that it may preempt has left
//! as soon as allowed. Where it lands, victims are spared, dearest first, while it still fits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::space::{Space, Span};
use super::timeline::Timeline;
use crate::model::{
    ALWAYS, Allocation, CPUS, ClassId, Cluster, Frees, JobId, LicenceId, NodeId, Resources, Running, Seconds,
    Tenant, Time,
};

#[derive(Clone, Debug)]
pub struct Victim {
    pub job: Running,
    pub frees: Frees,
    pub grace: Seconds,
    freed: Allocation,
    /// The soonest that it can be gone.
    gone: Time,
    /// The CPU-seconds of work that it would lose.
    loss: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Pool {
    Node(NodeId),
    Licence(LicenceId),
}

fn pools(allocation: &Allocation) -> impl Iterator<Item = (Pool, Resources)> {
    let licences = allocation.licences.iter().map(|&(id, count)| (Pool::Licence(id), Resources::cpus(count)));
    allocation.nodes.iter().map(|&(node, amount)| (Pool::Node(node), amount)).chain(licences)
}

/// The cluster as one class of preemptor sees it.
#[derive(Debug)]
pub struct Prospect {
    pub space: Space,
    /// The class, and the priority where that matters.
    pub viewer: (ClassId, Option<f64>),
    /// No victim needs more notice than this.
    pub longest_grace: Seconds,
    /// Dearest first. None once another job has claimed it.
    victims: Vec<Option<Victim>>,
    by_pool: FxHashMap<Pool, Vec<(usize, Resources)>>,
}

impl Prospect {
    pub fn viewer(cluster: &Cluster, class: ClassId, priority: f64) -> (ClassId, Option<f64>) {
        (class, cluster.prey(class, class).map(|_| priority))
    }

    pub fn new(
        cluster: &Cluster,
        timeline: &mut Timeline,
        viewer: (ClassId, Option<f64>),
        now: Time,
    ) -> Self {
        timeline.take_edits();
        let as_victim = |job: &Running| {
            let standing = job.preemptible?;
            let (class, frees) = cluster.prey(viewer.0, standing.class)?;
            let outranked = standing.class != viewer.0 || viewer.1.is_some_and(|own| own > standing.priority);
            let gone = (job.start + class.exempt).max(now) + class.grace.max(1);
            let lost_seconds = if frees == Frees::Cpus { 0 } else { (now - job.start).max(0) };
            let loss = (job.allocation.cpus() * (lost_seconds + 1)) as u64;
            let victim = || Victim {
                job: job.clone(),
                frees,
                grace: class.grace,
                freed: job.allocation.freed(frees),
                gone,
                loss,
            };
            (outranked && gone < job.end).then(victim)
        };
        let mut victims: Vec<_> = timeline.victims().filter_map(as_victim).collect();
        victims.sort_unstable_by_key(|victim| std::cmp::Reverse((victim.loss, victim.job.id)));

        let (mut space, mut by_pool) = (timeline.space().clone(), FxHashMap::<_, Vec<_>>::default());
        for (index, victim) in victims.iter().enumerate() {
            victim.move_end(&mut space, victim.job.end, victim.gone);
            pools(&victim.freed)
                .for_each(|(pool, amount)| by_pool.entry(pool).or_default().push((index, amount)));
        }
        let longest_grace = victims.iter().map(|victim| victim.grace).max().unwrap_or(0);
        Self { space, viewer, longest_grace, victims: victims.into_iter().map(Some).collect(), by_pool }
    }

    pub fn is_empty(&self) -> bool {
        self.victims.is_empty()
    }

    /// Applies what has happened to the timeline since the last call.
    pub fn follow(&mut self, timeline: &mut Timeline) {
        for edit in timeline.take_edits() {
            let Span { allocation, start, end } = &edit.span;
            if edit.takes {
                self.space.take(allocation, *start, *end, edit.tenant);
            } else {
                self.space.give_back(allocation, *start, *end, edit.tenant);
            }
        }
    }

    /// The work lost if `need` is taken from this node alone.
    pub fn loss_on(&self, node: NodeId, start: Time, duration: Seconds, need: Resources) -> u64 {
        let mut spare = self.space.node(node).window(start, duration) - need;
        let mut loss = 0;
        for (_, victim, amount) in self.present(Pool::Node(node), start) {
            if leaves_room(spare, amount, need) { spare -= amount } else { loss += victim.loss }
        }
        loss
    }

    /// Who must go for `span` to be free, as indexes for [`Self::victim`].
    pub fn victims_of(&self, span: &Span, tenant: Tenant) -> Vec<usize> {
        let duration = span.end - span.start;
        let room = |(pool, need): (Pool, Resources)| {
            let profile = match pool {
                Pool::Node(node) => self.space.node(node),
                Pool::Licence(licence) => self.space.licence(licence),
            };
            (pool, (profile.window(span.start, duration) - need, need))
        };
        let mut rooms: FxHashMap<_, _> = pools(&span.allocation).map(room).collect();
        let in_the_way =
            rooms.keys().flat_map(|&pool| self.present(pool, span.start)).map(|(index, ..)| index);
        let mut chosen: Vec<_> = in_the_way.collect::<FxHashSet<_>>().into_iter().collect();
        chosen.sort_unstable();
        chosen.retain(|&index| {
            let victim = self.victim(index);
            let unwelcome = self.space.has_tenancy() && victim.job.tenant.conflicts_with(&tenant);
            let can_stay = pools(&victim.freed).all(|(pool, amount)| {
                let barred = unwelcome && matches!(pool, Pool::Node(_));
                rooms.get(&pool).is_none_or(|&(spare, need)| !barred && leaves_room(spare, amount, need))
            });
            for (pool, amount) in pools(&victim.freed).filter(|_| can_stay) {
                rooms.entry(pool).and_modify(|(spare, _)| *spare -= amount);
            }
            !can_stay
        });
        chosen
    }

    pub fn victim(&self, index: usize) -> &Victim {
        self.victims[index].as_ref().expect("only victims that are present are chosen")
    }

    pub fn ids(&self, indexes: impl Iterator<Item = usize>) -> Vec<JobId> {
        indexes.map(|index| self.victim(index).job.id).collect()
    }

    /// Makes the victims' leaving at `gone` part of the real plan.
    pub fn evict(&mut self, timeline: &mut Timeline, indexes: &[usize], gone: Time) {
        for victim in indexes.iter().filter_map(|&index| self.victims[index].take()) {
            victim.move_end(&mut self.space, victim.gone, victim.job.end);
            timeline.evict(victim.job.id, victim.frees, gone);
        }
    }

    /// The victims in a pool that would still be there at `start`, and could be gone.
    fn present(&self, pool: Pool, start: Time) -> impl Iterator<Item = (usize, &Victim, Resources)> {
        let listed = self.by_pool.get(&pool).into_iter().flatten();
        let live = listed.filter_map(|&(index, amount)| Some((index, self.victims[index].as_ref()?, amount)));
        live.filter(move |(_, victim, _)| victim.gone <= start && start < victim.job.end)
    }
}

impl Victim {
    fn move_end(&self, space: &mut Space, old: Time, new: Time) {
        space.give_back(&self.freed, ALWAYS, old, Some(self.job.tenant));
        space.take(&self.freed, ALWAYS, new, Some(self.job.tenant));
    }
}

/// Whether `need` still fits if `amount` is taken from what is `spare` beside it.
fn leaves_room(spare: Resources, amount: Resources, need: Resources) -> bool {
    spare[CPUS] >= amount[CPUS] && (spare + need - amount).covers(&need)
}

//! Chooses nodes for a request that starts at a given time.
//!
//! A job that starts now is packed: lightest nodes first, then used nodes before idle ones, then the
//! tightest fit, so that whole nodes stay free. A reservation takes the nodes that come free last,
//! so that what is idle now stays open to backfill.

use smallvec::SmallVec;

use super::space::Space;
use super::timeline::Timeline;
use crate::model::{
    Allocation, CPUS, Cluster, Hardware, NEVER, NodeId, NodeSet, Request, Resources, Seconds, Tenant, Time,
};

/// Weighs what must be preempted to take an amount of a node.
pub type Cost<'a> = &'a dyn Fn(NodeId, Time, Resources) -> u64;

/// One request, put to one picture of the cluster.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub cluster: &'a Cluster,
    pub timeline: &'a Timeline,
    /// The timeline's own space, or a copy in which victims have left.
    pub space: &'a Space,
    pub now: Time,
    pub request: &'a Request,
    pub allowed: &'a NodeSet,
    pub duration: Seconds,
    pub tenant: Option<Tenant>,
    pub cost: Option<Cost<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// Every larger request misses too.
    NoRoom,
    /// There is room, but the host would divide the job among the nodes itself and might take
    /// what is reserved.
    Unsafe,
}

#[derive(Clone, Copy, Debug)]
struct Offer {
    /// Lower is better. The first part matters more than using few nodes.
    rank: ((u64, u64), u64, NodeId),
    units: i32,
}

type Offers = SmallVec<[Offer; 4]>;

/// Remembers the smallest demand for the last kind of node, since neighbours are mostly alike.
pub struct LeastDemand<'a> {
    request: &'a Request,
    last: Option<(Hardware, Resources)>,
}

impl<'a> LeastDemand<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, last: None }
    }

    pub fn on(&mut self, hardware: &Hardware) -> Resources {
        match self.last {
            Some((known, demand)) if known == *hardware => demand,
            _ => {
                self.last
                    .insert((*hardware, self.request.demand(hardware, self.request.units_per_node.min)))
                    .1
            }
        }
    }
}

impl<'a> Search<'a> {
    pub fn place(&self, start: Time) -> Result<Allocation, Miss> {
        self.place_on(start, || self.offers(start, self.request.is_opaque(), false))
    }

    /// For a start after now, given every candidate that may have room then.
    pub(super) fn place_later(
        &self,
        start: Time,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Result<Allocation, Miss> {
        let mut least = LeastDemand::new(self.request);
        let offers = nodes.filter_map(|node| Some(self.offer(node, start, false, &mut least)?.0));
        self.place_on(start, || (offers.collect(), Offers::new()))
    }

    fn place_on(&self, start: Time, offers: impl FnOnce() -> (Offers, Offers)) -> Result<Allocation, Miss> {
        let request = self.request;
        let has_licences = request.licences.iter().all(|&(licence, count)| {
            self.space.licence(licence).window(start, self.duration).covers(&Resources::cpus(count))
        });
        let few_cpus = self.needs_open_nodes(start) && request.min_cpus() > self.space.free_cpus();
        if !has_licences || few_cpus {
            return Err(Miss::NoRoom);
        }
        let (mut offers, risky) = offers();
        let wanted = if start == self.now { request.wanted_nodes } else { request.nodes.min };
        if choose(request, &mut offers, wanted as usize).is_none() {
            offers.extend_from_slice(&risky);
            let has_room = !risky.is_empty() && choose(request, &mut offers, wanted as usize).is_some();
            return Err(if has_room { Miss::Unsafe } else { Miss::NoRoom });
        }

        let least = request.units_per_node.min;
        let mut surplus = i64::from(request.units) - i64::from(least) * offers.len() as i64;
        let mut allocation = Allocation::on(offers.iter().map(|&Offer { rank: (.., node), units }| {
            let extra = surplus.clamp(0, i64::from(units - least));
            surplus -= extra;
            (node, request.demand(&self.cluster.node(node).hardware, least + extra as i32))
        }));
        allocation.licences = request.licences.to_vec();
        Ok(allocation)
    }

    /// Every node on which the job may start now. With `wary`, only those where whatever it takes
    /// delays nobody.
    pub fn leeway(&self, wary: bool) -> NodeSet {
        self.usable(self.now, wary)
    }

    pub(super) fn usable(&self, start: Time, wary: bool) -> NodeSet {
        let mut nodes = NodeSet::with_capacity(self.cluster.nodes.len());
        nodes.extend(self.offers(start, wary, true).0.iter().map(|offer| offer.rank.2.index()));
        nodes
    }

    fn needs_open_nodes(&self, start: Time) -> bool {
        start == self.now && !self.request.shares_cpus && self.request.min_cpus() > 0
    }

    /// The allowed nodes that are worth a look.
    pub fn candidates(&self, start: Time) -> impl Iterator<Item = NodeId> + use<'a> {
        self.candidates_among(start, 0, |_| usize::MAX)
    }

    /// Those from `first` on whose bit is set in the word that `mask` gives for each word of a node set.
    fn candidates_among<F: Fn(usize) -> usize>(
        &self,
        start: Time,
        first: usize,
        mask: F,
    ) -> impl Iterator<Item = NodeId> + use<'a, F> {
        const BITS: usize = usize::BITS as usize;
        let usable = if self.needs_open_nodes(start) { self.space.open() } else { self.space.up() };
        let words = self.allowed.as_slice().iter().zip(usable.as_slice()).enumerate().skip(first / BITS);
        words.flat_map(move |(index, (allowed, usable))| {
            let mut word = allowed & usable & mask(index) & usize::MAX << first.saturating_sub(index * BITS);
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
                word &= word - 1;
                Some(NodeId::at(index * BITS + bit))
            })
        })
    }

    /// The nodes that the job may take, and those that it must leave alone: see [`Miss::Unsafe`].
    /// Unless `all` are asked for, those that could not be chosen may be left out.
    fn offers(&self, start: Time, wary: bool, all: bool) -> (Offers, Offers) {
        let (mut offers, mut risky) = (Offers::new(), Offers::new());
        let mut least = LeastDemand::new(self.request);
        let mut consider = |node| {
            let (offer, is_safe) = self.offer(node, start, wary, &mut least)?;
            if is_safe {
                offers.push(offer)
            } else {
                risky.push(offer)
            }
            Some(offer.units)
        };
        let request = self.request;
        if all || start != self.now || self.cost.is_some() || !request.required.is_empty() {
            self.candidates(start).for_each(|node| _ = consider(node));
            return (offers, risky);
        }
        let unclaimed = self.space.unclaimed().as_slice();
        self.candidates_among(start, 0, |word| !unclaimed[word]).for_each(|node| _ = consider(node));
        // Of neighbours that are alike and unclaimed, the first few are as good as all.
        let unclaimed_from = |first| self.candidates_among(start, first, |word| unclaimed[word]);
        let mut rest = unclaimed_from(0);
        let (mut kind_ends, mut seen) = (0, 0);
        while let Some(node) = rest.next() {
            seen = if node.index() < kind_ends { seen + 1 } else { 1 };
            kind_ends = self.space.next_kind(node);
            let is_enough = |units| {
                seen >= request.wanted_nodes && i64::from(seen) * i64::from(units) >= request.units.into()
            };
            if consider(node).is_none_or(is_enough) && node.index() + 1 < kind_ends {
                rest = unclaimed_from(kind_ends);
            }
        }
        (offers, risky)
    }

    /// What one node offers, and whether it is safe to take.
    #[inline]
    fn offer(&self, id: NodeId, start: Time, wary: bool, least: &mut LeastDemand) -> Option<(Offer, bool)> {
        let (request, starts_now) = (self.request, start == self.now);
        let (node, profile) = (self.cluster.node(id), self.space.node(id));
        let need = least.on(&node.hardware);
        let mut free = profile.window(start, self.duration);
        if request.shares_cpus && starts_now && self.timeline.reserved_from(id) >= start + self.duration {
            free[CPUS] = node.hardware.capacity[CPUS];
        }
        if !free.covers(&need) || self.space.barred_until(id, self.tenant, start, self.duration).is_some() {
            return None;
        }
        let units = self.units_within(&node.hardware, &free);
        let free_now = profile.at(self.now);
        let is_risky = starts_now
            && free.any_below(&free_now)
            && (wary || units < self.units_within(&node.hardware, &free_now));
        let need = if request.is_rigid() { need } else { request.demand(&node.hardware, units) };
        let left = free - need;
        let cost = self.cost.map_or(0, |cost| cost(id, start, need) / units.max(1) as u64);
        let rank = if starts_now {
            let strands_gres = need.gres() == 0 && left.gres() > 0;
            let idle = free_now[CPUS] >= node.hardware.capacity[CPUS];
            let waste = u64::from(strands_gres) << 63
                | u64::from(idle) << 62
                | (left.gres().min(0xffff) as u64) << 40
                | (left[CPUS].max(0) as u64) << 1
                | u64::from(self.timeline.reserved_from(id) == NEVER);
            ((cost, node.weight), waste, id)
        } else {
            let idled = |free: Resources| (free[CPUS] - left[CPUS]).max(0) as u64;
            let harm = idled(free_now) << 32 | idled(profile.at(start - 1));
            ((cost, harm << 1 | u64::from(node.doubtful)), node.weight, id)
        };
        Some((Offer { rank, units }, !is_risky))
    }

    /// How many units fit in `free`, given that the least number does.
    pub fn units_within(&self, hardware: &Hardware, free: &Resources) -> i32 {
        let (mut fits, mut most) = (self.request.units_per_node.min, self.request.units_per_node.max);
        if fits < most && self.request.per_unit[CPUS] > 0 {
            let cpus = if self.request.exclusive { hardware.capacity[CPUS] } else { free[CPUS] };
            most = most.min(cpus / self.request.per_unit[CPUS]);
        }
        // The CPUs usually decide, so try their answer first.
        let mut trial = most;
        while fits < most {
            let need = self.request.demand(hardware, trial);
            if free.covers(&need) {
                fits = trial
            } else {
                most = trial - 1
            }
            trial = most - (most - fits) / 2;
        }
        fits
    }
}

/// Cuts `offers` down to the chosen ones, or gives None if no choice is enough.
fn choose(request: &Request, offers: &mut Offers, wanted: usize) -> Option<()> {
    let (least, most) = (request.nodes.min as usize, request.nodes.max.max(0) as usize);
    let mut required = 0;
    if !request.required.is_empty() {
        for index in 0..offers.len() {
            if request.required.binary_search(&offers[index].rank.2).is_ok() {
                offers.swap(required, index);
                required += 1;
            }
        }
    }
    if offers.len() < least || least > most || required < request.required.len() {
        return None;
    }
    let wanted = wanted.min(offers.len());
    let count = if request.is_rigid() {
        if wanted > required && wanted < offers.len() {
            offers[required..].select_nth_unstable_by_key(wanted - required - 1, |offer| offer.rank);
        }
        wanted
    } else {
        // Few nodes suit a parallel job. Where the light nodes are too small, weight must yield.
        offers[required..].sort_unstable_by_key(|offer| (offer.rank.0, -offer.units, offer.rank));
        enough(request, offers, wanted).or_else(|| {
            offers[required..].sort_unstable_by_key(|offer| (-offer.units, offer.rank));
            enough(request, offers, wanted)
        })?
    };
    if !request.is_rigid() && count > required {
        // The last node holds only the remainder, so a tighter one may do.
        let held: i64 = offers[..count - 1].iter().map(|offer| i64::from(offer.units)).sum();
        let fitting =
            (count - 1..offers.len()).filter(|&i| held + i64::from(offers[i].units) >= request.units.into());
        let tightest = fitting
            .min_by_key(|&i| (offers[i].rank.0, offers[i].rank.1 >> 62, offers[i].units, offers[i].rank))?;
        offers.swap(count - 1, tightest);
    }
    offers.truncate(count);
    Some(())
}

/// How many of the first offers, at least `wanted`, hold all the units.
fn enough(request: &Request, offers: &[Offer], wanted: usize) -> Option<usize> {
    let mut held = 0;
    let mut first = offers.iter().take(request.nodes.max as usize);
    let last = first.position(|offer| {
        held += i64::from(offer.units);
        held >= i64::from(request.units)
    })?;
    Some(wanted.max(last + 1))
}

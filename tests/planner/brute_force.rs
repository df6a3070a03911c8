//! What fits where and when, worked out from a plain list of claims by trying every set of nodes.
//! It shares no arithmetic with the planner.

use slurm_balanced::model::{
    ALWAYS, Allocation, CPUS, ClassId, Cluster, Hardware, HoldId, JobId, LANES, MEMORY, NodeId, Request,
    Resources, Running, Seconds, Tenant, Time,
};
use slurm_balanced::plan::Span;

use crate::ask::Ask;
use crate::world::World;

/// No node of a random cluster holds more.
const MOST_UNITS: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Running,
    Hold(HoldId),
    /// The class is that with which the job will preempt, if it can.
    Reserved(JobId, Option<ClassId>),
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub owner: Owner,
    pub span: Span,
    pub tenant: Option<Tenant>,
}

impl Claim {
    pub fn running(job: &Running) -> Self {
        let span = Span { allocation: job.allocation.clone(), start: ALWAYS, end: job.end };
        Self { owner: Owner::Running, span, tenant: Some(job.tenant) }
    }

    fn on(&self, node: usize) -> Option<Resources> {
        self.span.allocation.nodes.iter().find(|(id, _)| id.index() == node).map(|&(_, amount)| amount)
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub cluster: Cluster,
    pub now: Time,
    pub claims: Vec<Claim>,
}

/// One request for one stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub ask: &'a Ask,
    pub tenant: Tenant,
    pub start: Time,
    pub limit: Seconds,
    /// A bit for each node that may not be used.
    pub barred: u32,
    /// Reservations of jobs that could preempt this one do not count.
    pub squats: bool,
}

fn demand(request: &Request, hardware: &Hardware, units: i32) -> Resources {
    let mut need = Resources(std::array::from_fn(|at| request.per_node[at] + request.per_unit[at] * units));
    let asked = request.per_node[CPUS].max(request.per_unit[CPUS] * units);
    let usable = |cpus: i32| cpus / hardware.threads * hardware.threads.min(request.threads_per_core);
    let least = if request.exclusive { hardware.capacity[CPUS] } else { 0 };
    let mut sizes = (0..).map(|granules| granules * hardware.granule);
    let cpus = sizes.find(|&cpus| usable(cpus) >= asked && cpus >= least).expect("sizes have no end");
    need[CPUS] = cpus;
    need[MEMORY] += request.memory_per_cpu * if request.bills_idle_threads { cpus } else { usable(cpus) };
    for lane in (0..LANES).filter(|&lane| if lane == MEMORY { request.all_memory } else { request.exclusive })
    {
        need[lane] = need[lane].max(hardware.capacity[lane]);
    }
    need
}

impl Model {
    pub fn of(world: &World) -> Self {
        let holds = world.holds.iter().enumerate().flat_map(|(index, hold)| {
            let owner = Owner::Hold(HoldId::at(index));
            hold.spans.iter().map(move |span| Claim { owner, span: span.clone(), tenant: None })
        });
        let claims = world.host.running.iter().map(Claim::running).chain(holds).collect();
        Self { cluster: world.host.cluster.clone(), now: world.host.now, claims }
    }

    fn binds(&self, claim: &Claim, question: &Question) -> bool {
        let request = &question.ask.request;
        match claim.owner {
            Owner::Hold(hold) => !request.passes.contains(&hold),
            Owner::Reserved(_, Some(class)) if question.squats && class != request.class => {
                let leaves = self.cluster.prey(class, request.class).map(|(own, _)| own.exempt + own.grace);
                leaves.is_none_or(|notice| self.now + notice >= claim.span.start)
            }
            _ => true,
        }
    }

    /// The claims in force at the start, and at each later moment at which one begins.
    fn moments(&self, question: &Question) -> Vec<Vec<&Claim>> {
        let binding: Vec<_> = self.claims.iter().filter(|claim| self.binds(claim, question)).collect();
        let during = question.start..question.start + question.limit;
        let later = binding.iter().map(|claim| claim.span.start).filter(|time| during.contains(time));
        let at = |time| {
            binding
                .iter()
                .copied()
                .filter(|claim| (claim.span.start..claim.span.end).contains(&time))
                .collect()
        };
        later.chain([question.start]).map(at).collect()
    }

    fn has_room(&self, moments: &[Vec<&Claim>], tenant: Tenant, node: usize, need: Resources) -> bool {
        let capacity = self.cluster.nodes[node].hardware.capacity;
        moments.iter().all(|claims| {
            let here = || claims.iter().filter_map(|claim| Some((claim.on(node)?, claim.tenant)));
            let used = |lane: usize| here().map(|(held, _)| held[lane]).sum::<i32>();
            let shuns = |other: Tenant| {
                other.label != tenant.label
                    || (other.user != tenant.user && (other.sole_user || tenant.sole_user))
            };
            (0..LANES).all(|lane| need[lane] == 0 || used(lane) + need[lane] <= capacity[lane])
                && !(self.cluster.tenancy && here().any(|(_, other)| other.is_some_and(shuns)))
        })
    }

    fn has_licences(&self, question: &Question) -> bool {
        self.moments(question).iter().all(|claims| {
            question.ask.request.licences.iter().all(|&(licence, count)| {
                let held = claims.iter().flat_map(|claim| &claim.span.allocation.licences);
                let used: i32 = held.filter(|&&(id, _)| id == licence).map(|&(_, count)| count).sum();
                used + count <= self.cluster.licences[licence.index()]
            })
        })
    }

    /// The most units that each node can hold, or 0 where it cannot take part.
    pub fn units(&self, question: &Question) -> Vec<i32> {
        let (request, moments) = (&question.ask.request, self.moments(question));
        let on = |(index, node): (usize, &slurm_balanced::model::Node)| {
            let usable = node.up && question.ask.allows(index) && question.barred & 1 << index == 0;
            let fits = |&units: &i32| {
                usable
                    && self.has_room(&moments, question.tenant, index, demand(request, &node.hardware, units))
            };
            let counts = request.units_per_node.min..=request.units_per_node.max.min(MOST_UNITS);
            counts.take_while(fits).last().unwrap_or(0)
        };
        self.cluster.nodes.iter().enumerate().map(on).collect()
    }

    /// Every set of nodes, as bits, on which the request can run.
    fn choices(&self, question: &Question) -> Vec<u32> {
        let (request, units) = (&question.ask.request, self.units(question));
        let serves = |&set: &u32| {
            let members = || (0..units.len()).filter(move |node| set & 1 << node != 0);
            (request.nodes.min..=request.nodes.max).contains(&(set.count_ones() as i32))
                && members().all(|node| units[node] > 0)
                && request.required.iter().all(|node| set & 1 << node.0 != 0)
                && members().map(|node| units[node]).sum::<i32>() >= request.units
        };
        let sets = if self.has_licences(question) { 1 << units.len() } else { 0 };
        (0..sets).filter(serves).collect()
    }

    pub fn fits(&self, question: &Question) -> bool {
        !self.choices(question).is_empty()
    }

    /// Whether all fit, each on nodes of its own.
    pub fn all_fit(&self, questions: &[Question]) -> bool {
        let Some((first, others)) = questions.split_first() else { return true };
        let mut rest = self.clone();
        let allocation =
            Allocation { licences: first.ask.request.licences.to_vec(), ..Allocation::default() };
        let span = Span { allocation, start: first.start, end: first.start + first.limit };
        rest.claims.push(Claim { owner: Owner::Running, span, tenant: None });
        self.choices(first).into_iter().any(|set| {
            let apart = |other: &Question<'_>| other.barred | set;
            rest.all_fit(
                &others.iter().map(|other| Question { barred: apart(other), ..*other }).collect::<Vec<_>>(),
            )
        })
    }

    /// The first start from `from` on at which all fit.
    pub fn earliest(&self, questions: &[Question], from: Time) -> Option<Time> {
        let ends = self.claims.iter().map(|claim| claim.span.end).filter(|&end| end > from);
        let mut starts: Vec<_> = ends.chain([from]).collect();
        starts.sort_unstable();
        starts.dedup();
        starts.into_iter().find(|&start| {
            self.all_fit(
                &questions.iter().map(|&question| Question { start, ..question }).collect::<Vec<_>>(),
            )
        })
    }

    pub fn assert_within_capacity(&self) {
        for (index, node) in self.cluster.nodes.iter().enumerate() {
            for lane in 0..LANES {
                let used: i32 = self.claims.iter().filter_map(|claim| Some(claim.on(index)?[lane])).sum();
                assert!(used <= node.hardware.capacity[lane], "node {index} is oversubscribed");
            }
        }
        for (index, &total) in self.cluster.licences.iter().enumerate() {
            let held = self.claims.iter().flat_map(|claim| &claim.span.allocation.licences);
            let used: i32 = held.filter(|(id, _)| id.index() == index).map(|&(_, count)| count).sum();
            assert!(used <= total, "licence {index} is oversubscribed");
        }
    }

    /// Panics unless the allocation is what the request asks for, and is free.
    pub fn check(&self, question: &Question, allocation: &Allocation) {
        let (request, moments) = (&question.ask.request, self.moments(question));
        let set = allocation.node_ids().fold(0_u32, |set, NodeId(node)| set | 1 << node);
        assert_eq!(set.count_ones() as usize, allocation.nodes.len(), "a node is used twice");
        assert!(self.choices(question).contains(&set), "{allocation:?} does not serve {question:?}");
        assert_eq!(allocation.licences, *request.licences);
        let mut units = 0;
        for &(node, amount) in &allocation.nodes {
            assert!(
                self.has_room(&moments, question.tenant, node.index(), amount),
                "{node:?} is oversubscribed"
            );
            let hardware = &self.cluster.node(node).hardware;
            let mut counts = request.units_per_node.min..=request.units_per_node.max.min(MOST_UNITS);
            let held = counts.rfind(|&units| demand(request, hardware, units) == amount);
            units += held.unwrap_or_else(|| panic!("{amount:?} is no share of {request:?}"));
        }
        assert!(units >= request.units, "{allocation:?} is too small for {request:?}");
    }
}

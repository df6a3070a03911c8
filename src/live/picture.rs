//! Rebuilds the planner's timeline from a snapshot.
//!
//! squeue gives a job's totals but not its part of each node, and may not list every job. The nodes
//! know what they have handed out, so that is shared among the jobs that we can see, and what is
//! left over belongs to jobs that we cannot.

use std::cmp::Reverse;

use super::ask::Wish;
use super::jobs::Job;
use super::{LiveError, Snapshot};
use crate::model::{
    ALWAYS, Allocation, Bounds, CPUS, Cluster, JobId, LicenceId, MEMORY, NEVER, NodeId, NodeSet, Request,
    Resources, Running, Seconds, Shapes, Tenant, Time, UNLIMITED,
};
use crate::plan::{Hold, Search, Span, Timeline};
use crate::settings::Backfill;

/// An answer stays true for this long, so that there is time to act on it.
pub const TIME_TO_ACT: Seconds = 60;

pub struct Claim<'a> {
    /// None for jobs that the caller cannot see.
    pub job: Option<&'a Job>,
    pub span: Span,
    pub tenant: Tenant,
}

pub struct Picture<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub running: Vec<Claim<'a>>,
    /// In rank order.
    pub reserved: Vec<Claim<'a>>,
    /// The running jobs and the advance reservations.
    busy: Timeline,
}

/// A timeline to try requests on.
pub struct Trial<'a> {
    cluster: &'a Cluster,
    now: Time,
    pub timeline: Timeline,
}

impl<'a> Trial<'a> {
    /// With nothing running or reserved.
    pub fn empty(cluster: &'a Cluster, now: Time) -> Self {
        Self { cluster, now, timeline: Timeline::new(cluster) }
    }

    pub fn place(&mut self, wish: &Wish, start: Time, duration: Seconds) -> Option<Allocation> {
        let mut shapes = Shapes::default();
        let allowed = shapes.intern_nodes(wish.allowed.clone());
        let shape = shapes.intern(Request { allowed, ..wish.request.clone() });
        let request = shapes.request(shape);
        self.timeline.show(self.cluster, request, self.now);
        let search = Search {
            cluster: self.cluster,
            timeline: &self.timeline,
            space: self.timeline.space(),
            now: self.now,
            request,
            allowed: &wish.allowed,
            duration,
            tenant: self.cluster.tenancy.then_some(wish.tenant),
            cost: None,
        };
        search.place(start).ok()
    }

    pub fn fits(&mut self, wish: &Wish, duration: Seconds) -> bool {
        self.place(wish, self.now, duration).is_some()
    }

    fn reserve(&mut self, claim: &Claim) {
        let id = JobId(claim.job.map_or(0, |job| job.id));
        self.timeline.reserve(id, claim.span.clone(), claim.tenant, None);
    }
}

impl<'a> Picture<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Result<Self, LiveError> {
        let (machine, now) = (&snapshot.machine, snapshot.now);
        let running = running_claims(snapshot)?;
        let mut busy = Timeline::new(&machine.cluster);
        for Claim { span, tenant, .. } in &running {
            let (allocation, end) = (span.allocation.clone(), span.end);
            busy.occupy(&Running {
                id: JobId(0),
                allocation,
                start: now,
                end,
                tenant: *tenant,
                preemptible: None,
            });
        }
        let mut unexplained = machine.nodes_where(|node| node.is_in_advance_reservation);
        for advance in &machine.advance {
            let mut span = advance.span.clone();
            if span.start <= now {
                span.start = ALWAYS;
                span.allocation.node_ids().for_each(|node| unexplained.remove(node.index()));
            }
            busy.add_hold(Hold { spans: vec![span], occupied: Vec::new() });
        }
        let hidden = Span { allocation: machine.whole(&unexplained), start: ALWAYS, end: NEVER };
        busy.add_hold(Hold { spans: vec![hidden], occupied: Vec::new() });
        let mut picture = Self { snapshot, running, reserved: Vec::new(), busy };
        picture.reserved = picture.reserved_claims()?;
        Ok(picture)
    }

    /// The running jobs, the advance reservations, and the reservations that `binds` picks.
    pub fn trial(&self, binds: impl Fn(&Claim) -> bool) -> Trial<'a> {
        let (cluster, now) = (&self.snapshot.machine.cluster, self.snapshot.now);
        let mut trial = Trial { cluster, now, timeline: self.busy.clone() };
        self.reserved.iter().filter(|claim| binds(claim)).for_each(|claim| trial.reserve(claim));
        trial
    }

    /// Lower goes first, as in Slurm's own queue.
    pub fn standing(&self, job: &Job) -> impl Ord + use<> {
        let tier = self.snapshot.machine.partitions_in(&job.partitions).map(|partition| partition.tier).max();
        (job.advance_reservation.is_empty(), Reverse(tier), Reverse(job.priority), job.submit, job.id)
    }

    /// Under `backfill=none`, the nodes that are kept for the waiting jobs that `is_ahead` picks.
    pub fn closed_nodes(&self, is_ahead: impl Fn(&Job) -> bool) -> NodeSet {
        let Snapshot { site, machine, jobs, now } = self.snapshot;
        let mut closed = machine.set_of([]);
        if site.settings.backfill == Backfill::None {
            for job in jobs.iter().filter(|job| job.is_eligible(*now) && job.start.is_some() && is_ahead(job))
            {
                machine.partitions_in(&job.partitions).for_each(|it| closed.union_with(&it.nodes));
            }
        }
        closed
    }

    /// Slurm names a reservation's nodes and start. What it takes of each, the planner works out again.
    fn reserved_claims(&self) -> Result<Vec<Claim<'a>>, LiveError> {
        let Snapshot { site, machine, jobs, now } = self.snapshot;
        let mut holders: Vec<_> = jobs.iter().filter_map(|job| Some((job, job.reserved_for()?))).collect();
        holders.sort_by_cached_key(|(job, _)| self.standing(job));
        let (mut trial, mut claims) = (self.trial(|_| false), Vec::new());
        for (job, start) in holders {
            let nodes = machine.nodes_in(&job.nodes)?;
            let home = machine.partitions_in(&job.partitions).find(|it| nodes.is_subset(&it.nodes));
            let Some(partition) = home else { continue };
            let mut wish = job.ask.wish(machine, partition, nodes.clone(), job.uid, &job.advance_reservation);
            wish.request.nodes = Bounds::exactly(nodes.count_ones(..) as i32);
            let (start, duration) = (start.max(now + 1), job.limit.unwrap_or(UNLIMITED));
            let allocation = trial.place(&wish, start, duration).unwrap_or_else(|| Allocation {
                licences: wish.request.licences.to_vec(),
                ..machine.whole(&nodes)
            });
            let span = Span { allocation, start, end: start + duration };
            claims.push(Claim { job: Some(job), span, tenant: wish.tenant });
            trial.reserve(&claims[claims.len() - 1]);
        }
        // squeue also hides the reservation of an array task that it folds into its array's row.
        let mut unexplained = machine.nodes_where(|node| node.is_planned);
        for claim in claims.iter().filter(|_| !site.hides("jobs")) {
            claim.span.allocation.node_ids().for_each(|node| unexplained.remove(node.index()));
        }
        if !unexplained.is_clear() {
            let allocation = machine.whole(&unexplained);
            let span = Span { allocation, start: now + 1, end: NEVER };
            claims.push(Claim { job: None, span, tenant: Tenant::default() });
        }
        Ok(claims)
    }
}

fn running_claims<'a>(snapshot: &'a Snapshot) -> Result<Vec<Claim<'a>>, LiveError> {
    let Snapshot { site, machine, jobs, now } = snapshot;
    let tenant_on = |node: NodeId, user| {
        let facts = &machine.nodes[node.index()];
        Tenant {
            user: facts.owner.unwrap_or(user),
            sole_user: facts.owner.is_some(),
            label: facts.is_labelled.into(),
        }
    };
    let mut left: Vec<_> = machine.nodes.iter().map(|node| node.used).collect();
    let mut licences_left: Vec<_> = machine.licences.iter().map(|&(_, used)| used).collect();
    // For each node, the claim on it that ends last, and the node's place in that claim.
    let mut last: Vec<Option<(Time, usize, usize)>> = vec![None; left.len()];
    let mut running: Vec<_> = jobs.iter().filter(|job| job.is_running()).collect();
    // The share of a job on one node is certain, so those take theirs first.
    running.sort_by_key(|job| job.ask.nodes > 1);

    let mut claims = Vec::new();
    for job in running {
        let nodes = machine.ids_in(&job.nodes)?;
        let Some(&first) = nodes.first() else { continue };
        let each = |total: i64| (total as u64).div_ceil(nodes.len() as u64).try_into().unwrap_or(i32::MAX);
        let (per_node, per_task) = job.ask.gres_amounts(machine);
        let share = per_node.plus_times(per_task, each(job.ask.tasks.into()));
        let share = share.with(CPUS, each(job.cpus.into())).with(MEMORY, each(job.memory));
        let end = job.end.unwrap_or(now + UNLIMITED).max(now + 1);
        let mut allocation = Allocation::default();
        for (place, node) in nodes.iter().enumerate() {
            let held = share.min(left[node.index()]);
            left[node.index()] -= held;
            last[node.index()] = last[node.index()].max(Some((end, claims.len(), place)));
            allocation.nodes.push((*node, held));
        }
        allocation.licences = machine.licences_in(&job.ask.licences);
        allocation.licences.iter().for_each(|&(licence, count)| licences_left[licence.index()] -= count);
        let span = Span { allocation, start: *now, end };
        claims.push(Claim { job: Some(job), span, tenant: tenant_on(first, job.uid) });
    }

    let unseen =
        |allocation, end, tenant| Claim { job: None, span: Span { allocation, start: *now, end }, tenant };
    for (index, (node, rest)) in machine.cluster.nodes.iter().zip(left).enumerate() {
        let (id, tenant) = (NodeId::at(index), tenant_on(NodeId::at(index), u32::MAX));
        if node.doubtful {
            // Slurm starts nothing on a node while a job on it completes.
            let idle = node.hardware.capacity - machine.nodes[index].used;
            claims.push(unseen(Allocation::on([(id, idle + rest)]), now + 1, tenant));
        } else if let Some((_, claim, place)) = last[index].filter(|_| !site.hides("jobs")) {
            claims[claim].span.allocation.nodes[place].1 += rest;
        } else if rest != Resources::NONE {
            claims.push(unseen(Allocation::on([(id, rest)]), NEVER, tenant));
        }
    }
    let licences = licences_left.into_iter().enumerate().filter(|&(_, count)| count > 0);
    let licences = licences.map(|(index, count)| (LicenceId::at(index), count)).collect();
    claims.push(unseen(Allocation { licences, ..Allocation::default() }, NEVER, Tenant::default()));
    Ok(claims)
}

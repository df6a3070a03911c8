//! Walks the queue beside a finished cycle, and checks each decision against the brute-force model.
//!
//! The referee prunes nothing. It decides whether and when each job starts or reserves, and takes
//! from the planner only the choice among the nodes that would do.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};

use slurm_balanced::model::{Allocation, Job, JobId, PartitionId, ShapeId, Shapes, Time};
use slurm_balanced::plan::{Policy, Reservation, Span};
use slurm_balanced::settings::Backfill;

use crate::ask::{Ask, MINUTE};
use crate::brute_force::{Claim, Model, Owner, Question};
use crate::world::{Started, World};

/// What the referee has seen, to show that the random cases reach everything.
#[derive(Debug, Default)]
pub struct Tally {
    pub starts: u32,
    pub backfills: u32,
    pub reservations: u32,
    pub waits: u32,
    /// Jobs that fit, but wait because Slurm might divide them so as to take what is reserved.
    pub unsafe_waits: u32,
    pub joint_decisions: u32,
    /// Heterogeneous jobs for which a way was missed. Their components are placed greedily.
    pub joint_misses: u32,
}

#[derive(Clone, Copy, Default)]
struct Line {
    blocked: bool,
    reservations: u32,
    last_start: Time,
}

struct Referee<'a> {
    model: Model,
    policy: Policy,
    asks: &'a [Ask],
    shapes: &'a Shapes,
    starts: VecDeque<Started>,
    reservations: VecDeque<Reservation>,
    lines: HashMap<PartitionId, Line>,
    /// For each job: tasks started, and tasks reserved for.
    progress: HashMap<JobId, (u32, u32)>,
    closed: u32,
    /// The planner does not try a shape again once it was unsafe.
    unsafe_shapes: HashSet<ShapeId>,
    tally: &'a mut Tally,
}

/// Runs a cycle and checks it. No job in the queue may preempt a running one.
pub fn checked_cycle(world: &mut World, tally: &mut Tally) {
    let mut queue: Vec<_> =
        world.queue.iter().map(|(job, rank)| (job.clone(), rank.priority as i64)).collect();
    queue.sort_by_key(|(job, priority)| (Reverse((job.tier, *priority)), job.submit, job.id));
    let queue: Vec<_> = queue.into_iter().map(|(job, _)| job).collect();
    let (model, holders, before) = (Model::of(world), world.planner.holders(), world.host.started.len());
    world.cycle();
    if world.plan.wake <= world.host.now {
        // A job gave up a reservation to start elsewhere, so the plan no longer shows every step.
        assert!(
            world.host.started[before..]
                .iter()
                .any(|start| world.host.asks[start.tag as usize].job.has_siblings)
        );
        return checked_cycle(world, tally);
    }
    let mut referee = Referee {
        model,
        policy: world.planner.policy,
        asks: &world.host.asks,
        shapes: &world.shapes,
        starts: world.host.started[before..].iter().cloned().collect(),
        reservations: world.plan.reservations.iter().cloned().collect(),
        lines: HashMap::new(),
        progress: HashMap::new(),
        closed: 0,
        unsafe_shapes: HashSet::new(),
        tally,
    };
    for tier in queue.chunk_by(|a, b| a.tier == b.tier) {
        referee.walk(tier, &holders);
    }
    assert!(referee.starts.is_empty(), "should not have started: {:?}", referee.starts);
    assert!(referee.reservations.is_empty(), "should not have reserved: {:?}", referee.reservations);
    let left = |job: &Job| (job.tag, job.count - referee.progress.get(&job.id).map_or(0, |done| done.0));
    let waiting: Vec<_> = queue.iter().map(left).filter(|&(_, count)| count > 0).collect();
    assert_eq!(world.queue.iter().map(|(job, _)| (job.tag, job.count)).collect::<Vec<_>>(), waiting);
}

impl<'a> Referee<'a> {
    fn walk(&mut self, tier: &[Job], holders: &[JobId]) {
        let held = |job: &Job| holders.iter().filter(|&&holder| holder == job.id).count() as u32;
        let mut first: Vec<_> = tier.iter().filter(|job| held(job) > 0).collect();
        first.sort_by_key(|job| holders.iter().position(|&holder| holder == job.id));
        first.into_iter().for_each(|job| self.take(job, held(job).min(job.count)));

        let mut candidates = Vec::new();
        for job in tier.iter().filter(|job| held(job) < job.count) {
            let line = self.line(job);
            let backfills = line.blocked && line.reservations >= self.policy.depth;
            let reorders = matches!(self.policy.backfill, Backfill::Shortest | Backfill::BestFit);
            if backfills && reorders { candidates.push(job) } else { self.take(job, job.count) }
        }
        match self.policy.backfill {
            Backfill::Shortest => candidates.sort_by_key(|job| job.limit),
            _ => candidates
                .sort_by_key(|job| Reverse((self.shapes.request(job.shape).min_cpus(), job.min_limit))),
        }
        candidates.into_iter().for_each(|job| self.take(job, job.count));
    }

    fn line(&self, job: &Job) -> Line {
        self.lines.get(&job.partition).copied().unwrap_or_default()
    }

    fn take(&mut self, job: &Job, tasks: u32) {
        let (mut started, mut reserved) = self.progress.get(&job.id).copied().unwrap_or_default();
        while started < tasks && self.starts_now(job, started + reserved >= job.count) {
            started += 1;
        }
        if (job.count, started, reserved) == (1, 0, 1) && self.may_do_better(job) {
            self.reserves(job, 0);
        }
        while started + reserved < tasks && self.reserves(job, reserved) {
            reserved += 1;
        }
        self.progress.insert(job.id, (started, reserved));
    }

    fn questions(&self, job: &Job, start: Time) -> Vec<Question<'a>> {
        let starts_now = start == self.model.now;
        let question = |ask: &'a Ask| Question {
            ask,
            tenant: job.tenant,
            start,
            limit: ask.job.min_limit,
            barred: if starts_now { self.closed } else { 0 },
            squats: starts_now && job.partners.is_empty(),
        };
        self.asks[job.tag as usize].parts().map(question).collect()
    }

    /// Bars the nodes on which the job could take more now than stays free.
    fn wary(&self, model: &Model, shape: ShapeId, question: Question<'a>) -> Question<'a> {
        let most = self.shapes.request(shape).units_per_node.max;
        let (lasting, now) = (model.units(&question), model.units(&Question { limit: 1, ..question }));
        let risky = (0..now.len()).filter(|&node| lasting[node].min(most) < now[node].min(most));
        Question { barred: risky.fold(question.barred, |set, node| set | 1 << node), ..question }
    }

    fn starts_now(&mut self, job: &Job, is_reserved: bool) -> bool {
        let now = self.model.now;
        let mut model = self.model.clone();
        if is_reserved {
            model.claims.retain(|claim| !matches!(claim.owner, Owner::Reserved(id, _) if id == job.id));
        }
        let questions = self.questions(job, now);
        let is_behind = self.line(job).blocked;
        let is_allowed = (job.may_backfill || !is_behind) && now + job.min_limit <= job.deadline;
        let shapes = || [job.shape].into_iter().chain(job.partners.iter().map(|partner| partner.shape));
        let wary: Vec<_> =
            shapes().zip(&questions).map(|(shape, &one)| self.wary(&model, shape, one)).collect();
        let (fits, is_safe) = (is_allowed && model.all_fit(&questions), is_allowed && model.all_fit(&wary));
        self.tally.joint_decisions += u32::from(is_safe && questions.len() > 1);

        let is_next = is_safe && self.starts.front().is_some_and(|start| start.tag == job.tag);
        let Some(start) = is_next.then(|| self.starts.pop_front()).flatten() else {
            self.tally.waits += 1;
            if fits && (!is_safe || shapes().any(|shape| self.unsafe_shapes.contains(&shape))) {
                self.tally.unsafe_waits += 1;
                self.unsafe_shapes.insert(job.shape);
            } else if fits {
                assert!(questions.len() > 1, "{job:?} fits, yet the next start is {:?}", self.starts.front());
                self.tally.joint_misses += 1;
            }
            return false;
        };
        assert_eq!(start.backfill, is_behind);
        if job.partners.is_empty() {
            let (request, placement) = (self.shapes.request(job.shape), &start.parts[0]);
            let lasting = |limit| self.wary(&model, job.shape, Question { limit, ..questions[0] });
            let longest = job.limit.min(job.deadline - now);
            assert!((job.min_limit..=longest).contains(&placement.limit));
            assert!(placement.limit + MINUTE > longest || !model.fits(&lasting(placement.limit + MINUTE)));
            let usable = model.units(&lasting(placement.limit)).iter().filter(|&&units| units > 0).count();
            assert!(placement.allocation.nodes.len() >= usable.min(request.wanted_nodes as usize));
        }
        let parts = wary.iter().zip(start.parts).map(|(&question, placement)| {
            (Question { limit: placement.limit, ..question }, placement.allocation)
        });
        self.adopt(Owner::Running, parts);
        self.tally.starts += 1;
        self.tally.backfills += u32::from(is_behind);
        true
    }

    /// The start before which the job may not be reserved for.
    fn soonest(&self, job: &Job) -> Time {
        let (line, in_turn) = (self.line(job), self.policy.backfill == Backfill::None);
        (self.model.now + 1).max(if in_turn && line.blocked { line.last_start } else { 0 })
    }

    fn may_do_better(&self, job: &Job) -> bool {
        let is_own = |claim: &&Claim| matches!(claim.owner, Owner::Reserved(id, _) if id == job.id);
        let held = self.model.claims.iter().filter(is_own).map(|claim| claim.span.start).min();
        let (from, class) = (self.soonest(job), self.shapes.request(job.shape).class);
        let earliest = self.model.earliest(&self.questions(job, from), from);
        self.model.cluster.preempts_any(class) || (earliest.is_some() && earliest < held)
    }

    fn reserves(&mut self, job: &Job, reserved: u32) -> bool {
        let (line, in_turn) = (self.line(job), self.policy.backfill == Backfill::None);
        let is_due = line.reservations < self.policy.depth && reserved < self.policy.array_depth;
        if !job.may_reserve || (line.blocked && !is_due) {
            return false;
        }
        let from = self.soonest(job);
        let questions = self.questions(job, from);
        let in_time = |&start: &Time| questions.iter().all(|part| start + part.limit <= job.deadline);
        // Without a reservation to make, the planner asks only whether each component has a place.
        let groups = questions.chunks(if is_due { questions.len() } else { 1 });
        let earliest = groups.map(|group| {
            self.model
                .earliest(group, from)
                .filter(|&start| group.iter().all(|part| start + part.limit <= job.deadline))
        });
        let Some(mut start) = earliest.min().flatten() else { return false };
        if is_due {
            let next =
                self.reservations.front().filter(|next| next.tag == job.tag).map(|next| next.span.start);
            if questions.len() > 1 {
                self.tally.joint_decisions += 1;
                self.tally.joint_misses += u32::from(next != Some(start));
                let Some(later) = next.filter(in_time) else { return false };
                start = start.max(later);
            }
            assert_eq!(next, Some(start), "the reservation of {job:?}");
            let made: Vec<_> = self.reservations.drain(..questions.len()).collect();
            let class = job.partners.is_empty().then_some(questions[0].ask.request.class);
            let parts = questions.iter().zip(made).map(|(&question, Reservation { span, .. })| {
                assert_eq!((span.start, span.end), (start, start + question.limit));
                (Question { start, ..question }, span.allocation)
            });
            self.adopt(Owner::Reserved(job.id, class), parts);
            self.tally.reservations += 1;
        }
        let last_start = if is_due { start } else { line.last_start };
        let reservations = line.reservations + u32::from(is_due);
        self.lines.insert(job.partition, Line { blocked: true, reservations, last_start });
        for node in (0..self.model.cluster.nodes.len()).filter(|_| in_turn) {
            self.closed |= u32::from(questions.iter().any(|part| part.ask.allows(node))) << node;
        }
        is_due
    }

    /// Checks the planner's choice of nodes for each component, and makes it a claim.
    fn adopt(&mut self, owner: Owner, parts: impl Iterator<Item = (Question<'a>, Allocation)>) {
        let mut used = 0;
        for (question, allocation) in parts {
            self.model.check(&Question { barred: question.barred | used, ..question }, &allocation);
            used = allocation.node_ids().fold(used, |set, node| set | 1 << node.0);
            let span = Span { allocation, start: question.start, end: question.start + question.limit };
            self.model.claims.push(Claim { owner, span, tenant: Some(question.tenant) });
        }
    }
}

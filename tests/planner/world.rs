//! A cluster, a queue and a clock around the planner.

use std::collections::{HashMap, VecDeque};

use slurm_balanced::model::{
    ALWAYS, Allocation, Cluster, Job, JobId, NEVER, NodeId, NodeSet, Part, Preemptible, Running, Seconds,
    Shapes, Time,
};
use slurm_balanced::plan::{
    Hold, Host, Outcome, Placement, Plan, Planner, Policy, Preemption, Probe, Queue, Rank, Scene, Span,
    Start, Timeline,
};
use slurm_balanced::settings::Settings;

use crate::ask::{Ask, MINUTE};

/// Array tasks and further components run under numbers from here on.
const FIRST_TASK: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Started {
    pub job: JobId,
    pub tag: u32,
    pub at: Time,
    pub backfill: bool,
    pub parts: Vec<Placement>,
}

#[derive(Clone, Debug)]
pub struct Told {
    pub victim: Running,
    pub by: u32,
    pub at: Time,
}

/// How the host departs from doing as it is told, and what it has seen.
#[derive(Default)]
pub struct Script {
    pub over_limit: Vec<JobId>,
    /// The answers to a job's next starts or preemptions.
    pub answers: HashMap<JobId, VecDeque<Outcome>>,
    pub probe: Option<Probe>,
    /// No job that starts can be preempted.
    pub spares_all: bool,
    pub offered: Vec<(JobId, Placement)>,
}

/// The host's side of the world.
pub struct Machine {
    pub now: Time,
    pub cluster: Cluster,
    /// By tag.
    pub asks: Vec<Ask>,
    pub running: Vec<Running>,
    pub started: Vec<Started>,
    pub told: Vec<Told>,
    pub script: Script,
    /// The tag of each preemptor whose victims have all been told, and when they are gone.
    awaiting: Vec<(u32, Time)>,
    last_task: u32,
}

pub struct World {
    pub host: Machine,
    pub shapes: Shapes,
    pub planner: Planner,
    pub timeline: Timeline,
    pub queue: Queue,
    pub holds: Vec<Hold>,
    pub plan: Plan,
}

impl World {
    pub fn new(cluster: Cluster, params: &str) -> Self {
        let settings = Settings::parse(params).expect("valid settings");
        Self {
            shapes: Shapes::default(),
            planner: Planner::new(Policy::new(&settings)),
            timeline: Timeline::new(&cluster),
            queue: Queue::default(),
            holds: Vec::new(),
            plan: Plan::default(),
            host: Machine {
                now: 0,
                cluster,
                asks: Vec::new(),
                running: Vec::new(),
                started: Vec::new(),
                told: Vec::new(),
                script: Script::default(),
                awaiting: Vec::new(),
                last_task: FIRST_TASK,
            },
        }
    }

    pub fn submit(&mut self, ask: Ask) -> JobId {
        self.submit_any_of(vec![ask])
    }

    /// One job that may run in any of these ways. Its id is the tag of the first.
    pub fn submit_any_of(&mut self, ways: Vec<Ask>) -> JobId {
        let (id, has_siblings) = (JobId::at(self.host.asks.len()), ways.len() > 1);
        for mut ask in ways {
            let partners = ask.partners.iter().map(|partner| self.intern(partner)).collect();
            let (shape, tag) = (self.intern(&ask).shape, self.host.asks.len() as u32);
            ask.job = Job { id, tag, shape, partners, has_siblings, ..ask.job };
            let priority = *ask.priority.get_or_insert(-f64::from(id.0));
            let rank = Rank { priority, expected: ask.job.limit };
            self.queue.push(ask.job.clone(), rank, &self.host.cluster, &self.shapes);
            self.host.asks.push(ask);
        }
        id
    }

    pub fn intern(&mut self, ask: &Ask) -> Part {
        let count = self.host.cluster.nodes.len();
        let mut nodes = NodeSet::with_capacity(count);
        nodes.extend((0..count).filter(|&node| ask.allows(node)));
        let mut request = ask.request.clone();
        request.allowed = self.shapes.intern_nodes(nodes);
        Part { shape: self.shapes.intern(request), limit: ask.job.limit }
    }

    /// Submits a job that must start at once.
    pub fn run(&mut self, ask: Ask) -> JobId {
        let job = self.submit(ask);
        assert_eq!(self.cycle(), [job], "the job that sets the scene starts");
        job
    }

    pub fn hold(&mut self, span: Span) -> slurm_balanced::model::HoldId {
        let hold = Hold { spans: vec![span], occupied: Vec::new() };
        self.holds.push(hold.clone());
        self.timeline.add_hold(hold)
    }

    /// Runs one cycle, and gives the jobs that started in it.
    pub fn cycle(&mut self) -> Vec<JobId> {
        let (started, told) = (self.host.started.len(), self.host.told.len());
        let awaiting = &self.host.awaiting;
        let awaited = |job: &Job| awaiting.iter().filter(|&&(tag, _)| tag == job.tag).count() as u32;
        self.queue.restrict(|job| job.awaited = awaited(job));
        let cluster = self.host.cluster.clone();
        let scene = Scene {
            now: self.host.now,
            cluster: &cluster,
            shapes: &self.shapes,
            timeline: &mut self.timeline,
            queue: &mut self.queue,
        };
        self.plan = self.planner.cycle(scene, &mut self.host).clone();
        assert_eq!(self.timeline.space(), self.fresh_timeline().space(), "the cycle left something behind");
        for node in (0..cluster.nodes.len()).map(NodeId::at) {
            assert_eq!(self.timeline.reserved_from(node), NEVER, "{node:?} is still marked as reserved");
        }
        for index in told..self.host.told.len() {
            let Told { victim, at, .. } = self.host.told[index].clone();
            let grace = cluster.classes[victim.preemptible.expect("a victim").class.index()].grace;
            self.change(victim.id, |job| (job.end, job.preemptible) = (at + grace.max(1), None));
        }
        self.host.started[started..].iter().map(|start| start.job).collect()
    }

    /// Alters a running job.
    pub fn change(&mut self, id: JobId, change: impl FnOnce(&mut Running)) {
        let job = self.host.running.iter_mut().find(|job| job.id == id).expect("a running job");
        self.timeline.release(job);
        change(job);
        self.timeline.occupy(job);
    }

    /// Builds the timeline again, as a host does when nodes or holds change.
    pub fn rebuild(&mut self) {
        self.timeline = self.fresh_timeline();
    }

    fn fresh_timeline(&self) -> Timeline {
        let mut timeline = Timeline::new(&self.host.cluster);
        self.host.running.iter().for_each(|job| timeline.occupy(job));
        for hold in &self.holds {
            timeline.add_hold(hold.clone());
        }
        timeline
    }

    /// Moves the clock, and ends the jobs whose time is up.
    pub fn jump_to(&mut self, now: Time) {
        self.host.now = now;
        self.host.awaiting.retain(|&(_, gone)| gone >= now);
        for job in self.host.running.extract_if(.., |job| job.end <= now) {
            self.timeline.release(&job);
        }
        if !self.holds.is_empty() {
            for hold in &mut self.holds {
                hold.spans.retain(|span| span.end > now);
                hold.spans.iter_mut().filter(|span| span.start <= now).for_each(|span| span.start = ALWAYS);
            }
            self.rebuild();
        }
    }

    /// When a job ends or the planner wants waking.
    pub fn next_event(&self) -> Time {
        self.host.running.iter().map(|job| job.end).fold(self.plan.wake, Time::min).max(self.host.now)
    }

    /// Runs a cycle now and at every event up to and including `minute`.
    pub fn run_until(&mut self, minute: Seconds) {
        self.cycle();
        while self.next_event() <= minute * MINUTE {
            self.jump_to(self.next_event());
            self.cycle();
        }
        self.jump_to(minute * MINUTE);
    }

    /// The job's first start.
    pub fn start_of(&self, job: JobId) -> Option<&Started> {
        self.host.started.iter().find(|start| start.job == job)
    }

    pub fn started_at(&self, job: JobId) -> Option<Time> {
        self.start_of(job).map(|start| start.at)
    }

    pub fn nodes_of(&self, job: JobId) -> Vec<usize> {
        node_list(&self.start_of(job).expect("a job that has started").parts[0].allocation)
    }

    pub fn reserved(&self) -> Vec<JobId> {
        self.plan.reservations.iter().filter(|held| held.part == 0).map(|held| held.job).collect()
    }

    /// The start and the nodes of the job's reservation in the last cycle.
    pub fn reservation(&self, job: JobId) -> Option<(Time, Vec<usize>)> {
        let held = self.plan.reservations.iter().find(|held| held.job == job)?;
        Some((held.span.start, node_list(&held.span.allocation)))
    }

    pub fn victims(&self) -> Vec<JobId> {
        self.host.told.iter().map(|told| told.victim.id).collect()
    }
}

fn node_list(allocation: &Allocation) -> Vec<usize> {
    let mut nodes: Vec<_> = allocation.node_ids().map(NodeId::index).collect();
    nodes.sort_unstable();
    nodes
}

impl Machine {
    fn scripted(&mut self, job: &Job) -> Option<Outcome> {
        self.script.answers.get_mut(&job.id)?.pop_front()
    }
}

impl Host for Machine {
    fn admits(&mut self, job: &Job) -> bool {
        !self.script.over_limit.contains(&job.id)
    }

    fn start(&mut self, Start { job, parts, backfill }: Start) -> Outcome {
        self.script.offered.push((job.id, parts[0].clone()));
        if let Some(outcome) = self.scripted(job) {
            if let Outcome::Started(components) = &outcome {
                self.running.extend(components.iter().cloned());
            }
            return outcome;
        }
        self.awaiting.retain(|&(tag, _)| tag != job.tag);
        let ask = &self.asks[job.tag as usize];
        let is_single = ask.job.count == 1 && parts.len() == 1;
        let class = ask.request.class;
        let can_lose = self.cluster.classes.get(class.index()).is_some_and(|class| class.frees.is_some());
        let priority = ask.priority.expect("set on submission");
        let first = self.running.len();
        for part in parts {
            self.last_task += 1;
            self.running.push(Running {
                id: if is_single { job.id } else { JobId(self.last_task) },
                allocation: part.allocation.clone(),
                start: self.now,
                end: self.now + part.limit,
                tenant: job.tenant,
                preemptible: (can_lose && parts.len() == 1 && !self.script.spares_all)
                    .then_some(Preemptible { class, priority }),
            });
        }
        self.started.push(Started { job: job.id, tag: job.tag, at: self.now, backfill, parts: parts.into() });
        Outcome::Started(self.running[first..].into())
    }

    fn preempt(&mut self, Preemption { job, start, victims, due, .. }: Preemption) -> Outcome {
        if let Some(outcome) = self.scripted(job) {
            return outcome;
        }
        for victim in self.running.iter().filter(|running| due.contains(&running.id)) {
            self.told.push(Told { victim: victim.clone(), by: job.tag, at: self.now });
        }
        self.awaiting.extend((due.len() == victims.len()).then_some((job.tag, start)));
        Outcome::Preempting
    }

    fn probe(&mut self, _job: &Job, _within: &NodeSet, _from: Time) -> Probe {
        self.script.probe.clone().unwrap_or(Probe::Unknown)
    }
}

//! The event loop: it applies all the ends and arrivals of one second, then runs one cycle.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::measures::Run;
use super::waiting::Waiting;
use super::workload::{PREEMPTIBLE, Workload};
use crate::model::{self, ALWAYS, JobId, Kind, NEVER, Running, Seconds, Time};
use crate::plan::{Forecast, Host, Outcome, Planner, Policy, Preemption, Scene, Start, Timeline};
use crate::settings::{Factor, RuntimeEstimate, Settings};

/// Slurm keeps a requeued job from starting until its old credential has expired.
const REQUEUE_DELAY: Seconds = 120;
/// How many events pass between two reports of progress.
const REPORT_EVERY: u32 = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// Each job's run to completion, in the order of [`Workload::jobs`].
    pub runs: Vec<Run>,
    pub preemptions: u64,
    /// The work that preempted jobs had to do again.
    pub lost_cpu_seconds: f64,
    /// If asked for: each job that had to wait, and the start that was estimated when it arrived.
    pub estimates: Vec<(u32, Time)>,
}

pub fn replay(workload: &Workload, settings: &Settings) -> Schedule {
    replay_while(workload, settings, false, |_| true).expect("nothing stops the replay")
}

/// Tells `goes_on` now and then how many more jobs have ended. `None` if it answers false.
pub fn replay_while(
    workload: &Workload,
    settings: &Settings,
    with_estimates: bool,
    mut goes_on: impl FnMut(u64) -> bool,
) -> Option<Schedule> {
    let mut world = World::new(workload, settings);
    let (mut events, mut ended) = (0u32, 0);
    while let Some(now) = world.next_event() {
        world.charge_usage(now);
        world.floor.now = now;
        ended += world.end_jobs();
        let newcomers = world.admit_jobs();
        world.cycle(Some(newcomers).filter(|newcomers| with_estimates && !newcomers.is_empty()));
        events = events.wrapping_add(1);
        if events % REPORT_EVERY == 0 && !goes_on(std::mem::take(&mut ended)) {
            return None;
        }
    }
    goes_on(ended);
    Some(world.schedule)
}

struct World<'a> {
    workload: &'a Workload,
    waiting: Waiting<'a>,
    planner: Planner,
    timeline: Timeline,
    floor: Floor<'a>,
    /// True ends, which only this loop knows. Those of preempted runs stay until they come up.
    ends: BinaryHeap<Reverse<(Time, u32)>>,
    arrived: usize,
    requeued: VecDeque<(Time, u32)>,
    wake: Time,
    schedule: Schedule,
}

/// The running jobs, and the planner's [`Host`].
struct Floor<'a> {
    workload: &'a Workload,
    now: Time,
    running: FxHashMap<u32, Running>,
    /// Decided in this cycle.
    started: Vec<u32>,
    victims: Vec<JobId>,
}

impl Host for Floor<'_> {
    fn start(&mut self, Start { job, parts, .. }: Start) -> Outcome {
        let is_preemptible = self.workload.jobs[job.tag as usize].is_preemptible;
        let running = Running {
            id: job.id,
            allocation: parts[0].allocation.clone(),
            start: self.now,
            end: self.now + parts[0].limit,
            tenant: job.tenant,
            preemptible: is_preemptible.then_some(model::Preemptible { class: PREEMPTIBLE, priority: 0.0 }),
        };
        self.running.insert(job.tag, running.clone());
        self.started.push(job.tag);
        Outcome::Started([running].into())
    }

    fn preempt(&mut self, preemption: Preemption) -> Outcome {
        self.victims.extend(preemption.due);
        Outcome::Preempting
    }
}

impl<'a> World<'a> {
    fn new(workload: &'a Workload, settings: &Settings) -> Self {
        let policy = Policy { counts_bypass: settings.weighs(Factor::Bypass), ..Policy::new(settings) };
        let runs = workload.jobs.iter().map(|job| job.run_from(NEVER)).collect();
        Self {
            workload,
            waiting: Waiting::new(workload, settings),
            planner: Planner::new(policy),
            timeline: Timeline::new(&workload.machine.cluster),
            floor: Floor {
                workload,
                now: 0,
                running: FxHashMap::default(),
                started: Vec::new(),
                victims: Vec::new(),
            },
            ends: BinaryHeap::new(),
            arrived: 0,
            requeued: VecDeque::new(),
            wake: NEVER,
            schedule: Schedule { runs, preemptions: 0, lost_cpu_seconds: 0.0, estimates: Vec::new() },
        }
    }

    fn next_event(&self) -> Option<Time> {
        let arrival = self.workload.jobs.get(self.arrived).map(|job| job.logged.eligible);
        let end = self.ends.peek().map(|&Reverse((end, _))| end);
        let back = self.requeued.front().map(|&(time, _)| time);
        [arrival, end, back, Some(self.wake).filter(|&wake| wake < NEVER)].into_iter().flatten().min()
    }

    fn charge_usage(&mut self, until: Time) {
        if self.waiting.uses_shares {
            for &index in self.floor.running.keys() {
                let job = &self.workload.jobs[index as usize].logged;
                let rate = job.billing.unwrap_or(job.cpus.into()) as f64;
                let credentials = self.waiting.credentials(index);
                self.waiting.ranker.ledger.charge(credentials, rate, self.floor.now, until);
            }
        }
    }

    fn end_jobs(&mut self) -> u64 {
        let mut ended = 0;
        while let Some(&Reverse((end, index))) = self.ends.peek().filter(|next| next.0.0 <= self.floor.now) {
            self.ends.pop();
            if self.schedule.runs[index as usize].end == end && self.release(index).is_some() {
                ended += 1;
                if self.waiting.ranker.settings().runtime_estimate == RuntimeEstimate::History {
                    let job = &self.workload.jobs[index as usize];
                    let user = self.waiting.credentials(index).of(Kind::User);
                    self.waiting.ranker.history.learn(user, job.limit, job.logged.runtime);
                }
            }
        }
        ended
    }

    fn release(&mut self, index: u32) -> Option<Running> {
        self.floor.running.remove(&index).inspect(|running| self.timeline.release(running))
    }

    /// Returns the jobs that arrive for the first time.
    fn admit_jobs(&mut self) -> Range<u32> {
        let (now, first) = (self.floor.now, self.arrived as u32);
        while let Some(&(_, index)) = self.requeued.front().filter(|&&(time, _)| time <= now) {
            self.requeued.pop_front();
            self.waiting.add(index, now);
        }
        while self.workload.jobs.get(self.arrived).is_some_and(|job| job.logged.eligible <= now) {
            self.waiting.add(self.arrived as u32, now);
            self.arrived += 1;
        }
        first..self.arrived as u32
    }

    fn cycle(&mut self, to_estimate: Option<Range<u32>>) {
        let (now, cluster) = (self.floor.now, &self.workload.machine.cluster);
        self.wake = NEVER;
        let Some(fewest_cpus) = self.waiting.fewest_cpus() else { return };
        let leaves_a_mark =
            self.planner.policy.sticky || !cluster.classes.is_empty() || to_estimate.is_some();
        if i64::from(fewest_cpus) > self.timeline.space().free_cpus() && !leaves_a_mark {
            return;
        }
        self.waiting.rerank(now);
        let scene = Scene {
            now,
            cluster,
            shapes: &self.workload.shapes,
            timeline: &mut self.timeline,
            queue: &mut self.waiting.queue,
        };
        let plan = self.planner.cycle(scene, &mut self.floor);
        self.wake = plan.wake.max(now + 1);
        if let Some(newcomers) = to_estimate.filter(|_| !self.waiting.queue.is_empty()) {
            let partitions: Vec<_> =
                self.workload.machine.partitions.iter().map(|one| one.nodes.clone()).collect();
            let mut forecast = Forecast::new(cluster, &partitions, now);
            self.floor.running.values().for_each(|job| forecast.occupy(&job.allocation, ALWAYS, job.end));
            for (JobId(index), job) in
                forecast.waiting(cluster, &self.workload.shapes, &self.waiting.queue, plan)
            {
                let start = forecast.place(&job).filter(|_| newcomers.contains(&index));
                self.schedule.estimates.extend(start.map(|start| (index, start)));
            }
        }
        plan.bypassed.iter().for_each(|&index| self.waiting.note_bypass(index));

        for index in self.floor.started.drain(..) {
            let run = self.workload.jobs[index as usize].run_from(now);
            self.schedule.runs[index as usize] = run;
            self.ends.push(Reverse((run.end, index)));
            self.waiting.note_start(index);
        }
        while let Some(JobId(index)) = self.floor.victims.pop() {
            if let Some(running) = self.release(index) {
                self.schedule.preemptions += 1;
                self.schedule.lost_cpu_seconds +=
                    Run { end: now, ..self.workload.jobs[index as usize].run_from(running.start) }
                        .cpu_seconds();
                self.requeued.push_back((now + REQUEUE_DELAY, index));
                self.wake = now;
            }
        }
    }
}

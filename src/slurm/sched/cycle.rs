//! One cycle: snapshot, plan, commit, publish.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;

use super::awaited::Awaited;
use super::commit::{Committer, Desk};
use super::estimates::Estimates;
use super::load::Load;
use super::publish::{Board, Outcome};
use super::site::Site;
use super::survey::{Context, Survey};
use super::suspects::Suspects;
use super::{quota, sdiag};
use crate::model::{JobId, Seconds, Time};
use crate::plan::{Plan, Planner, Policy, Queue, Scene};
use crate::settings::StockOptions;
use crate::slurm::books::books;
use crate::slurm::ffi::{Reach, globals};
use crate::slurm::lease::Lease;
use crate::slurm::worker::{JOB_IN_HAND, Suspect};
use crate::slurm::{faults, flagged};

/// What is carried from one cycle to the next.
pub struct Scheduler {
    pub interval: Seconds,
    pub stock: StockOptions,
    site: Site,
    survey: Survey,
    load: Load,
    queue: Queue,
    planner: Planner,
    plan: Plan,
    board: Board,
    awaited: Awaited,
    planned_at: Time,
    split_at: Time,
    was_broken_off: bool,
}

pub struct Report {
    pub held_locks_for: Duration,
    pub started_any: bool,
    pub is_whole: bool,
    pub wake_at: Time,
}

impl Scheduler {
    pub fn new() -> Self {
        let survey = Survey::new();
        let books = books();
        let (stock, unlimited) =
            (books.stock.clone(), |limit: u32| if limit == 0 { u32::MAX } else { limit });
        let mut planner = Planner::new(Policy {
            array_depth: stock.max_array_reservations,
            max_backfill_starts: unlimited(stock.max_backfill_starts),
            limits_block: stock.limits_block,
            ..Policy::new(&books.written)
        });
        planner.set_holders(&books.holders().iter().map(|&id| JobId(id)).collect::<Vec<_>>());
        let mut load = Load::default();
        load.soft_limits = stock.soft_time_min;
        Self {
            interval: books.written.interval,
            stock,
            site: Site::default(),
            survey,
            load,
            queue: Queue::default(),
            planner,
            plan: Plan::default(),
            board: Board::default(),
            awaited: Awaited::default(),
            planned_at: 0,
            split_at: 0,
            was_broken_off: false,
        }
    }

    pub fn cycle(&mut self, suspects: &Suspects) -> Report {
        let mut lease = Lease::default();
        self.plan.started = 0;
        let wake_at = self.run(&mut lease, suspects);
        lease.release();
        if self.plan.started > 0 {
            globals::request_save();
        }
        Report {
            held_locks_for: lease.total,
            started_any: self.plan.started > 0,
            is_whole: wake_at.is_some(),
            wake_at: wake_at.unwrap_or(globals::now() + 1),
        }
    }

    /// Returns when the next cycle is needed, or None if this one could not run.
    fn run(&mut self, lease: &mut Lease, suspects: &Suspects) -> Option<Time> {
        faults::at("cycle", None);
        lease.hold()?;
        let began = Instant::now();
        let (rules_changed_at, old_load) = (globals::rules_changed_at(), self.load.signature);
        let now = self.snapshot(lease, suspects)?;
        lease.release();
        faults::at("snapshot", None);

        let Self { site, survey, load, queue, .. } = self;
        let mut timeline = load.timeline(site, now);
        queue.clear();
        for (job, rank) in survey.entries.drain(..) {
            queue.push(job, rank, &site.cluster, &survey.catalogue.shapes);
        }
        quota::apply(&self.stock, &survey.tickets, queue);
        let jobs = queue.len();
        let has_changed = std::mem::take(&mut survey.has_changed) || load.signature != old_load;
        let nodes_signature = FxBuildHasher.hash_one((site.signature, &load.available));

        let desk = Desk {
            now,
            site,
            tickets: &survey.tickets,
            load,
            classes: &mut survey.catalogue.classes,
            awaited: &mut self.awaited,
            findings: Default::default(),
            rules_changed_at,
            checked_hold: 0,
            minds_new_nodes: !self.was_broken_off,
            probes: Default::default(),
        };
        let mut committer = Committer { lease, desk };
        let scene = Scene {
            now,
            cluster: &site.cluster,
            shapes: &survey.catalogue.shapes,
            timeline: &mut timeline,
            queue,
        };
        self.plan.clone_from(self.planner.cycle(scene, &mut committer));
        let findings = committer.desk.findings;
        JOB_IN_HAND.set(None);
        findings.outdated.iter().for_each(|&id| survey.forget(id));
        (self.planned_at, self.was_broken_off) = (now, self.plan.is_broken_off);

        let mut again = !findings.outdated.is_empty();
        if !self.was_broken_off {
            let outcome = Outcome {
                site,
                plan: &self.plan,
                timeline: &timeline,
                nodes_signature,
                main_scheduler: self.stock.main_scheduler,
            };
            again |= self.board.publish(lease, &outcome, survey)?;
            books().set_holders(self.planner.holders().iter().map(|id| id.0).collect());
        }
        let held = lease.hold()?;
        if !globals::conf().bb_type().is_empty() {
            held.stage_in_burst_buffers();
        }
        if jobs > 0 && (has_changed || self.plan.started > 0) {
            sdiag::count_cycle(held, &self.plan, jobs, began.elapsed(), self.was_broken_off);
            let took = began.elapsed().as_micros();
            lease.release();
            let (started, reserved, longest) =
                (self.plan.started, self.plan.reservations.len(), lease.longest.as_micros());
            flagged!(
                DEBUG_FLAG_BACKFILL,
                Debug,
                "cycle: jobs={jobs} started={started} reserved={reserved} usec={took} longest_lock_usec={longest}"
            );
        }

        let soon = (again || findings.wants_retry).then_some(now + 1);
        let advances = site.advances.values().filter_map(|advance| advance.next_change(now));
        [self.plan.wake, survey.wake, self.load.wake].into_iter().chain(soon).chain(advances).min()
    }

    /// Returns the time that the snapshot stands for.
    fn snapshot(&mut self, lease: &mut Lease, suspects: &Suspects) -> Option<Time> {
        let (held, now) = (lease.hold()?, globals::now());
        if held.awaits_completing_jobs() {
            return None;
        }
        held.begin_cycle();
        if self.survey.wants_split && std::mem::replace(&mut self.split_at, now) != now {
            held.split_arrays();
        }
        let signature = Site::signature(held, now);
        if signature != self.site.signature || self.survey.is_cluttered() {
            (self.site, self.survey, self.load) =
                (Site::read(held, signature), Survey::new(), self.load.afresh());
        }

        books().ranked_at = now;
        self.awaited.drop_finished(held, now);
        let context = Context {
            site: &self.site,
            stock: &self.stock,
            now,
            heads: &self.board.heads,
            awaited: &self.awaited,
        };
        self.survey.begin(self.interval);
        self.load.begin();
        lease.walk(Reach::Everything, |held, jobs| {
            let jobs = jobs.take_while(|_| !globals::is_shutting_down());
            for job in jobs.filter(|&job| !suspects.is_set_aside(Suspect::of(job))) {
                JOB_IN_HAND.set(Some(Suspect::of(job)));
                self.survey.visit(held, job, &context);
                self.load.visit(held, &self.site, &mut self.survey.catalogue.classes, job, now);
            }
            JOB_IN_HAND.set(None);
        })?;

        let (held, now) = (lease.hold()?, globals::now());
        faults::at("load", None);
        self.load.finish(held, &mut self.site, now);
        self.site.cluster.classes = self.survey.catalogue.classes.table(held);
        lease.release();
        self.survey.finish(&self.stock);
        self.site.cluster.tenancy |= self.survey.has_choosy_tenant;
        Some(now)
    }

    pub fn order_estimates(&self, estimates: &mut Estimates) {
        estimates.order(
            &self.site,
            &self.load,
            &self.survey.catalogue.shapes,
            &self.queue,
            &self.plan,
            self.planned_at,
        );
    }
}

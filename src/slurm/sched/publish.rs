//! Shows the plan through Slurm: start times, planned nodes and pending reasons.

use rustc_hash::{FxHashMap, FxHashSet};

use super::site::Site;
use super::survey::Survey;
use super::ticket::Ticket;
use crate::model::{NodeSet, Time};
use crate::plan::{Plan, Timeline};
use crate::slurm::books::books;
use crate::slurm::ffi::{Held, Job, globals, sys};
use crate::slurm::lease::Lease;
use crate::slurm::{faults, flagged};

/// Each costs a trial selection under the locks. The rest wait for the next cycle.
const DIAGNOSES_PER_CYCLE: usize = 32;

/// What is on show now.
#[derive(Default)]
pub struct Board {
    reservations: FxHashMap<u32, (Time, NodeSet)>,
    pub heads: FxHashSet<u32>,
    /// By job: its fingerprint and the state of the nodes when Slurm last said why it cannot run.
    diagnosed: FxHashMap<u32, u64>,
}

pub struct Outcome<'a> {
    pub site: &'a Site,
    pub plan: &'a Plan,
    pub timeline: &'a Timeline,
    /// Changes when nodes go down or come back.
    pub nodes_signature: u64,
    pub main_scheduler: bool,
}

impl Board {
    /// Returns whether another cycle should follow.
    pub fn publish(&mut self, lease: &mut Lease, outcome: &Outcome, survey: &mut Survey) -> Option<bool> {
        faults::at("publish", None);
        guard_licences(lease.hold()?, outcome);
        self.show_reservations(lease, outcome, &survey.tickets)?;
        let again = self.show_reasons(lease, outcome, survey)?;
        self.show_planned_nodes(lease.hold()?, outcome);

        let mut books = books();
        let mut counted = FxHashSet::default();
        for ticket in outcome.plan.bypassed.iter().map(|&tag| &survey.tickets[tag as usize]) {
            if let Some(since) = ticket.eligible_since.filter(|_| counted.insert(ticket.id)) {
                books.count_bypass(ticket.id, since);
            }
        }
        books.awaited_licences.clear();
        for reservation in &outcome.plan.reservations {
            for (name, ()) in reservation
                .span
                .allocation
                .licences
                .iter()
                .filter_map(|(id, _)| outcome.site.licences.get_index(id.index()))
            {
                let highest = books.awaited_licences.entry(name.clone()).or_default();
                *highest = survey.tickets[reservation.tag as usize].priority.max(*highest);
            }
        }
        Some(again)
    }

    fn show_reservations(&mut self, lease: &mut Lease, outcome: &Outcome, tickets: &[Ticket]) -> Option<()> {
        let mut current = FxHashMap::<u32, (Time, NodeSet)>::default();
        // An array, or a job in several partitions, shows its earliest.
        for reservation in &outcome.plan.reservations {
            let (id, span) = (tickets[reservation.tag as usize + reservation.part].id, &reservation.span);
            if current.get(&id).is_none_or(|(start, _)| span.start < *start) {
                current
                    .insert(id, (span.start, span.allocation.node_ids().map(|node| node.index()).collect()));
            }
        }
        let dropped = self.reservations.keys().filter(|id| !current.contains_key(id)).map(|&id| (id, ()));
        lease.each_pending(dropped, |held, job, ()| {
            job.set_start_time(0);
            job.set_sched_nodes(held, None);
            held.touch_jobs();
        })?;
        lease.each_pending(current.iter().map(|(&id, shown)| (id, shown)), |held, job, (start, nodes)| {
            let has_moved = job.sched_nodes().is_empty()
                || self.reservations.get(&job.job_id()).is_none_or(|(_, old)| old != nodes);
            if has_moved {
                job.set_sched_nodes(held, Some(nodes));
            }
            if has_moved || job.start_time() != *start {
                job.set_start_time(*start);
                held.touch_jobs();
                flagged!(
                    DEBUG_FLAG_BACKFILL,
                    Trace,
                    "reserved JobId={} at {start} on {}",
                    job.job_id(),
                    job.sched_nodes().to_str()
                );
            }
        })?;
        self.reservations = current;
        Some(())
    }

    fn show_reasons(&mut self, lease: &mut Lease, outcome: &Outcome, survey: &mut Survey) -> Option<bool> {
        let ticket = |&tag: &u32| survey.tickets[tag as usize];
        let heads: Vec<_> = outcome.plan.heads.iter().map(ticket).collect();
        let head_ids: FxHashSet<_> = heads.iter().map(|head| head.id).collect();
        // A job that fits nowhere does not wait for others either.
        let short_of_room: FxHashSet<_> = outcome
            .plan
            .unplaceable
            .iter()
            .map(|tag| ticket(tag).id)
            .chain(head_ids.iter().copied())
            .collect();
        lease.each_pending(self.heads.difference(&short_of_room).map(|&id| (id, ())), |held, job, ()| {
            if job.state_reason() == sys::WAIT_RESOURCES && !outcome.main_scheduler {
                job.set_reason(held, sys::WAIT_PRIORITY);
            }
        })?;

        // Only Slurm can word why a job fits nowhere, or that an advance reservation is in its way.
        let placed = |id| self.reservations.contains_key(&id) || head_ids.contains(&id);
        let unplaceable = outcome
            .plan
            .unplaceable
            .iter()
            .map(ticket)
            .filter(|ticket| !placed(ticket.id))
            .map(|ticket| (ticket, true));
        let puzzling = heads.iter().filter(|_| !outcome.site.advances.is_empty()).map(|&head| (head, false));
        let cases: FxHashMap<_, _> = unplaceable.chain(puzzling).map(|case| (case.0.id, case)).collect();
        let version = |&(ticket, is_unplaceable): &(Ticket, bool)| {
            ticket.fingerprint ^ outcome.nodes_signature ^ u64::from(is_unplaceable)
        };
        self.diagnosed.retain(|id, known| cases.get(id).is_some_and(|case| version(case) == *known));
        let open: Vec<_> = cases.values().filter(|case| !self.diagnosed.contains_key(&case.0.id)).collect();
        let mut again = open.len() > DIAGNOSES_PER_CYCLE;
        lease.each_pending(
            open.into_iter().take(DIAGNOSES_PER_CYCLE).map(|case| (case.0.id, case)),
            |held, job, case| {
                self.diagnosed.insert(case.0.id, version(case));
                if diagnose(held, outcome, job, &case.0) && case.1 && survey.distrusted.insert(case.0.id) {
                    survey.forget(case.0.id);
                    again = true;
                }
            },
        )?;

        lease.each_pending(short_of_room.iter().map(|&id| (id, ())), |held, job, ()| {
            let is_vague = [sys::WAIT_NO_REASON, sys::WAIT_PRIORITY].contains(&job.state_reason());
            let is_outdated = job.state_reason() == sys::WAIT_NODE_NOT_AVAIL
                && head_ids.contains(&job.job_id())
                && !self.diagnosed.contains_key(&job.job_id());
            if is_vague || is_outdated {
                job.set_reason(held, sys::WAIT_RESOURCES);
            }
        })?;
        self.heads = short_of_room;
        Some(again)
    }

    /// As in Slurm, a node shows as planned only while part of it is idle.
    fn show_planned_nodes(&self, held: &Held, outcome: &Outcome) {
        let mut planned = NodeSet::with_capacity(outcome.site.cluster.nodes.len());
        let reserved =
            outcome.plan.reservations.iter().flat_map(|reservation| reservation.span.allocation.node_ids());
        planned.extend(reserved.map(|node| node.index()));
        planned &= outcome.timeline.space().open();
        for (index, node) in (0..held.node_count()).filter_map(|index| Some((index, held.node(index)?))) {
            if (node.node_state() & sys::NODE_STATE_PLANNED != 0) != planned.contains(index) {
                node.set_node_state(node.node_state() ^ sys::NODE_STATE_PLANNED);
                held.touch_nodes();
            }
        }
    }
}

/// Slurm's main scheduler keeps a blocked job's nodes from lower jobs, but its licences only when it
/// gets as far as finding those short. So it makes no pass while licences are reserved.
fn guard_licences(_: &Held, outcome: &Outcome) {
    let mut allocations = outcome.plan.reservations.iter().map(|reservation| &reservation.span.allocation);
    let pause = outcome.main_scheduler && allocations.any(|allocation| !allocation.licences.is_empty());
    if globals::pause_main_scheduler(pause) {
        let state = if pause { "paused while licences are reserved" } else { "resumed" };
        flagged!(DEBUG_FLAG_BACKFILL, Debug, "the main scheduler is {state}");
    }
}

/// Has Slurm set the job's reason, and returns whether it thinks that the job could run some day.
fn diagnose(held: &Held, outcome: &Outcome, job: Job, ticket: &Ticket) -> bool {
    let Some(chosen) = ticket.route.follow(held, outcome.site, job) else { return false };
    let has_other_ways = job.part_ptr_list().exists() || chosen.choice.prefers || job.resv_ptr().is_some();
    let fault = chosen.select_nodes(true, false);
    drop(chosen);
    let could_run = [sys::SLURM_SUCCESS, sys::ESLURM_NODES_BUSY].contains(&fault);
    if fault == sys::SLURM_SUCCESS && job.state_reason() == sys::WAIT_NODE_NOT_AVAIL {
        job.set_reason(held, sys::WAIT_RESOURCES);
    }
    // With the main scheduler off, it falls to us to hold a job that can never run.
    let never =
        fault == sys::ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE && job.state_reason() != sys::FAIL_CONSTRAINTS;
    if never && !has_other_ways && !outcome.main_scheduler {
        log::info!("holding JobId={}, which no nodes can run", job.job_id());
        job.set_reason(held, sys::FAIL_BAD_CONSTRAINTS);
        job.set_priority(0);
    }
    held.touch_jobs();
    could_run
}

//! Carries out the planner's decisions. Each job is found again by id and rechecked, and Slurm's
//! `select_nodes`, steered to the planned nodes, has the last word.

use log::info;
use smallvec::SmallVec;

use super::awaited::Awaited;
use super::eligible::{fingerprint, is_free_to_run, may_run_as_chosen};
use super::limits::limits_allow_together;
use super::load::Load;
use super::site::Site;
use super::ticket::Ticket;
use super::{probe, sdiag};
use crate::model::{Job, NodeSet, Seconds, Time};
use crate::plan::{Host, Outcome, Placement, Preemption, Probe, Start};
use crate::slurm::ffi::{Chosen, Held, globals, set_of, sys};
use crate::slurm::lease::Lease;
use crate::slurm::worker::{JOB_IN_HAND, Suspect};
use crate::slurm::{faults, flagged};

/// What a commit leaves for the rest of the cycle.
#[derive(Default)]
pub struct Findings {
    /// Jobs that had changed, whose descriptions are no good.
    pub outdated: Vec<u32>,
    /// Something that Slurm does not announce is in progress, so look again soon.
    pub wants_retry: bool,
}

pub struct Committer<'a> {
    pub lease: &'a mut Lease,
    pub desk: Desk<'a>,
}

/// Everything but the locks, so that it can be borrowed beside them.
pub struct Desk<'a> {
    pub now: Time,
    pub site: &'a Site,
    pub tickets: &'a [Ticket],
    pub load: &'a mut Load,
    pub classes: &'a mut super::classes::Classes,
    pub awaited: &'a mut Awaited,
    pub findings: Findings,
    /// When the rules last changed before the snapshot, and which hold of the locks was last checked.
    pub rules_changed_at: Time,
    pub checked_hold: u32,
    /// False after a broken-off cycle, so that a stream of returning nodes cannot stop all scheduling.
    pub minds_new_nodes: bool,
    pub probes: probe::Budget,
}

impl Committer<'_> {
    fn with_locks<T>(&mut self, job: &Job, act: impl FnOnce(&Held, &mut Desk) -> T) -> Option<T> {
        JOB_IN_HAND.set(Some(Suspect::Waiting(job.id.0)));
        self.lease.hold()?;
        let is_new_hold =
            std::mem::replace(&mut self.desk.checked_hold, self.lease.holds) != self.lease.holds;
        let held = self.lease.held()?;
        if is_new_hold && self.desk.is_stale(held) {
            self.desk.checked_hold = 0;
            return None;
        }
        Some(act(held, &mut self.desk))
    }
}

impl Host for Committer<'_> {
    fn admits(&mut self, job: &Job) -> bool {
        JOB_IN_HAND.set(Some(Suspect::Waiting(job.id.0)));
        faults::at("plan", Some(job.id.0));
        let allow_all = |held: &Held, desk: &mut Desk| {
            desk.components(held, job).is_ok_and(|parts| limits_allow_together(held, &parts))
        };
        // If the locks are not to be had, the start that follows ends the cycle.
        !globals::enforces(sys::ACCOUNTING_ENFORCE_LIMITS) || self.with_locks(job, allow_all).unwrap_or(true)
    }

    fn start(&mut self, start: Start) -> Outcome {
        self.with_locks(start.job, |held, desk| desk.start(held, start)).unwrap_or(Outcome::Stale)
    }

    fn preempt(&mut self, preemption: Preemption) -> Outcome {
        self.with_locks(preemption.job, |held, desk| desk.preempt(held, preemption)).unwrap_or(Outcome::Stale)
    }

    fn probe(&mut self, job: &Job, within: &NodeSet, from: Time) -> Probe {
        let ask = |held: &Held, desk: &mut Desk| match desk.components(held, job).as_deref() {
            Ok([job]) => desk
                .probes
                .spend(|| probe::ask(held, job, within, Some(from).filter(|&from| from > desk.now + 1))),
            _ => Probe::Never,
        };
        let answer = self.with_locks(job, ask).unwrap_or(Probe::Unknown);
        self.pause();
        answer
    }

    fn pause(&mut self) {
        self.lease.release();
    }
}

pub(super) enum Refusal {
    NoRoom,
    Declined,
    Stale,
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoRoom => Outcome::NoRoom,
            Refusal::Declined => Outcome::Declined,
            Refusal::Stale => Outcome::Stale,
        }
    }
}

type Components<'l> = SmallVec<[Chosen<'l>; 1]>;

impl Desk<'_> {
    /// Nodes that have come back belong first to the highest-ranked jobs, so they call for a new plan.
    fn is_stale(&self, held: &Held) -> bool {
        let count = self.site.cluster.nodes.len();
        let has_new_nodes =
            self.minds_new_nodes && !set_of(held.available_nodes(), count).is_subset(&self.load.available);
        has_new_nodes || held.node_count() != count || globals::rules_changed_at() != self.rules_changed_at
    }

    /// The job and its partners, each pointed at its planned way, if all may still run so.
    pub(super) fn components<'l>(&mut self, held: &'l Held, job: &Job) -> Result<Components<'l>, Refusal> {
        let tickets = &self.tickets[job.tag as usize..][..=job.partners.len()];
        let find = |ticket: &Ticket| {
            let record = held.job(ticket.id).ok_or(Refusal::Declined)?;
            if record.is_allocated() && !self.load.knows(ticket.id) {
                // Another scheduler has started it, on nodes that we take to be free.
                return Err(Refusal::Stale);
            }
            let details = record
                .details()
                .filter(|&details| is_free_to_run(held, record, details))
                .ok_or(Refusal::Declined)?;
            let chosen = (fingerprint(record, details) == ticket.fingerprint)
                .then(|| ticket.route.follow(held, self.site, record));
            chosen.flatten().filter(|job| may_run_as_chosen(held, job) && job.has_front_end()).ok_or_else(
                || {
                    self.findings.outdated.push(ticket.id);
                    Refusal::Declined
                },
            )
        };
        tickets.iter().map(find).collect()
    }

    pub(super) fn start(&mut self, held: &Held, Start { job, parts, backfill }: Start) -> Outcome {
        let mut components = match self.components(held, job) {
            Ok(components) => components,
            Err(refusal) => return refusal.into(),
        };
        let nodes =
            |placement: &Placement| placement.leeway.clone().unwrap_or_else(|| self.nodes_of(placement));
        let masks: SmallVec<[NodeSet; 1]> = parts.iter().map(nodes).collect();
        // Undoing an allocation delays a job by minutes, so make sure of all components first.
        let fits_now = |(component, mask)| matches!(probe::ask(held, component, mask, None), Probe::At(time, _) if time <= globals::now());
        if components.len() > 1 && !components.iter().zip(&masks).all(fits_now) {
            return Outcome::NoRoom;
        }

        // A panic between the first allocation and the last launch would strand the job, so whatever
        // can be done before or after is.
        for (index, component) in components.iter_mut().enumerate() {
            component.confine(&masks[index]);
            component.set_priority(self.tickets[job.tag as usize + index].priority);
            faults::at("commit", Some(component.job_id()));
        }
        // Slurm 25.05 unloads its accounting, which a start calls, without waiting for the locks.
        if globals::is_shutting_down() {
            return Outcome::Stale;
        }
        for (index, component) in components.iter().enumerate() {
            let ticket = self.tickets[job.tag as usize + index];
            if let Err(refusal) = self.allocate(held, component, ticket, parts[index].limit, backfill) {
                components[..index].iter().for_each(|allocated| allocated.take_back(held));
                return refusal.into();
            }
        }
        let records: SmallVec<[_; 1]> = components.into_iter().map(|component| *component).collect();
        records.iter().for_each(|record| record.launch());
        self.awaited.note_start(job.id.0);
        held.touch_jobs();
        let note = |record: crate::slurm::ffi::Job| {
            let partition = record.part_ptr().map(|partition| partition.name()).unwrap_or_default();
            let how = if backfill { " (backfill)" } else { "" };
            info!(
                "started JobId={} in {} on {}{how}",
                record.job_id(),
                partition.to_str(),
                record.nodes().to_str()
            );
            faults::at("launched", Some(record.job_id()));
            sdiag::count_start(held, record, backfill);
            self.load.track(held, self.site, self.classes, record, self.now).clone()
        };
        Outcome::Started(records.into_iter().map(note).collect())
    }

    pub(super) fn nodes_of(&self, placement: &Placement) -> NodeSet {
        let mut nodes = NodeSet::with_capacity(self.site.cluster.nodes.len());
        nodes.extend(placement.allocation.node_ids().map(|node| node.index()));
        nodes
    }

    fn allocate(
        &mut self,
        held: &Held,
        job: &Chosen,
        ticket: Ticket,
        limit: Seconds,
        backfill: bool,
    ) -> Result<(), Refusal> {
        if !job.lock_in_federation() {
            job.set_reason(held, sys::WAIT_FED_JOB_LOCK);
            self.findings.wants_retry = true;
            return Err(Refusal::Declined);
        }
        let (id, reason) = (job.job_id(), job.state_reason());
        let is_elastic = job.time_min() > 0 && !self.load.soft_limits;
        // A soft minimum is only what the plan expects, and must not become the job's limit.
        let limit = if job.time_min() > 0 && self.load.soft_limits { Seconds::MAX } else { limit };
        // Time has passed since the plan.
        let limit = if job.deadline() == 0 { limit } else { limit.min(job.deadline() - globals::now()) };
        if (is_elastic || job.deadline() != 0)
            && limit < crate::slurm::priority::time_limit(**job, job.choice.partition)
        {
            job.set_time_limit((limit / 60).max(1) as u32);
        }
        job.set_bit_flags(job.bit_flags() | sys::BACKFILL_SCHED);
        job.set_last_sched_eval(self.now);
        let mut fault = job.select_nodes(false, backfill);
        if fault == sys::ESLURM_ACCOUNTING_POLICY && is_elastic && job.time_limit() > job.time_min() {
            job.set_time_limit(job.time_min());
            fault = job.select_nodes(false, backfill);
        }
        job.settle_in_federation(fault == sys::SLURM_SUCCESS);
        if fault == sys::SLURM_SUCCESS {
            return Ok(());
        }

        flagged!(
            DEBUG_FLAG_BACKFILL,
            Trace,
            "Slurm refused to start JobId={id}: {}",
            globals::describe(fault)
        );
        if job.preempt_in_progress() {
            // Slurm has preempted for the job on its own account.
            job.set_preempt_in_progress(false);
            self.awaited.add(id, ticket.route, self.now, Vec::new());
        }
        match fault {
            sys::ESLURM_NODES_BUSY
            | sys::ESLURM_NODE_NOT_AVAIL
            | sys::ESLURM_RESERVATION_BUSY
            | sys::ESLURM_LICENSES_UNAVAILABLE
            | sys::ESLURM_REQUESTED_TOPO_CONFIG_UNAVAILABLE
            | sys::ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE => {
                // Slurm's reason speaks only of the few nodes that we offered.
                job.set_reason(held, if reason == sys::WAIT_RESOURCES { reason } else { sys::WAIT_PRIORITY });
                return Err(Refusal::NoRoom);
            }
            sys::ESLURM_PORTS_BUSY => job.set_reason(held, sys::WAIT_MPI_PORTS_BUSY),
            sys::ESLURM_BURST_BUFFER_WAIT => {
                // Slurm stages in only for jobs with an expected start.
                job.set_start_time(if job.stage_in_state() < 0 {
                    job.stage_in_estimate()
                } else {
                    self.now + 1
                });
                self.findings.wants_retry = true;
            }
            _ => {}
        }
        Err(Refusal::Declined)
    }
}

//! Tells a job's victims to go, once Slurm agrees that they may be preempted and that it would help.

use log::info;

use super::commit::Desk;
use super::probe;
use crate::model::JobId;
use crate::plan::{Outcome, Preemption, Start};
use crate::slurm::faults;
use crate::slurm::ffi::{Held, sys};

impl Desk<'_> {
    pub(super) fn preempt(
        &mut self,
        held: &Held,
        Preemption { job, placement, start, victims, due }: Preemption,
    ) -> Outcome {
        // A heterogeneous job is preempted whole, through its leader.
        let leaders = |ids: &[JobId]| {
            let records = ids.iter().filter_map(|id| held.job(id.0)).filter(|victim| victim.is_allocated());
            let mut leaders: Vec<_> = records
                .filter_map(|victim| {
                    if victim.het_job_id() == 0 { Some(victim) } else { held.job(victim.het_job_id()) }
                })
                .collect();
            leaders.sort_by_key(|leader| leader.job_id());
            leaders.dedup();
            leaders
        };
        let (all, due) = (leaders(victims), leaders(due));
        if all.iter().all(|victim| victim.preempt_mode() == sys::PREEMPT_MODE_SUSPEND) {
            // Gang scheduling suspends the victims once the job is allocated on top of them.
            return self.start(held, Start { job, parts: std::slice::from_ref(placement), backfill: false });
        }
        let components = match self.components(held, job) {
            Ok(components) => components,
            Err(refusal) => return refusal.into(),
        };
        let preemptor = &components[0];
        let counts = (placement.allocation.cpus() as u32, placement.allocation.nodes.len() as u32);
        if !preemptor.limits_allow(held, counts.0, counts.1) || preemptor.stage_in_state() != 1 {
            return Outcome::Declined;
        }
        let permitted = preemptor.preemptable_jobs();
        let would_start = probe::would_start(held, preemptor, &self.nodes_of(placement), &all, start);
        if !would_start || !due.iter().all(|victim| permitted.contains(&victim.job_id())) {
            return Outcome::NoRoom;
        }
        faults::at("preempt", Some(job.id.0));
        let mut told = Vec::new();
        for victim in due.into_iter().filter(|victim| victim.preempt_mode() != sys::PREEMPT_MODE_SUSPEND) {
            told.push(victim.job_id());
            info!("preempting JobId={} for JobId={}", victim.job_id(), job.id.0);
            victim.preempt(Some(**preemptor));
        }
        // Keeps Slurm's main scheduler from choosing further victims meanwhile.
        preemptor.details.set_preempt_start_time(start);
        // With victims still to tell or to suspend, the job must be planned as a preemptor again.
        if told.len() == all.len() {
            self.awaited.add(job.id.0, self.tickets[job.tag as usize].route, start, told);
        }
        self.findings.wants_retry = true;
        Outcome::Preempting
    }
}

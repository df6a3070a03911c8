//! Keeps the figures that sdiag shows for backfill.

use std::time::Duration;

use crate::plan::Plan;
use crate::slurm::ffi::{Held, Job, globals, sys};

pub fn count_start(held: &Held, job: Job, backfill: bool) {
    let (figures, count) = (held.statistics(), u32::from(backfill));
    figures.set_backfilled_jobs(figures.backfilled_jobs().wrapping_add(count));
    figures.set_last_backfilled_jobs(figures.last_backfilled_jobs().wrapping_add(count));
    figures
        .set_backfilled_het_jobs(figures.backfilled_het_jobs().wrapping_add((job.het_job_id() != 0).into()));
}

pub fn count_cycle(held: &Held, plan: &Plan, jobs: usize, took: Duration, broken_off: bool) {
    let figures = held.statistics();
    let (micros, jobs, tested, slots) =
        (took.as_micros() as u32, jobs as u32, plan.tested as u32, plan.reservations.len() as u32);
    figures.set_bf_cycle_counter(figures.bf_cycle_counter().wrapping_add(1));
    figures.set_bf_when_last_cycle(globals::now());
    figures.set_bf_cycle_last(micros);
    figures.set_bf_cycle_max(figures.bf_cycle_max().max(micros));
    figures.set_bf_cycle_sum(figures.bf_cycle_sum().wrapping_add(micros.into()));
    figures.set_bf_last_depth(jobs);
    figures.set_bf_depth_sum(figures.bf_depth_sum().wrapping_add(jobs));
    figures.set_bf_last_depth_try(tested);
    figures.set_bf_depth_try_sum(figures.bf_depth_try_sum().wrapping_add(tested));
    figures.set_bf_queue_len(jobs);
    figures.set_bf_queue_len_sum(figures.bf_queue_len_sum().wrapping_add(jobs));
    figures.set_bf_table_size(slots);
    figures.set_bf_table_size_sum(figures.bf_table_size_sum().wrapping_add(slots));
    figures.count_exit(if broken_off { sys::BF_EXIT_STATE_CHANGED } else { sys::BF_EXIT_END });
}

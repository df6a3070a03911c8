//! Slurm's own usage accounting, which falls to whichever priority plugin is loaded. Its limits and
//! `sshare` read the counters that are kept here.
//!
//! Every `PriorityCalcPeriod` closes a period: usage is reset if that is due, decayed, and charged
//! with what ran since the last one. A job that ends is charged the rest at once.

mod period;
mod shares;

use std::sync::Mutex;

use log::error;

pub use period::Period;
pub use shares::fill_in_share;

use super::books::books;
use super::faults;
use super::ffi::{AssocLock, Counters, Held, Job, Qos, globals, sys};
use super::worker::unpoisoned;
use crate::model::{Seconds, Time};

/// Slurm's rounding of ln 2, kept so that usage decays exactly as it did.
const LN_2: f64 = 0.693;

/// The last period, and whether this load of the plugin has closed one yet.
static LAST: Mutex<(Period, bool)> = Mutex::new((Period { closed_at: 0, reset_at: 0 }, false));

pub fn load() {
    *unpoisoned(&LAST) = (Period::read(&globals::state_save_location()), false);
}

pub fn save(period: &Period) {
    if let Err(fault) = period.write(&globals::state_save_location()) {
        error!("cannot save the time of the last usage decay: {fault}");
    }
}

/// `begun` are all the jobs that are not pending. Returns the period if one was closed and must be saved.
pub fn close_period_if_due(held: &Held, begun: &[u32]) -> Option<Period> {
    let (now, (mut period, has_run)) = (globals::now(), *unpoisoned(&LAST));
    if has_run && (0..globals::conf().priority_calc_period().into()).contains(&(now - period.closed_at)) {
        return None;
    }
    faults::at("accounting", None);
    held.update_site_factors();
    let lock = AssocLock::take(held);
    let has_usage = globals::has_database() && lock.root().is_some();
    if has_usage {
        let kept = if period.closed_at == 0 { 1.0 } else { decay_over(now - period.closed_at) };
        let resets = period.reset_if_due(now, !has_run);
        fade(&lock, if resets { 0.0 } else { kept }, if resets { 0.0 } else { 1.0 });
        for job in
            begun.iter().filter_map(|&id| held.job(id)).filter(|job| job.is_allocated() && is_open(*job))
        {
            // A job whose nodes are still booting has not begun to use its time.
            let has_begun = !job.has_state_flag(sys::JOB_POWER_UP_NODE);
            let until = if has_begun { now } else { job.start_time() };
            charge(&lock, job, period.closed_at, until, time_left(job, until));
        }
        books().fstree = shares::compute(&lock);
    }
    period.closed_at = now;
    *unpoisoned(&LAST) = (period, true);
    has_usage.then_some(period)
}

/// Slurm calls this only where it enforces limits.
pub fn on_job_end(held: &Held, job: Job) {
    faults::at("job-end", Some(job.job_id()));
    if is_open(job) {
        let (closed_at, now) = (unpoisoned(&LAST).0.closed_at, globals::now());
        let ended = if job.end_time() == 0 { now } else { job.end_time().min(now) };
        job.set_end_time_exp(sys::NO_VAL.into());
        charge(&AssocLock::take(held), job, closed_at, ended, -time_left(job, closed_at));
    }
}

/// Whether the job's last slice is still to be charged.
fn is_open(job: Job) -> bool {
    job.end_time_exp() != Time::from(sys::NO_VAL)
}

fn time_left(job: Job, at: Time) -> Seconds {
    (job.start_time() + Seconds::from(job.time_limit()) * 60 - at.max(job.start_time())).max(0)
}

fn decay_over(span: Seconds) -> f64 {
    match globals::conf().priority_decay_hl() {
        0 => 1.0,
        half_life => (1.0 - LN_2 / f64::from(half_life)).powf(span.max(0) as f64),
    }
}

/// Scales all usage, and empties the counters of running time for [`charge`] to fill again. Counting
/// those afresh each period keeps them right across restarts, whenever Slurm has rebuilt them.
fn fade(lock: &AssocLock, kept: f64, kept_without_decay: f64) {
    let empty = |running: super::ffi::Array<u64>| (0..running.len()).for_each(|index| running.set(index, 0));
    let scale = |counters: Counters, kept: f64| {
        counters.by_tres().chain([counters.raw]).for_each(|usage| usage.update(kept, 0.0));
        counters.update_wall(kept, 0.0);
        empty(counters.running);
    };
    for association in lock.associations().iter() {
        let departed_users = association.leaf_usage().filter(|&leaf| Some(leaf) != association.usage());
        association.usage().into_iter().chain(departed_users).for_each(|usage| scale(usage.counters(), kept));
    }
    for (qos, usage) in lock.qoses().iter().filter_map(|qos| Some((qos, qos.usage()?))) {
        scale(usage.counters(), if decays(qos) { kept } else { kept_without_decay });
        usage
            .user_limit_list()
            .iter()
            .chain(usage.acct_limit_list().iter())
            .for_each(|used| empty(used.tres_run_secs()));
    }
}

fn decays(qos: Qos) -> bool {
    qos.flags() & sys::QOS_FLAG_NO_DECAY == 0
}

/// Charges the job's time from `from` to `to`, and adds `running` seconds of its allocation, which
/// may be negative, to the counters of running time.
fn charge(lock: &AssocLock, job: Job, from: Time, to: Time, running: Seconds) {
    let usage_factor = job.qos_ptr().map(Qos::usage_factor).filter(|&factor| factor >= 0.0).unwrap_or(1.0);
    let elapsed = (to - from.max(job.start_time())).max(0);
    let (seconds, billing) = (elapsed as f64 * usage_factor, job.billing(lock));
    let running = (running as f64 * usage_factor) as i64;
    let tracks_tres = globals::enforces(sys::ACCOUNTING_ENFORCE_LIMITS);
    let allocated = || {
        let counts = job.tres_alloc_cnt().iter().enumerate().filter(|_| tracks_tres);
        counts.filter(|&(index, count)| {
            index != sys::TRES_ARRAY_ENERGY as usize && count != sys::NO_CONSUME_VAL64 && count > 0
        })
    };
    let add_running = |counters: super::ffi::Array<u64>| {
        for (index, count) in allocated() {
            let change = running.saturating_mul(count.min(i64::MAX as u64) as i64);
            counters.set(index, counters.get(index).unwrap_or(0).saturating_add_signed(change));
        }
    };
    let add = |counters: Counters, seconds: f64| {
        counters.raw.update(1.0, seconds * billing);
        counters.update_wall(1.0, seconds);
        for (index, count) in allocated() {
            counters.by_tres().nth(index).inspect(|usage| usage.update(1.0, seconds * count as f64));
        }
        add_running(counters.running);
    };

    let decayed = seconds * decay_over(elapsed);
    let partition_qos =
        job.part_ptr().and_then(|partition| partition.qos_ptr()).filter(|&qos| Some(qos) != job.qos_ptr());
    for qos in job.qos_ptr().into_iter().chain(partition_qos) {
        qos.usage().inspect(|usage| add(usage.counters(), if decays(qos) { decayed } else { seconds }));
        if tracks_tres {
            qos.limits_used_by(lock, job)
                .into_iter()
                .flatten()
                .for_each(|used| add_running(used.tres_run_secs()));
        }
    }
    let ancestors = std::iter::successors(job.assoc_ptr().and_then(|own| own.usage()), |usage| {
        usage.parent_assoc_ptr()?.usage()
    });
    ancestors.for_each(|usage| add(usage.counters(), decayed));
}

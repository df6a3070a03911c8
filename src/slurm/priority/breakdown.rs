//! A priority by factor: for `sprio`, whose columns must add up to it, and for the log.

use super::{facts, is_fixed, is_refreshed};
use crate::priority::Column;
use crate::settings::Factor;
use crate::slurm::books::{Books, books};
use crate::slurm::faults;
use crate::slurm::ffi::sprio::{Columns, Rows, sees_all_jobs};
use crate::slurm::ffi::{Held, Job, Partition, Qos, Reach, globals, sys};

/// A row for each eligible job that the user may see, in each of its partitions and QOSes.
pub fn breakdown(held: &Held, uid: u32) -> Rows<'_> {
    faults::at("sprio", None);
    let (now, sees_all, mut rows) = (globals::now(), sees_all_jobs(uid), Rows::new());
    let is_listed = |job: &Job| {
        let from = |details: crate::slurm::ffi::Details| match globals::has_priority_flag(
            sys::PRIORITY_FLAGS_ACCRUE_ALWAYS,
        ) {
            true => details.submit_time(),
            false => details.begin_time(),
        };
        is_refreshed(*job)
            && !job.has_state_flag(sys::JOB_REVOKED)
            && job.details().is_some_and(|details| (1..=now).contains(&from(details)))
            && (sees_all || job.is_open_to(uid))
    };
    for job in held.each_job(Reach::Priority).filter(is_listed) {
        let ways = job.partitions().flat_map(|partition| job.qoses().map(move |qos| (partition, qos)));
        for (index, (partition, qos)) in ways.enumerate() {
            let number = job
                .priorities()
                .and_then(|table| table.priority_array().get(index))
                .unwrap_or(job.priority());
            rows.push(
                job,
                partition,
                qos,
                (!is_fixed(job)).then(|| columns(&mut books(), job, partition, qos, number)),
            );
        }
    }
    rows
}

fn columns(books: &mut Books, job: Job, partition: Partition, qos: Option<Qos>, number: u32) -> Columns {
    let facts = facts::of(books, job, partition, qos);
    let situation = facts::situation(books, job, &facts, books.ranked_at);
    let mut points = [0.0; Column::ALL.len()];
    for term in books.ranker.explain(&facts, &situation) {
        points[Column::of(term.factor) as usize] += term.points;
    }
    // sprio shows whole numbers, and truncates their sum.
    let [mut parts @ .., bypass] = points.map(|points| points.round() + 0.0);
    let site_factor = f64::from(job.site_factor()) - f64::from(sys::NICE_OFFSET);
    let site = (site_factor + books.ranker.base() + bypass) as i32;
    let shown = parts.iter().sum::<f64>() + f64::from(site) - site_factor + super::adjustment(job);
    // A lift belongs to waiting. Rounding and compression go where they change least.
    let is_lifted = books.ranker.sum(&books.ranker.basis(&facts), &situation).1 || books.is_pinned(job);
    let largest = (0..parts.len()).max_by(|&a, &b| parts[a].abs().total_cmp(&parts[b].abs()));
    let rest_goes_to = largest.filter(|_| !is_lifted).unwrap_or(Column::Age as usize);
    // At the floor of 1, sprio's own floor does the rest.
    if number > 1 || shown > 1.0 {
        parts[rest_goes_to] += f64::from(number) - shown;
    }
    let [job_size, association, partition, qos, fair_share, age] = parts;
    Columns { age, association, fair_share, job_size, partition, qos, site }
}

/// The terms of the job's priority in its first partition.
pub fn in_words(job: Job) -> String {
    let Some(partition) = job.partitions().next() else { return String::new() };
    let mut books = books();
    let facts = facts::of(&mut books, job, partition, job.qos_ptr());
    let terms = books.ranker.explain(&facts, &facts::situation(&books, job, &facts, books.ranked_at));
    let named = terms.iter().map(|term| (term.factor.map_or("tres", Factor::name), term.points));
    let all = [("base", books.ranker.base())]
        .into_iter()
        .chain(named)
        .chain([("site-nice", super::adjustment(job))]);
    let shown: Vec<_> = all
        .filter(|&(_, points)| points != 0.0)
        .map(|(name, points)| format!("{name}:{points:.1}"))
        .collect();
    shown.join(" + ")
}

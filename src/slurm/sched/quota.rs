//! Slurm's `bf_max_job_*` limits on how many jobs of one user, association or partition may backfill.

use rustc_hash::FxHashMap;

use super::ticket::Ticket;
use crate::plan::Queue;
use crate::settings::StockOptions;

/// Jobs beyond a limit still start in their turn, but neither reserve nor jump the queue.
pub fn apply(stock: &StockOptions, tickets: &[Ticket], queue: &mut Queue) {
    let limits = [
        stock.max_jobs_per_user,
        stock.max_jobs_per_partition,
        stock.max_jobs_per_user_and_partition,
        stock.max_jobs_per_association,
    ];
    if limits == [0; 4] {
        return;
    }
    let mut counts = FxHashMap::<_, u32>::default();
    queue.restrict(|job| {
        let (user, partition, association) =
            (job.tenant.user, job.partition.0, tickets[job.tag as usize].association);
        let keys = [(0, user, 0), (1, 0, partition), (2, user, partition), (3, association, 0)];
        let counted = || {
            keys.into_iter().zip(limits).filter(|&((kind, id, _), limit)| limit > 0 && (kind, id) != (3, 0))
        };
        if counted().any(|(key, limit)| counts.get(&key).is_some_and(|&count| count >= limit)) {
            (job.may_reserve, job.may_backfill) = (false, false);
        } else {
            counted().for_each(|(key, _)| *counts.entry(key).or_default() += job.count);
        }
    });
}

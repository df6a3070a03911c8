//! Asks the select plugin when a job could start, for requests that the planner cannot judge.

use std::time::{Duration, Instant};

use crate::model::{NodeSet, Time};
use crate::plan::Probe;
use crate::slurm::ffi::{Chosen, Held, Job, NodeCounts, WillRun, globals, set_of, sys};

/// Each answer copies the select plugin's tables under the locks. Once a cycle has spent this long
/// on them, the planner's own model stands in.
const BUDGET: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Budget(Duration);

impl Budget {
    pub fn spend(&mut self, ask: impl FnOnce() -> Probe) -> Probe {
        if self.0 > BUDGET {
            return Probe::Unknown;
        }
        let began = Instant::now();
        let answer = ask();
        self.0 += began.elapsed();
        answer
    }
}

/// One term of a feature expression: a name, or several in parentheses.
struct Term {
    nodes: NodeSet,
    count: u32,
    /// One of several in brackets, of which all the job's nodes must share one.
    is_option: bool,
}

fn terms(job: &Chosen, node_count: usize) -> Vec<Term> {
    let (mut terms, mut open, mut after_option) = (Vec::new(), None::<(NodeSet, u32)>, false);
    for feature in job.details.feature_list_use().iter() {
        let mut nodes = set_of(feature.node_bitmap_avail(), node_count);
        match open.take() {
            Some((so_far, sys::FEATURE_OP_AND)) => nodes &= so_far,
            Some((so_far, _)) => nodes |= so_far,
            None => {}
        }
        if feature.paren() > 0 {
            open = Some((nodes, feature.op_code()));
        } else {
            let before_option = feature.op_code() == sys::FEATURE_OP_MOR;
            terms.push(Term { nodes, count: feature.count(), is_option: before_option || after_option });
            after_option = before_option;
        }
    }
    terms
}

/// The select plugin knows nothing of features, so options and counts are put to it one by one.
pub fn ask(held: &Held, job: &Chosen, within: &NodeSet, from: Option<Time>) -> Probe {
    let Some(counts) = job.node_counts() else { return Probe::Never };
    let mut within = within.clone();
    job.keep_nodes_with_features(held, &mut within, false);
    let on = |within: &NodeSet, min| {
        job.will_run(held, WillRun { within, counts: NodeCounts { min, ..counts }, from, without: &[] })
    };
    let terms = terms(job, within.len());

    let answer = if terms.iter().any(|term| term.is_option) {
        let options = terms.iter().filter(|term| term.is_option);
        options.filter_map(|term| on(&(&within & &term.nodes), counts.min)).min_by_key(|(time, _)| *time)
    } else {
        let counted = terms.iter().filter(|term| term.count > 0).map(|term| (&term.nodes, Some(term.count)));
        counted.chain([(&within, None)]).try_fold(
            (0, NodeSet::with_capacity(within.len())),
            |(time, mut taken), (nodes, count)| {
                let count = count.unwrap_or(counts.min.saturating_sub(taken.count_ones(..) as u32));
                if count == 0 {
                    return Some((time, taken));
                }
                let mut left = &within & nodes;
                left.difference_with(&taken);
                let (own_time, nodes) = on(&left, count)?;
                taken |= nodes;
                Some((time.max(own_time), taken))
            },
        )
    };
    answer.map_or(Probe::Never, |(time, nodes)| Probe::At(time, nodes))
}

/// Whether the job could run on these nodes by `start`, were the victims gone.
pub fn would_start(held: &Held, job: &Chosen, nodes: &NodeSet, victims: &[Job], start: Time) -> bool {
    let answer = job.node_counts().and_then(|counts| {
        job.will_run(held, WillRun { within: nodes, counts, from: None, without: victims })
    });
    // The select plugin lets jobs end in batches, so its time may be a little late.
    answer.is_some_and(|(time, _)| time <= start.max(globals::now()) + 60)
}

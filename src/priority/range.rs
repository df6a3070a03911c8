//! How low a sum the settings allow, which decides whether Slurm's number needs a base.

use super::{Ranker, kind_of};
use crate::settings::{Class, Factor, Standing, Target, Weight};

impl Ranker {
    /// The smallest sum that any job could have.
    pub(super) fn least_sum(&self) -> f64 {
        let weigh = |weight: &Weight, (low, high): (f64, f64)| match weight.weight {
            0.0 => (0.0, 0.0),
            positive if positive > 0.0 => (weight.apply(low), weight.apply(high)),
            _ => (weight.apply(high), weight.apply(low)),
        };
        let least = |class: Class| {
            let factors = self.weighted(class).map(|(f, weight)| weigh(&weight, self.range(f)));
            let tres = self.settings.tres.values().filter(|_| class == Class::Res);
            let all = factors.chain(tres.map(|weight| weigh(weight, (0.0, f64::INFINITY))));
            weigh(self.settings.class(class), all.fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1)))
                .0
        };
        Class::ALL.into_iter().map(least).sum()
    }

    /// The least and greatest value that a factor can take.
    fn range(&self, factor: Factor) -> (f64, f64) {
        let spanning = |kind, span: fn(&Standing) -> (f64, f64)| {
            let spans = self.settings.standings(kind).map(span);
            spans.fold((0.0, 0.0), |all: (f64, f64), one| (all.0.min(one.0), all.1.max(one.1)))
        };
        if let Some(kind) = kind_of(factor, Factor::priority_of) {
            return spanning(kind, |standing| standing.priority.map_or((0.0, 0.0), |given| (given, given)));
        }
        if let Some(kind) = kind_of(factor, Factor::share_of) {
            return spanning(kind, |standing| match standing.target {
                None => (0.0, 0.0),
                Some(Target::Floor(percent)) => (0.0, percent),
                Some(Target::Ceiling(percent)) => (percent - 100.0, 0.0),
                Some(Target::Share(percent)) => (percent - 100.0, percent),
                Some(Target::Equal) => (-100.0, 100.0),
            });
        }
        match factor {
            Factor::Nodes | Factor::Procs | Factor::XFactor => (1.0, f64::INFINITY),
            Factor::Walltime => (60.0, f64::INFINITY),
            Factor::Width => (0.0, 100.0),
            Factor::Breadth => (0.0, 10_000.0),
            Factor::FsTree => (0.0, 1.0),
            _ => (0.0, f64::INFINITY),
        }
    }
}

//! A job's priority: the sum, over four classes, of class weight × Σ (factor weight × value).
//!
//! The `res` and `cred` classes depend on the job alone, so a host works them out once, as a
//! [`Basis`], and asks for the priority again as time passes and usage changes.

mod column;
mod history;
mod ledger;
pub mod number;
mod range;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub use column::Column;
pub use history::{History, SavedHistory};
pub use ledger::{Ledger, SavedWindow};

use crate::model::{Credentials, Kind, NameId, Names, Seconds, Time};
use crate::settings::{Class, Factor, RuntimeEstimate, Settings, Standing, Target, Weight};

/// Factors divide by no shorter runtime, so that tiny jobs do not shoot past everything.
const RUNTIME_FLOOR: Seconds = 60;
/// `urgency` divides by no smaller width, in percent.
const WIDTH_FLOOR: f64 = 1e-4;
/// The wait that `urgency` credits to a new job, so that a short one need not age before it ranks high.
const HEAD_START: Seconds = 3600;

/// What a job asks for and whose it is. Memory and disk are MB for the whole job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub nodes: f64,
    pub procs: f64,
    pub mem: f64,
    pub disk: f64,
    pub walltime: Seconds,
    /// The largest percentage that it asks of any resource of its partition.
    pub width: f64,
    /// One count for each entry of [`Settings::tres`], in that order.
    pub tres: SmallVec<[f64; 2]>,
    pub qos: f64,
    pub credentials: Credentials,
}

/// The part of a priority that stays the same while a job waits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Basis {
    res: f64,
    cred: f64,
    /// What `urgency` divides by: the width to the power of 0.75.
    bulk: f64,
    starves_after: Option<Seconds>,
    pub credentials: Credentials,
}

/// The part that changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    /// Time spent eligible.
    pub waited: Seconds,
    pub bypass: u32,
    /// From [`Ranker::expected_runtime`].
    pub expected: Seconds,
    pub fstree: f64,
}

/// One factor's part in a priority.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// None for a `tres.NAME` factor.
    pub factor: Option<Factor>,
    pub value: f64,
    /// After both weights and both caps.
    pub points: f64,
}

/// One credential's place in the fair-share ledger, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub used: f64,
    pub target: Option<f64>,
    /// The value of its fair-share factor.
    pub lead: f64,
}

#[derive(Clone, Debug)]
pub struct Ranker {
    settings: Settings,
    /// Whether the weights can give a sum below 1.
    based: bool,
    needs_credentials: bool,
    pub names: Names,
    pub ledger: Ledger,
    pub history: History,
    /// For each kind, by [`NameId`].
    standings: [Vec<Standing>; 4],
    used: [Vec<f64>; 4],
    active: [usize; 4],
}

impl Ranker {
    pub fn new(settings: Settings) -> Self {
        let mut ranker = Self {
            based: false,
            needs_credentials: false,
            names: Names::default(),
            ledger: Ledger::new(&settings),
            history: History::default(),
            standings: Default::default(),
            used: Default::default(),
            active: [1; 4],
            settings: Settings::default(),
        };
        ranker.reweigh(settings);
        ranker
    }

    /// With saved usage and runtimes, and the fair-share factors as of `now`.
    pub fn restored(settings: Settings, ledger: &[SavedWindow], history: &SavedHistory, now: Time) -> Self {
        let mut ranker = Self::new(settings);
        ranker.ledger.restore(ledger, &mut ranker.names, now);
        ranker.history.restore(history, &mut ranker.names);
        ranker.refresh_shares(now, std::iter::empty());
        ranker
    }

    /// Keeps only the names that have usage or learnt runtimes. All [`Credentials`] are void afterwards.
    pub fn forget_idle_names(&mut self, now: Time) {
        let (ledger, history) = (self.ledger.save(&self.names, now), self.history.save(&self.names));
        *self = Self { active: self.active, ..Self::restored(self.settings.clone(), &ledger, &history, now) };
    }

    /// Takes new weights, priorities and targets, and keeps what has been learnt.
    /// Every [`Basis`] is out of date afterwards.
    pub fn reweigh(&mut self, settings: Settings) {
        let mut by_owner =
            Kind::ALL.into_iter().flat_map(|kind| [Factor::priority_of(kind), Factor::share_of(kind)]);
        self.needs_credentials = settings.runtime_estimate == RuntimeEstimate::History
            || by_owner.any(|factor| settings.weighs(factor));
        self.settings = settings;
        self.based = self.least_sum() < 1.0;
        self.standings = Default::default();
        self.look_up_standings();
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// False if a priority is the same whoever the job belongs to.
    pub fn needs_credentials(&self) -> bool {
        self.needs_credentials
    }

    /// What [`number::ordinary`] adds to each sum.
    pub fn base(&self) -> f64 {
        if self.based { number::BASE } else { 0.0 }
    }

    /// Numbers a job's user, group, partition and account.
    pub fn credentials(&mut self, names: [&str; 4]) -> Credentials {
        let credentials = Credentials(Kind::ALL.map(|kind| self.names.intern(kind, names[kind as usize])));
        self.look_up_standings();
        credentials
    }

    fn look_up_standings(&mut self) {
        for kind in Kind::ALL {
            let known = &mut self.standings[kind as usize];
            for index in known.len()..self.names.all(kind).len() {
                known.push(self.settings.standing(kind, self.names.name(kind, NameId::at(index))));
            }
        }
    }

    /// Brings the fair-share factors up to date with the ledger. A credential is active if it has
    /// usage or stands in `waiting`.
    pub fn refresh_shares(&mut self, now: Time, waiting: impl Iterator<Item = Credentials> + Clone) {
        self.look_up_standings();
        for kind in Kind::ALL {
            let used = self.ledger.used_shares(kind, now);
            if self.settings.standings(kind).any(|standing| standing.target == Some(Target::Equal)) {
                let mut active = fixedbitset::FixedBitSet::with_capacity(self.names.all(kind).len());
                active.extend(used.iter().enumerate().filter(|(_, used)| **used > 0.0).map(|(name, _)| name));
                active.extend(waiting.clone().map(|credentials| credentials.of(kind).index()));
                self.active[kind as usize] = active.count_ones(..).max(1);
            }
            self.used[kind as usize] = used;
        }
    }

    /// As of the last [`Self::refresh_shares`].
    pub fn share(&self, kind: Kind, name: NameId) -> Share {
        let used = self.used[kind as usize].get(name.index()).copied().unwrap_or(0.0);
        let (target, least, most) = match self.standings[kind as usize][name.index()].target {
            None => return Share { used, target: None, lead: 0.0 },
            Some(Target::Share(percent)) => (percent, -100.0, 100.0),
            Some(Target::Floor(percent)) => (percent, 0.0, 100.0),
            Some(Target::Ceiling(percent)) => (percent, -100.0, 0.0),
            Some(Target::Equal) => (100.0 / self.active[kind as usize] as f64, -100.0, 100.0),
        };
        Share { used, target: Some(target), lead: (target - used).clamp(least, most) }
    }

    /// For ranking only: whether a job fits is always judged by its limit.
    pub fn expected_runtime(&self, credentials: Credentials, limit: Seconds) -> Seconds {
        match self.settings.runtime_estimate {
            RuntimeEstimate::Limit => limit,
            RuntimeEstimate::History => self.history.expected(credentials.of(Kind::User), limit),
        }
    }

    #[inline]
    pub fn basis(&self, facts: &Facts) -> Basis {
        let value = |factor| self.fixed_value(factor, facts);
        let tres = self.settings.tres.values().zip(&facts.tres).map(|(weight, &count)| weight.apply(count));
        let bulk = || {
            let root_of_width = facts.width.max(WIDTH_FLOOR).sqrt();
            root_of_width * root_of_width.sqrt()
        };
        Basis {
            res: self.class_term(Class::Res, tres.sum(), value),
            cred: self.class_term(Class::Cred, 0.0, value),
            bulk: if self.settings.weighs(Factor::Urgency) { bulk() } else { 1.0 },
            starves_after: self.settings.starves_after(facts.walltime),
            credentials: facts.credentials,
        }
    }

    /// The weighted sum itself, and whether the job is starving.
    pub fn sum(&self, basis: &Basis, situation: &Situation) -> (f64, bool) {
        let value = |factor| self.changing_value(factor, basis, situation);
        let fairshare = self.class_term(Class::Fairshare, 0.0, value);
        let sum = basis.res + basis.cred + fairshare + self.class_term(Class::History, 0.0, value);
        let overdue = basis.starves_after.is_some_and(|span| situation.waited > span);
        // Lifting jobs that the site disfavours would let a flood of them defeat its policy.
        (sum, overdue && basis.cred >= 0.0 && fairshare >= 0.0)
    }

    /// Slurm's number before rounding, nice and the site factor. The planner sorts by this.
    pub fn priority(&self, basis: &Basis, situation: &Situation) -> f64 {
        match self.sum(basis, situation) {
            (_, true) => number::starving(situation.waited),
            (sum, false) => number::ordinary(sum, self.based),
        }
    }

    /// The factors that count, whose points add up to [`Self::sum`]. A class's cap scales its factors alike.
    pub fn explain(&self, facts: &Facts, situation: &Situation) -> SmallVec<[Term; 8]> {
        let (basis, mut terms) = (self.basis(facts), SmallVec::<[Term; 8]>::new());
        for class in Class::ALL {
            let first = terms.len();
            terms.extend(self.weighted(class).map(|(factor, weight)| {
                let value = match class {
                    Class::Res | Class::Cred => self.fixed_value(factor, facts),
                    _ => self.changing_value(factor, &basis, situation),
                };
                Term { factor: Some(factor), value, points: weight.apply(value) }
            }));
            if class == Class::Res {
                let tres = self.settings.tres.values().zip(&facts.tres);
                terms.extend(tres.map(|(weight, &value)| Term {
                    factor: None,
                    value,
                    points: weight.apply(value),
                }));
            }
            let raw: f64 = terms[first..].iter().map(|term| term.points).sum();
            let weight = self.settings.class(class);
            let scale = if raw > weight.cap && raw != 0.0 { weight.apply(raw) / raw } else { weight.weight };
            terms[first..].iter_mut().for_each(|term| term.points *= scale);
        }
        terms
    }

    /// The factors of a class that count.
    #[inline(always)]
    fn weighted(&self, class: Class) -> impl Iterator<Item = (Factor, Weight)> {
        let counted = class.factors().filter(|&factor| self.settings.weighs(factor));
        counted.map(|factor| (factor, *self.settings.factor(factor)))
    }

    /// Inlined with the functions that give values, this unrolls into one test for each factor.
    #[inline(always)]
    fn class_term(&self, class: Class, extra: f64, value: impl Fn(Factor) -> f64) -> f64 {
        let mut sum = extra;
        for factor in class.factors() {
            if self.settings.weighs(factor) {
                sum += self.settings.factor(factor).apply(value(factor));
            }
        }
        self.settings.class(class).apply(sum)
    }

    #[inline(always)]
    fn fixed_value(&self, factor: Factor, facts: &Facts) -> f64 {
        let given = |kind| self.standings[kind as usize][facts.credentials.of(kind).index()].priority;
        match factor {
            Factor::Nodes => facts.nodes,
            Factor::Procs => facts.procs,
            Factor::Mem => facts.mem,
            Factor::Disk => facts.disk,
            Factor::Walltime => facts.walltime as f64,
            Factor::Width => facts.width,
            Factor::Breadth => facts.width * facts.width,
            Factor::Qos => facts.qos,
            _ => kind_of(factor, Factor::priority_of).and_then(given).unwrap_or(0.0),
        }
    }

    #[inline(always)]
    fn changing_value(&self, factor: Factor, basis: &Basis, situation: &Situation) -> f64 {
        match factor {
            Factor::QueueTime => situation.waited as f64 / 60.0,
            Factor::Bypass => situation.bypass.into(),
            Factor::XFactor => 1.0 + situation.waited as f64 / situation.expected.max(RUNTIME_FLOOR) as f64,
            Factor::Urgency => {
                let minutes = situation.expected.max(RUNTIME_FLOOR) as f64 / 60.0;
                (situation.waited + HEAD_START) as f64 / (60.0 * minutes * minutes.sqrt() * basis.bulk)
            }
            // Steep, so that an old job passes the wide ones but, unlike a starving one, not yet the tiny ones.
            Factor::Neglect => (situation.waited as f64 / 86_400.0).powi(4),
            Factor::FsTree => situation.fstree,
            _ => kind_of(factor, Factor::share_of)
                .map_or(0.0, |kind| self.share(kind, basis.credentials.of(kind)).lead),
        }
    }
}

fn kind_of(factor: Factor, factor_for: fn(Kind) -> Factor) -> Option<Kind> {
    Kind::ALL.into_iter().find(|&kind| factor_for(kind) == factor)
}

//! Searches for settings that suit a log.
//!
//! The search sees only the earlier part of the log. In each round it changes a few settings of the
//! best candidates so far at random, and replays the results. The winner is then judged on the later
//! part, so that the gain that is reported is not one that the search could fit itself to.

use std::collections::BTreeMap;
use std::time::Instant;

use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::measures::Measures;
use super::{Workload, replay_while};
use crate::model::format_duration;
use crate::settings::{Class, Factor, MAX_MAGNITUDE, Profile, Settings};

/// Fewer jobs than this in either part say nothing about a policy.
pub const MIN_JOBS_PER_PART: usize = 50;
/// Fixed, so that the number of cores does not change which candidates a seed gives.
const ROUND: usize = 16;
const PARENTS: usize = 4;
/// A smaller gain than this is noise.
const WORTHWHILE_GAIN: f64 = 1.02;
/// How much more it counts to break a limit than to miss the aim by the same ratio.
const LIMIT_PENALTY: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Aim {
    Slowdown,
    MeanWait,
    P99Wait,
    WideWait,
    LongestWait,
    Utilisation,
}

impl Aim {
    /// How many times better `new` is than `old`. Waits gain a second, so that none is zero.
    pub fn gain(self, old: &Measures, new: &Measures) -> f64 {
        let cost = |measures: &Measures| match self {
            Self::Slowdown => measures.all.slowdown,
            Self::MeanWait => 1.0 + measures.all.mean_wait_seconds,
            Self::P99Wait => 1.0 + measures.all.p99_wait_seconds as f64,
            Self::WideWait => 1.0 + measures.wide.map_or(0.0, |wide| wide.mean_wait_seconds),
            Self::LongestWait => 1.0 + measures.all.longest_wait_seconds as f64,
            Self::Utilisation => 1.0 / measures.utilisation,
        };
        cost(old) / cost(new)
    }
}

#[derive(Clone, Debug)]
pub struct Search {
    /// The settings to beat. What the search does not vary, such as fair share, is kept from them.
    pub baseline: String,
    pub aim: Aim,
    /// As multiples of the baseline's.
    pub max_wide_wait: f64,
    pub max_longest_wait: f64,
    /// The share of the jobs that the search sees.
    pub fit_share: f64,
    pub seed: u64,
    pub max_trials: usize,
    pub deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum TuneError {
    #[error(transparent)]
    Settings(#[from] crate::settings::SettingsError),
    #[error("tuning needs at least {MIN_JOBS_PER_PART} jobs in each part of the log, which has {0} in all")]
    TooFewJobs(usize),
    #[error("the time ran out before one replay had finished; allow more")]
    OutOfTime,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub baseline: Measures,
    pub tuned: Measures,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    NothingFound,
    NoGainLater,
    BreaksLimitLater,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tuned {
    pub verdict: Verdict,
    pub trials: usize,
    /// The winner on the earlier part, whatever the verdict.
    pub candidate: String,
    pub earlier: Comparison,
    pub later: Comparison,
}

/// Settings that override the baseline's.
type Overrides = BTreeMap<&'static str, String>;

struct Trial {
    overrides: Overrides,
    measures: Measures,
    score: f64,
}

impl Search {
    /// Calls `on_round` with the number of trials so far and the best gain among them.
    pub fn run(&self, workload: &Workload, mut on_round: impl FnMut(usize, f64)) -> Result<Tuned, TuneError> {
        let (began, count) = (Instant::now(), workload.jobs.len());
        let split = (count as f64 * self.fit_share) as usize;
        if split.min(count.saturating_sub(split)) < MIN_JOBS_PER_PART {
            return Err(TuneError::TooFewJobs(count));
        }
        Settings::parse(&self.baseline)?;
        let earlier = workload.part(0..split);
        let baseline =
            self.measure(&earlier, &Overrides::new(), 0, Some(self.deadline)).ok_or(TuneError::OutOfTime)?;
        // The last two replays are of the whole log, and must fit in the time too.
        let kept_back = began.elapsed().mul_f64(2.0 / self.fit_share);
        let deadline = self.deadline.checked_sub(kept_back).unwrap_or(began);

        let mut random = Rng::with_seed(self.seed);
        let mut best = vec![Trial { overrides: Overrides::new(), measures: baseline.clone(), score: 0.0 }];
        let mut candidates = self.starting_points();
        let mut trials = 0;
        while trials < self.max_trials && Instant::now() < deadline {
            while candidates.len() < ROUND {
                let parent = random.usize(..best.len()).min(random.usize(..best.len()));
                candidates.push(self.vary(&best[parent].overrides, workload, &mut random));
            }
            candidates.truncate(self.max_trials - trials);
            let measure = |overrides| self.measure(&earlier, overrides, 0, Some(deadline));
            let results: Vec<_> = candidates.par_iter().with_max_len(1).map(measure).collect();
            for (overrides, measures) in candidates.drain(..).zip(results) {
                let Some(measures) = measures else { continue };
                trials += 1;
                let score = self.aim.gain(&baseline, &measures).ln()
                    - LIMIT_PENALTY * self.excess(&baseline, &measures);
                if best.iter().all(|trial| trial.measures != measures) {
                    best.push(Trial { overrides, measures, score });
                }
            }
            // Near misses make good parents, but the winner must keep the limits.
            best.sort_by(|a, b| b.score.total_cmp(&a.score));
            let winner =
                best.iter().position(|trial| self.excess(&baseline, &trial.measures) == 0.0).unwrap_or(0);
            best[..=winner].rotate_right(1);
            best.truncate(PARENTS);
            on_round(trials, self.aim.gain(&baseline, &best[0].measures));
        }
        let Trial { overrides, measures, .. } = best.swap_remove(0);
        Ok(self.judge(workload, split, overrides, Comparison { baseline, tuned: measures }, trials))
    }

    /// Replays the whole log, so that the later part starts with a real queue and history.
    fn judge(
        &self,
        workload: &Workload,
        split: usize,
        winner: Overrides,
        earlier: Comparison,
        trials: usize,
    ) -> Tuned {
        let candidate = self.params(&winner);
        let measure = |overrides| {
            self.measure(workload, overrides, split, None).expect("these settings have been replayed before")
        };
        let unchanged = Overrides::new();
        let (baseline, tuned) = rayon::join(|| measure(&unchanged), || measure(&winner));
        let later = Comparison { baseline, tuned };
        let gains = |part: &Comparison| self.aim.gain(&part.baseline, &part.tuned) >= WORTHWHILE_GAIN;
        let keeps_limits = |part: &Comparison| self.excess(&part.baseline, &part.tuned) == 0.0;
        let verdict = match () {
            () if !gains(&earlier) || !keeps_limits(&earlier) => Verdict::NothingFound,
            () if !gains(&later) => Verdict::NoGainLater,
            () if !keeps_limits(&later) => Verdict::BreaksLimitLater,
            () => Verdict::Better,
        };
        Tuned { verdict, trials, candidate, earlier, later }
    }

    fn measure(
        &self,
        workload: &Workload,
        overrides: &Overrides,
        from: usize,
        deadline: Option<Instant>,
    ) -> Option<Measures> {
        let settings = Settings::parse(&self.params(overrides)).ok()?;
        let schedule = replay_while(workload, &settings, false, |_| {
            deadline.is_none_or(|deadline| Instant::now() < deadline)
        })?;
        Measures::of(&schedule.runs[from..], workload.machine.procs())
    }

    /// By how much the limits are broken, as a sum of logarithms.
    fn excess(&self, baseline: &Measures, measures: &Measures) -> f64 {
        let over = |aim: Aim, limit: f64| (aim.gain(measures, baseline) / limit).ln().max(0.0);
        over(Aim::WideWait, self.max_wide_wait) + over(Aim::LongestWait, self.max_longest_wait)
    }

    fn params(&self, overrides: &Overrides) -> String {
        let is_kept = |item: &&str| {
            let key = item.split('=').next().unwrap_or_default().trim().to_lowercase();
            !key.is_empty() && !overrides.contains_key(&*key)
        };
        let kept = self.baseline.split(',').filter(is_kept).map(|item| item.trim().to_owned());
        let changed = overrides.iter().map(|(key, value)| format!("{key}={value}"));
        let mut items: Vec<String> = kept.chain(changed).collect();
        items.sort_by_key(|item| !item.starts_with("profile="));
        items.join(",")
    }

    fn starting_points(&self) -> Vec<Overrides> {
        Profile::NAMES.iter().map(|(name, _)| Overrides::from([("profile", (*name).to_owned())])).collect()
    }

    /// Changes one setting, and then each time with even odds one more.
    fn vary(&self, parent: &Overrides, workload: &Workload, random: &mut Rng) -> Overrides {
        let mut child = parent.clone();
        loop {
            let settings = Settings::parse(&self.params(&child)).unwrap_or_default();
            let mut one_of = |values: &[&str]| values[random.usize(..values.len())].to_owned();
            let choices = [
                ("backfill", one_of(&["firstfit", "shortest", "bestfit"])),
                ("runtime_estimate", one_of(&["limit", "history"])),
                ("starve_ratio", one_of(&["0", "1", "2", "4"])),
                ("reservation_depth", one_of(&["1", "2", "4"])),
            ];
            let scale = (2.0 * (random.f64() - random.f64())).exp();
            match random.usize(..10) {
                0 => child.extend(random.choice(choices)),
                1 => {
                    let hours =
                        if settings.starve_after == 0 { 48.0 } else { settings.starve_after as f64 / 3600.0 };
                    child
                        .insert("starve_after", format_duration(3600 * (hours * scale.sqrt()).ceil() as i64));
                }
                _ => vary_weight(&mut child, &settings, workload, scale, random),
            }
            if random.bool() {
                return child;
            }
        }
    }
}

/// Scales a weight, drops it, or brings it in at the size of the others.
fn vary_weight(
    child: &mut Overrides,
    settings: &Settings,
    workload: &Workload,
    scale: f64,
    random: &mut Rng,
) {
    let procs = workload.machine.procs() as f64;
    // Each factor with a value that it often has, and whether it makes sense as a penalty.
    let factors = [
        (Factor::QueueTime, 600.0, false),
        (Factor::XFactor, 5.0, false),
        (Factor::Urgency, 1.0, false),
        (Factor::Neglect, 16.0, false),
        (Factor::Width, 20.0, true),
        (Factor::Breadth, 400.0, false),
        (Factor::Procs, procs / 5.0, true),
        (Factor::Walltime, 20_000.0, true),
    ];
    let weight_of =
        |factor: Factor| if settings.weighs(factor) { settings.factor(factor).weight } else { 0.0 };
    let points = |&(factor, usual, _): &(Factor, f64, bool)| {
        (weight_of(factor) * settings.class(factor.class()).weight * usual).abs()
    };
    let largest = factors.iter().map(points).fold(1.0, f64::max);
    let (factor, usual, may_be_negative) = factors[random.usize(..factors.len())];
    let class: Class = factor.class();
    let mut class_weight = settings.class(class).weight;
    if class_weight == 0.0 {
        // Turning a class on must not wake its other factors.
        let asleep = class.factors().filter(|&other| settings.factor(other).weight != 0.0);
        child.extend(asleep.map(|other| (other.name(), "0".to_owned())));
        child.insert(class.name(), "1".to_owned());
        class_weight = 1.0;
    }
    let weight = match weight_of(factor) {
        0.0 => {
            (if may_be_negative && random.bool() { -0.3 } else { 0.3 }) * largest * scale
                / (usual * class_weight)
        }
        _ if random.usize(..10) == 0 => 0.0,
        weight => weight * scale,
    };
    let two_digits: f64 =
        format!("{:.1e}", weight.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)).parse().unwrap_or(weight);
    child.insert(factor.name(), two_digits.to_string());
}

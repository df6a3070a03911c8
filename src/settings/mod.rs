//! `PriorityParameters`: the settings, their parser and the profiles.

mod factor;
mod parse;
mod profile;
mod review;
mod show;
mod stock;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use factor::{Class, Factor, Weight};
pub use parse::{MAX_MAGNITUDE, PLAIN_KEYS, SettingsError};
pub use profile::Profile;
pub use stock::StockOptions;

use crate::model::{Kind, Seconds};

/// The name that stands for every credential without an entry of its own.
pub const OTHERS: &str = "*";

/// `starve_ratio` delays the guard to at most this many times `starve_after`, even for unlimited jobs.
const MAX_STARVE_STRETCH: Seconds = 7;

/// A fair-share target, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Share(f64),
    /// Only raises priority.
    Floor(f64),
    /// Only lowers priority.
    Ceiling(f64),
    /// 100 split among the active credentials.
    Equal,
}

/// What the site says about one user, group, partition or account.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub priority: Option<f64>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    FirstFit,
    Shortest,
    BestFit,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationPolicy {
    Highest,
    Sticky,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeEstimate {
    Limit,
    History,
}

/// The `reservation_depth` that `all` stands for.
pub const ALL: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub profile: Profile,
    classes: [Weight; Class::ALL.len()],
    factors: [Weight; Factor::ALL.len()],
    /// The `tres.NAME` factors, by lower-case name.
    pub tres: BTreeMap<String, Weight>,
    /// For each [`Kind`], by name. Account names are lower case, as they are in Slurm.
    pub credentials: [BTreeMap<String, Standing>; 4],
    pub fs_interval: Seconds,
    pub fs_depth: u32,
    pub fs_decay: f64,
    pub reservation_depth: u32,
    pub reservation_policy: ReservationPolicy,
    pub backfill: Backfill,
    pub runtime_estimate: RuntimeEstimate,
    /// 0 turns the guard off.
    pub starve_after: Seconds,
    /// A job is not lifted before it has waited this many times its own limit.
    pub starve_ratio: f64,
    pub interval: Seconds,
    /// The keys that the site wrote, as against those from the profile.
    explicit: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let mut settings = Self {
            profile: Profile::Size,
            classes: [Weight::ZERO; Class::ALL.len()],
            factors: [Weight::ZERO; Factor::ALL.len()],
            tres: BTreeMap::new(),
            credentials: Default::default(),
            fs_interval: 12 * 3600,
            fs_depth: 8,
            fs_decay: 0.8,
            reservation_depth: 1,
            reservation_policy: ReservationPolicy::Highest,
            backfill: Backfill::FirstFit,
            runtime_estimate: RuntimeEstimate::Limit,
            starve_after: 24 * 3600,
            starve_ratio: 0.0,
            interval: 10,
            explicit: Vec::new(),
        };
        settings.classes[Class::Res as usize].weight = 1.0;
        for factor in [Factor::Nodes, Factor::Procs, Factor::Mem, Factor::Walltime, Factor::Disk] {
            settings.factors[factor as usize].weight = 1.0;
        }
        settings
    }
}

impl Settings {
    pub fn class(&self, class: Class) -> &Weight {
        &self.classes[class as usize]
    }

    pub fn factor(&self, factor: Factor) -> &Weight {
        &self.factors[factor as usize]
    }

    /// Whether the factor's value reaches the priority.
    pub fn weighs(&self, factor: Factor) -> bool {
        self.factor(factor).weight != 0.0 && self.class(factor.class()).weight != 0.0
    }

    /// Whether any factor that counts needs to know how wide a job is.
    pub fn needs_width(&self) -> bool {
        [Factor::Width, Factor::Breadth, Factor::Urgency].into_iter().any(|factor| self.weighs(factor))
    }

    /// How long a job with this limit waits before it is lifted. None without a guard.
    pub fn starves_after(&self, limit: Seconds) -> Option<Seconds> {
        let by_limit = (self.starve_ratio * limit as f64) as Seconds;
        (self.starve_after > 0)
            .then(|| by_limit.clamp(self.starve_after, MAX_STARVE_STRETCH * self.starve_after))
    }

    /// The entry for `name`, with what it leaves out taken from `*`.
    pub fn standing(&self, kind: Kind, name: &str) -> Standing {
        let entry = |name: &str| self.credentials[kind as usize].get(name).copied().unwrap_or_default();
        let own = if kind == Kind::Account { entry(&name.to_lowercase()) } else { entry(name) };
        let others = entry(OTHERS);
        Standing { priority: own.priority.or(others.priority), target: own.target.or(others.target) }
    }

    pub fn standings(&self, kind: Kind) -> impl Iterator<Item = &Standing> {
        self.credentials[kind as usize].values()
    }
}

//! Reviews what a slurm.conf says about scheduling: faults, conflicts, and lines written in vain.

use std::path::Path;

use serde::Serialize;

use super::{Location, Setting, SlurmConf};
use crate::model::Kind;
use crate::settings::{Class, Factor, OTHERS, PLAIN_KEYS, Settings, StockOptions};

const MOST_ERRORS: usize = 50;
const OUR_STOCK_KEYS: [&str; 4] = ["PriorityType", "SchedulerType", "PriorityParameters", "PluginDir"];
const PLANNER_KEYS: [&str; 3] = ["reservation_depth", "reservation_policy", "backfill"];
const BUILT_IN_TRES: [&str; 4] = ["cpu", "mem", "node", "billing"];

/// Multifactor's settings, and what takes the place of each.
const REPLACED: [(&str, &str); 9] = [
    ("PriorityWeightAge", "history and queuetime"),
    ("PriorityMaxAge", "queuetime.cap"),
    ("PriorityWeightFairshare", "fairshare and fstree"),
    ("PriorityWeightJobSize", "nodes, procs or width"),
    ("PriorityFavorSmall", "a negative weight"),
    ("PriorityWeightPartition", "cred and class"),
    ("PriorityWeightQOS", "cred and qos"),
    ("PriorityWeightAssoc", "cred, with user or account"),
    ("PriorityWeightTRES", "tres.NAME"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// slurmctld would refuse the file, or we would refuse the setting.
    Error,
    Warning,
    Note,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// `FILE:LINE`, where a line is to blame.
    pub location: Option<String>,
    pub message: String,
}

#[derive(Debug)]
pub struct Review {
    /// With the faulty items left out.
    pub settings: Settings,
    /// The gravest first.
    pub findings: Vec<Finding>,
}

impl Review {
    pub fn of_parameters(text: &str, location: Option<&Location>) -> Self {
        let (settings, errors) = Settings::parse_leniently(text, MOST_ERRORS);
        let mut review = Self { settings, findings: Vec::new() };
        errors.iter().for_each(|error| review.add(Severity::Error, location, error.to_string()));
        for note in review.settings.without_effect() {
            review.add(Severity::Warning, location, note);
        }
        review
    }

    pub fn of(conf: &SlurmConf) -> Self {
        let parameters = conf.get("PriorityParameters");
        let location = parameters.map(|setting| &setting.location);
        let mut review = Self::of_parameters(conf.value("PriorityParameters"), location);
        if conf.settings.is_empty() {
            let message =
                "the file holds no cluster-wide setting; is it empty, or do its lines end in CR alone?";
            review.add(Severity::Error, None, message);
        }
        review.stray_keys(conf);
        review.plugins(conf);
        review.names(conf, location);
        review.multifactor_leftovers(conf);
        if let Some(setting) = conf.get("SchedulerParameters") {
            review.scheduler_parameters(setting);
        }
        review.findings.sort_by_key(|finding| finding.severity);
        review
    }

    pub fn is_valid(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity != Severity::Error)
    }

    fn add(&mut self, severity: Severity, location: Option<&Location>, message: impl Into<String>) {
        let location = location.map(Location::to_string);
        self.findings.push(Finding { severity, location, message: message.into() });
    }

    fn stray_keys(&mut self, conf: &SlurmConf) {
        let parameters = conf.get("PriorityParameters");
        let fault = |setting: &Setting| {
            let Setting { key, location, .. } = setting;
            if parameters.is_some_and(|ours| ours.location == *location) && is_our_key(key) {
                return Some(format!(
                    "a space ends PriorityParameters before {key}; remove the space or quote the whole value"
                ));
            }
            let is_near = |known: &&str| {
                known.len().abs_diff(key.len()) <= 2
                    && (1..=2).contains(&strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase()))
            };
            let meant = OUR_STOCK_KEYS.into_iter().find(is_near)?;
            Some(format!("Slurm has no key {key}; did you mean {meant}?"))
        };
        let faults = conf.settings.iter().filter_map(|setting| Some((&setting.location, fault(setting)?)));
        for (location, message) in faults.take(MOST_ERRORS) {
            self.add(Severity::Error, Some(location), message);
        }
        for key in OUR_STOCK_KEYS.into_iter().chain(["SchedulerParameters"]) {
            let mut given = conf.settings.iter().rev().filter(|setting| setting.is(key));
            if let (Some(last), Some(earlier)) = (given.next(), given.next()) {
                let message =
                    format!("this {key} is replaced, not extended, by the one at {}", last.location);
                self.add(Severity::Warning, Some(&earlier.location), message);
            }
        }
    }

    fn plugins(&mut self, conf: &SlurmConf) {
        let at = |key| conf.get(key).map(|setting| &setting.location);
        let folders: Vec<_> = conf.value("PluginDir").split(':').filter(|dir| !dir.is_empty()).collect();
        let ranks = conf.value("PriorityType") == "priority/balanced";
        let plans = runs_our_planner(conf.value("SchedulerType"), conf.value("PluginDir"));
        for (key, ours) in [("PriorityType", "priority/balanced"), ("SchedulerType", "sched/balanced")] {
            let value = conf.value(key);
            if value.len() <= 2 * ours.len() && (1..=3).contains(&strsim::osa_distance(value, ours)) {
                self.add(
                    Severity::Error,
                    at(key),
                    format!("no plugin is called {value}; did you mean {ours}?"),
                );
            }
        }
        if !ranks {
            let message = "PriorityType is not priority/balanced, so the weights rank no job";
            self.add(Severity::Warning, at("PriorityType"), message);
        }
        if !plans {
            let keys = PLANNER_KEYS.join(", ");
            let message = format!("SchedulerType is not sched/balanced, so these have no effect: {keys}");
            self.add(Severity::Warning, at("SchedulerType"), message);
        }
        let holds = |file: &str| folders.iter().any(|folder| Path::new(folder).join(file).exists());
        if (ranks || plans) && !holds("priority_balanced.so") {
            let message = "no folder of PluginDir holds priority_balanced.so on this machine";
            self.add(Severity::Warning, at("PluginDir"), message);
        } else if (ranks || plans) && !holds("select_linear.so") {
            let message = "PluginDir replaces Slurm's own plugin folder, so it must list that folder too";
            self.add(Severity::Warning, at("PluginDir"), message);
        }
    }

    /// Weights that refer to something that this cluster does not have.
    fn names(&mut self, conf: &SlurmConf, location: Option<&Location>) {
        let mut messages = Vec::new();
        let mut partitions: rustc_hash::FxHashSet<_> = conf.partitions.iter().map(|p| &*p.name).collect();
        partitions.insert(OTHERS);
        let classes = self.settings.credentials[Kind::Class as usize].keys();
        for name in classes.filter(|name| !partitions.contains(name.as_str())).take(MOST_ERRORS) {
            messages.push(format!("class.{name} has no effect: no partition is called {name}"));
        }
        for name in self.settings.tres.keys().take(MOST_ERRORS) {
            let (key, wanted) = match name.split_once('/') {
                Some(("gres", gres)) => ("GresTypes", gres.split(':').next().unwrap_or(gres)),
                // slurmdbd may hold more licences than the file does.
                Some(("license", _)) if conf.has_database() => continue,
                Some(("license", licence)) => ("Licenses", licence),
                _ => ("AccountingStorageTRES", name.as_str()),
            };
            let mut known = conf.value(key).split([',', ':']).chain(BUILT_IN_TRES);
            if !known.any(|known| known.eq_ignore_ascii_case(wanted)) {
                messages.push(format!("tres.{name} has no effect: {key} does not list {wanted}"));
            }
        }
        for factor in [Factor::Qos, Factor::FsTree] {
            if self.settings.weighs(factor) && !conf.has_database() {
                messages.push(format!("{} has no effect: it needs slurmdbd", factor.name()));
            }
        }
        messages.into_iter().for_each(|message| self.add(Severity::Warning, location, message));

        let tier =
            |partition: &super::Partition| partition.get("PriorityTier").map(|tier| tier.value.clone());
        if let Some(pair) = conf.partitions.windows(2).find(|pair| tier(&pair[0]) != tier(&pair[1])) {
            let message =
                "a higher PriorityTier goes first whatever the priorities, even before starving jobs";
            self.add(Severity::Note, Some(&pair[1].location), message);
        }
    }

    fn multifactor_leftovers(&mut self, conf: &SlurmConf) {
        let counts = |setting: &&Setting| !["0", "no"].contains(&&*setting.value.to_lowercase());
        let mut ignore = |setting: &Setting, what: &str, instead: &str| {
            let message = format!("priority/balanced ignores {what}; use {instead}, or see splan import");
            self.add(Severity::Note, Some(&setting.location), message);
        };
        for (key, instead) in REPLACED {
            conf.get(key).filter(counts).into_iter().for_each(|setting| ignore(setting, key, instead));
        }
        if let Some(setting) = conf.partitions.iter().find_map(|p| p.get("PriorityJobFactor")) {
            ignore(setting, "PriorityJobFactor", "class.NAME.priority");
        }
        if let Some(flags) = conf.get("PriorityFlags") {
            let is_ignored = |flag: &&str| flag.starts_with("NO_NORMAL") || *flag == "SMALL_RELATIVE_TO_TIME";
            for flag in flags.value.to_uppercase().split(',').filter(is_ignored).take(MOST_ERRORS) {
                ignore(flags, &format!("PriorityFlags={flag}"), "the weights in PriorityParameters");
            }
        }
    }

    fn scheduler_parameters(&mut self, setting: &Setting) {
        let at = Some(&setting.location);
        let text = setting.value.to_lowercase();
        let keys = || text.split(',').map(|item| item.split('=').next().unwrap_or(item).trim());
        for key in keys().filter(|key| is_our_key(key)).take(MOST_ERRORS) {
            self.add(
                Severity::Warning,
                at,
                format!("{key} has no effect here; put it in PriorityParameters"),
            );
        }
        let stock = StockOptions::parse(&text);
        if !stock.main_scheduler && !keys().any(|key| key == "defer") {
            let message =
                "with sched_interval=-1 but no defer, Slurm still starts srun and salloc jobs itself";
            self.add(Severity::Note, at, message);
        }
        if text.split(',').any(|item| item == "bf_interval=-1") {
            self.add(Severity::Warning, at, "bf_interval=-1 does not stop our backfill; backfill=none does");
        }
        if !stock.not_needed.is_empty() {
            let message = format!("sched/balanced has no use for {}", stock.not_needed.join(", "));
            self.add(Severity::Note, at, message);
        }
        let caps = [
            ("bf_max_job_user", stock.max_jobs_per_user),
            ("bf_max_job_part", stock.max_jobs_per_partition),
            ("bf_max_job_user_part", stock.max_jobs_per_user_and_partition),
            ("bf_max_job_assoc", stock.max_jobs_per_association),
            ("bf_max_job_start", stock.max_backfill_starts),
        ];
        for (key, cap) in caps.into_iter().filter(|&(_, cap)| cap > 0) {
            self.add(
                Severity::Note,
                at,
                format!("{key}={cap} still applies, and can hold back jobs that fit"),
            );
        }
    }
}

/// Whether slurmctld loads our sched plugin, under its own name or as sched/backfill.
pub fn runs_our_planner(scheduler_type: &str, plugin_dir: &str) -> bool {
    let stands_in = plugin_dir.split(':').any(|folder| Path::new(folder).ends_with("as-backfill"));
    scheduler_type == "sched/balanced" || (stands_in && ["", "sched/backfill"].contains(&scheduler_type))
}

fn is_our_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let name = key.split('.').next().unwrap_or_default();
    let weights = Class::ALL.iter().map(|class| class.name()).chain(Factor::ALL.iter().map(|it| it.name()));
    weights.chain(PLAIN_KEYS.iter().copied()).chain(["tres"]).any(|known| known == name)
}

//! The controller's configuration, and who is asking.

use rustc_hash::FxHashMap;

use super::{LiveError, both, client};
use crate::conf::check::runs_our_planner;
use crate::settings::Settings;

pub struct Site {
    values: FxHashMap<String, String>,
    pub settings: Settings,
    /// The major release of the client commands, such as 24.
    pub(super) release: u32,
    pub(super) uid: u32,
    pub(super) groups: Vec<String>,
}

impl Site {
    pub fn read() -> Result<Self, LiveError> {
        let about_us = || -> Result<_, LiveError> {
            let version = client::run("squeue", &["--version"])?;
            let release = version.split([' ', '.']).find_map(|word| word.parse().ok());
            let uid = client::run("id", &["-u"])?.trim().parse().map_err(|_| LiveError::Garbled("id"))?;
            let groups = client::printed_by("id", &["-Gn"]);
            let groups = groups.split_whitespace().map(str::to_owned).collect();
            Ok((release.ok_or(LiveError::Garbled("squeue"))?, uid, groups))
        };
        let (config, about_us) = both(|| client::run("scontrol", &["show", "config"]), about_us);
        let (config, (release, uid, groups)) = (config?, about_us?);
        let pairs = config.lines().rev().filter_map(|line| line.split_once('='));
        let values = pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect();
        let mut site = Self { values, settings: Settings::default(), release, uid, groups };
        site.settings = Settings::parse_leniently(site.get("PriorityParameters"), 0).0;
        Ok(site)
    }

    /// Empty if the key is not set.
    pub fn get(&self, key: &str) -> &str {
        self.values.get(key).filter(|value| *value != "(null)").map_or("", String::as_str)
    }

    /// The number in a value such as `30 sec`.
    pub(super) fn number(&self, key: &str) -> Option<i64> {
        self.get(key).split(' ').next()?.parse().ok()
    }

    pub(super) fn ranks(&self) -> Result<(), LiveError> {
        self.require(self.get("PriorityType") == "priority/balanced", "PriorityType", "priority/balanced")
    }

    pub fn plans(&self) -> Result<(), LiveError> {
        let is_ours = runs_our_planner(self.get("SchedulerType"), self.get("PluginDir"));
        self.require(is_ours, "SchedulerType", "sched/balanced")
    }

    fn require(&self, is_ours: bool, key: &str, wanted: &'static str) -> Result<(), LiveError> {
        if is_ours { Ok(()) } else { Err(LiveError::NotOurs { found: self.get(key).to_owned(), wanted }) }
    }

    /// Whether `PrivateData` may keep `what`, such as `jobs`, from the caller.
    pub(super) fn hides(&self, what: &str) -> bool {
        let is_admin = self.uid == 0 || self.get("SlurmUser").ends_with(&format!("({})", self.uid));
        !is_admin && self.get("PrivateData").split(',').any(|private| private == what)
    }
}

//! Writes settings out again.

use std::fmt;

use super::parse::{BACKFILLS, ESTIMATES, POLICIES};
use super::{ALL, Class, Factor, Profile, Settings, Target, Weight};
use crate::model::{Kind, format_duration};

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Target::Share(percent) => write!(out, "{percent}"),
            Target::Floor(percent) => write!(out, "{percent}+"),
            Target::Ceiling(percent) => write!(out, "{percent}-"),
            Target::Equal => write!(out, "equal"),
        }
    }
}

impl Settings {
    /// Every setting in force, as keys and values that parse back to the same.
    pub fn effective(&self) -> Vec<(String, String)> {
        let depth = match self.reservation_depth {
            ALL => "all".to_owned(),
            depth => depth.to_string(),
        };
        let plain = [
            ("profile", name_of(self.profile, Profile::NAMES)),
            ("reservation_depth", depth),
            ("reservation_policy", name_of(self.reservation_policy, POLICIES)),
            ("backfill", name_of(self.backfill, BACKFILLS)),
            ("runtime_estimate", name_of(self.runtime_estimate, ESTIMATES)),
            ("starve_after", format_duration(self.starve_after)),
            ("starve_ratio", self.starve_ratio.to_string()),
            ("interval", self.interval.to_string()),
            ("fs_interval", format_duration(self.fs_interval)),
            ("fs_depth", self.fs_depth.to_string()),
            ("fs_decay", self.fs_decay.to_string()),
        ];
        let mut items = plain.map(|(key, value)| (key.to_owned(), value)).to_vec();
        for class in Class::ALL {
            let own = (class.name().to_owned(), *self.class(class));
            for (name, Weight { weight, cap }) in [own].into_iter().chain(self.weights_in(class)) {
                let cap = cap.is_finite().then(|| (format!("{name}.cap"), cap.to_string()));
                items.extend([(name, weight.to_string())].into_iter().chain(cap));
            }
        }
        for kind in Kind::ALL {
            for (name, standing) in &self.credentials[kind as usize] {
                let key = |field| format!("{}.{name}.{field}", kind.name());
                items.extend(standing.priority.map(|priority| (key("priority"), priority.to_string())));
                items.extend(standing.target.map(|target| (key("target"), target.to_string())));
            }
        }
        items
    }

    /// The priority as arithmetic, leaving out what weighs 0.
    pub fn formula(&self) -> String {
        let class_term = |class: Class| {
            let factors = self.weights_in(class).filter_map(|(name, weight)| term(&weight, name, false));
            let sum = factors.collect::<Vec<_>>().join(" + ");
            term(self.class(class), Some(sum).filter(|sum| !sum.is_empty())?, true)
        };
        let terms: Vec<_> = Class::ALL.into_iter().filter_map(class_term).collect();
        if terms.is_empty() { "0".to_owned() } else { terms.join(" + ").replace("+ -", "- ") }
    }

    fn weights_in(&self, class: Class) -> impl Iterator<Item = (String, Weight)> {
        let named = |factor: Factor| (factor.name().to_owned(), *self.factor(factor));
        let tres = self.tres.iter().filter(move |_| class == Class::Res);
        class.factors().map(named).chain(tres.map(|(name, weight)| (format!("tres.{name}"), *weight)))
    }
}

fn term(&Weight { weight, cap }: &Weight, value: String, is_sum: bool) -> Option<String> {
    let value = match (cap.is_finite(), is_sum && weight != 1.0) {
        (true, _) => format!("min({value}, {cap})"),
        (false, true) => format!("({value})"),
        (false, false) => value,
    };
    (weight != 0.0).then(|| if weight == 1.0 { value } else { format!("{weight} * {value}") })
}

fn name_of<T: PartialEq>(value: T, names: &[(&str, T)]) -> String {
    names.iter().find(|(_, named)| *named == value).map_or_else(String::new, |(name, _)| (*name).to_owned())
}

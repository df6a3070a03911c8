//! Reads a `PriorityParameters` string.

use super::{
    ALL, Backfill, Class, Factor, Profile, ReservationPolicy, RuntimeEstimate, Settings, Target, Weight,
};
use crate::model::{Kind, Seconds, parse_duration};

/// No weight or priority may be larger than this, so that no sum can overflow.
pub const MAX_MAGNITUDE: f64 = 1e9;
const MAX_CAP: f64 = 1e18;
const MAX_LENGTH: usize = 4 << 20;
const MAX_FS_DEPTH: u32 = 1000;
const MAX_INTERVAL: Seconds = 3600;
/// How much of a bad key or value an error quotes.
const QUOTED_CHARS: usize = 80;

/// The keys that are neither weights, caps nor credentials.
pub const PLAIN_KEYS: &[&str] = &[
    "profile",
    "fs_interval",
    "fs_depth",
    "fs_decay",
    "reservation_depth",
    "reservation_policy",
    "backfill",
    "runtime_estimate",
    "starve_after",
    "starve_ratio",
    "interval",
];

pub(super) const BACKFILLS: &[(&str, Backfill)] = &[
    ("firstfit", Backfill::FirstFit),
    ("shortest", Backfill::Shortest),
    ("bestfit", Backfill::BestFit),
    ("none", Backfill::None),
];
pub(super) const POLICIES: &[(&str, ReservationPolicy)] =
    &[("highest", ReservationPolicy::Highest), ("sticky", ReservationPolicy::Sticky)];
pub(super) const ESTIMATES: &[(&str, RuntimeEstimate)] =
    &[("limit", RuntimeEstimate::Limit), ("history", RuntimeEstimate::History)];

/// Keys and values are quoted with escapes, so that the message stays one line of text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("unknown key {key:?}; did you mean {nearest:?}?")]
    UnknownKey { key: String, nearest: String },
    #[error("bad value {value:?} for {key:?}: expected {expected}")]
    BadValue { key: String, value: String, expected: String },
    #[error("the settings are longer than {} MiB", MAX_LENGTH >> 20)]
    TooLong,
}

enum Fault {
    Key,
    Value(String),
}

impl Settings {
    /// Reads comma-separated `key=value` items, and stops at the first fault.
    pub fn parse(text: &str) -> Result<Settings, SettingsError> {
        let (settings, mut errors) = Self::parse_leniently(text, 1);
        errors.pop().map_or(Ok(settings), Err)
    }

    /// Applies the items that are good, and returns the first `most` faults too.
    pub fn parse_leniently(text: &str, most: usize) -> (Settings, Vec<SettingsError>) {
        let mut settings = Settings::default();
        if text.len() > MAX_LENGTH {
            return (settings, vec![SettingsError::TooLong]);
        }
        let is_profile = |(key, _): &(&str, &str)| key.eq_ignore_ascii_case("profile");
        let profile = items(text).filter(is_profile).last().map(|(_, name)| choice(name, Profile::NAMES));
        for (key, value) in items(profile.and_then(Result::ok).unwrap_or_default().parameters()) {
            assert!(settings.set(key, value).is_ok(), "profiles hold valid settings");
        }
        let mut errors = Vec::new();
        for (key, value) in items(text) {
            match settings.set(key, value) {
                Ok(()) => settings.explicit.push(key.to_lowercase()),
                Err(fault) if errors.len() < most => errors.push(describe(fault, key, value)),
                Err(_) => {}
            }
        }
        (settings, errors)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        let lower = key.to_ascii_lowercase();
        match lower.as_str() {
            "profile" => self.profile = choice(value, Profile::NAMES)?,
            "backfill" => self.backfill = choice(value, BACKFILLS)?,
            "reservation_policy" => self.reservation_policy = choice(value, POLICIES)?,
            "runtime_estimate" => self.runtime_estimate = choice(value, ESTIMATES)?,
            "reservation_depth" if value.eq_ignore_ascii_case("all") => self.reservation_depth = ALL,
            "reservation_depth" => {
                self.reservation_depth = expect(value.parse().ok(), "a whole number from 0, or all")?;
            }
            "fs_depth" => {
                let depth = value.parse().ok().filter(|depth| (1..=MAX_FS_DEPTH).contains(depth));
                self.fs_depth = expect(depth, &format!("a whole number from 1 to {MAX_FS_DEPTH}"))?;
            }
            "starve_ratio" => self.starve_ratio = number(value, 0.0, 1000.0)?,
            "fs_decay" => self.fs_decay = number(value, 0.0, 1.0)?,
            "fs_interval" => {
                let interval = parse_duration(value).filter(|&span| span > 0);
                self.fs_interval = expect(interval, "a time above zero, such as 12:00:00")?;
            }
            "starve_after" => {
                let off = ["unlimited", "infinite"].iter().any(|word| value.eq_ignore_ascii_case(word));
                let span = if off { Some(0) } else { parse_duration(value) };
                self.starve_after = expect(span, "a time such as 1-00:00:00, or 0")?;
            }
            "interval" => {
                let span = value.parse().ok().or_else(|| parse_duration(value));
                let span = span.filter(|span| (1..=MAX_INTERVAL).contains(span));
                self.interval = expect(span, &format!("whole seconds from 1 to {MAX_INTERVAL}"))?;
            }
            _ => return self.set_credential(key, value).unwrap_or_else(|| self.set_weight(&lower, value)),
        }
        Ok(())
    }

    /// None if the key is not of the form `KIND.NAME.priority` or `KIND.NAME.target`.
    fn set_credential(&mut self, key: &str, value: &str) -> Option<Result<(), Fault>> {
        let (kind, rest) = key.split_once('.')?;
        let (name, field) = rest.rsplit_once('.').filter(|(name, _)| !name.is_empty())?;
        let kind = Kind::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(kind))?;
        let name = if kind == Kind::Account { name.to_lowercase() } else { name.to_owned() };
        let entry = self.credentials[kind as usize].entry(name);
        Some(match field.to_ascii_lowercase().as_str() {
            "priority" => signed(value, MAX_MAGNITUDE).map(|given| entry.or_default().priority = Some(given)),
            "target" => target(value).map(|given| entry.or_default().target = Some(given)),
            _ => Err(Fault::Key),
        })
    }

    fn set_weight(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        let (name, is_cap) = key.strip_suffix(".cap").map_or((key, false), |name| (name, true));
        let slot = if let Some(class) = Class::ALL.into_iter().find(|class| class.name() == name) {
            &mut self.classes[class as usize]
        } else if let Some(&factor) = Factor::ALL.iter().find(|factor| factor.name() == name) {
            &mut self.factors[factor as usize]
        } else {
            let tres = name.strip_prefix("tres.").map(str::trim);
            let tres =
                tres.filter(|tres| !matches!(tres.rsplit('.').next(), Some("" | "cap"))).ok_or(Fault::Key)?;
            self.tres.entry(tres.to_owned()).or_insert(Weight::ZERO)
        };
        match is_cap {
            true if value.eq_ignore_ascii_case("none") => slot.cap = f64::INFINITY,
            true => slot.cap = signed(value, MAX_CAP)?,
            false => slot.weight = signed(value, MAX_MAGNITUDE)?,
        }
        Ok(())
    }
}

fn items(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let text = text.trim();
    let text = text.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(text);
    text.split(',').filter(|item| !item.trim().is_empty()).map(|item| {
        let (key, value) = item.split_once('=').unwrap_or((item, ""));
        (key.trim(), value.trim())
    })
}

fn expect<T>(parsed: Option<T>, expected: &str) -> Result<T, Fault> {
    parsed.ok_or_else(|| Fault::Value(expected.to_owned()))
}

fn number(value: &str, least: f64, most: f64) -> Result<f64, Fault> {
    let parsed = value.parse().ok().filter(|number| (least..=most).contains(number));
    parsed.ok_or_else(|| Fault::Value(format!("a number from {least} to {most}")))
}

fn signed(value: &str, most: f64) -> Result<f64, Fault> {
    number(value, -most, most)
}

fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, Fault> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    chosen.map(|&(_, chosen)| chosen).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        Fault::Value(format!("one of {}", names.join(", ")))
    })
}

fn target(value: &str) -> Result<Target, Fault> {
    let percent = |text: &str| number(text.trim_end_matches('%'), 0.0, 100.0).ok();
    let parsed = if value.eq_ignore_ascii_case("equal") {
        Some(Target::Equal)
    } else if let Some(floor) = value.strip_suffix('+') {
        percent(floor).map(Target::Floor)
    } else if let Some(ceiling) = value.strip_suffix('-') {
        percent(ceiling).map(Target::Ceiling)
    } else {
        percent(value).map(Target::Share)
    };
    expect(parsed, "a percentage from 0 to 100 (25, a floor 25+ or a ceiling 25-), or equal")
}

fn describe(fault: Fault, key: &str, value: &str) -> SettingsError {
    let quoted = |text: &str| text.chars().take(QUOTED_CHARS).collect::<String>();
    let key = quoted(key);
    match fault {
        Fault::Key => SettingsError::UnknownKey { nearest: nearest_key(&key), key },
        Fault::Value(expected) => SettingsError::BadValue { key, value: quoted(value), expected },
    }
}

fn nearest_key(key: &str) -> String {
    let weights = Class::ALL.iter().map(|class| class.name()).chain(Factor::ALL.iter().map(|f| f.name()));
    let mut known: Vec<String> = weights.flat_map(|name| [name.to_owned(), format!("{name}.cap")]).collect();
    known.extend(PLAIN_KEYS.iter().map(|&key| key.to_owned()));
    if let Some((_, rest)) = key.split_once('.') {
        let name = rest.rsplit_once('.').map_or(rest, |(name, _)| name);
        for kind in Kind::ALL.map(Kind::name) {
            known.extend(["priority", "target"].map(|field| format!("{kind}.{name}.{field}")));
        }
        if strsim::damerau_levenshtein(&key[..key.len() - rest.len()], "tres.") <= 1 {
            known.push(format!("tres.{rest}"));
        }
    }
    let key = key.to_lowercase();
    let likeness = |known: &String| strsim::normalized_damerau_levenshtein(&key, &known.to_lowercase());
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

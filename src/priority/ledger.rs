//! Usage by credential, in windows that count for less as they age.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Credentials, Kind, NameId, Names, Seconds, Time};
use crate::settings::Settings;

#[derive(Clone, Debug, Default)]
struct Window {
    total: f64,
    /// For each kind, by [`NameId`].
    usage: [Vec<f64>; 4],
}

#[derive(Clone, Debug)]
pub struct Ledger {
    interval: Seconds,
    depth: i64,
    decay: f64,
    /// By start time over `interval`.
    windows: BTreeMap<i64, Window>,
}

/// A window with its names spelled out, for state files and reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedWindow {
    pub start: Time,
    pub end: Time,
    pub total: f64,
    /// In the order of [`Kind::ALL`].
    pub usage: [BTreeMap<String, f64>; 4],
}

impl Ledger {
    pub fn new(settings: &Settings) -> Self {
        let (interval, decay) = (settings.fs_interval, settings.fs_decay);
        Self { interval, depth: settings.fs_depth.into(), decay, windows: BTreeMap::new() }
    }

    /// Charges `rate` units for each second from `from` to `to`.
    pub fn charge(&mut self, credentials: Credentials, rate: f64, from: Time, to: Time) {
        self.spread(from, to, |window, seconds| {
            window.total += rate * seconds;
            for kind in Kind::ALL {
                window.add(kind, credentials.of(kind), rate * seconds);
            }
        });
        if from < to {
            self.expire(to - 1);
        }
    }

    fn expire(&mut self, now: Time) {
        let oldest = now.div_euclid(self.interval) - self.depth + 1;
        while let Some(expired) = self.windows.first_entry().filter(|window| *window.key() < oldest) {
            expired.remove();
        }
    }

    fn spread(&mut self, from: Time, to: Time, mut add: impl FnMut(&mut Window, f64)) {
        if from >= to {
            return;
        }
        let last = (to - 1).div_euclid(self.interval);
        let oldest = last - self.depth + 1;
        for index in from.div_euclid(self.interval).max(oldest)..=last {
            let seconds = to.min((index + 1) * self.interval) - from.max(index * self.interval);
            add(self.windows.entry(index).or_default(), seconds as f64);
        }
    }

    /// Each credential's percentage of all delivered usage, by [`NameId`].
    pub fn used_shares(&self, kind: Kind, now: Time) -> Vec<f64> {
        let current = now.div_euclid(self.interval);
        let (mut shares, mut total) = (Vec::new(), 0.0);
        for (index, window) in self.windows.range(current - self.depth + 1..) {
            // A window from the future, left by a clock that went back, counts as the newest.
            let weight = self.decay.powi((current - index).max(0) as i32);
            let usage = &window.usage[kind as usize];
            shares.resize(shares.len().max(usage.len()), 0.0);
            shares.iter_mut().zip(usage).for_each(|(share, used)| *share += weight * used);
            total += weight * window.total;
        }
        shares.iter().map(|used| if total > 0.0 { 100.0 * used / total } else { 0.0 }).collect()
    }

    /// Oldest first. The current window ends at `now`.
    pub fn save(&self, names: &Names, now: Time) -> Vec<SavedWindow> {
        let save = |(index, window): (&i64, &Window)| {
            let start = index * self.interval;
            let usage = Kind::ALL.map(|kind| {
                let named = names.all(kind).zip(&window.usage[kind as usize]);
                named
                    .filter(|(_, used)| **used > 0.0)
                    .map(|((_, name), used)| (name.to_owned(), *used))
                    .collect()
            });
            SavedWindow {
                start,
                end: now.clamp(start + 1, start + self.interval),
                total: window.total,
                usage,
            }
        };
        self.windows.iter().map(save).collect()
    }

    /// Adds saved usage. If `fs_interval` has changed, each old window is spread over the new ones.
    pub fn restore(&mut self, saved: &[SavedWindow], names: &mut Names, now: Time) {
        for old in saved {
            self.spread(old.start, old.end, |window, seconds| {
                let part = seconds / (old.end - old.start) as f64;
                window.total += part * old.total;
                for kind in Kind::ALL {
                    for (name, used) in &old.usage[kind as usize] {
                        window.add(kind, names.intern(kind, name), part * used);
                    }
                }
            });
            // A window from the future, left by a clock that went back, must not push out the present.
            self.expire((old.end - 1).min(now));
        }
    }
}

impl Window {
    fn add(&mut self, kind: Kind, name: NameId, amount: f64) {
        let usage = &mut self.usage[kind as usize];
        usage.resize(usage.len().max(name.index() + 1), 0.0);
        usage[name.index()] += amount;
    }
}

//! Learns how long each user's jobs really run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Kind, NameId, Names, Seconds};

/// How much the newest job counts in an average.
const NEWEST: f64 = 0.5;
/// The part of its limit that a job of an unknown user is expected to run.
const USUAL_RATIO: f64 = 0.3;
const LIMITS_PER_USER: usize = 32;

/// Averages are of logarithms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Habits {
    ratio: Option<f64>,
    /// Runtime by limit, the most recently used last.
    by_limit: Vec<(Seconds, f64)>,
}

/// By user name.
pub type SavedHistory = BTreeMap<String, Habits>;

#[derive(Clone, Debug, Default)]
pub struct History {
    users: Vec<Habits>,
}

impl History {
    pub fn learn(&mut self, user: NameId, limit: Seconds, runtime: Seconds) {
        let habits = self.habits(user);
        let blend = |old: Option<f64>, new: f64| old.map_or(new, |old| old + NEWEST * (new - old));
        let run = (runtime.max(1) as f64).ln();
        habits.ratio = Some(blend(habits.ratio, run - (limit.max(1) as f64).ln()));
        let known = habits.by_limit.iter().position(|&(known, _)| known == limit);
        let old = known.map(|index| habits.by_limit.remove(index).1);
        if habits.by_limit.len() == LIMITS_PER_USER {
            habits.by_limit.remove(0);
        }
        habits.by_limit.push((limit, blend(old, run)));
    }

    pub fn expected(&self, user: NameId, limit: Seconds) -> Seconds {
        let habits = self.users.get(user.index());
        let same_limit =
            habits.and_then(|habits| habits.by_limit.iter().rfind(|&&(known, _)| known == limit));
        let expected = match same_limit {
            Some((_, run)) => run.exp(),
            None => limit as f64 * habits.and_then(|habits| habits.ratio).map_or(USUAL_RATIO, f64::exp),
        };
        (expected as Seconds).min(limit).max(1)
    }

    pub fn save(&self, names: &Names) -> SavedHistory {
        let known = names.all(Kind::User).zip(&self.users).filter(|(_, habits)| habits.ratio.is_some());
        known.map(|((_, name), habits)| (name.to_owned(), habits.clone())).collect()
    }

    pub fn restore(&mut self, saved: &SavedHistory, names: &mut Names) {
        for (name, habits) in saved {
            *self.habits(names.intern(Kind::User, name)) = habits.clone();
        }
    }

    fn habits(&mut self, user: NameId) -> &mut Habits {
        self.users.resize_with(self.users.len().max(user.index() + 1), Habits::default);
        &mut self.users[user.index()]
    }
}

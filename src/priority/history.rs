//! Learns how long each user's jobs really run.
//!
//! The expected runtime is a weighted geometric mean of three guesses: a small part of the time
//! limit, the user's many past jobs with that limit, and the user's last few jobs of any kind. The
//! last of these follows a user who has begun to debug or to crash. Geometric means, and the small
//! part, lean towards short guesses, since a short job taken for a long one suffers the most.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Kind, NameId, Names, Seconds};

const PART_OF_LIMIT: f64 = 0.05;
const LIMIT_WEIGHT: f64 = 1.0;
const SAME_LIMIT_WEIGHT: f64 = 4.0;
const RECENT_WEIGHT: f64 = 5.0;
/// About how many jobs each average remembers.
const SAME_LIMIT_JOBS: f64 = 32.0;
const RECENT_JOBS: f64 = 4.0;
/// Shorter runs count as this long, or one instant failure would outweigh many real runs.
const SHORTEST_RUN: Seconds = 10;
const LIMITS_PER_USER: usize = 32;

/// A mean of logarithms, in which older jobs count for less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Average {
    jobs: f64,
    mean: f64,
}

impl Average {
    fn add(&mut self, value: f64, memory: f64) {
        self.jobs = self.jobs * (1.0 - 1.0 / memory) + 1.0;
        self.mean += (value - self.mean) / self.jobs;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    recent: Option<Average>,
    /// The most recently used last.
    limits: Vec<(Seconds, Average)>,
}

/// By user name.
pub type SavedHistory = BTreeMap<String, Habits>;

#[derive(Clone, Debug, Default)]
pub struct History {
    users: Vec<Habits>,
}

impl History {
    pub fn learn(&mut self, user: NameId, limit: Seconds, runtime: Seconds) {
        let Habits { recent, limits } = self.habits(user);
        let run = (runtime.max(SHORTEST_RUN) as f64).ln();
        recent.get_or_insert_default().add(run, RECENT_JOBS);
        let known = limits.iter().position(|&(known, _)| known == limit);
        let mut same_limit = known.map(|index| limits.remove(index).1).unwrap_or_default();
        same_limit.add(run, SAME_LIMIT_JOBS);
        limits.push((limit, same_limit));
        limits.drain(..limits.len().saturating_sub(LIMITS_PER_USER));
    }

    pub fn expected(&self, user: NameId, limit: Seconds) -> Seconds {
        let (mut sum, mut weights) = (LIMIT_WEIGHT * (PART_OF_LIMIT * limit as f64).ln(), LIMIT_WEIGHT);
        if let Some(Habits { recent, limits }) = self.users.get(user.index()) {
            let same_limit = limits.iter().rfind(|&&(known, _)| known == limit).map(|&(_, average)| average);
            for (average, weight) in [(same_limit, SAME_LIMIT_WEIGHT), (*recent, RECENT_WEIGHT)] {
                if let Some(Average { mean, .. }) = average {
                    (sum, weights) = (sum + weight * mean, weights + weight);
                }
            }
        }
        (((sum / weights).exp() + 0.5) as Seconds).min(limit).max(1)
    }

    pub fn save(&self, names: &Names) -> SavedHistory {
        let known = names.all(Kind::User).zip(&self.users).filter(|(_, habits)| habits.recent.is_some());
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

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: NameId = NameId(0);

    #[test]
    fn each_user_and_limit_has_its_own_expectation() {
        let mut history = History::default();
        for _ in 0..10 {
            history.learn(ANN, 2000, 100);
        }
        assert_eq!(history.expected(ANN, 2000), 100);
        assert_eq!(history.expected(ANN, 60), 56);
        assert_eq!(history.expected(ANN, 20), 20, "never above the limit");
        assert_eq!(history.expected(NameId(1), 72_000), 3600);
    }

    #[test]
    fn a_few_crashes_shorten_what_is_expected_of_the_users_other_jobs() {
        let mut history = History::default();
        (0..50).for_each(|_| history.learn(ANN, 36_000, 30_000));
        let before = history.expected(ANN, 36_000);
        (0..4).for_each(|_| history.learn(ANN, 600, 0));
        assert!(history.expected(ANN, 36_000) < before / 10);
    }

    #[test]
    fn it_stays_small_and_survives_saving() {
        let (mut history, mut names) = (History::default(), Names::default());
        let ann = names.intern(Kind::User, "ann");
        (1..10_000).for_each(|minutes| history.learn(ann, 60 * minutes, minutes));
        let saved = serde_json::to_string(&history.save(&names)).unwrap();
        assert!(saved.len() < 3000, "{} bytes", saved.len());

        let (mut restored, mut names) = (History::default(), Names::default());
        names.intern(Kind::User, "bo");
        restored.restore(&serde_json::from_str(&saved).unwrap(), &mut names);
        assert_eq!(
            restored.expected(names.intern(Kind::User, "ann"), 599_400),
            history.expected(ann, 599_400)
        );
    }
}

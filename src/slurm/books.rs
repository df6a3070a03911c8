//! What both plugins know and must not forget: the settings, usage, and each job's history.

use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard};

use once_cell::sync::Lazy;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::ffi::{Job, Partition, globals};
use super::worker::unpoisoned;
use crate::model::{Credentials, Kind, Time};
use crate::priority::Ranker;
use crate::settings::{OTHERS, ReservationPolicy, Settings, StockOptions};
use crate::state::State;

static BOOKS: Lazy<Mutex<Books>> =
    Lazy::new(|| Mutex::new(Books::new(Settings::default(), State::default())));

/// While this is held, call nothing in Slurm that takes a lock or ranks a job.
pub fn books() -> MutexGuard<'static, Books> {
    unpoisoned(&BOOKS)
}

pub struct Books {
    /// Its users and groups go by numeric id, so that ranking never looks up a name.
    pub ranker: Ranker,
    /// The settings as the site wrote them.
    pub written: Settings,
    pub stock: StockOptions,
    pub last_good: Option<String>,
    /// Whether priority/balanced is loaded, and so whether jobs' priorities are ours to set.
    pub sets_priorities: bool,
    /// Whether sched/balanced is loaded, and refreshes them in its cycles.
    pub runs_cycles: bool,
    pub charged_until: Time,
    /// The jobs, with their ends, that were charged before the clock went back.
    pub ended_in_future: FxHashSet<(u32, Time)>,
    /// The time for which the queue was last ranked.
    pub ranked_at: Time,
    /// By job: when it became eligible, and how often it has been passed over since.
    pub bypass: FxHashMap<u32, (Time, u32)>,
    holders: Vec<u32>,
    pinned: FxHashSet<u32>,
    /// By user, group and association id, and a hash of the rest, which is checked against the names.
    known_credentials: FxHashMap<(u32, u32, Option<NonZeroU32>, u64), Credentials>,
    /// Slurm's fair-share factor, by association.
    pub fstree: FxHashMap<u32, f64>,
    /// The names of Slurm's trackable resources, in its order.
    pub tres_names: Vec<String>,
    /// By partition name and GRES plugin id.
    pub gres_totals: FxHashMap<Box<[u8]>, FxHashMap<u32, u64>>,
    /// The licences that reserved jobs wait for, with the highest priority among those jobs.
    pub awaited_licences: FxHashMap<Box<[u8]>, u32>,
}

impl Books {
    pub fn new(settings: Settings, state: State) -> Self {
        let ranker = Ranker::restored(settings.clone(), &state.ledger, &state.history, globals::now());
        let mut books = Self {
            ranker,
            written: settings,
            stock: StockOptions::parse(&globals::conf().sched_params().to_str()),
            last_good: state.last_good,
            sets_priorities: false,
            runs_cycles: false,
            charged_until: state.charged_until,
            ended_in_future: FxHashSet::default(),
            ranked_at: globals::now(),
            bypass: state.bypass.into_iter().map(|(job, since, count)| (job, (since, count))).collect(),
            holders: Vec::new(),
            pinned: FxHashSet::default(),
            known_credentials: FxHashMap::default(),
            fstree: FxHashMap::default(),
            tres_names: Vec::new(),
            gres_totals: FxHashMap::default(),
            awaited_licences: FxHashMap::default(),
        };
        if books.written.reservation_policy == ReservationPolicy::Sticky {
            books.set_holders(state.holders);
        }
        books
    }

    pub fn state(&self) -> State {
        let Ranker { names, ledger, history, .. } = &self.ranker;
        State {
            last_good: self.last_good.clone(),
            charged_until: self.charged_until,
            ledger: ledger.save(names, self.charged_until),
            history: history.save(names),
            bypass: self.bypass.iter().map(|(&job, &(since, count))| (job, since, count)).collect(),
            holders: self.holders.clone(),
        }
    }

    #[inline]
    pub fn credentials(&mut self, job: Job, partition: Partition) -> Credentials {
        let ((association, account), class) = (job.account_key(), partition.name());
        let key = (job.user_id(), job.group_id(), association, FxBuildHasher.hash_one((partition, account)));
        let is_same = |known: &&Credentials| {
            let name = |kind| self.ranker.names.name(kind, known.of(kind)).as_bytes();
            name(Kind::Class) == class.0 && (association.is_some() || name(Kind::Account) == account.0)
        };
        if let Some(&known) = self.known_credentials.get(&key).filter(is_same) {
            return known;
        }
        let (user, group) = (job.user_id().to_string(), job.group_id().to_string());
        let credentials = self.ranker.credentials([&user, &group, &class.to_str(), &job.account().to_str()]);
        self.known_credentials.insert(key, credentials);
        credentials
    }

    /// Without slurmdbd an account is whatever a user types, so the names would grow without end.
    pub fn forget_idle_names(&mut self) {
        self.ranker.forget_idle_names(self.charged_until);
        self.known_credentials = FxHashMap::default();
    }

    pub fn holders(&self) -> &[u32] {
        &self.holders
    }

    pub fn set_holders(&mut self, holders: Vec<u32>) {
        self.pinned = holders.iter().copied().filter(|_| self.stock.main_scheduler).collect();
        self.holders = holders;
    }

    /// Slurm's main scheduler would hand a sticky reservation's nodes to whoever overtook it, so its
    /// holder is lifted above all others.
    pub fn is_pinned(&self, job: Job) -> bool {
        !self.pinned.is_empty() && self.pinned.contains(&job.job_id())
    }

    pub fn count_bypass(&mut self, job: u32, eligible_since: Time) {
        let (since, count) = self.bypass.entry(job).or_insert((eligible_since, 0));
        (*since, *count) =
            (eligible_since, if *since == eligible_since { count.saturating_add(1) } else { 1 });
    }
}

/// Gives the ranker the settings with users and groups by id, and returns the names that have none.
/// Hold no lock: a lookup may ask a directory server.
pub fn look_up_names() -> Vec<(Kind, String)> {
    let (mut settings, mut unknown) = (books().written.clone(), Vec::new());
    for kind in [Kind::User, Kind::Group] {
        let mut by_id = |(name, standing): (String, _)| {
            let is_final = name == OTHERS || name.parse::<u32>().is_ok();
            let id = if is_final {
                Some(name.clone())
            } else {
                globals::look_up(kind, &name).map(|id| id.to_string())
            };
            unknown.extend(id.is_none().then(|| (kind, name.clone())));
            (id.unwrap_or(name), standing)
        };
        let entries = &mut settings.credentials[kind as usize];
        *entries = std::mem::take(entries).into_iter().map(&mut by_id).collect();
    }
    books().ranker.reweigh(settings);
    unknown
}

//! What both plugins know and must not forget: the settings, usage, and each job's history.

use std::sync::{Mutex, MutexGuard, PoisonError};

use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;

use super::ffi::{Job, Partition, globals};
use crate::model::{Credentials, Kind, Time};
use crate::priority::Ranker;
use crate::settings::{OTHERS, Settings, StockOptions};
use crate::state::State;

static BOOKS: Lazy<Mutex<Books>> =
    Lazy::new(|| Mutex::new(Books::new(Settings::default(), State::default())));

/// While this is held, call nothing in Slurm that takes a lock or ranks a job.
pub fn books() -> MutexGuard<'static, Books> {
    // The books stay usable after a panic: at worst one update is half made.
    BOOKS.lock().unwrap_or_else(PoisonError::into_inner)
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
    /// The time for which the queue was last ranked.
    pub ranked_at: Time,
    /// By job: when it became eligible, and how often it has been passed over since.
    pub bypass: FxHashMap<u32, (Time, u32)>,
    pub holders: Vec<u32>,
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
        let mut ranker = Ranker::new(settings.clone());
        ranker.ledger.restore(&state.ledger, &mut ranker.names);
        ranker.history.restore(&state.history, &mut ranker.names);
        ranker.refresh_shares(globals::now(), std::iter::empty());
        Self {
            ranker,
            written: settings,
            stock: StockOptions::parse(&globals::conf().sched_params().to_str()),
            last_good: state.last_good,
            sets_priorities: false,
            runs_cycles: false,
            charged_until: state.charged_until,
            ranked_at: globals::now(),
            bypass: state.bypass.into_iter().map(|(job, since, count)| (job, (since, count))).collect(),
            holders: state.holders,
            fstree: FxHashMap::default(),
            tres_names: Vec::new(),
            gres_totals: FxHashMap::default(),
            awaited_licences: FxHashMap::default(),
        }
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

    pub fn credentials(&mut self, job: Job, partition: Partition) -> Credentials {
        let (mut user, mut group) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (class, account) = (partition.name().to_str(), job.account().to_str());
        self.ranker.credentials([user.format(job.user_id()), group.format(job.group_id()), &class, &account])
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

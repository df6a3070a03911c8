//! Used against target share, from the plugin's own state file.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{LiveError, Site, both, client};
use crate::model::{Kind, Time};
use crate::priority::{Ranker, SavedWindow};
use crate::settings::{Factor, OTHERS, Settings, Target};
use crate::state::{State, Store};

#[derive(Debug, Serialize)]
pub struct Shares {
    /// Usage after this time has not been saved yet.
    pub as_of: Time,
    /// Newest first.
    pub windows: Vec<Window>,
    pub credentials: Vec<Credential>,
}

#[derive(Debug, Serialize)]
pub struct Window {
    pub start: Time,
    /// How much it counts.
    pub weight: f64,
    /// In CPU-seconds or billing units.
    pub usage: f64,
}

/// Shares are in percent.
#[derive(Debug, Serialize)]
pub struct Credential {
    pub kind: &'static str,
    pub name: String,
    pub used: f64,
    pub target: Option<f64>,
    /// `floor` or `ceiling`, if the target is one.
    pub bound: Option<&'static str>,
    /// What its fair-share factor adds to a priority, before the class's cap.
    pub points: f64,
    /// Its share of each of [`Shares::windows`].
    pub by_window: Vec<f64>,
}

pub fn shares(site: &Site) -> Result<Shares, LiveError> {
    site.ranks()?;
    let (state, waiting) = both(|| read_state(site), waiting_credentials);
    let (state, mut waiting, now) = (state?, waiting?, super::now());
    let mut ledger = state.ledger;
    for (kind, database) in [(Kind::User, "passwd"), (Kind::Group, "group")] {
        name_ids(kind as usize, database, &mut ledger, &mut waiting);
    }

    // After a reconfigure with a faulty string, the plugin keeps the last good one.
    let in_force = state.last_good.and_then(|text| Settings::parse(&text).ok());
    let settings = in_force.as_ref().unwrap_or(&site.settings);
    let mut ranker = Ranker::restored(settings.clone(), &ledger, &Default::default(), now);
    let waiting: Vec<_> =
        waiting.iter().map(|names| ranker.credentials(names.each_ref().map(String::as_str))).collect();
    for kind in Kind::ALL {
        let with_target = settings.credentials[kind as usize].iter().filter(|(_, it)| it.target.is_some());
        for (name, _) in with_target.filter(|(name, _)| *name != OTHERS) {
            ranker.names.intern(kind, name);
        }
    }
    ranker.refresh_shares(now, waiting.iter().copied());

    let mut saved = ranker.ledger.save(&ranker.names, now);
    let age = |window: &SavedWindow| {
        (now.div_euclid(settings.fs_interval) - window.start / settings.fs_interval).max(0)
    };
    saved.retain(|window| age(window) < settings.fs_depth.into());
    saved.reverse();
    let mut credentials = Vec::new();
    for kind in Kind::ALL {
        let (first, factor) = (credentials.len(), Factor::share_of(kind));
        for (id, name) in ranker.names.all(kind).filter(|(_, name)| !name.is_empty()) {
            let share = ranker.share(kind, id);
            let part =
                |window: &SavedWindow| window.usage[kind as usize].get(name).map(|used| used / window.total);
            credentials.push(Credential {
                kind: if kind == Kind::Class { "partition" } else { kind.name() },
                name: name.to_owned(),
                used: share.used,
                target: share.target,
                bound: match settings.standing(kind, name).target {
                    Some(Target::Floor(_)) => Some("floor"),
                    Some(Target::Ceiling(_)) => Some("ceiling"),
                    _ => None,
                },
                points: settings.class(factor.class()).weight * settings.factor(factor).apply(share.lead)
                    + 0.0,
                by_window: saved.iter().map(|window| 100.0 * part(window).unwrap_or(0.0)).collect(),
            });
        }
        credentials[first..].sort_by(|a, b| b.used.total_cmp(&a.used).then_with(|| a.name.cmp(&b.name)));
    }
    let window = |window: &SavedWindow| Window {
        start: window.start,
        weight: settings.fs_decay.powi(age(window) as i32),
        usage: window.total,
    };
    Ok(Shares { as_of: state.charged_until, windows: saved.iter().map(window).collect(), credentials })
}

fn read_state(site: &Site) -> Result<State, LiveError> {
    let folder = site.get("StateSaveLocation");
    let (state, faults) = Store::new(Path::new(folder)).load();
    state.ok_or_else(|| match faults.into_iter().next() {
        Some((path, fault)) => LiveError::NoState(format!("cannot read {}: {fault}", path.display())),
        None => LiveError::NoState(format!("no usage has been saved under {folder} on this machine")),
    })
}

/// In the order of [`Kind::ALL`], with users and groups as numbers.
fn waiting_credentials() -> Result<Vec<[String; 4]>, LiveError> {
    let fields = ["UserID", "GroupID", "Partition", "Account", "PriorityLong", "EligibleTime"];
    let now = super::now();
    let rows = client::squeue(fields, &["--states=PENDING"], |[names @ .., priority, eligible]| {
        let is_eligible = priority != "0" && eligible.parse().is_ok_and(|since: Time| since <= now);
        Some(is_eligible.then(|| names.map(str::to_owned)))
    })?;
    let distinct: BTreeSet<_> = rows.into_iter().flatten().collect();
    let in_each_partition = |[user, group, partitions, account]: &[String; 4]| {
        let each =
            partitions.split(',').map(|partition| [user, group, partition, account].map(str::to_owned));
        each.collect::<Vec<_>>()
    };
    Ok(distinct.iter().flat_map(in_each_partition).collect())
}

/// Replaces the numeric ids of one kind by names. An id without a name stays as it is.
fn name_ids(kind: usize, database: &str, ledger: &mut [SavedWindow], waiting: &mut [[String; 4]]) {
    let saved = ledger.iter().flat_map(|window| window.usage[kind].keys());
    let ids: BTreeSet<_> =
        saved.chain(waiting.iter().map(|names| &names[kind])).map(String::as_str).collect();
    // With no key, getent would list the whole database.
    if ids.is_empty() {
        return;
    }
    let listing = client::printed_by("getent", &[database, "--"].into_iter().chain(ids).collect::<Vec<_>>());
    let entry = |line| match str::split(line, ':').collect::<Vec<_>>()[..] {
        [name, _, id, ..] => Some((id, name)),
        _ => None,
    };
    let names: FxHashMap<_, _> = listing.lines().filter_map(entry).collect();
    let named = |id: String| names.get(id.as_str()).map_or(id, |&name| name.to_owned());
    for window in ledger {
        for (id, used) in std::mem::take(&mut window.usage[kind]) {
            *window.usage[kind].entry(named(id)).or_default() += used;
        }
    }
    waiting.iter_mut().for_each(|names| names[kind] = named(std::mem::take(&mut names[kind])));
}

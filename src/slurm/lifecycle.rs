//! Loading and unloading. Either plugin may be loaded alone, and either may be loaded again in the
//! same process after a failover or a failed reconfigure.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use log::{error, info};

use super::books::{Books, books};
use super::ffi::{OWNS_BF_ACTIVE, globals, held_past_shutdown, layout, logger};
use super::keeper::Keeper;
use super::worker::{Worker, contain, unpoisoned};
use super::{accounting, faults, sched};
use crate::settings::Settings;
use crate::state::{State, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Priority,
    Sched,
}

struct Running {
    keeper: Arc<Mutex<Keeper>>,
    keeper_thread: Worker,
    sched_threads: Vec<Worker>,
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

/// slurmctld may hold its locks here, so this takes none and writes no file.
pub fn load(role: Role) -> bool {
    logger::install();
    let loaded = try_load(role);
    // Slurm tries a second time before it gives up, and once is enough to say why.
    static HAS_REFUSED: AtomicBool = AtomicBool::new(false);
    let is_repeat = HAS_REFUSED.swap(loaded.is_err(), Ordering::Relaxed);
    if let (Err(fault), false) = (&loaded, is_repeat) {
        error!("{fault}");
    }
    loaded.is_ok()
}

fn try_load(role: Role) -> Result<(), Box<dyn std::error::Error>> {
    if let Some(what) = layout::mismatch(faults::enlargement) {
        return Err(format!("built from a Slurm tree that lays out {what} unlike this slurmctld; rebuild it against the tree that built slurmctld").into());
    }
    let mut running = unpoisoned(&RUNNING);
    let running = match &mut *running {
        Some(running) => running,
        None => running.insert(open()?),
    };
    match role {
        Role::Priority => {
            globals::load_site_factor().then_some(()).ok_or("cannot load the site factor plugin")?;
            accounting::load();
            books().sets_priorities = true;
        }
        Role::Sched => {
            OWNS_BF_ACTIVE.store(true, Ordering::Relaxed);
            books().runs_cycles = true;
            running.sched_threads = sched::spawn()?;
        }
    }
    Ok(())
}

fn open() -> Result<Running, Box<dyn std::error::Error>> {
    let mut store = Store::new(&globals::state_save_location());
    let (state, faults) = store.load();
    for (path, fault) in &faults {
        let fallback = if state.is_some() { "using the other copy" } else { "starting without saved usage" };
        error!("cannot read {}: {fault}; keeping it aside and {fallback}", path.display());
    }
    let mut state = state.unwrap_or_default();
    let settings = settings_in_force(&mut state)?;
    for note in settings.without_effect() {
        info!("{note}");
    }
    *books() = Books::new(settings, state);

    let keeper = Arc::new(Mutex::new(Keeper::new(store)));
    let shared = Arc::clone(&keeper);
    let keeper_thread = Worker::spawn("bal-keeper", move |stop| {
        let rest = unpoisoned(&shared).tick();
        stop.sleep(rest);
    })?;
    Ok(Running { keeper, keeper_thread, sched_threads: Vec::new() })
}

fn settings_in_force(state: &mut State) -> Result<Settings, String> {
    let text = globals::conf().priority_params().to_str();
    let (valid_part, mut faults) = Settings::parse_leniently(&text, 1);
    let Some(fault) = faults.pop() else {
        state.last_good = Some(text.into_owned());
        return Ok(valid_part);
    };
    if let Some(last_good) = state.last_good.as_deref().and_then(|text| Settings::parse(text).ok()) {
        error!("PriorityParameters: {fault} The last good settings stay in force.");
        return Ok(last_good);
    }
    // A controller in the foreground has already replaced itself, so refusing would stop the cluster.
    if std::env::var_os("SLURMCTLD_RECONF").is_some() {
        error!("PriorityParameters: {fault} Only the valid settings are in force.");
        return Ok(valid_part);
    }
    Err(format!("PriorityParameters: {fault}"))
}

/// Makes priorities right before anything is scheduled by them. slurmctld holds no lock here.
pub fn recover() {
    let keeper = unpoisoned(&RUNNING).as_ref().map(|running| Arc::clone(&running.keeper));
    keeper.inspect(|keeper| unpoisoned(keeper).prepare());
}

pub fn unload(role: Role) {
    let mut guard = unpoisoned(&RUNNING);
    let Some(running) = guard.as_mut() else { return };
    let other_stays = match role {
        Role::Sched => {
            running.sched_threads.clear();
            globals::pause_main_scheduler(false);
            books().runs_cycles = false;
            books().sets_priorities
        }
        Role::Priority => books().runs_cycles,
    };
    if let Some(Running { keeper, keeper_thread, .. }) = guard.take_if(|_| !other_stays) {
        drop(keeper_thread);
        contain("saving", || unpoisoned(&keeper).save());
        if held_past_shutdown() {
            globals::save_everything();
        }
    }
    if role == Role::Priority {
        books().sets_priorities = false;
        globals::unload_site_factor();
    }
}

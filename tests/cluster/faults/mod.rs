//! Nothing that the plugins do takes slurmctld down, deadlocks it, or loses a job.

mod abuse;
mod panics;
mod races;
mod restarts;
mod state_files;
mod surroundings;

use std::fs;

use slurm_balanced::model::Kind;
use slurm_balanced::state::State;
use testbed::{Cluster, Config, JobId};

use crate::support::{fifo, start};

/// One-CPU emulated nodes under the fault-injection build, which cycles every second and saves every three.
fn fragile(nodes: &str) -> Config {
    fifo().params("profile=fifo,interval=1").nodes(nodes, "CPUs=1").emulated().faulty()
}

#[track_caller]
fn assert_no_panic(cluster: &Cluster) {
    assert_eq!(cluster.log().lines_with("panic"), [""; 0]);
}

/// Shows that our plugin still starts jobs, and leaves the node free again.
#[track_caller]
fn assert_schedules(cluster: &Cluster) {
    cluster.cancel(start(cluster, "-t1").job);
}

fn saved_state(cluster: &Cluster) -> Option<State> {
    let bytes = fs::read(cluster.state_dir().join("balanced/state")).ok()?;
    Some(State::decode(&bytes).expect("the saved state is whole"))
}

/// Waits for a saved state that covers the present.
#[track_caller]
fn next_saved_state(cluster: &Cluster) -> State {
    let now = cluster.now();
    let is_fresh = |state: &State| (now..now + 3600).contains(&state.charged_until);
    cluster.wait_for("the state is saved", || saved_state(cluster).filter(is_fresh))
}

fn usage_of(state: &State, account: &str) -> f64 {
    state.ledger.iter().filter_map(|window| window.usage[Kind::Account as usize].get(account)).sum()
}

/// Starts a job on one CPU, alone in its account, so that its usage is known to the second.
fn start_meter(cluster: &Cluster) -> JobId {
    start(cluster, "-A meter -t600").job
}

#[track_caller]
fn assert_charged_exactly(cluster: &Cluster, meter: JobId) {
    let state = next_saved_state(cluster);
    let ran_for = state.charged_until - cluster.job(meter).start_time().expect("the meter runs");
    let usage = usage_of(&state, "meter");
    assert!((usage - ran_for as f64).abs() < 0.01, "charged {usage} for {ran_for} seconds");
}

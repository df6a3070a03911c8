//! Decides when a cycle is due.
//!
//! Slurm tells a scheduler nothing, so we poll its counters and its one-second timestamps. A change
//! within the second of the last snapshot moves no timestamp: the node bitmaps show the urgent ones,
//! and one more cycle after that second catches the rest.

use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::site::hash_bits;
use crate::model::{NEVER, Time};
use crate::slurm::ffi::globals::{self, Pulse};
use crate::slurm::ffi::with_node_read_lock;

pub const POLL: Duration = Duration::from_millis(10);
/// After a cycle we rest for this many times as long as it held the locks. The multiple grows while
/// cycles follow one another and start nothing, as they do under a flood of submissions.
const LEAST_REST: u32 = 2;
const MOST_REST: u32 = 40;
const LONGEST_REST: Duration = Duration::from_secs(2);
/// A cycle that nothing calls for comes no sooner than this many times the last one's hold of the
/// locks. That exceeds the default `interval` only beyond some 50,000 jobs.
const IDLE_REST: u32 = 200;

static WOKEN: AtomicBool = AtomicBool::new(false);

pub fn wake() {
    WOKEN.store(true, Ordering::Relaxed);
}

pub struct Watch {
    pulse: Pulse,
    nodes: Option<u64>,
    /// The second in which the last cycle began.
    second: Time,
    began: Instant,
    ended: Instant,
    rest: Duration,
    idle_rest: Duration,
    rest_multiple: u32,
    wake_at: Time,
}

fn node_states() -> Option<u64> {
    with_node_read_lock(|bitmaps| {
        let mut hasher = FxHasher::default();
        bitmaps.into_iter().for_each(|bits| hash_bits(bits, &mut hasher));
        hasher.finish()
    })
}

impl Watch {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            pulse: Pulse::default(),
            nodes: None,
            second: 0,
            began: now,
            ended: now,
            rest: Duration::ZERO,
            idle_rest: Duration::ZERO,
            rest_multiple: LEAST_REST,
            wake_at: 0,
        }
    }

    pub fn is_due(&self, interval: Duration) -> bool {
        if self.ended.elapsed() < self.rest {
            return false;
        }
        let (now, pulse, seen) = (globals::now(), globals::pulse(), &self.pulse);
        let moved = |stamp: Option<Time>, old: Option<Time>| stamp.is_some() && stamp != old;
        WOKEN.load(Ordering::Relaxed)
            || now >= self.wake_at
            || self.began.elapsed() >= self.idle_rest.clamp(interval, interval * 2)
            || (pulse.counts, pulse.others_at) != (seen.counts, seen.others_at)
            || moved(pulse.jobs_at, seen.jobs_at)
            || moved(pulse.nodes_at, seen.nodes_at)
            || (pulse.any_nodes_at >= self.second
                && now <= pulse.any_nodes_at + 1
                && node_states() != self.nodes)
    }

    /// Call before the snapshot, so that whatever happens during the cycle brings on the next.
    pub fn begin(&mut self) {
        WOKEN.store(false, Ordering::Relaxed);
        if self.ended.elapsed() > self.rest + 3 * POLL {
            self.rest_multiple = LEAST_REST;
        }
        (self.second, self.began) = (globals::now(), Instant::now());
        (self.pulse, self.nodes) = (globals::pulse(), node_states());
        let stamps = [self.pulse.jobs_at, self.pulse.nodes_at, Some(self.pulse.others_at)];
        self.wake_at = if stamps.contains(&Some(self.second)) { self.second + 1 } else { NEVER };
    }

    pub fn end(&mut self, held_locks_for: Duration, started_any: bool, wake_at: Time) {
        self.rest_multiple = if started_any { LEAST_REST } else { self.rest_multiple };
        self.rest = (held_locks_for * self.rest_multiple).min(LONGEST_REST.max(held_locks_for * LEAST_REST));
        self.rest_multiple = (self.rest_multiple * 2).min(MOST_REST);
        self.idle_rest = held_locks_for * IDLE_REST;
        self.ended = Instant::now();
        self.wake_at = self.wake_at.min(wake_at);
    }
}

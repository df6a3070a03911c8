//! Our threads, and the containment of panics.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::ffi::{Job, globals};

/// The longest that a thread sleeps without looking whether it should stop.
const NAP: Duration = Duration::from_millis(50);
const AFTER_PANIC: Duration = Duration::from_secs(1);

/// A job that waits and the same job once it runs go through different code, so they are blamed apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Suspect {
    Waiting(u32),
    Begun(u32),
}

impl Suspect {
    pub fn of(job: Job) -> Self {
        if job.is_pending() { Self::Waiting(job.job_id()) } else { Self::Begun(job.job_id()) }
    }
}

thread_local! {
    /// The job that this thread is working on, to blame if it panics.
    pub static JOB_IN_HAND: Cell<Option<Suspect>> = const { Cell::new(None) };
}

/// Runs `work`, and gives None if it panics. Unwinding has then released its locks and undone its
/// changes to jobs.
pub fn contain<T>(what: &str, work: impl FnOnce() -> T) -> Option<T> {
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    if result.is_none() {
        log::error!("recovered from a panic while {what}");
    }
    result
}

/// What a mutex guards stays usable after a panic: at worst one update is half made.
pub fn unpoisoned<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn is_due(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// False if the thread should stop. Plain sleeps are used because, unlike timed waits, they
    /// are not thrown off by a clock that jumps.
    pub fn sleep(&self, span: Duration) -> bool {
        let start = Instant::now();
        while let Some(left) = span.checked_sub(start.elapsed()).filter(|_| !self.is_due()) {
            std::thread::sleep(left.min(NAP));
            if left <= NAP {
                break;
            }
        }
        !self.is_due()
    }
}

/// A thread that repeats a step until this is dropped.
pub struct Worker {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// The first step comes once slurmctld is ready. Each step does its own sleeping.
    pub fn spawn(name: &'static str, mut step: impl FnMut(&Stop) + Send + 'static) -> std::io::Result<Self> {
        let stop = Stop::default();
        let own = stop.clone();
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            while !own.is_due() {
                if !globals::is_ready() || globals::is_shutting_down() {
                    own.sleep(NAP / 5);
                } else if contain(&format!("running {name}"), || step(&own)).is_none() {
                    own.sleep(AFTER_PANIC);
                }
            }
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.0.store(true, Ordering::Relaxed);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            log::error!("a thread had ended in a panic");
        }
    }
}

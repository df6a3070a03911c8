//! The host that runs the core inside slurmctld.
//!
//! `exports` receives slurmctld's calls and `ffi` wraps its records; all unsafe code is in those two.
//! `priority` ranks jobs, `accounting` keeps Slurm's usage counters, and `sched` runs the cycle. They
//! share the `books`, which the `keeper` thread charges and saves.
//!
//! Locks are taken in this order: slurmctld's, its accounting locks, the books.

mod accounting;
mod books;
#[allow(unsafe_code)]
mod exports;
mod faults;
#[allow(unsafe_code)]
mod ffi;
mod keeper;
mod lease;
mod lifecycle;
mod priority;
mod sched;
mod worker;

/// Logs at info level while the `DebugFlags` flag is set, and otherwise at `$quiet`.
macro_rules! flagged {
    ($flag:ident, $quiet:ident, $($message:tt)*) => {{
        use $crate::slurm::ffi::{globals, sys};
        let is_set = globals::conf().debug_flags() & sys::$flag != 0;
        let level = if is_set { log::Level::Info } else { log::Level::$quiet };
        if log::log_enabled!(level) {
            log::log!(level, $($message)*);
        }
    }};
}
use flagged;

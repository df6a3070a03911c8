//! Sends the `log` crate's messages, and panics, to slurmctld's log.

use std::ffi::CString;

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::sys;
use crate::harmless;

struct Logger;

fn level_of(level: Level) -> u32 {
    match level {
        Level::Error => sys::LOG_LEVEL_ERROR,
        Level::Warn | Level::Info => sys::LOG_LEVEL_INFO,
        Level::Debug => sys::LOG_LEVEL_VERBOSE,
        Level::Trace => sys::LOG_LEVEL_DEBUG,
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // SAFETY: reads a number.
        level_of(metadata.level()) <= unsafe { sys::get_log_level() } as u32
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let plugin = if record.target().contains("::sched") { "sched" } else { "priority" };
        let line = format!("{plugin}/balanced: {}", harmless::terminal(&record.args().to_string()));
        let line = CString::new(line).unwrap_or_default();
        // SAFETY: the format is ours and takes one string, so a `%` in the line stays text.
        unsafe { sys::log_var(level_of(record.level()), c"%s".as_ptr(), line.as_ptr()) }
    }

    fn flush(&self) {}
}

pub fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Trace);
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    }
}

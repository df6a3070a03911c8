//! When usage was last decayed and reset, in priority/multifactor's own file, so that a site can
//! switch between the two plugins.

use std::io::{self, ErrorKind};
use std::path::Path;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::model::Time;
use crate::slurm::ffi::{globals, sys};
use crate::state::write_atomically;

/// Two big-endian 64-bit times.
const FILE: &str = "priority_last_decay_ran";

/// A time of 0 is never.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub closed_at: Time,
    pub reset_at: Time,
}

impl Period {
    pub fn read(folder: &Path) -> Self {
        let bytes = std::fs::read(folder.join(FILE));
        match bytes.as_ref().map(|bytes| bytes.as_chunks::<8>().0) {
            Ok(&[closed, reset]) => Self {
                closed_at: Time::from_be_bytes(closed).clamp(0, 1 << 40),
                reset_at: Time::from_be_bytes(reset),
            },
            Err(fault) if fault.kind() == ErrorKind::NotFound => Self { closed_at: 0, reset_at: 0 },
            _ => {
                // Charging running jobs from their start would charge them twice.
                log::error!("cannot read {FILE}; usage is charged from now on");
                Self { closed_at: globals::now(), reset_at: 0 }
            }
        }
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        write_atomically(
            &folder.join(FILE),
            [self.closed_at, self.reset_at].map(Time::to_be_bytes).as_flattened(),
        )
    }

    /// Whether `PriorityUsageResetPeriod` calls for a reset now.
    pub fn reset_if_due(&mut self, now: Time, just_loaded: bool) -> bool {
        if self.reset_at == 0 {
            self.reset_at = now;
        }
        let due = match globals::conf().priority_reset_period() {
            sys::PRIORITY_RESET_NOW => Some(now).filter(|_| just_loaded),
            period => start_of(period, now).filter(|&start| start > self.reset_at),
        };
        self.reset_at = due.unwrap_or(self.reset_at);
        due.is_some()
    }
}

/// The local midnight that began the current day, week, month, quarter or year.
fn start_of(period: u32, now: Time) -> Option<Time> {
    let zone = || TimeZone::system();
    let today = || Some(Timestamp::from_second(now).ok()?.to_zoned(zone()).date());
    let first = match period {
        sys::PRIORITY_RESET_DAILY => today()?,
        sys::PRIORITY_RESET_WEEKLY => {
            today().and_then(|day| day.checked_sub(day.weekday().to_sunday_zero_offset().days()).ok())?
        }
        sys::PRIORITY_RESET_MONTHLY => today()?.first_of_month(),
        sys::PRIORITY_RESET_QUARTERLY => {
            today().and_then(|day| Date::new(day.year(), (day.month() - 1) / 3 * 3 + 1, 1).ok())?
        }
        sys::PRIORITY_RESET_YEARLY => today()?.first_of_year(),
        _ => return None,
    };
    Some(first.to_zoned(zone()).ok()?.timestamp().as_second())
}

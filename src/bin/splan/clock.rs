//! Times as Slurm's own commands print them, and spans as people say them.

use std::env;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use slurm_balanced::model::{Seconds, Time};

const STANDARD: &str = "%Y-%m-%dT%H:%M:%S";

/// In local time, and in `SLURM_TIME_FORMAT` if that is a strftime format.
pub fn moment(time: Time) -> String {
    let Ok(stamp) = Timestamp::from_second(time) else { return "an unknown time".to_owned() };
    let local = stamp.to_zoned(TimeZone::system());
    let own = env::var("SLURM_TIME_FORMAT").ok().filter(|format| format.contains('%'));
    let formatted = own.and_then(|format| strtime::format(format, &local).ok());
    formatted.unwrap_or_else(|| local.strftime(STANDARD).to_string())
}

/// The moment, and how far off it is.
pub fn moment_from(time: Time, now: Time) -> String {
    match time - now {
        ..-1 => format!("{} ({} ago)", moment(time), roughly(now - time)),
        -1..=1 => format!("{} (now)", moment(time)),
        ahead => format!("{} (in {})", moment(time), roughly(ahead)),
    }
}

/// The two largest units, such as `2h10m`.
pub fn roughly(span: Seconds) -> String {
    let two = |large, unit, small, lesser| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{lesser}"),
    };
    match span {
        ..60 => format!("{span}s"),
        60..3600 => format!("{}m", span / 60),
        3600..86_400 => two(span / 3600, 'h', span / 60 % 60, 'm'),
        _ => two(span / 86_400, 'd', span / 3600 % 24, 'h'),
    }
}

//! The ways in which sacct writes ids, times, counts and sizes.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Limit, MAX_SECONDS};
use crate::input;
use crate::model::parse_duration;

/// What sacct writes where there is no value.
pub fn is_placeholder(text: &str) -> bool {
    text.is_empty() || ["None", "Unknown", "INVALID"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// `12`, `12_3`, `12_[4-9]`, `12+1` or a step of one of them.
pub fn is_job_id(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len() && (rest.is_empty() || rest.starts_with(['_', '+', '.']))
}

/// Dates as `SLURM_TIME_FORMAT` or a spreadsheet may spell them. 01/02/2024 is not among them, since it
/// could be either of two days.
const DATES: [&str; 8] =
    ["%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"];
const CLOCKS: [&str; 2] = ["%H:%M:%S", "%I:%M:%S %p"];

/// Seconds since 1970, from a date and time or from `SLURM_TIME_FORMAT=%s`.
pub fn timestamp(text: &str, zone: &TimeZone) -> Option<i64> {
    if let Some(seconds) = seconds(text) {
        return Some(seconds);
    }
    // A bare date would pass for midnight.
    text.contains(':').then_some(())?;
    let respelled = || {
        let mut forms = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date} {clock}")));
        // A year of two digits could be the day.
        forms.find_map(|form| DateTime::strptime(form, text).ok().filter(|time| time.year() >= 1000))
    };
    let local = text.parse().ok().or_else(respelled)?;
    let instant = text.parse::<jiff::Timestamp>().or_else(|_| zone.to_timestamp(local));
    Some(instant.ok()?.as_second()).filter(|seconds| seconds.abs() < MAX_SECONDS)
}

pub fn seconds(text: &str) -> Option<i64> {
    text.parse().ok().filter(|seconds| (0..MAX_SECONDS).contains(seconds))
}

pub fn duration(text: &str) -> Option<i64> {
    parse_duration(text).filter(|&seconds| seconds < MAX_SECONDS)
}

/// A bare number is in minutes.
pub fn limit(text: &str) -> Option<Limit> {
    if text.eq_ignore_ascii_case("UNLIMITED") {
        Some(Limit::Unlimited)
    } else if text.eq_ignore_ascii_case("Partition_Limit") {
        Some(Limit::OfPartition)
    } else {
        duration(text).map(Limit::Seconds)
    }
}

/// A count, which sacct shortens to such as `1.50K` unless it is given `--noconvert`.
pub fn count(text: &str) -> Option<u64> {
    scaled(text, 0)
}

pub fn megabytes(text: &str) -> Option<u64> {
    scaled(text, 2)
}

fn scaled(text: &str, unit: i32) -> Option<u64> {
    input::scaled(text, unit).filter(|value| (0.0..1e15).contains(value)).map(|value| value as u64)
}

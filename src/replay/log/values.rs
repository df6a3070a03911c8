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

/// Seconds since 1970, from sacct's standard format or from `SLURM_TIME_FORMAT=%s`.
pub fn timestamp(text: &str, zone: &TimeZone) -> Option<i64> {
    if let Some(seconds) = seconds(text) {
        return Some(seconds);
    }
    // A bare date would pass for midnight.
    let local: DateTime = text.parse().ok().filter(|_| text.contains(':'))?;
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

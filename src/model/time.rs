//! Points and spans of time, and Slurm's notation for spans.

/// Seconds on the host's clock.
pub type Time = i64;
pub type Seconds = i64;

/// Earlier and later than any real time, with room left to add a duration.
pub const ALWAYS: Time = i64::MIN / 4;
pub const NEVER: Time = i64::MAX / 4;

/// What an unlimited time limit counts as. Slurm also plans such jobs for a year.
pub const UNLIMITED: Seconds = 365 * 24 * 3600;

/// Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn parse_duration(text: &str) -> Option<Seconds> {
    let number = |digits: &str| {
        let plain = digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<u32>().ok().filter(|_| plain).map(Seconds::from)
    };
    let text = text.trim();
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let mut fields = clock.split(':');
    let first = number(fields.next()?)?;
    let mut next = || fields.next().map_or(Some(None), |field| number(field).map(Some));
    let (second, third, surplus) = (next()?, next()?, next()?);
    match (days, second, third, surplus) {
        (.., Some(_)) => None,
        (None, seconds, None, _) => Some(first * 60 + seconds.unwrap_or(0)),
        (days, minutes, seconds, _) => {
            Some(((days.unwrap_or(0) * 24 + first) * 60 + minutes.unwrap_or(0)) * 60 + seconds.unwrap_or(0))
        }
    }
}

/// Writes `HH:MM:SS` or `D-HH:MM:SS`.
pub fn format_duration(span: Seconds) -> String {
    let span = span.max(0);
    let clock = format!("{:02}:{:02}:{:02}", span / 3600 % 24, span / 60 % 60, span % 60);
    match span / 86_400 {
        0 => clock,
        days => format!("{days}-{clock}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_slurm_format() {
        let cases = [("90", 5400), ("1:30", 90), ("2:00:05", 7205), ("1-2", 93_600), ("1-0:30", 88_200)];
        for (text, seconds) in cases {
            assert_eq!(parse_duration(text), Some(seconds), "{text}");
            assert_eq!(parse_duration(&format_duration(seconds)), Some(seconds));
        }
    }

    #[test]
    fn refuses_what_is_not_a_duration() {
        for text in ["", "-5", "+5", "1:2:3:4", "1h", "1.5", "1-", "1::2", "99999999999999999999"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}

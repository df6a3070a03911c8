//! Slurm's host ranges, such as `r[1-2]n[01-04,09],login`.

use crate::input::excerpt;

/// The most names that one expression may stand for.
pub const MAX_HOSTS: usize = 200_000;
/// The longest host name, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("the brackets of {} do not match", excerpt(.0))]
    Brackets(String),
    #[error("{} is not a number or a rising range such as 01-16", excerpt(.0))]
    Range(String),
    #[error("the host range stands for more than the limit of {MAX_HOSTS} names")]
    TooMany,
    #[error("a host name is longer than the limit of {MAX_NAME_BYTES} bytes")]
    NameTooLong,
}

/// Every name that `expression` stands for, in order.
pub fn expand(expression: &str) -> Result<Vec<String>, HostlistError> {
    let mut in_brackets = false;
    let ends_a_pattern = |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    };
    let mut names = Vec::new();
    for pattern in expression.split(ends_a_pattern).filter(|pattern| !pattern.is_empty()) {
        names.extend(expand_pattern(pattern, MAX_HOSTS - names.len())?);
    }
    Ok(names)
}

/// A short expression for `names`, which keeps their order.
pub fn compress<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut patterns: Vec<(&str, Vec<Range>)> = Vec::new();
    for name in names {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let Ok(next) = Range::parse(&name[prefix.len()..]) else {
            patterns.push((name, Vec::new()));
            continue;
        };
        match patterns.last_mut() {
            Some((last_prefix, ranges)) if *last_prefix == prefix && !ranges.is_empty() => {
                match ranges.last_mut().filter(|range| range.is_followed_by(&next)) {
                    Some(range) => range.last = next.last,
                    None => ranges.push(next),
                }
            }
            _ => patterns.push((prefix, vec![next])),
        }
    }
    let written = patterns.iter().map(|(prefix, ranges)| {
        let numbers = ranges.iter().map(Range::to_text).collect::<Vec<_>>().join(",");
        if numbers.contains([',', '-']) {
            format!("{prefix}[{numbers}]")
        } else {
            format!("{prefix}{numbers}")
        }
    });
    written.collect::<Vec<_>>().join(",")
}

/// Checks the count and the length before it builds any name.
fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>, HostlistError> {
    let unmatched = || HostlistError::Brackets(pattern.to_owned());
    let mut parts = Vec::new();
    let (mut count, mut length) = (1u64, 0);
    let mut rest = pattern;
    while let Some((text, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').ok_or_else(unmatched)?;
        let ranges = inside.split(',').map(Range::parse).collect::<Result<Vec<_>, _>>()?;
        count = count.saturating_mul(ranges.iter().map(Range::count).sum());
        length += text.len() + ranges.iter().map(|range| range.padded(range.last).len()).max().unwrap_or(0);
        parts.push((text, ranges));
        rest = after;
    }
    if rest.contains(']') || parts.iter().any(|(text, _)| text.contains(']')) {
        return Err(unmatched());
    }
    if count > room as u64 {
        return Err(HostlistError::TooMany);
    }
    if length + rest.len() > MAX_NAME_BYTES {
        return Err(HostlistError::NameTooLong);
    }
    let mut names = vec![String::new()];
    for (text, ranges) in parts {
        let ends: Vec<String> = ranges.iter().flat_map(Range::numbers).collect();
        names =
            names.iter().flat_map(|start| ends.iter().map(move |end| [start, text, end].concat())).collect();
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok(names)
}

struct Range {
    first: u32,
    last: u32,
    /// Numbers are padded with zeros to the width of the first.
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, HostlistError> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        match (low.parse(), high.parse()) {
            (Ok(first), Ok(last)) if first <= last && low.len() <= MAX_NAME_BYTES => {
                Ok(Self { first, last, width: low.len() })
            }
            _ => Err(HostlistError::Range(text.to_owned())),
        }
    }

    fn count(&self) -> u64 {
        u64::from(self.last - self.first) + 1
    }

    fn padded(&self, number: u32) -> String {
        format!("{number:0width$}", width = self.width)
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(|number| self.padded(number))
    }

    fn is_followed_by(&self, next: &Range) -> bool {
        self.last.checked_add(1) == Some(next.first) && self.padded(next.first).len() == next.width
    }

    fn to_text(&self) -> String {
        let first = self.padded(self.first);
        if self.first == self.last { first } else { format!("{first}-{}", self.padded(self.last)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ranges_keep_padding_and_multiply() {
        assert_eq!(expand("n[08-10,3],login").unwrap(), ["n08", "n09", "n10", "n3", "login"]);
        assert_eq!(expand("r[1-2]n[0-1]-ib").unwrap(), ["r1n0-ib", "r1n1-ib", "r2n0-ib", "r2n1-ib"]);
    }

    #[test]
    fn mistakes_and_bombs_are_refused() {
        assert!(matches!(expand("n[1-4"), Err(HostlistError::Brackets(_))));
        assert!(matches!(expand("n1-4]"), Err(HostlistError::Brackets(_))));
        assert_eq!(expand("n[4-1]"), Err(HostlistError::Range("4-1".into())));
        assert_eq!(expand("n[0-4294967295]"), Err(HostlistError::TooMany));
        assert_eq!(expand(&"[0-9]".repeat(40)), Err(HostlistError::TooMany));
        assert_eq!(expand(&format!("{}[1-9]", "n".repeat(300))), Err(HostlistError::NameTooLong));
    }

    #[test]
    fn neighbours_are_joined() {
        assert_eq!(compress(["n8", "n9", "n10", "n12", "login", "g01"]), "n[8-10,12],login,g01");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn expanding_undoes_compressing(names in prop::collection::vec("[ab][019]{0,3}", 0..30)) {
            prop_assert_eq!(expand(&compress(names.iter().map(String::as_str))).unwrap(), names);
        }
    }
}

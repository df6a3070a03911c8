//! Runs Slurm's commands, and splits what they print.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::process::{Command, Stdio};
use std::str::FromStr;

use super::LiveError;

/// Variables that begin so hold a user's own filters and formats.
const PERSONAL: [&str; 3] = ["SQUEUE_", "SPRIO_", "SCONTROL_"];
const UNREACHABLE: [&str; 3] = ["Unable to contact slurm controller", "Socket timed out", "in standby mode"];
const NOTHING: [&str; 3] = ["(null)", "N/A", "NONE"];

pub fn run(program: &'static str, arguments: &[&str]) -> Result<String, LiveError> {
    run_with(program, arguments, None)
}

/// What a look-up of names printed. `id` and `getent` fail if one name is missing, but print the rest.
pub fn printed_by(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

fn run_with(
    program: &'static str,
    arguments: &[&str],
    variable: Option<(&str, String)>,
) -> Result<String, LiveError> {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if PERSONAL.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            command.env_remove(name);
        }
    }
    // Without TZ, the C library looks at /etc/localtime again for every time that it prints.
    command.envs([("SLURM_TIME_FORMAT", "%s"), ("TZ", "UTC0"), ("LC_ALL", "C")]).envs(variable);
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| LiveError::NoCommand { program, cause })?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(printed.into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    if UNREACHABLE.iter().any(|sign| complaint.contains(sign)) {
        return Err(LiveError::ControllerDown);
    }
    let last_words = complaint.lines().last().or(printed.lines().last());
    let message = last_words.map_or_else(|| output.status.to_string(), str::to_owned);
    Err(LiveError::Failed { program, message })
}

/// Reads one value from each row of squeue's `fields`.
///
/// A job's name may hold any separator and any line break. So every field ends in a mark that is
/// drawn afresh for each call, and that goes by the environment, where `ps` does not show it.
pub fn squeue<const N: usize, T>(
    fields: [&str; N],
    filters: &[&str],
    read: impl Fn([&str; N]) -> Option<T>,
) -> Result<Vec<T>, LiveError> {
    let mark = format!("\x1f{:010x}", RandomState::new().hash_one(()) >> 24);
    let format = fields.map(|field| format!("{field}:0{mark}")).join(",");
    let arguments = [&["--all", "--local", "--noheader", "--noconvert", "--sort=i"], filters].concat();
    let text = run_with("squeue", &arguments, Some(("SQUEUE_FORMAT2", format)))?;
    let (mut cells, mut rows) = (text.split(&mark), Vec::new());
    // A row's line break comes before the next row's first cell, which is never free text.
    while let Some(first) = cells.next().map(str::trim_start).filter(|first| !first.is_empty()) {
        let mut row = [first; N];
        for cell in &mut row[1..] {
            *cell = given(cells.next().ok_or(LiveError::Garbled("squeue"))?);
        }
        rows.push(read(row).ok_or(LiveError::Garbled("squeue"))?);
    }
    Ok(rows)
}

/// Empty where Slurm prints one of its words for nothing.
fn given(value: &str) -> &str {
    if NOTHING.contains(&value) { "" } else { value }
}

/// One line of `scontrol --oneliner`. Free text comes last in it, so the first match is the real one.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a str);

impl<'a> Record<'a> {
    /// The lines that begin with `key`.
    pub fn all(text: &'a str, key: &'a str) -> impl Iterator<Item = Record<'a>> {
        text.lines().filter(move |line| line.starts_with(key)).map(Record)
    }

    pub fn values(self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.match_indices(key).filter_map(move |(at, _)| {
            let begins_word = at == 0 || self.0.as_bytes()[at - 1] == b' ';
            let rest = self.0[at + key.len()..].strip_prefix('=').filter(|_| begins_word)?;
            rest.split(' ').next().map(given)
        })
    }

    /// Empty if there is none.
    pub fn get(self, key: &str) -> &'a str {
        self.values(key).next().unwrap_or_default()
    }

    pub fn number<T: FromStr>(self, key: &str) -> Option<T> {
        self.get(key).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_gives_whole_keys_only_and_the_first_of_each() {
        let record = Record("NodeName=n1 NextState=DOWN State=IDLE Gres=(null) Reason=was State=DRAIN");
        assert_eq!(record.get("NodeName"), "n1");
        assert_eq!(record.get("State"), "IDLE");
        assert_eq!(record.get("Gres"), "");
        assert_eq!(record.get("Node"), "");
    }
}

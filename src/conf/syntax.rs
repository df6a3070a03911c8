//! Turns slurm.conf and the files that it includes into lines of `Key=value` settings.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ConfError, Location, Setting};
use crate::input::{Lines, excerpt};

/// How deep `Include` may nest.
pub const MAX_INCLUDE_DEPTH: usize = 16;
/// How many files one configuration may include in all.
pub const MAX_INCLUDES: usize = 1000;
/// The most text in one configuration, its included files counted.
pub const MAX_CONF_BYTES: u64 = 16 << 20;
/// A short setting takes forty times its text in memory, so the size alone would allow gigabytes.
const MAX_SETTINGS: usize = 2_000_000;

/// The settings of each line that has any, with every `Include` replaced by its file.
pub(super) fn read(path: &Path) -> Result<Vec<Vec<Setting>>, ConfError> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut reader =
        Reader { folder, lines: Vec::new(), cluster_name: None, includes: 0, bytes: 0, settings: 0 };
    reader.read_file(path, 0)?;
    Ok(reader.lines)
}

struct Reader<'a> {
    /// Slurm looks for a relative `Include` beside the main file, however deep it is nested.
    folder: &'a Path,
    lines: Vec<Vec<Setting>>,
    cluster_name: Option<String>,
    includes: usize,
    bytes: u64,
    settings: usize,
}

impl Reader<'_> {
    fn read_file(&mut self, path: &Path, depth: usize) -> Result<(), ConfError> {
        let unreadable = |cause| ConfError::Unreadable { file: path.to_owned(), cause };
        let source = File::open(path).map_err(|error| unreadable(error.into()))?;
        let mut lines = Lines::new(source, MAX_CONF_BYTES).map_err(unreadable)?;
        let mut location = Location { file: Arc::from(path), line: 1 };
        let mut joined = String::new();
        while let Some((number, line)) = lines.next_line().map_err(unreadable)? {
            self.bytes += line.len() as u64 + 1;
            if self.bytes > MAX_CONF_BYTES {
                let limit = MAX_CONF_BYTES >> 20;
                return Err(
                    location.error(format!("the configuration is larger than the limit of {limit} MiB"))
                );
            }
            if !append_unescaped(line, &mut joined) {
                self.read_line(&joined, &location, depth)?;
                joined.clear();
                location.line = number + 1;
            }
        }
        self.read_line(&joined, &location, depth)
    }

    fn read_line(&mut self, line: &str, location: &Location, depth: usize) -> Result<(), ConfError> {
        let line = line.trim();
        if let Some((word, name)) = line.split_once(char::is_whitespace)
            && word.eq_ignore_ascii_case("include")
        {
            let path = self.included_path(name.trim_start(), depth).map_err(|why| location.error(why))?;
            return self.read_file(&path, depth + 1);
        }
        let mut settings = Vec::new();
        let mut rest = line;
        while !rest.is_empty() {
            let (key, value, after) = split_setting(rest)
                .ok_or_else(|| location.error(format!("expected Key=value but found {}", excerpt(rest))))?;
            let setting =
                Setting { key: key.to_owned(), value: value.to_owned(), location: location.clone() };
            if setting.is("ClusterName") {
                self.cluster_name = Some(value.to_lowercase());
            }
            settings.push(setting);
            rest = after.trim_start();
        }
        self.settings += settings.len();
        if self.settings > MAX_SETTINGS {
            return Err(location.error(format!("there are more settings than the limit of {MAX_SETTINGS}")));
        }
        if !settings.is_empty() {
            settings.shrink_to_fit();
            self.lines.push(settings);
        }
        Ok(())
    }

    fn included_path(&mut self, name: &str, depth: usize) -> Result<PathBuf, String> {
        const MAX_PATH_BYTES: usize = 4096;
        self.includes += 1;
        if depth >= MAX_INCLUDE_DEPTH {
            return Err(format!("Include nests deeper than the limit of {MAX_INCLUDE_DEPTH}; is it a loop?"));
        }
        if self.includes > MAX_INCLUDES {
            return Err(format!("more files are included than the limit of {MAX_INCLUDES}"));
        }
        if name.contains('*') {
            return Err("Slurm does not expand * in Include; name each file".to_owned());
        }
        let cluster = match &self.cluster_name {
            None if name.contains("%c") => return Err("Include uses %c before ClusterName is set".to_owned()),
            known => known.as_deref().unwrap_or_default(),
        };
        if name.len() + name.matches("%c").count() * cluster.len() > MAX_PATH_BYTES {
            return Err("the included file's name is too long".to_owned());
        }
        let path = self.folder.join(name.replace("%c", cluster));
        // Opening a pipe or a device could wait for ever.
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(path),
            Ok(_) => Err(format!("cannot include {}: not a regular file", path.display())),
            Err(error) => Err(format!("cannot include {}: {error}", path.display())),
        }
    }
}

/// Appends `line` without its comment and escapes, and tells whether the next line continues it.
/// As in Slurm, quotes do not protect a `#`; only a backslash does.
fn append_unescaped(line: &str, joined: &mut String) -> bool {
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '#' => break,
            '\\' => {
                let rest = chars.as_str();
                let after_spaces = rest.trim_start();
                if !rest.starts_with('#') && (after_spaces.is_empty() || after_spaces.starts_with('#')) {
                    return true;
                }
                joined.extend(chars.next());
            }
            _ => joined.push(c),
        }
    }
    false
}

/// The first key and value of `text`, and what follows them.
fn split_setting(text: &str) -> Option<(&str, &str, &str)> {
    let key_end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.')?;
    let (key, rest) = text.split_at(key_end);
    let rest = rest.trim_start();
    let rest = rest.strip_prefix(['+', '-', '*', '/']).unwrap_or(rest).strip_prefix('=')?.trim_start();
    if key.is_empty() || rest.is_empty() {
        return None;
    }
    let quoted = rest.strip_prefix('"').and_then(|inside| inside.split_once('"'));
    let (value, after) = quoted
        .filter(|(_, after)| after.chars().next().is_none_or(char::is_whitespace))
        .or_else(|| rest.split_once(char::is_whitespace))
        .unwrap_or((rest, ""));
    Some((key, value, after))
}

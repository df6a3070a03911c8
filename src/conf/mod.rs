//! Reads a slurm.conf as Slurm does, with no controller: its settings, nodes and partitions.

pub mod check;
mod cluster;
pub mod hostlist;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

pub use cluster::{Gres, Hardware, MAX_NODE_MENTIONS, Node, Partition};
pub use syntax::{MAX_CONF_BYTES, MAX_INCLUDE_DEPTH, MAX_INCLUDES};

use crate::input::{InputError, excerpt};

/// Keys whose line describes one thing: the settings after them are that thing's, not the cluster's.
const RECORD_KEYS: [&str; 5] = ["NodeName", "NodeSet", "PartitionName", "DownNodes", "FrontendName"];

#[derive(Debug, thiserror::Error)]
pub enum ConfError {
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: InputError },
    #[error("{location}: {message}")]
    Invalid { location: Location, message: String },
}

/// Where a setting stands. A continued line counts as its first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: u64,
}

impl Location {
    pub fn error(&self, message: impl fmt::Display) -> ConfError {
        ConfError::Invalid { location: self.clone(), message: message.to_string() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line)
    }
}

/// One `Key=value`, with the key as it was typed and the value without its quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub location: Location,
}

impl Setting {
    /// Keys ignore case.
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub fn is_yes(&self) -> bool {
        ["yes", "up", "true", "1"].iter().any(|yes| self.value.eq_ignore_ascii_case(yes))
    }

    /// An error that says that the value is not `expected`, such as "a time".
    pub fn is_not(&self, expected: &str) -> ConfError {
        self.location.error(format!("{}={} is not {expected}", self.key, excerpt(&self.value)))
    }

    pub fn number<T: FromStr>(&self) -> Result<T, ConfError> {
        self.value.parse().map_err(|_| self.is_not("a whole number in range"))
    }
}

#[derive(Debug)]
pub struct SlurmConf {
    /// The cluster-wide settings in the order read, repeats included.
    pub settings: Vec<Setting>,
    pub nodes: Vec<Node>,
    pub partitions: Vec<Partition>,
}

impl SlurmConf {
    pub fn read(path: &Path) -> Result<Self, ConfError> {
        let mut settings = Vec::new();
        let mut records = Vec::new();
        for mut line in syntax::read(path)? {
            if let Some(start) = line.iter().position(|setting| RECORD_KEYS.iter().any(|key| setting.is(key)))
            {
                records.push(line.split_off(start));
            }
            settings.append(&mut line);
        }
        let (nodes, partitions) = cluster::build(&records)?;
        Ok(Self { settings, nodes, partitions })
    }

    /// The cluster-wide setting in force for `key`.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        last_of(&self.settings, key)
    }

    /// Empty if the key is not set.
    pub fn value(&self, key: &str) -> &str {
        self.get(key).map_or("", |setting| &setting.value)
    }

    pub fn has_database(&self) -> bool {
        self.value("AccountingStorageType").ends_with("slurmdbd")
    }
}

/// When a key is repeated, Slurm uses the last value.
fn last_of<'a>(settings: &'a [Setting], key: &str) -> Option<&'a Setting> {
    settings.iter().rfind(|setting| setting.is(key))
}

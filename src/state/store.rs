//! Reads and replaces the state file, and never overwrites one that it could not read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{State, StateError};

pub(super) const MAX_BYTES: u64 = 512 << 20;
/// The newest copy, then the one before.
const COPIES: [&str; 2] = ["state", "state.old"];

#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    /// To be moved aside before anything is written.
    unreadable: Vec<PathBuf>,
}

impl Store {
    pub fn new(state_save_location: &Path) -> Self {
        Self { folder: state_save_location.join("balanced"), unreadable: Vec::new() }
    }

    /// The newest copy that can be read, and what was wrong with the others. Writes nothing.
    pub fn load(&mut self) -> (Option<State>, Vec<(PathBuf, StateError)>) {
        let (mut newest, mut faults) = (None, Vec::new());
        for path in COPIES.map(|name| self.folder.join(name)) {
            match read(&path) {
                Ok(state) => newest = newest.or(Some(state)),
                Err(StateError::Io(fault)) if fault.kind() == ErrorKind::NotFound => {}
                Err(fault) => faults.push((path, fault)),
            }
        }
        self.unreadable = faults.iter().map(|(path, _)| path.clone()).collect();
        (newest, faults)
    }

    pub fn save(&mut self, state: &State) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        while let Some(path) = self.unreadable.last() {
            let mut names = (1..).map(|number| path.with_added_extension(format!("unreadable.{number}")));
            unless_missing(fs::rename(path, names.find(|name| !name.exists()).unwrap_or_default()))?;
            self.unreadable.pop();
        }
        // The new copy is whole on disk before the last good one moves, so a full disk loses nothing.
        let [newest, previous] = COPIES.map(|name| self.folder.join(name));
        let staged = self.folder.join("state.new");
        write_atomically(&staged, &state.encode())?;
        unless_missing(fs::rename(&newest, previous))?;
        fs::rename(staged, newest)?;
        File::open(&self.folder)?.sync_all()
    }
}

fn read(path: &Path) -> Result<State, StateError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(StateError::TooLarge);
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    State::decode(&bytes)
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|fault| if fault.kind() == ErrorKind::NotFound { Ok(()) } else { Err(fault) })
}

/// Replaces a file whole or not at all, readable by its owner only.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A fixed name, so that a kill in the middle leaves no more than one file behind.
    let name = format!(".{}.part", path.file_name().unwrap_or_default().display());
    let folder = path.parent().unwrap_or(Path::new("."));
    unless_missing(fs::remove_file(folder.join(&name)))?;
    let mut file = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

//! What we keep under `StateSaveLocation`, and its format.
//!
//! A file is one line, `slurm-balanced-state VERSION CRC32`, and then the state as JSON, which the
//! checksum covers.

mod store;

use serde::{Deserialize, Serialize};

pub use store::{Store, write_atomically};

use crate::model::Time;
use crate::priority::{SavedHistory, SavedWindow};

const MAGIC: &str = "slurm-balanced-state";
pub const VERSION: u32 = 1;

/// Users and groups are named by their numeric ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The last `PriorityParameters` that were valid.
    pub last_good: Option<String>,
    /// The ledger and the history hold everything up to this time, and nothing after it.
    pub charged_until: Time,
    pub ledger: Vec<SavedWindow>,
    pub history: SavedHistory,
    /// Job id, when it became eligible, and how often it has been passed over since.
    pub bypass: Vec<(u32, Time, u32)>,
    /// The jobs that hold sticky reservations, first made first.
    pub holders: Vec<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("it is not a state file of slurm-balanced")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to {VERSION}")]
    Newer(u32),
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("it is larger than {} MiB", store::MAX_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl State {
    pub fn encode(&self) -> Vec<u8> {
        let body = serde_json::to_vec(self).expect("the state is plain data");
        [format!("{MAGIC} {VERSION} {:08x}\n", crc32fast::hash(&body)).into_bytes(), body].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<State, StateError> {
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(StateError::Foreign)?;
        let newline = rest.iter().position(|&byte| byte == b'\n').ok_or(StateError::Damaged)?;
        let (header, body) = (String::from_utf8_lossy(&rest[..newline]), &rest[newline + 1..]);
        let mut fields = header.split_whitespace();
        match fields.next().and_then(|version| version.parse().ok()) {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => return Err(StateError::Newer(newer)),
            _ => return Err(StateError::Damaged),
        }
        let is_whole = fields.next() == Some(&format!("{:08x}", crc32fast::hash(body)));
        let state = is_whole.then(|| serde_json::from_slice::<State>(body).ok()).flatten();
        state.filter(State::is_sane).ok_or(StateError::Damaged)
    }

    /// Whether its times and amounts are safe to calculate with.
    fn is_sane(&self) -> bool {
        let mut amounts = self.ledger.iter().flat_map(|window| {
            window.usage.iter().flat_map(|by_name| by_name.values()).chain([&window.total])
        });
        let windows = self.ledger.iter().flat_map(|window| [window.start, window.end]);
        windows.chain([self.charged_until]).all(|time| (0..1 << 40).contains(&time))
            && amounts.all(|amount| (0.0..1e100).contains(amount))
    }
}

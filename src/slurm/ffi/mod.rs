//! Safe handles on slurmctld's records, and the only code that touches its pointers.
//!
//! A handle is a pointer with the lifetime of a [`Held`], the proof that slurmctld's locks are
//! held. Fields are read and written through that pointer, never through a reference, because Slurm
//! changes the records during our calls into it. Nothing that we call frees a record.

mod bits;
mod calls;
pub mod globals;
pub mod layout;
mod locks;
pub mod logger;
mod overrides;
mod records;
mod select;
pub mod sprio;
pub mod sys;
mod usage;
mod values;
mod walk;

pub use bits::{Bits, OwnedBits, set_of};
pub use calls::NodeCounts;
pub use locks::{AssocLock, Held, Locks, OWNS_BF_ACTIVE, held_past_shutdown, with_node_read_lock};
pub use overrides::{Choice, Chosen};
pub use records::*;
pub use select::WillRun;
pub use usage::Counters;
pub use values::{Array, List, Text};
pub use walk::{Batch, JobCursor, Reach};

//! The bindings that build.rs generates from the site's Slurm tree.
#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/slurm.rs"));

pub const NO_VAL64: u64 = SIGNED_NO_VAL64 as u64;
pub const NO_CONSUME_VAL64: u64 = SIGNED_NO_CONSUME_VAL64 as u64;
pub const MEM_PER_CPU: u64 = SIGNED_MEM_PER_CPU as u64;

//! A scheduler for Slurm that balances wide and small jobs.

#[cfg(feature = "splan")]
pub mod conf;
pub mod harmless;
#[cfg(feature = "splan")]
pub mod input;
#[cfg(feature = "splan")]
pub mod replay;

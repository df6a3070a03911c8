//! A scheduler for Slurm that balances wide and small jobs.

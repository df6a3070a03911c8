//! Tests on real, private Slurm clusters. `make test` runs them.

mod test_bed;

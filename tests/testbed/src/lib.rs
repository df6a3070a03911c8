//! Private Slurm clusters for the tests, the benchmarks and the demo.

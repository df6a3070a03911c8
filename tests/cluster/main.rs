//! Tests on real, private Slurm clusters. `make test` runs them.

mod accounting;
mod backfill;
mod drop_in;
mod fair_share;
mod faults;
mod kth_workload;
mod node_states;
mod placement;
mod plan_on_show;
mod plugins_alone;
mod priority_controls;
mod priority_factors;
mod reservations_hold;
mod settings;
mod soak;
mod splan_fits;
mod splan_plan;
mod splan_support;
mod splan_why;
mod support;
mod test_bed;

//! The planner, driven by a host that only records what it is told.

mod ask;
mod brute_force;
mod forecast;
mod policies;
mod preemption;
mod properties;
mod random;
mod referee;
mod refusals;
mod scenarios;
mod world;

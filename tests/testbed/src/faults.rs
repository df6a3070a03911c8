//! Makes the plugin, or the system under it, misbehave. `src/slurm/faults.rs` and `c/spy.c` list the orders.

use std::fs;

use crate::{Cluster, Config, Record, install};

const ORDERS: &str = "faults";
const NOTES: &str = "spy-notes";

impl Config {
    /// Loads the build of `make faulty-plugins`, which obeys [`Cluster::inject`] and panics on overflow.
    pub fn faulty(self) -> Config {
        Config { faulty: true, ..self }.controller_env("BALANCED_FAULTS", &format!("{{dir}}/{ORDERS}"))
    }

    /// Like [`Config::faulty`], with orders that hold from the start and after each [`Cluster::edit`].
    pub fn faulty_from_start(self, orders: &str) -> Config {
        self.faulty().file(ORDERS, orders)
    }

    /// Like [`Config::faulty`], and allows [`Cluster::spied`] and the orders about the disk.
    pub fn spy(self) -> Config {
        self.faulty()
            .controller_env("LD_PRELOAD", &install::spy_library().display().to_string())
            .controller_env("SPY_NOTES", &format!("{{dir}}/{NOTES}"))
    }
}

impl Cluster {
    /// Replaces the orders, which go one to a line.
    pub fn inject(&self, orders: &str) {
        assert!(self.config.faulty, "injecting faults needs Config::faulty");
        self.site.write(ORDERS, orders, 0o644);
    }

    /// Injects the orders, and waits until slurmctld logs `text` anew.
    #[track_caller]
    pub fn inject_until(&self, orders: &str, text: &str) {
        let mark = self.log().end();
        self.inject(orders);
        self.wait_until(&format!("the log says {text:?}"), || self.log_since(mark).contains(text));
    }

    /// Lets the plugin run on to this stage, and waits until it has stopped there.
    #[track_caller]
    pub fn pause_at(&self, stage: &str) {
        self.inject_until(&format!("pause {stage}"), &format!("paused at {stage}"));
    }

    /// The files that slurmctld has created and the names that it has looked up: `call`, `subject`, `locks`.
    pub fn spied(&self) -> Vec<Record> {
        fs::read_to_string(self.path(NOTES)).expect("the spy's notes").lines().map(Record::parse).collect()
    }
}

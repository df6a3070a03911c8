//! A running cluster: starting it, and its daemons other than slurmctld and slurmdbd.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::Config;
use crate::hostlist::expand_hostlist;
use crate::install::{faketime_library, slurm_prefix, system_program};
use crate::process::{Process, Signal};
use crate::render;
use crate::site::Site;

/// A private Slurm cluster. Dropping it ends all its processes and removes its folder.
pub struct Cluster {
    pub(crate) config: Config,
    // Fields are dropped in this order: the folder goes last.
    pub(crate) controller: Option<Process>,
    pub(crate) backup: Option<Process>,
    slurmds: BTreeMap<String, Process>,
    pub(crate) slurmdbd: Option<Process>,
    pub(crate) mariadb: Option<Process>,
    munged: Option<Process>,
    pub(crate) site: Site,
}

impl Cluster {
    pub(crate) fn start(config: Config) -> Result<Cluster, String> {
        let mut cluster = Cluster {
            config,
            controller: None,
            backup: None,
            slurmds: BTreeMap::new(),
            slurmdbd: None,
            mariadb: None,
            munged: None,
            site: Site::new(),
        };
        render::write_files(&cluster.config, &cluster.site);
        fs::create_dir_all(cluster.state_dir()).expect("create the state folder");
        cluster.start_munged();
        if cluster.config.accounting {
            cluster.start_accounting();
        }
        cluster.try_start_controller()?;
        cluster.start_slurmds();
        if cluster.config.backup {
            cluster.start_backup();
        }
        Ok(cluster)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A file in the cluster's folder, which holds slurm.conf and the logs.
    pub fn path(&self, name: &str) -> PathBuf {
        self.site.path(name)
    }

    /// Slurm's `StateSaveLocation`.
    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    /// Rewrites the configuration files. The daemons read them at the next start or reconfigure.
    pub fn edit(&mut self, change: impl FnOnce(Config) -> Config) {
        self.config = change(self.config.clone());
        render::write_files(&self.config, &self.site);
    }

    /// Moves the clock of a cluster that was started with [`Config::fake_time`].
    pub fn set_fake_time(&mut self, clock: &str) {
        assert!(self.config.fake_time.is_some(), "the cluster was started on the real clock");
        self.edit(|config| config.fake_time(clock));
    }

    /// The libraries to preload into a daemon.
    pub(crate) fn daemon_preload(&self) -> String {
        let faketime = self.config.fake_time.as_ref().map(|_| faketime_library());
        let libraries = faketime.into_iter().chain([self.path("identity.so")]);
        libraries.map(|library| library.display().to_string()).collect::<Vec<_>>().join(":")
    }

    pub(crate) fn daemon_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.site.command(program);
        command.env("LD_PRELOAD", self.daemon_preload());
        if self.config.fake_time.is_some() {
            command.env("FAKETIME_TIMESTAMP_FILE", self.path("clock"));
            command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        }
        command
    }

    fn start_munged(&mut self) {
        let mut key = [0; 64];
        File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut key)).expect("a random key");
        self.site.write("munge.key", key, 0o600);
        let mut command = Command::new(system_program("munged"));
        command.args(["--foreground", "--force", "--origin=127.0.0.1"]);
        for (option, file) in
            [("socket", "socket"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed")]
        {
            command.arg(format!("--{option}={}.{file}", self.path("munge").display()));
        }
        let daemon = self.site.spawn("munged", &command);
        self.wait_for_daemon(&daemon, || {
            self.path("munge.pid").exists() && self.path("munge.socket").exists()
        });
        self.munged = Some(daemon);
    }

    fn start_slurmds(&mut self) {
        if self.config.emulated {
            return;
        }
        let names: Vec<_> = self.config.nodes.iter().flat_map(|line| expand_hostlist(&line.names)).collect();
        for name in &names {
            self.start_slurmd(name);
        }
        self.wait_until("every slurmd has registered", || {
            let nodes = self.nodes();
            let mut ours = nodes.iter().filter(|node| self.slurmds.contains_key(node.get("NodeName")));
            ours.all(|node| node.get("SlurmdStartTime") != "None")
        });
    }

    /// Starts a node's slurmd, without waiting for it to register.
    pub fn start_slurmd(&mut self, node: &str) {
        self.spawn_slurmd(node, &[]);
    }

    /// The same, for a node that reports having just booted.
    pub fn boot_slurmd(&mut self, node: &str) {
        self.spawn_slurmd(node, &["-b"]);
    }

    fn spawn_slurmd(&mut self, node: &str, options: &[&str]) {
        fs::create_dir_all(self.path("spool").join(node)).expect("create the spool folder");
        let mut command = self.daemon_command(slurm_prefix().join("sbin/slurmd"));
        command.args(["-D", "-N", node]).args(options);
        self.slurmds.insert(node.into(), self.site.spawn(&format!("slurmd-{node}"), &command));
    }

    /// Kills a node's slurmd and every job on it.
    pub fn kill_slurmd(&mut self, node: &str) {
        self.slurmds.remove(node).expect("the node has a slurmd");
    }

    /// Signals a node's slurmd and its slurmstepds.
    pub fn signal_slurmd(&self, node: &str, signal: Signal) {
        self.slurmds[node].signal(signal);
    }
}

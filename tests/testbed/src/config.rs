//! What a cluster is to be. `render` turns this into Slurm's files.

use crate::Cluster;

/// Which priority and sched plugins slurmctld loads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Plugins {
    #[default]
    Ours,
    /// priority/multifactor and sched/backfill.
    Stock,
    /// Our priority plugin beside sched/backfill.
    OurPriority,
    /// Our sched plugin beside priority/multifactor.
    OurSched,
    /// Both of ours, with the sched plugin under the name sched/backfill.
    AsBackfill,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeLine {
    pub names: String,
    pub attributes: String,
}

/// Describes a cluster. In any text given to it, `{dir}` stands for the cluster's folder.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) plugins: Plugins,
    pub(crate) nodes: Vec<NodeLine>,
    pub(crate) emulated: bool,
    pub(crate) partitions: Vec<String>,
    pub(crate) settings: Vec<(String, String)>,
    pub(crate) lines: Vec<String>,
    pub(crate) files: Vec<(String, String)>,
    pub(crate) accounting: bool,
    pub(crate) accounting_setup: Vec<String>,
    pub(crate) fake_time: Option<String>,
    pub(crate) faulty: bool,
    pub(crate) backup: bool,
    pub(crate) daemonized: bool,
    pub(crate) multi_user: bool,
    pub(crate) wrapper: Vec<String>,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) patience_seconds: Option<u64>,
}

impl Config {
    /// Our plugins, select/cons_tres with `CR_Core_Memory`, `DefMemPerCPU=100` and no nodes yet.
    pub fn new() -> Config {
        Config::default()
    }

    pub fn plugins(self, plugins: Plugins) -> Config {
        Config { plugins, ..self }
    }

    pub fn is_stock(&self) -> bool {
        self.plugins == Plugins::Stock
    }

    /// Adds nodes such as `("n[1-4]", "CPUs=8 Gres=gpu:a100:2")`, each with a real slurmd.
    /// `RealMemory` defaults to 16,000. `GresTypes` and gres.conf follow from `Gres` unless given.
    pub fn nodes(mut self, names: &str, attributes: &str) -> Config {
        self.nodes.push(NodeLine { names: names.into(), attributes: attributes.into() });
        self
    }

    /// Makes all nodes cloud nodes that never come up. There can be thousands, and jobs of any user
    /// are allocated, but they stay CONFIGURING and end only when told to.
    pub fn emulated(self) -> Config {
        Config { emulated: true, ..self }
    }

    /// Adds a partition. Without any, there is one default partition, `main`, of all nodes.
    pub fn partition(mut self, name: &str, attributes: &str) -> Config {
        self.partitions.push(format!("PartitionName={name} {attributes}"));
        self
    }

    /// Sets a key of slurm.conf, replacing any earlier value. An empty value leaves the key out.
    pub fn set(mut self, key: &str, value: &str) -> Config {
        self.settings.retain(|(known, _)| !known.eq_ignore_ascii_case(key));
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Appends to a key of slurm.conf whose value is a list with commas.
    pub fn add(self, key: &str, items: &str) -> Config {
        let value = self.setting(key).map_or(items.to_owned(), |earlier| format!("{earlier},{items}"));
        self.set(key, &value)
    }

    /// The value given to a key of slurm.conf so far.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let found = self.settings.iter().find(|(known, _)| known.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// Sets `PriorityParameters`, which holds all our settings.
    pub fn params(self, params: &str) -> Config {
        self.set("PriorityParameters", params)
    }

    /// Leaves every start to the sched plugin.
    pub fn main_scheduler_off(self) -> Config {
        self.add("SchedulerParameters", "sched_interval=-1,defer")
    }

    /// Appends a line to slurm.conf as it is.
    pub fn line(mut self, line: &str) -> Config {
        self.lines.push(line.into());
        self
    }

    /// Puts a file, such as topology.conf, beside slurm.conf. One that starts with `#!` is executable.
    pub fn file(mut self, name: &str, contents: &str) -> Config {
        self.files.push((name.into(), contents.into()));
        self
    }

    /// Adds a private MariaDB and slurmdbd. Limits apply only once `AccountingStorageEnforce` is set.
    pub fn accounting(self) -> Config {
        Config { accounting: true, ..self }
    }

    /// Runs sacctmgr with these arguments before slurmctld first starts. Implies [`Config::accounting`].
    pub fn sacctmgr(mut self, arguments: &str) -> Config {
        self.accounting_setup.push(arguments.into());
        self.accounting()
    }

    /// Runs Slurm's daemons under libfaketime, with a clock such as `+0`, `+365d` or `+0 x10`.
    /// Each process speeds up from its own start, so a faster clock suits emulated nodes best.
    pub fn fake_time(self, clock: &str) -> Config {
        Config { fake_time: Some(clock.into()), ..self }
    }

    /// Adds a backup slurmctld, with `SlurmctldTimeout=3` unless that is set.
    pub fn backup_controller(self) -> Config {
        Config { backup: true, ..self }
    }

    /// Runs slurmctld as a daemon, where it survives a failed reconfigure, not in the foreground.
    pub fn daemonized(self) -> Config {
        Config { daemonized: true, ..self }
    }

    /// Allows [`Cluster::run_as`]. Unless the tests run as root, the cluster then uses auth/none,
    /// and other users' jobs need emulated nodes.
    pub fn multi_user(self) -> Config {
        Config { multi_user: true, ..self }
    }

    /// Runs slurmctld under another command, such as valgrind.
    pub fn controller_wrapper(self, command: &[&str]) -> Config {
        Config { wrapper: command.iter().map(|&word| word.into()).collect(), ..self }
    }

    /// Sets an environment variable for slurmctld. `LD_PRELOAD` goes ahead of the test bed's own.
    pub fn controller_env(mut self, name: &str, value: &str) -> Config {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// How long each wait may take before the test fails. The default is a minute.
    pub fn patience(self, seconds: u64) -> Config {
        Config { patience_seconds: Some(seconds), ..self }
    }

    /// Starts the cluster, and returns once every node is ready.
    pub fn start(self) -> Cluster {
        self.try_start().unwrap_or_else(|output| panic!("slurmctld did not start:\n{output}"))
    }

    /// Like [`Config::start`]. If slurmctld exits instead, the error is what it logged.
    pub fn try_start(self) -> Result<Cluster, String> {
        Cluster::start(self)
    }
}

//! Slurm's commands, pointed at the cluster.
//!
//! Arguments are one string, split at white space except inside single quotes.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::Cluster;
use crate::install::slurm_prefix;
use crate::process::{Process, try_stdout_of};
use crate::records::{Diagnostics, Job, JobId, Record};
use crate::users::{User, this_user};

fn split_arguments(arguments: &str) -> impl Iterator<Item = String> {
    let mut quoted = false;
    let separates = move |character: char| {
        quoted ^= character == '\'';
        character.is_whitespace() && !quoted
    };
    arguments.split(separates).filter(|word| !word.is_empty()).map(|word| word.replace('\'', ""))
}

/// Later options win, so the test's own `--wrap` or `--output` replaces these.
fn sbatch_arguments(options: &str) -> String {
    format!("--parsable --output=/dev/null --wrap='exec sleep 86400' {options}")
}

fn submitted_id(output: String) -> JobId {
    output.trim().parse().unwrap_or_else(|_| panic!("sbatch printed {output:?}"))
}

impl Cluster {
    /// One of Slurm's commands, ready to run.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.site.command(slurm_prefix().join("bin").join(program));
        command.args(split_arguments(arguments));
        command
    }

    /// Runs a command and returns its standard output. The error holds all that it printed.
    pub fn try_run(&self, program: &str, arguments: &str) -> Result<String, String> {
        try_stdout_of(&mut self.command(program, arguments))
    }

    #[track_caller]
    pub fn run(&self, program: &str, arguments: &str) -> String {
        self.succeeded(self.try_run(program, arguments))
    }

    /// Runs a command as another user. The cluster must be [`crate::Config::multi_user`].
    pub fn try_run_as(&self, user: &User, program: &str, arguments: &str) -> Result<String, String> {
        assert!(self.config.multi_user, "running as another user needs Config::multi_user");
        let mut command = self.command(program, arguments);
        if this_user().uid == 0 {
            command.uid(user.uid).gid(user.gid);
        } else {
            command.env("TESTBED_UID", user.uid.to_string()).env("TESTBED_GID", user.gid.to_string());
        }
        try_stdout_of(&mut command)
    }

    #[track_caller]
    pub fn run_as(&self, user: &User, program: &str, arguments: &str) -> String {
        self.succeeded(self.try_run_as(user, program, arguments))
    }

    #[track_caller]
    fn succeeded(&self, result: Result<String, String>) -> String {
        match result {
            Ok(output) => output,
            Err(failure) => panic!("{failure}\nThe log ends:\n{}", self.log().tail(20)),
        }
    }

    /// Runs a command, such as srun or salloc, in the background.
    pub fn spawn(&self, program: &str, arguments: &str) -> Process {
        static SPAWNED: AtomicU32 = AtomicU32::new(0);
        let name = format!("{program}-{}", SPAWNED.fetch_add(1, Ordering::Relaxed));
        self.site.spawn(&name, &self.command(program, arguments))
    }

    /// Submits a job that runs until it is ended, unless the options hold a `--wrap`.
    #[track_caller]
    pub fn sbatch(&self, options: &str) -> JobId {
        submitted_id(self.run("sbatch", &sbatch_arguments(options)))
    }

    #[track_caller]
    pub fn sbatch_as(&self, user: &User, options: &str) -> JobId {
        submitted_id(self.run_as(user, "sbatch", &sbatch_arguments(options)))
    }

    #[track_caller]
    pub fn cancel(&self, job: JobId) {
        self.run("scancel", &job.to_string());
    }

    #[track_caller]
    pub fn scontrol(&self, arguments: &str) -> String {
        self.run("scontrol", arguments)
    }

    /// Runs sacctmgr without questions, in the format that [`Record::parse_table`] reads.
    #[track_caller]
    pub fn sacctmgr(&self, arguments: &str) -> String {
        self.run("sacctmgr", &format!("--immediate --parsable2 {arguments}"))
    }

    /// Runs a command that prints a heading and rows with `|` between the columns, such as `sshare -P`.
    #[track_caller]
    pub fn table(&self, program: &str, arguments: &str) -> Vec<Record> {
        Record::parse_table(&self.run(program, arguments))
    }

    /// The records of `scontrol show WHAT`.
    #[track_caller]
    pub fn show(&self, what: &str) -> Vec<Record> {
        let text = self.scontrol(&format!("--oneliner --all show {what}"));
        text.lines().filter(|line| line.contains('=')).map(Record::parse).collect()
    }

    #[track_caller]
    pub fn job(&self, id: JobId) -> Job {
        let mut records = self.show(&format!("job {id}")).into_iter().map(Job);
        records.find(|job| job.id() == id).unwrap_or_else(|| panic!("there is no job {id}"))
    }

    /// Every job that slurmctld remembers, finished ones too.
    pub fn jobs(&self) -> Vec<Job> {
        self.show("job").into_iter().map(Job).collect()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Record {
        self.show(&format!("node {name}")).remove(0)
    }

    pub fn nodes(&self) -> Vec<Record> {
        self.show("node")
    }

    pub fn sdiag(&self) -> Diagnostics {
        Diagnostics::parse(&self.run("sdiag", ""))
    }

    /// The controller's clock, in seconds since 1970.
    pub fn now(&self) -> i64 {
        self.sdiag().now
    }
}

//! Starting, stopping and reconfiguring slurmctld and its backup.

use std::fs;
use std::time::Duration;

use crate::Cluster;
use crate::config::Config;
use crate::install::slurm_prefix;
use crate::log::Log;
use crate::process::{Process, Signal};
use crate::render::{BACKUP_HOST, PRIMARY_HOST, in_folder};
use crate::wait::poll;

const IN_CONTROL: &str = "Running as primary controller";

impl Cluster {
    fn spawn_controller(&self, name: &str, host: &str) -> Process {
        // Both controllers share the pid file, and each would kill the one that it finds there.
        let _ = fs::remove_file(self.path("slurmctld.pid"));
        let slurmctld = slurm_prefix().join("sbin/slurmctld").display().to_string();
        let mut words = self.config.wrapper.iter().map(|word| in_folder(word, &self.site)).chain([slurmctld]);
        let mut command = self.daemon_command(words.next().expect("a program"));
        command.args(words).arg("-L").arg(self.path(&format!("{name}.log"))).env("TESTBED_HOSTNAME", host);
        if !self.config.daemonized {
            command.arg("-D");
        }
        for (variable, value) in &self.config.environment {
            let value = in_folder(value, &self.site);
            let is_preload = variable == "LD_PRELOAD";
            command
                .env(variable, if is_preload { format!("{value}:{}", self.daemon_preload()) } else { value });
        }
        self.site.spawn(name, &command)
    }

    /// Starts slurmctld after it was stopped or killed.
    pub fn start_controller(&mut self) {
        self.try_start_controller().unwrap_or_else(|log| panic!("slurmctld did not start:\n{log}"));
    }

    /// If slurmctld exits instead of taking control, the error is what it logged.
    pub fn try_start_controller(&mut self) -> Result<(), String> {
        assert!(!self.controller_is_alive(), "slurmctld is running already");
        let mark = self.log().end();
        self.controller = Some(self.spawn_controller("slurmctld", PRIMARY_HOST));
        self.wait_for_control(mark)
    }

    fn wait_for_control(&mut self, mark: u64) -> Result<(), String> {
        // The sched plugin may still refuse after the line is logged; an answer comes later than that.
        let in_control = poll(self.patience(), || {
            if !self.controller_is_alive() {
                return Some(false);
            }
            (self.log_since(mark).contains(IN_CONTROL) && self.try_run("sdiag", "").is_ok()).then_some(true)
        });
        if in_control == Some(true) {
            return Ok(());
        }
        let printed = Log::read(&self.path("slurmctld.out"), 0).tail(10);
        Err(format!("{}\nIts last output:\n{printed}", self.log_since(mark).text()))
    }

    pub fn controller_is_alive(&mut self) -> bool {
        self.controller.as_mut().is_some_and(|controller| controller.exit_code().is_none())
    }

    pub fn signal_controller(&self, signal: Signal) {
        self.controller.as_ref().expect("slurmctld was started").signal(signal);
    }

    /// Shuts slurmctld down cleanly, and returns its exit code.
    pub fn stop_controller(&mut self) -> i32 {
        self.signal_controller(Signal::Terminate);
        self.controller.take().expect("slurmctld was started").wait(self.patience())
    }

    /// `kill -9`.
    pub fn kill_controller(&mut self) {
        self.controller = None;
    }

    pub fn restart_controller(&mut self) {
        let code = self.stop_controller();
        assert_eq!(code, 0, "slurmctld did not stop cleanly:\n{}", self.log().tail(40));
        self.start_controller();
    }

    /// Changes the configuration, runs `scontrol reconfigure`, and waits for the new slurmctld.
    pub fn reconfigure(&mut self, change: impl FnOnce(Config) -> Config) {
        self.try_reconfigure(change).unwrap_or_else(|log| panic!("the reconfigure failed:\n{log}"));
    }

    pub fn try_reconfigure(&mut self, change: impl FnOnce(Config) -> Config) -> Result<(), String> {
        self.edit(change);
        let mark = self.log().end();
        self.try_run("scontrol", "reconfigure")?;
        self.wait_for_control(mark)
    }

    /// Starts the backup slurmctld, and waits until it stands by.
    pub fn start_backup(&mut self) {
        let mark = self.backup_log().end();
        let backup = self.spawn_controller("backup", BACKUP_HOST);
        self.wait_for_daemon(&backup, || {
            Log::read(&self.path("backup.log"), mark).contains("in background mode")
        });
        self.backup = Some(backup);
    }

    pub fn kill_backup(&mut self) {
        self.backup = None;
    }

    /// The process id of slurmctld. With a backup, it is that of whichever started last.
    pub fn controller_pid(&self) -> u32 {
        let text = fs::read_to_string(self.path("slurmctld.pid")).expect("slurmctld's pid file");
        text.trim().parse().expect("a process id")
    }

    fn controller_proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.controller_pid())).expect("slurmctld is running")
    }

    /// The processor time that slurmctld has used.
    pub fn controller_cpu_time(&self) -> Duration {
        const MILLISECONDS_PER_TICK: u64 = 10;
        let stat = self.controller_proc_file("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        let ticks: u64 = user_and_system.map(|ticks| ticks.parse::<u64>().expect("a count of ticks")).sum();
        Duration::from_millis(ticks * MILLISECONDS_PER_TICK)
    }

    /// The processor time of those of slurmctld's threads whose names begin so.
    pub fn controller_thread_time(&self, prefix: &str) -> Duration {
        let threads =
            fs::read_dir(format!("/proc/{}/task", self.controller_pid())).expect("slurmctld is running");
        let used = |thread: fs::DirEntry| {
            let read = |name| fs::read_to_string(thread.path().join(name)).ok();
            read("comm")?.starts_with(prefix).then_some(())?;
            read("schedstat")?.split(' ').next()?.parse().ok().map(Duration::from_nanos)
        };
        threads.flatten().filter_map(used).reduce(|sum, one| sum + one).expect("a thread of that name")
    }

    /// slurmctld's resident memory in bytes.
    pub fn controller_memory(&self) -> u64 {
        let status = self.controller_proc_file("status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("a resident size");
        line.trim_end_matches("kB").trim().parse::<u64>().expect("a size in kB") * 1024
    }
}

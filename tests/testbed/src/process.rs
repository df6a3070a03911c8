//! Background processes that cannot outlive the test. `c/keeper.c` is the other half.

use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::install;
use crate::wait::poll;

/// Linux's signal numbers.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Hangup = 1,
    Kill = 9,
    Terminate = 15,
    Continue = 18,
    Stop = 19,
}

/// A command and all its descendants. Dropping it kills them.
pub struct Process {
    keeper: Child,
    output: PathBuf,
}

impl Process {
    /// Runs `command` with only the environment that was set on it. `lease` is held until all has ended.
    pub(crate) fn spawn(command: &Command, output: PathBuf, lease: PipeWriter) -> Process {
        let file = File::options().create(true).append(true).open(&output).expect("create the output file");
        let mut keeper = Command::new(install::keeper());
        // `env` keeps preloaded libraries out of the keeper itself.
        keeper.args(["env", "-i"]);
        for (name, value) in command.get_envs() {
            keeper.args(value.map(|value| [name, value].join("=".as_ref())));
        }
        keeper.arg(command.get_program()).args(command.get_args());
        keeper.current_dir(output.parent().expect("the output is in a folder"));
        // In a group of its own, the keeper survives the Ctrl-C that it must clean up after.
        keeper.process_group(0).stdin(Stdio::piped()).stdout(lease).stderr(file);
        Process { keeper: keeper.spawn().expect("start the keeper"), output }
    }

    /// Signals the command and any descendant whose parent has ended.
    pub fn signal(&self, signal: Signal) {
        if let Some(mut input) = self.keeper.stdin.as_ref() {
            // The write fails only when everything has ended already.
            let _ = input.write_all(&[signal as u8]);
        }
    }

    /// The command's exit code (128 + the signal, if it was killed), once all descendants have ended too.
    pub fn exit_code(&mut self) -> Option<i32> {
        self.keeper.try_wait().expect("ask after the keeper").map(|status| status.code().unwrap_or(-1))
    }

    /// Waits for [`Process::exit_code`].
    pub fn wait(&mut self, timeout: Duration) -> i32 {
        poll(timeout, || self.exit_code())
            .unwrap_or_else(|| panic!("still running after {timeout:?}:\n{}", self.output()))
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        let _ = self.keeper.wait();
    }
}

/// Runs a command to its end. The error holds all that it printed.
pub(crate) fn try_stdout_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    let arguments: Vec<_> = command.get_args().collect();
    Err(format!(
        "{program} {arguments:?}: {}\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    ))
}

#[track_caller]
pub(crate) fn stdout_of(command: &mut Command) -> String {
    try_stdout_of(command).unwrap_or_else(|failure| panic!("{failure}"))
}

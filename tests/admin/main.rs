//! `splan check`, `splan import` and the manual. None of this needs a cluster.

mod check;
mod docs;
mod import;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

/// Runs splan in a folder that holds `files`.
fn splan(arguments: &str, files: &[(&str, &str)]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_splan"));
    command.args(arguments.split(' ')).env("SLURM_CONF", "slurm.conf").current_dir(&folder).output().unwrap()
}

#[track_caller]
fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

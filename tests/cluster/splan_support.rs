//! Runs splan against a cluster.

use std::process::Command;

use serde_json::Value;
use testbed::{Cluster, JobId, User};

const SPLAN: &str = env!("CARGO_BIN_EXE_splan");

pub fn text(cluster: &Cluster, arguments: &str) -> String {
    cluster.run(SPLAN, arguments)
}

/// Whatever the exit status, since `fits` may answer no.
#[track_caller]
pub fn json(cluster: &Cluster, arguments: &str) -> Value {
    let output = cluster.command(SPLAN, &format!("--json {arguments}")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("splan {arguments}: {output:?}"))
}

pub fn as_user(cluster: &Cluster, user: &User, arguments: &str) -> Result<String, String> {
    // Other users may not be able to enter the checkout.
    let copy = cluster.path("splan");
    assert!(copy.exists() || Command::new("cp").arg(SPLAN).arg(&copy).status().unwrap().success());
    cluster.try_run_as(user, copy.to_str().unwrap(), arguments)
}

/// The one line that a failing command prints.
#[track_caller]
pub fn complaint(cluster: &Cluster, arguments: &str) -> String {
    let output = cluster.command(SPLAN, arguments).output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), complaint.lines().count()), (Some(2), 1), "{complaint}");
    complaint
}

/// Waits until `splan why` names a first blocker of this kind.
#[track_caller]
pub fn blocked_by(cluster: &Cluster, job: JobId, kind: &str) -> Value {
    let answer =
        || Some(json(cluster, &format!("why {job}"))).filter(|why| why["blockers"][0]["kind"] == kind);
    cluster.wait_for(&format!("splan blames {kind} for job {job}"), answer)
}

/// One field of every element of an array.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|element| &element[field]).collect()
}

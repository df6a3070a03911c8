//! Jobs that stage data in before they start.

use testbed::{Cluster, JobId, other_users};

use super::{emulated, wait_tasks};
use crate::support::{assert_waiting, start};

/// Every step succeeds at once, but staging in lasts for as long as the file `slow` exists.
const SCRIPT: &str = r#"
for _, step in ipairs({"job_process", "pools", "job_teardown", "setup", "test_data_in", "real_size",
                       "paths", "pre_run", "post_run", "data_out", "test_data_out", "get_status"}) do
    _G["slurm_bb_" .. step] = function() return slurm.SUCCESS end
end
function slurm_bb_data_in()
    os.execute("while [ -e {dir}/slow ]; do sleep 0.1; done")
    return slurm.SUCCESS
end
"#;

fn cluster() -> Cluster {
    let config = emulated("n[1-2]", "CPUs=1").multi_user().set("BurstBufferType", "burst_buffer/lua");
    config
        .file("burst_buffer.conf", "Directive=BB_LUA\n")
        .file("burst_buffer.lua", SCRIPT)
        .file("slow", "")
        .start()
}

fn submit(cluster: &Cluster, options: &str) -> JobId {
    // Slurm gives root no burst buffers.
    cluster.sbatch_as(&other_users()[0], &format!("--bb='#BB_LUA stage' {options}"))
}

#[test]
fn a_job_starts_once_its_data_is_in_and_keeps_no_node_idle_meanwhile() {
    let cluster = cluster();
    let staged = submit(&cluster, "-t10");
    cluster.wait_reason(staged, "BurstBufferStageIn");
    start(&cluster, "-t600");
    assert_waiting(&cluster, &[staged]);
    std::fs::remove_file(cluster.path("slow")).unwrap();
    cluster.wait_started_by_us(staged);
}

#[test]
fn a_blocked_job_stages_in_while_it_waits_for_nodes() {
    let cluster = cluster();
    start(&cluster, "-N2 -t10");
    let staged = submit(&cluster, "-t10");
    cluster.wait_job(staged, "stages in", |job| job.find("BurstBufferState") == Some("staging-in"));
    std::fs::remove_file(cluster.path("slow")).unwrap();
    cluster.wait_reserved(staged);
}

#[test]
fn each_task_of_an_array_stages_in() {
    let cluster = cluster();
    std::fs::remove_file(cluster.path("slow")).unwrap();
    let tasks = wait_tasks(&cluster, submit(&cluster, "--array=1-2 -t10"), 2);
    assert!(tasks.iter().all(|task| cluster.started_by_us(task.id())));
}

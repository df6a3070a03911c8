//! Job arrays.

use super::{emulated, running_tasks, wait_tasks};
use crate::support::{assert_waiting, fifo, reserve, settle, start};

#[test]
fn a_huge_array_is_split_only_as_its_tasks_start() {
    let cluster =
        emulated("n[1-4]", "CPUs=2").set("MaxArraySize", "100001").set("MaxJobCount", "200000").start();
    let array = cluster.sbatch("--array=1-100000 -t10");
    let tasks = wait_tasks(&cluster, array, 8);
    assert!(tasks.iter().all(|task| cluster.started_by_us(task.id())));
    assert_eq!(cluster.show(&format!("job {array}")).len(), 9);
    let rest = cluster.wait_reason(array, "Resources");
    assert_eq!((rest.get("ArrayTaskId"), rest.get("ExcNodeList")), ("9-100000", "(null)"));

    // The rest must not have kept the nodes to which an earlier task was steered.
    tasks.iter().for_each(|task| cluster.cancel(task.id()));
    cluster.wait_until("eight more tasks have started", || cluster.log().starts().len() == 16);
}

#[test]
fn a_throttled_array_keeps_to_its_limit_and_reserves_nothing() {
    let cluster = emulated("n[1-4]", "CPUs=1").start();
    let array = cluster.sbatch("--array=1-5%2 -t10");
    let tasks = wait_tasks(&cluster, array, 2);
    cluster.wait_reason(array, "JobArrayTaskLimit");
    assert!(!start(&cluster, "-N2 -t600").backfilled);
    cluster.cancel(tasks[0].id());
    cluster.wait_until("a third task has started", || cluster.log().starts().len() == 4);
    assert_waiting(&cluster, &[array, cluster.sbatch("-t10")]);
    assert_eq!(running_tasks(&cluster, array).len(), 2);
}

#[test]
fn tasks_backfill_only_where_they_delay_nobody() {
    let cluster = emulated("n[1-4]", "CPUs=1").start();
    start(&cluster, "-t30");
    reserve(&cluster, "-N3 -t10 -w n1");
    let array = cluster.sbatch("--array=1-3 -t600");
    wait_tasks(&cluster, array, 1);
    assert_waiting(&cluster, &[array]);
    assert_eq!(running_tasks(&cluster, array).len(), 1);
}

#[test]
fn each_task_can_follow_its_own_task_of_another_array() {
    let cluster = emulated("n[1-4]", "CPUs=1").start();
    let first = cluster.sbatch("--array=1-2");
    let tasks = wait_tasks(&cluster, first, 2);
    let second = cluster.sbatch(&format!("--array=1-2 --dependency=aftercorr:{first}"));
    cluster.wait_reason(second, "Dependency");
    cluster.driver().end(tasks[0].id());
    let followers = wait_tasks(&cluster, second, 1);
    assert_eq!(followers[0].get("ArrayTaskId"), tasks[0].get("ArrayTaskId"));
    assert!(cluster.started_by_us(followers[0].id()));
}

#[test]
fn a_requeued_last_task_does_not_start_while_it_is_completing() {
    let epilog = "#!/bin/sh\nwhile [ -e {dir}/linger ]; do sleep 0.1; done\n";
    let config = fifo().nodes("n[1-2]", "CPUs=1").file("epilog", epilog).file("linger", "");
    let cluster = config.set("Epilog", "{dir}/epilog").start();
    let task = cluster.sbatch("--array=7 --requeue");
    cluster.wait_started_by_us(task);
    cluster.scontrol(&format!("requeue {task}"));
    cluster.wait_state(task, "COMPLETING");
    // A requeued job is otherwise kept back for a while, which would hide the fault.
    cluster.scontrol(&format!("update JobId={task} StartTime=now"));
    settle(&cluster);
    assert_eq!((cluster.job(task).state(), cluster.log().starts().len()), ("COMPLETING", 1));

    std::fs::remove_file(cluster.path("linger")).unwrap();
    cluster.wait_state(task, "PENDING");
    cluster.try_run("scontrol", &format!("update JobId={task} StartTime=now")).ok();
    cluster.wait_until("the task has started again", || cluster.log().starts().len() == 2);
}

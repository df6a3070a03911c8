//! Who may share a node or a core with whom.

use testbed::{Cluster, Config, User, other_users, this_user};

use super::{emulated, started, wait_tasks};
use crate::support::{assert_waiting, fifo, reserve, start, wait_reserved_after};

/// The owner's job keeps the stranger's off the node, but not more of its own that end in time.
fn assert_keeps_apart(config: Config, owner: (&User, &str), stranger: (&User, &str)) {
    let cluster = config.multi_user().start();
    let submit = |(user, options), minutes| cluster.sbatch_as(user, &format!("-t{minutes} {options}"));
    let first = cluster.job(cluster.wait_started_by_us(submit(owner, 10)).job);
    let other = submit(stranger, 10);
    assert_eq!(wait_reserved_after(&cluster, other, &first), ["n1"]);
    let [long, short] = [600, 5].map(|minutes| submit(owner, minutes));
    cluster.wait_started_by_us(short);
    assert_waiting(&cluster, &[other, long]);
    cluster.run("scancel", &format!("{} {short}", first.id()));
    cluster.wait_started_by_us(other);
}

#[test]
fn a_job_can_keep_its_node_for_its_user() {
    let [owner, stranger, ..] = other_users();
    assert_keeps_apart(emulated("n1", "CPUs=8"), (owner, "--exclusive=user"), (stranger, "--exclusive=user"));
}

#[test]
fn a_partition_can_keep_each_node_for_one_user() {
    let [owner, stranger, ..] = other_users();
    let config = emulated("n1", "CPUs=8").partition("main", "Nodes=ALL Default=YES ExclusiveUser=YES");
    assert_keeps_apart(config, (owner, ""), (stranger, ""));
}

#[test]
fn mcs_labels_keep_jobs_apart() {
    // An emulated node would keep its label for ever.
    let config =
        fifo().nodes("n1", "CPUs=8").set("MCSPlugin", "mcs/label").set("MCSParameters", "ondemand,select");
    assert_keeps_apart(config, (this_user(), "--mcs-label=red"), (this_user(), "--mcs-label=blue"));
}

fn shared(oversubscribe: &str) -> Config {
    emulated("n[1-2]", "CPUs=2")
        .partition("main", &format!("Nodes=ALL Default=YES OverSubscribe={oversubscribe}"))
}

/// Exactly `count` tasks of a larger array start.
#[track_caller]
fn assert_holds(cluster: &Cluster, options: &str, count: usize) {
    let array = cluster.sbatch(&format!("--array=0-{count} -t10 {options}"));
    let tasks = wait_tasks(cluster, array, count);
    assert!(tasks.iter().all(|task| cluster.started_by_us(task.id())));
    assert_waiting(cluster, &[array]);
    cluster.wait_reserved(array);
    cluster.cancel(array);
}

#[test]
fn forced_oversubscription_stacks_jobs_up_to_its_count_and_the_memory() {
    let cluster = shared("FORCE:2").start();
    assert_holds(&cluster, "", 8);
    assert_holds(&cluster, "--mem=5000", 6);
}

#[test]
fn optional_oversubscription_stacks_only_willing_jobs() {
    let cluster = shared("YES:2").start();
    assert_holds(&cluster, "--oversubscribe", 8);
    assert_holds(&cluster, "", 4);
}

#[test]
fn an_exclusive_partition_gives_each_job_whole_nodes() {
    assert_holds(&shared("EXCLUSIVE").start(), "", 2);
}

#[test]
fn shards_of_one_job_come_from_one_gpu() {
    let cluster = fifo().nodes("n1", "CPUs=8 Gres=gpu:2,shard:10").start();
    assert_holds(&cluster, "--gres=shard:3", 2);
}

#[test]
fn a_willing_job_is_not_stacked_on_reserved_nodes() {
    let cluster = shared("YES:2").start();
    let running = started(&cluster, "--oversubscribe -N1 -n2 -t10");
    let top = cluster.sbatch("-N2 -n4 -t10");
    wait_reserved_after(&cluster, top, &running);
    assert_waiting(&cluster, &[cluster.sbatch("--oversubscribe -t600")]);
    start(&cluster, "--oversubscribe -t5");
}

#[test]
fn gang_scheduled_jobs_take_turns_on_one_core() {
    let config =
        fifo().nodes("n1", "CPUs=1").partition("main", "Nodes=ALL Default=YES OverSubscribe=FORCE:2");
    let cluster = config.set("PreemptMode", "GANG").start();
    start(&cluster, "-t10");
    let second = start(&cluster, "-t10").job;
    cluster.wait_state(second, "SUSPENDED");
    assert_waiting(&cluster, &[cluster.sbatch("-t10")]);
}

#[test]
fn a_suspended_job_keeps_its_memory_but_not_its_cores() {
    let cluster = fifo().nodes("n1", "CPUs=1").start();
    let sleeper = start(&cluster, "--mem=10000 -t10").job;
    cluster.scontrol(&format!("suspend {sleeper}"));
    let large = cluster.sbatch("--mem=10000 -t10");
    start(&cluster, "--mem=1000 -t1");
    assert_waiting(&cluster, &[large]);
}

#[test]
fn select_linear_gives_out_whole_nodes_and_backfills() {
    let config = emulated("n[1-3]", "CPUs=4").set("SelectType", "select/linear");
    let cluster = config.set("SelectTypeParameters", "CR_Memory").start();
    let running = started(&cluster, "-n5 -t30");
    assert_eq!(running.nodes().len(), 2);
    let top = reserve(&cluster, "-N3 -t10");
    wait_reserved_after(&cluster, top, &running);
    let long = cluster.sbatch("-t600");
    let short = start(&cluster, "-t5");
    assert!(short.backfilled);
    let second = cluster.sbatch("-t5");
    assert_waiting(&cluster, &[long, second]);
    cluster.cancel(second);
    cluster.run("scancel", &format!("{} {}", running.id(), short.job));
    cluster.wait_started_by_us(top);
}

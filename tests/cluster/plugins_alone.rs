//! Each plugin works beside Slurm's own counterpart.

use testbed::{Config, Plugins};

use crate::support::{assert_waiting, occupy, priority, reserve, start, start_drained, undrain};

#[test]
fn our_priorities_order_the_stock_schedulers() {
    let config = Config::new().plugins(Plugins::OurPriority).nodes("n1", "CPUs=4");
    let cluster = start_drained(config);
    let [short, long] = [1, 10].map(|minutes| cluster.sbatch(&format!("-n4 --mem=100 -t{minutes}")));
    assert_eq!(priority(&cluster, long), 1 + 4 + 100 + 600);
    undrain(&cluster);
    cluster.wait_running(long);
    assert!(cluster.job(short).is_pending());
    assert!(!cluster.log().contains("sched/balanced"));
}

#[test]
fn our_priorities_age_and_charge_without_our_scheduler() {
    let params = "res=0,history=1,queuetime=60,fairshare=1,fsaccount=1000,account.busy.target=0,interval=1";
    let cluster = Config::new().plugins(Plugins::OurPriority).nodes("n1", "CPUs=4").params(params).start();
    occupy(&cluster, "-n4 -A busy");
    let [busy, other] = ["-A busy", ""].map(|request| cluster.sbatch(request));
    let at_first = priority(&cluster, other);
    cluster.wait_until("the job ages", || priority(&cluster, other) > at_first);
    cluster.wait_until("the account is charged", || {
        priority(&cluster, other) - priority(&cluster, busy) > 99_000
    });
}

#[test]
fn our_scheduler_follows_multifactors_priorities() {
    let config = Config::new().plugins(Plugins::OurSched).nodes("n[1-2]", "CPUs=4").main_scheduler_off();
    let cluster = config.set("PriorityWeightJobSize", "10000").set("DebugFlags", "Backfill").start();
    start(&cluster, "-N1 --exclusive -t10");
    let wide = reserve(&cluster, "-N2 -n8 -t10");
    let long = cluster.sbatch("-t60");
    assert!(priority(&cluster, wide) > priority(&cluster, long));
    assert!(start(&cluster, "-t1").backfilled);
    assert_waiting(&cluster, &[wide, long]);
}

#[test]
fn our_scheduler_works_beside_priority_basic() {
    let config = Config::new().plugins(Plugins::OurSched).set("PriorityType", "priority/basic");
    let cluster = config.nodes("n1", "CPUs=4").main_scheduler_off().start();
    let running = start(&cluster, "-n4 -t10").job;
    let [first, second] = ["-n4 -t1", "-n4 -t100"].map(|request| cluster.sbatch(request));
    cluster.cancel(running);
    cluster.wait_started_by_us(first);
    assert!(cluster.job(second).is_pending());
}

#[test]
fn our_scheduler_loads_under_the_name_of_backfill() {
    let cluster =
        Config::new().plugins(Plugins::AsBackfill).nodes("n1", "CPUs=4").main_scheduler_off().start();
    assert!(cluster.scontrol("show config").contains("sched/backfill"));
    let job = start(&cluster, "--wrap=true").job;
    cluster.wait_state(job, "COMPLETED");
}

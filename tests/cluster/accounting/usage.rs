//! Slurm's usage counters: accrual, decay, reset, and the release of running time.

use testbed::{Cluster, Config, JobId, Plugins, this_user};

use super::{
    Figures, HOUR, assert_agree, charging, obstacle, on_both, reload, skip_to, wait_charged, with_account,
};

/// A job of 100 hours that needs no process.
fn allocate(cluster: &Cluster, options: &str) -> JobId {
    cluster.wait_running(cluster.driver().allocate(&format!("minutes=6000 {options}"))).id()
}

fn end(cluster: &Cluster, job: JobId) {
    cluster.driver().end(job);
    cluster.wait_state(job, "COMPLETED");
}

/// In minutes, under names such as `physics GrpTRESMins cpu` and `qos double UsageRaw`.
fn usage(cluster: &Cluster) -> Figures {
    let used = |text: &str| text.split_once('(')?.1.trim_end_matches(')').parse::<f64>().ok();
    let mut figures = Figures::new();
    for record in cluster.show("assoc_mgr flags=assoc,qos") {
        let (name, raw) = match record.find("Account") {
            Some(account) => {
                let user = record.get("UserName").split('(').next().unwrap_or_default();
                (format!("{account} {user}").trim().to_owned(), record.get("UsageRaw/Norm/Efctv"))
            }
            None => (format!("qos {}", record.get("QOS").split('(').next().unwrap()), record.get("UsageRaw")),
        };
        let seconds: f64 = raw.split('/').next().unwrap().parse().expect("raw usage");
        figures.insert(format!("{name} UsageRaw"), seconds / 60.0);
        figures.insert(format!("{name} GrpWall"), used(record.get("GrpWall")).expect("wall time"));
        for limit in ["GrpTRESMins", "GrpTRESRunMins"] {
            for (tres, amount) in record.get(limit).split(',').filter_map(|item| item.split_once('=')) {
                figures.insert(format!("{name} {limit} {tres}"), used(amount).expect("an amount"));
            }
        }
    }
    figures
}

#[track_caller]
fn assert_near(figures: &Figures, name: &str, expected: f64) {
    let found = figures[name];
    assert!((found - expected).abs() <= expected / 100.0, "{name} is {found}, not {expected}");
}

#[test]
fn usage_accrues_decays_blocks_and_resets_as_under_the_stock_plugins() {
    let config = with_account(charging().sacctmgr("add account science"), "physics", "Parent=science")
        .set("PriorityDecayHalfLife", "20:00:00")
        .partition("main", "Nodes=ALL Default=YES")
        .partition("billed", "Nodes=ALL TRESBillingWeights=CPU=3,Mem=2G QOS=billed")
        .sacctmgr("add qos billed")
        .sacctmgr("add qos double UsageFactor=2")
        .sacctmgr("add qos free UsageFactor=0")
        .sacctmgr("add qos lasting Flags=NoDecay");
    let [stock, ours] = on_both(config, |cluster| {
        let jobs = [
            "account=physics tasks=2",
            "account=physics tasks=2 mem=2048 partition=billed qos=double",
            "account=open tasks=3 qos=lasting",
            "account=open tasks=4 qos=free",
            "account=open tasks=1 partition=billed qos=billed",
        ]
        .map(|options| allocate(cluster, options));
        skip_to(cluster, 10);
        let mut moments = vec![("running", usage(cluster))];
        end(cluster, jobs[0]);
        cluster.scontrol(&format!("update JobId={} TimeLimit=3000", jobs[2]));
        moments.push(("after an end and a shorter limit", usage(cluster)));
        cluster.restart_controller();
        skip_to(cluster, 20);
        moments.push(("after a restart", usage(cluster)));
        jobs[1..].iter().for_each(|&job| end(cluster, job));
        skip_to(cluster, 40);
        moments.push(("after a half-life", usage(cluster)));

        let reasons = hold_by_past_usage(cluster);
        reload(cluster, |config| config.set("PriorityUsageResetPeriod", "DAILY"));
        reasons.iter().for_each(|&(job, _)| drop(cluster.wait_running(job)));
        assert!(usage(cluster).iter().all(|(name, &used)| name.contains("RunMins") || used == 0.0));
        (moments, reasons)
    });
    for ((moment, stock), (_, ours)) in stock.0.iter().zip(&ours.0) {
        assert_agree(moment, stock, ours, 3.0);
    }
    assert_eq!(stock.1, ours.1);
    let [running, _, before, after] = [0, 1, 2, 3].map(|moment| &ours.0[moment].1);
    assert_near(running, "qos lasting GrpTRESMins cpu", 3.0 * 600.0);
    assert_near(running, "science GrpTRESRunMins cpu", (2.0 + 2.0 * 2.0) * 5400.0);
    assert_near(after, "science UsageRaw", before["science UsageRaw"] / 2.0);
    assert_near(after, "qos lasting UsageRaw", 3.0 * 1200.0);
    assert_near(after, "root GrpTRESRunMins cpu", 0.0);
}

/// Sets limits that past usage exceeds, and returns a job that each holds, with its reason.
fn hold_by_past_usage(cluster: &Cluster) -> Vec<(JobId, String)> {
    let cases = [
        ("account science", "GrpTRESMins=cpu=101", "-Aphysics"),
        ("account open", "GrpWall=102", "-Aopen"),
        ("qos double", "GrpWall=103", "-Aphysics --qos=double"),
        ("qos lasting", "GrpTRESMins=cpu=104", "-Aopen --qos=lasting"),
    ];
    let hold = |(holder, limit, options): (&str, &str, &str)| {
        cluster.sacctmgr(&format!("modify {holder} set {limit}"));
        let has_arrived = || cluster.scontrol("show assoc_mgr").contains(&format!("{limit}("));
        cluster.wait_until("slurmctld knows the limit", has_arrived);
        let job = cluster.sbatch(&format!("-t10 {options}"));
        (job, obstacle(cluster, job))
    };
    cases.map(hold).into()
}

fn without_decay() -> Config {
    charging().set("PriorityDecayHalfLife", "0").set("PriorityUsageResetPeriod", "NONE")
}

/// For one job of four CPUs in the account `open`.
#[track_caller]
fn assert_charged(cluster: &Cluster, hours: i64, hours_left: i64) {
    let figures = usage(cluster);
    for holder in ["root", &format!("open {}", this_user().name), "qos normal"] {
        assert_near(&figures, &format!("{holder} UsageRaw"), (4 * 60 * hours) as f64);
        assert_near(&figures, &format!("{holder} GrpTRESRunMins cpu"), (4 * 60 * hours_left) as f64);
    }
}

fn restart_at(cluster: &mut Cluster, clock: &str, change: impl FnOnce(Config) -> Config) {
    assert_eq!(cluster.stop_controller(), 0);
    cluster.edit(|config| change(config).fake_time(clock));
    cluster.start_controller();
    wait_charged(cluster, cluster.now() - HOUR / 2);
}

#[test]
fn each_reset_period_ends_on_the_same_day_as_under_the_stock_plugins() {
    let steps = [
        ("2031-03-29", "WEEKLY", false),
        ("2031-03-30", "WEEKLY", true),
        ("2031-03-31", "MONTHLY", false),
        ("2031-04-01", "MONTHLY", true),
        ("2031-06-30", "QUARTERLY", false),
        ("2031-07-01", "QUARTERLY", true),
        ("2031-12-31", "YEARLY", false),
        ("2032-01-01", "YEARLY", true),
        ("2032-01-03", "NONE", false),
        ("2032-01-04", "NOW", true),
    ];
    let config = without_decay()
        .fake_time("@2031-03-27 12:00:00")
        .set("PriorityFlags", "MAX_TRES")
        .partition("main", "Nodes=ALL Default=YES TRESBillingWeights=CPU=1,Mem=3G");
    on_both(config, |cluster| {
        allocate(cluster, "account=open tasks=2 mem=1024 minutes=500000");
        for (day, period, resets) in steps {
            restart_at(cluster, &format!("@{day} 12:00:00"), |config| {
                config.set("PriorityUsageResetPeriod", period)
            });
            // A reset leaves only the day since the step before, billed for the memory alone.
            let days = usage(cluster)["open UsageRaw"] / (3.0 * 24.0 * 60.0);
            assert!(if resets { (days - 1.0).abs() < 0.01 } else { days > 1.9 }, "{days} days on {day}");
        }
    });
}

#[test]
fn a_site_switches_to_the_stock_plugins_and_back_with_its_usage_intact() {
    let mut cluster = without_decay().start();
    let job = allocate(&cluster, "account=open tasks=4");
    assert!(cluster.started_by_us(job));
    skip_to(&mut cluster, 10);
    for (hours, plugins) in [(20, Plugins::Stock), (30, Plugins::Ours)] {
        restart_at(&mut cluster, &format!("+{hours}h"), |config| config.plugins(plugins));
        assert_charged(&cluster, hours, 100 - hours);
    }
    end(&cluster, job);
    assert_charged(&cluster, 30, 0);
}

#[test]
fn usage_and_limits_outlast_a_slurmdbd_outage_with_a_restart_in_it() {
    let [stock, ours] = on_both(without_decay().sacctmgr("modify account open set GrpJobs=1"), |cluster| {
        cluster.stop_slurmdbd();
        let first = allocate(cluster, "account=open tasks=4");
        let second = cluster.sbatch("-Aopen -t10");
        assert_eq!(obstacle(cluster, second), "AssocGrpJobsLimit");
        restart_at(cluster, "+10h", |config| config);
        assert_charged(cluster, 10, 90);

        cluster.start_slurmdbd();
        cluster.wait_until("the database has the job", || {
            cluster.run("sacct", &format!("-nX -j{first} -oState")).contains("RUNNING")
        });
        assert!(cluster.job(second).is_pending());
        let figures = usage(cluster);
        end(cluster, first);
        cluster.wait_running(second);
        figures
    });
    // Slurm itself counts the usage of `root` twice when it leaves its cache, under any plugin.
    assert_agree("after the outage", &stock, &ours, 3.0);
}

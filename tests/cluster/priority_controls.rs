//! Slurm's own ways of changing and showing a priority keep their meanings.

use testbed::{Cluster, Config, JobId, Record, other_users, this_user};

use crate::support::{assert_waiting, priority, settle, start, start_drained, undrain, wait_lead};

fn one_node(params: &str) -> Config {
    Config::new().nodes("n1", "CPUs=4").params(params).main_scheduler_off()
}

/// Opens the drained node, and returns the job that our plugin starts first.
fn first_to_start(cluster: &Cluster) -> JobId {
    undrain(cluster);
    cluster.wait_for("a job starts", || cluster.log().starts().into_iter().next()).job
}

fn sprio(cluster: &Cluster) -> Vec<Record> {
    let rows = cluster.run("sprio", "--noheader -o %i|%r|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T");
    let heading = "JOBID|PARTITION_NAME|PRIORITY|SITE|AGE|ASSOC|FAIRSHARE|JOBSIZE|PARTITION|QOS|NICE|TRES";
    Record::parse_table(&format!("{heading}\n{rows}"))
}

#[test]
fn a_held_job_stays_at_zero_until_it_is_released() {
    let cluster = one_node("").start();
    let job = cluster.sbatch("--hold -t1 --mem=100");
    start(&cluster, "-t1");
    assert_eq!((priority(&cluster, job), cluster.job(job).reason()), (0, "JobHeldUser"));
    cluster.scontrol(&format!("release {job}"));
    cluster.wait_started_by_us(job);
    assert_eq!(priority(&cluster, job), 1 + 1 + 100 + 60);
}

#[test]
fn holding_a_reserved_job_frees_its_nodes() {
    let cluster = one_node("profile=fifo").start();
    start(&cluster, "-n2 -t10");
    let [top, long] = ["-n4 -t10", "-n2 -t60"].map(|request| cluster.sbatch(request));
    assert_waiting(&cluster, &[top, long]);
    cluster.scontrol(&format!("hold {top}"));
    cluster.wait_started_by_us(long);
    assert_eq!(priority(&cluster, top), 0);
}

#[test]
fn nice_subtracts_point_for_point() {
    let cluster = start_drained(one_node(""));
    let [nice, plain] = ["-n4 -t10 --nice=50", "-n4 -t10"].map(|request| cluster.sbatch(request));
    wait_lead(&cluster, plain, nice, 50);
    cluster.scontrol(&format!("update job={nice} nice=200"));
    settle(&cluster);
    wait_lead(&cluster, plain, nice, 200);
    assert_eq!(first_to_start(&cluster), plain);
}

#[test]
fn the_largest_nice_value_does_not_hold_a_job() {
    let cluster = one_node("").start();
    let job = start(&cluster, "-t1 --nice=2000000000").job;
    assert_eq!(priority(&cluster, job), 1);
}

#[test]
fn top_puts_a_job_ahead_of_its_owners_others() {
    let cluster = start_drained(one_node(""));
    let jobs = [30, 20, 10].map(|minutes| cluster.sbatch(&format!("-n4 -t{minutes}")));
    cluster.scontrol(&format!("top {}", jobs[2]));
    settle(&cluster);
    assert!(priority(&cluster, jobs[2]) > priority(&cluster, jobs[0]));
    assert_eq!(first_to_start(&cluster), jobs[2]);
}

#[test]
fn the_site_factor_is_added() {
    let cluster = start_drained(one_node(""));
    let [plain, boosted] = [(); 2].map(|()| cluster.sbatch("-n4 -t10"));
    cluster.scontrol(&format!("update job={boosted} sitefactor=500"));
    wait_lead(&cluster, boosted, plain, 500);
    assert_eq!(first_to_start(&cluster), boosted);
}

#[test]
fn a_priority_set_by_an_administrator_stays_and_counts() {
    let mut cluster = start_drained(one_node("history=1,queuetime=6000"));
    let [large, chosen] = ["-n4 -t1000", "-n4 -t1"].map(|request| cluster.sbatch(request));
    cluster.scontrol(&format!("update job={chosen} priority=9000000"));
    cluster.reconfigure(|config| config);
    settle(&cluster);
    assert_eq!(priority(&cluster, chosen), 9_000_000);
    assert_eq!(first_to_start(&cluster), chosen);
    assert!(cluster.job(large).is_pending());
}

#[test]
fn editing_a_pending_job_changes_its_priority() {
    let cluster = start_drained(one_node(""));
    let [edited, plain] = [(); 2].map(|()| cluster.sbatch("-t10"));
    cluster.scontrol(&format!("update job={edited} timelimit=5"));
    wait_lead(&cluster, plain, edited, 300);
}

#[test]
fn a_job_in_two_partitions_has_a_priority_in_each() {
    let config = one_node("cred=1,class=1,class.gold.priority=5000")
        .partition("main", "Nodes=ALL Default=YES")
        .partition("gold", "Nodes=ALL");
    let cluster = start_drained(config);
    let [rival, both] = ["-n4 -t20", "-n4 -t10 -p main,gold"].map(|request| cluster.sbatch(request));
    let rows = sprio(&cluster);
    let priority_in = |partition: &str| -> i64 {
        let is_it =
            |row: &&Record| row.number::<JobId>("JOBID") == both && row.get("PARTITION_NAME") == partition;
        rows.iter().find(is_it).expect("a row for each partition").number("PRIORITY")
    };
    assert_eq!(priority_in("gold") - priority_in("main"), 5_000);
    assert_eq!(first_to_start(&cluster), both);
    assert_eq!(cluster.job(both).get("Partition"), "gold");
    assert!(cluster.job(rival).is_pending());
}

#[test]
fn sprio_columns_add_up_to_the_priority() {
    let user = &this_user().name;
    let signed = format!(
        "cred=1,user=1,class=1,user.{user}.priority=-700,class.main.priority=40,fairshare=1,fsuser=3,\
         user.{user}.target=20,history=1,xfactor=9,width=2"
    );
    for params in ["", &signed, "mem=1000000"] {
        let cluster = start_drained(one_node(params));
        let jobs = ["-t1000", "-n3 -t500 --mem=9000 --nice=25"].map(|request| cluster.sbatch(request));
        cluster.sbatch("--hold");
        settle(&cluster);
        let rows = sprio(&cluster);
        assert_eq!(rows.iter().map(|row| row.number("JOBID")).collect::<Vec<JobId>>(), jobs);
        for (row, job) in rows.iter().zip(jobs) {
            let columns = ["SITE", "AGE", "ASSOC", "FAIRSHARE", "JOBSIZE", "PARTITION", "QOS"];
            let tres =
                row.get("TRES").split(',').filter_map(|item| item.split_once('=')?.1.parse::<i64>().ok());
            let sum =
                tres.chain(columns.map(|column| row.number(column))).sum::<i64>() - row.number::<i64>("NICE");
            // sprio rounds each column by itself.
            assert!((sum - priority(&cluster, job)).abs() <= 3, "{params}: {row:?}");
            assert!(
                (row.number::<i64>("PRIORITY") - priority(&cluster, job)).abs() <= 1,
                "{params}: {row:?}"
            );
            assert!(row.number::<i64>("JOBSIZE") > 0 || !row.get("TRES").is_empty(), "{params}: {row:?}");
        }
    }
}

#[test]
fn sshare_loads_the_priority_plugin() {
    let [user, ..] = other_users();
    let config = one_node("").sacctmgr("add account physics fairshare=7");
    let cluster = config.sacctmgr(&format!("add user {} account=physics", user.name)).start();
    let rows = cluster.table("sshare", "--all --parsable2 --accounts=physics");
    assert_eq!((rows[0].get("Account"), rows[0].get("RawShares")), ("physics", "7"));
    assert_eq!(rows[1].get("User"), user.name);
}

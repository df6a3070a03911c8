//! `make demo`: wide and small jobs share a private cluster of four nodes.

use std::time::Instant;

use testbed::{Cluster, Config, JobId};

const QUEUE_COLUMNS: &str = "%.5i %9j %8T %.8Q %.5D %.4C %.6l %9S %10Y %R";

fn submit(cluster: &Cluster, name: &str, request: &str, seconds: u32) -> JobId {
    println!("    sbatch -J {name} {request} --wrap 'sleep {seconds}'");
    cluster.sbatch(&format!("-J {name} {request} --wrap='sleep {seconds}'"))
}

/// Prints a command and its output, with times of day.
fn show(cluster: &Cluster, program: &str, arguments: &str) {
    let output = cluster.command(program, arguments).env("SLURM_TIME_FORMAT", "%T").output();
    let output = output.expect("Slurm's commands run");
    assert!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    println!("\n  $ {program}");
    String::from_utf8_lossy(&output.stdout).lines().for_each(|line| println!("    {line}"));
}

fn main() {
    let began = Instant::now();
    println!("Starting a private Slurm cluster: four nodes of eight CPUs, on loopback. Ctrl-C cleans up.");
    let cluster = Config::new().nodes("n[1-4]", "CPUs=8").main_scheduler_off().start();
    for line in cluster.scontrol("show config").lines() {
        if line.starts_with("PriorityType") || line.starts_with("SchedulerType") {
            println!("    {line}");
        }
    }

    println!("\n1. One job takes three of the four nodes, for at most two minutes.");
    let early = submit(&cluster, "early", "-N3 -n24 -t2", 15);
    cluster.wait_started_by_us(early);

    println!("\n2. A wide job needs all four, so it gets a reservation.");
    let wide = submit(&cluster, "wide", "-N4 -n32 -t5", 5);
    cluster.wait_job(wide, "has a reservation", |job| !job.planned_nodes().is_empty());

    println!("\n3. Small jobs arrive. The short ones end before the reservation; the long one would not.");
    let long = submit(&cluster, "long", "-n2 -t30", 3);
    let short = [1, 2, 3].map(|number| submit(&cluster, &format!("short{number}"), "-n4 -t1", 6));
    for &job in &short[..2] {
        cluster.wait_started_by_us(job);
    }
    show(&cluster, "squeue", &format!("--sort=t,-p -o '{QUEUE_COLUMNS}'"));

    println!("\n4. By default, priority is nodes + CPUs + megabytes + seconds requested.");
    show(&cluster, "sprio", "-o '%.5i %.9Y %.8J %.6A %.6S %T'");

    println!("\n5. Waiting for every job to finish. The starts, in order:");
    for job in [early, wide, long].into_iter().chain(short) {
        cluster.wait_state(job, "COMPLETED");
    }
    let origin = cluster.job(early).start_time().expect("the job ran");
    for start in cluster.log().starts() {
        let job = cluster.job(start.job);
        let after = job.start_time().expect("the job ran") - origin;
        let how = if start.backfilled { "backfilled" } else { "in priority order" };
        println!("    after {after:>2} s  {:<7} on {:<12} {how}", job.get("JobName"), start.nodes.join(","));
    }
    println!("\nAll jobs finished in {} s. Removing the cluster.", began.elapsed().as_secs());
}

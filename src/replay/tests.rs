use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use super::log::{Cause, Log};
use super::measures::{Measures, Run};
use super::tune::{Aim, Search, Verdict};
use super::*;
use crate::conf::SlurmConf;
use crate::settings::Settings;

fn read(text: &str) -> Log {
    Log::read(text.as_bytes(), &TimeZone::UTC).unwrap()
}

/// Jobs as submit time, runtime, processors, limit and user.
fn on_pool(procs: u32, jobs: &[[i64; 5]], changes: &Changes) -> Workload {
    let line = |(id, [submit, runtime, width, limit, user]): (usize, &[i64; 5])| {
        format!("{id} {submit} -1 {runtime} {width} -1 -1 -1 {limit} -1 1 {user} -1 -1 -1 -1 -1 -1\n")
    };
    Workload::new(read(&jobs.iter().enumerate().map(line).collect::<String>()), Machine::pool(procs), changes)
}

fn sampled(jobs: usize, seed: u64, changes: &Changes) -> Workload {
    Workload::new(read(&sample::swf(jobs, seed)), Machine::pool(sample::PROCS), changes)
}

fn runs(workload: &Workload, params: &str) -> Vec<Run> {
    replay(workload, &Settings::parse(params).unwrap()).runs
}

fn starts(workload: &Workload, params: &str) -> Vec<i64> {
    runs(workload, params).iter().map(|run| run.start).collect()
}

fn measured(workload: &Workload, params: &str) -> Measures {
    Measures::of(&runs(workload, params), workload.machine.procs()).unwrap()
}

#[test]
fn backfill_delays_no_reservation() {
    let jobs =
        [[0, 100, 6, 100, 1], [1, 50, 8, 50, 1], [2, 10, 4, 200, 1], [3, 500, 2, 500, 1], [4, 999, 2, 90, 1]];
    let workload = on_pool(10, &jobs, &Changes::default());
    assert_eq!(starts(&workload, "profile=fifo"), [0, 100, 150, 3, 4]);
    assert_eq!(runs(&workload, "profile=fifo")[4].end, 94, "a runtime is cut to the limit");
    assert_eq!(starts(&workload, "profile=fifo,backfill=none"), [0, 100, 150, 150, 150]);
}

#[test]
fn every_policy_runs_every_job_within_the_machine() {
    let workload = sampled(800, 3, &Changes { compression: Some(2.0), ..Changes::default() });
    for params in [
        "",
        "profile=balanced",
        "profile=large-first,reservation_policy=sticky,backfill=bestfit",
        "profile=fifo,reservation_depth=all,bypass=5",
        "profile=fifo,reservation_depth=0,fairshare=1,fsuser=9,user.*.target=equal",
    ] {
        let runs = runs(&workload, params);
        assert!(runs.iter().all(|run| run.eligible <= run.start && run.start < 1 << 30), "{params}");
        let busy_at = |time| {
            runs.iter().filter(|run| (run.start..run.end).contains(&time)).map(|run| run.procs).sum::<u32>()
        };
        assert!(runs.iter().all(|run| busy_at(run.start) <= sample::PROCS), "{params}");
    }
}

#[test]
fn ranking_once_gives_the_same_schedule_as_ranking_every_cycle() {
    let workload = sampled(1500, 4, &Changes::default());
    let params = "profile=fifo,res=1,mem=0,walltime=0,procs=0.7071";
    assert_eq!(runs(&workload, params), runs(&workload, &format!("{params},starve_after=9999-0")));
}

#[test]
fn a_true_runtime_changes_nothing_before_that_job_ends() {
    let workload = sampled(800, 5, &Changes { compression: Some(1.5), ..Changes::default() });
    let original = runs(&workload, "profile=balanced");
    let mut changed_later = 0;
    for (index, runtime) in
        (0..800).step_by(40).flat_map(|index| [(index, 1), (index, workload.jobs[index].limit)])
    {
        let mut other = workload.clone();
        other.jobs[index].logged.runtime = runtime;
        let first_end = original[index].end.min(original[index].start + runtime);
        for (before, after) in original.iter().zip(runs(&other, "profile=balanced")) {
            assert!(before.start == after.start || before.start.min(after.start) >= first_end);
            changed_later += usize::from(before.start != after.start);
        }
    }
    assert!(changed_later > 0, "the changes must matter, or the test shows nothing");
}

#[test]
fn balanced_beats_fifo_on_slowdown_and_mean_wait() {
    let workload = sampled(4000, 1, &Changes::default());
    let (fifo, balanced) = (measured(&workload, "profile=fifo"), measured(&workload, "profile=balanced"));
    assert!(Aim::Slowdown.gain(&fifo, &balanced) > 1.3);
    assert!(Aim::MeanWait.gain(&fifo, &balanced) > 1.1);
}

#[test]
fn fair_share_steers_usage_to_its_targets() {
    let jobs: Vec<_> = (0..400).map(|index| [0, 600, 1, 600, 1 + index % 2]).collect();
    let workload = on_pool(4, &jobs, &Changes::default());
    let params = "res=0,starve_after=0,fairshare=1,fsuser=1,user.1.target=75,user.2.target=25";
    let runs = runs(&workload, params);
    let early = |user: usize| runs.iter().skip(user).step_by(2).filter(|run| run.start < 30_000).count();
    assert!(early(0).abs_diff(150) <= 4 && early(1).abs_diff(50) <= 4, "{} and {}", early(0), early(1));

    let shares = shares::shares(&workload, &runs, &Settings::parse(params).unwrap());
    assert_eq!((shares[0].target.as_deref(), shares[0].used_percent), (Some("75"), 50.0));
    // The last four jobs, all the second user's, run with nobody waiting.
    assert_eq!(shares[0].used_while_queued_percent, 100.0 * 200.0 / 396.0);
}

#[test]
fn a_preemptible_job_fills_a_hole_and_is_requeued() {
    let jobs = [[0, 100, 6, 100, 1], [1, 50, 10, 50, 1], [2, 500, 4, 500, 2]];
    assert_eq!(starts(&on_pool(10, &jobs, &Changes::default()), "profile=fifo"), [0, 100, 150]);

    let changes = Changes { preemptible: vec!["user=2".parse().unwrap()], ..Changes::default() };
    let schedule = replay(&on_pool(10, &jobs, &changes), &Settings::parse("profile=fifo").unwrap());
    assert_eq!(schedule.runs.iter().map(|run| run.start).collect::<Vec<_>>(), [0, 100, 220]);
    assert_eq!((schedule.preemptions, schedule.lost_cpu_seconds), (1, 4.0 * 98.0));
}

#[test]
fn a_percentage_marks_that_many_jobs() {
    let workload =
        sampled(400, 1, &Changes { preemptible: vec!["25%".parse().unwrap()], ..Changes::default() });
    assert_eq!(workload.jobs.iter().filter(|job| job.is_preemptible).count(), 100);
}

#[test]
fn a_slurm_conf_gives_partitions_memory_and_gpus() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let conf = "NodeName=c[1-2] CPUs=4 RealMemory=1000\nNodeName=g CPUs=8 RealMemory=1000 Gres=gpu:a:1,gpu:b:1\n\
                PartitionName=cpu Nodes=c[1-2] MaxTime=1\nPartitionName=all Nodes=ALL";
    std::fs::write(&file, conf).unwrap();
    let machine = Machine::from_conf(&SlurmConf::read(file.path()).unwrap()).unwrap();
    let log = read(
        "JobID|Submit|ElapsedRaw|Timelimit|Partition|AllocTRES\n\
         1|0|99|Partition_Limit|cpu|cpu=2,node=2,mem=1600M\n\
         2|0|10|10:00|cpu|cpu=1,node=1,mem=300M\n\
         3|0|20|10:00|all|cpu=1,node=1,gres/gpu=2\n\
         4|0|10|10:00|all|cpu=1,node=1,gres/gpu=1\n\
         5|500|10|10:00|all|cpu=12,node=2\n\
         6|0|10|10:00|cpu|cpu=5,node=1\n\
         7|0|10|10:00|cpu|cpu=1,node=1,gres/gpu=1\n\
         8|0|10|10:00|gone|cpu=1,node=1\n",
    );
    let workload = Workload::new(log, machine, &Changes::default());
    assert_eq!(starts(&workload, "profile=fifo"), [0, 60, 0, 20, 500]);
    assert_eq!(workload.left_out, [(Cause::TooLarge, 2), (Cause::UnknownPartition, 1)].into());
}

fn search(baseline: &str) -> Search {
    Search {
        baseline: baseline.to_owned(),
        aim: Aim::Slowdown,
        max_wide_wait: 1.5,
        max_longest_wait: 3.0,
        fit_share: 0.6,
        seed: 1,
        max_trials: 32,
        deadline: Instant::now() + Duration::from_secs(3600),
    }
}

#[test]
fn tuning_is_seeded_and_its_gain_can_be_reproduced() {
    let workload = sampled(2000, 1, &Changes::default());
    let tuned = search("profile=fifo").run(&workload, |_, _| ()).unwrap();
    assert_eq!((tuned.verdict, tuned.trials), (Verdict::Better, 32));
    assert_eq!(Measures::of(&runs(&workload, &tuned.candidate)[1200..], 256).unwrap(), tuned.later.tuned);

    let mut other_future = workload.clone();
    other_future.jobs[1200..].iter_mut().for_each(|job| job.logged.runtime = 1);
    assert_eq!(search("profile=fifo").run(&other_future, |_, _| ()).unwrap().candidate, tuned.candidate);
}

#[test]
fn tuning_finds_nothing_where_nobody_waits() {
    let jobs: Vec<_> = (0..200).map(|index| [100 * index, 50, 1, 60, 1]).collect();
    let workload = on_pool(4, &jobs, &Changes::default());
    assert_eq!(search("").run(&workload, |_, _| ()).unwrap().verdict, Verdict::NothingFound);
    assert!(
        search("").run(&workload.part(0..60), |_, _| ()).unwrap_err().to_string().contains("at least 50")
    );
}

#[test]
fn starving_jobs_backfill_before_shorter_ones_and_the_widest_first() {
    // At 200 s three processors come free, while the third job waits for the whole machine.
    let jobs = [
        [0, 900, 7, 900, 1],
        [0, 200, 3, 200, 1],
        [1, 9, 10, 9, 1],
        [2, 300, 2, 300, 1],
        [3, 300, 3, 300, 1],
        [199, 9, 3, 9, 1],
    ];
    let workload = on_pool(10, &jobs, &Changes::default());
    assert_eq!(starts(&workload, "profile=fifo,backfill=shortest")[3..], [209, 509, 200]);
    assert_eq!(starts(&workload, "profile=fifo,backfill=shortest,starve_after=2")[3..], [509, 200, 500]);
}

#[test]
fn estimates_are_right_when_limits_are_and_change_no_start() {
    let jobs = [[0, 600, 4, 600, 1], [1, 600, 4, 600, 1], [2, 300, 4, 600, 1], [3, 600, 4, 600, 1]];
    let workload = on_pool(4, &jobs, &Changes::default());
    let fifo = Settings::parse("profile=fifo").unwrap();
    let schedule = replay_while(&workload, &fifo, true, |_| true).unwrap();
    assert_eq!(schedule.runs, replay(&workload, &fifo).runs);
    // The grid of the forecast is some 20 s fine. The third job ends 300 s before its limit.
    let errors =
        schedule.estimates.iter().map(|&(job, start)| (start - schedule.runs[job as usize].start + 30) / 60);
    assert_eq!(errors.collect::<Vec<_>>(), [0, 0, 5]);
    assert_eq!(EstimateError::of(&schedule).map(|error| error.jobs), Some(3));
}

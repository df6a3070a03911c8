//! How long a cycle over the whole queue takes, by sdiag's figures on both sides.
//!
//! The peer's figure leaves out the time that it sleeps between holds of the locks.

use std::time::{Duration, Instant};

use testbed::Phase;

use crate::Run;
use crate::rig::{Rig, Side, both};
use crate::table::{Row, median, time};
use crate::workload::{Size, Workload};

/// The median of a few cycles.
struct Cycle {
    duration: Duration,
    covered: u64,
    /// The length of the queue, if the cycle ran out of time before its end.
    cut_short_of: Option<u64>,
}

impl Cycle {
    fn measure(rig: &mut Rig, run: Run) -> Cycle {
        let began = Instant::now();
        let mut samples = Vec::new();
        while samples.len() < 9 && began.elapsed() < run.window / 2 {
            let figures = rig.cycle();
            let cut_short_of = (figures.backfill_timeouts > 0).then_some(figures.last_queue_length);
            samples.push((figures.last_cycle, figures.last_depth, cut_short_of));
        }
        let (duration, covered, cut_short_of) = median(&samples);
        Cycle { duration, covered, cut_short_of }
    }

    fn jobs_per_second(&self) -> f64 {
        self.covered as f64 / self.duration.as_secs_f64()
    }

    fn whole_queue(&self) -> Duration {
        let scale = self.cut_short_of.map_or(1.0, |queue| queue as f64 / self.covered as f64);
        self.duration.mul_f64(scale.max(1.0))
    }
}

fn whole_queue_row(name: &str, ours: &Cycle, peer: &Cycle) -> Row {
    let note = if peer.cut_short_of.is_some() { " (peer extrapolated)" } else { "" };
    Row::times(&format!("Whole-queue cycle, {name}{note}"), ours.whole_queue(), peer.whole_queue())
}

fn coverage_row(name: &str, ours: &Cycle, peer: &Cycle) -> Row {
    Row::new(&format!("Jobs covered, {name}"), ours.covered, peer.covered)
}

pub fn lock_row(measure: &str, longest: Duration) -> Row {
    Row::new(measure, time(longest), "").target("50ms", longest <= Duration::from_millis(50))
}

pub fn standard(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let mut longest_lock = Duration::ZERO;
    let [(ours, our_memory), (peer, peer_memory)] = both(|side| {
        let mut rig = Rig::settled(&workload, side, run);
        let cycle = Cycle::measure(&mut rig, run);
        if side == Side::Ours {
            longest_lock = rig.longest_lock(0);
        }
        (cycle, rig.cluster.controller_memory())
    });
    let speed = whole_queue_row(workload.name, &ours, &peer);
    let coverage = coverage_row(workload.name, &ours, &peer);
    match run.size {
        Size::S => vec![speed.wanted_gain(2.0), coverage],
        Size::M => vec![speed.wanted_gain(100.0), coverage],
        Size::L => {
            let jobs = workload.running.len() + workload.pending.len();
            let extra = (our_memory as i64 - peer_memory as i64) / jobs as i64;
            vec![
                speed,
                coverage,
                Row::rates("Jobs covered per second", ours.jobs_per_second(), peer.jobs_per_second())
                    .wanted_gain(1_000.0),
                lock_row("Longest hold of the locks", longest_lock),
                Row::new("Memory over stock, per job", format!("{extra} B"), "")
                    .target("1 KB", extra < 1_024),
            ]
        }
    }
}

pub fn variant(run: Run, workload: fn(Size) -> Workload) -> Vec<Row> {
    let workload = workload(run.size);
    let [ours, peer] = both(|side| Cycle::measure(&mut Rig::settled(&workload, side, run), run));
    vec![
        whole_queue_row(workload.name, &ours, &peer).wanted_gain(10.0),
        coverage_row(workload.name, &ours, &peer),
    ]
}

pub fn growth(run: Run) -> Vec<Row> {
    let smaller = if run.size == Size::L { Size::M } else { Size::S };
    let [before, after] = [smaller, run.size].map(|size| {
        Cycle::measure(&mut Rig::settled(&Workload::standard(size), Side::Ours, run), run).jobs_per_second()
    });
    let growth = before / after;
    vec![
        Row::new(&format!("Cost per job, against {smaller:?}"), format!("{growth:.2}x"), "")
            .target("under 2x", growth < 2.0),
    ]
}

pub fn reserve_all(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| {
        let mut rig = Rig::filled(&workload, |config| side.eager(config, run, None));
        rig.enqueue(&workload.pending);
        rig.settle();
        Cycle::measure(&mut rig, run).jobs_per_second()
    });
    vec![Row::rates("Jobs covered per second, reserving for all", ours, peer).wanted_gain(100.0)]
}

/// How many pending jobs show in `squeue --start` within a minute of the queue settling.
pub fn estimates(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| {
        let Rig { mut driver, cluster, .. } = Rig::settled(&workload, side, run);
        let began = Instant::now();
        cluster.wait_for("the estimates are in", || {
            let pending: Vec<_> =
                driver.jobs().into_iter().filter(|job| job.phase == Phase::Pending).collect();
            let estimated = pending.iter().filter(|job| job.start > 0).count();
            // The peer estimates in its cycle or not at all.
            let done = side == Side::Peer || estimated == pending.len() || began.elapsed().as_secs() >= 60;
            if !done {
                std::thread::sleep(Duration::from_secs(2));
            }
            done.then_some((estimated, pending.len()))
        })
    });
    let [our_share, peer_share] =
        [ours, peer].map(|(estimated, pending)| format!("{estimated} of {pending}"));
    vec![Row::new("Jobs with a start estimate", our_share, peer_share).target("all", ours.0 == ours.1)]
}

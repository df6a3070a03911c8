//! How long a cycle over the whole queue takes, by sdiag's figures on both sides.
//!
//! The peer's figure leaves out the time that it sleeps between holds of the locks.

use std::time::{Duration, Instant};

use crate::Run;
use crate::rig::{Rig, both};
use crate::table::{Row, median};
use crate::workload::{Size, Workload};

/// The median of a few cycles.
pub struct Cycle {
    duration: Duration,
    covered: u64,
    /// The length of the queue, if the cycle ran out of time before its end.
    cut_short_of: Option<u64>,
}

impl Cycle {
    pub fn measure(rig: &mut Rig, run: Run) -> Cycle {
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

    pub fn jobs_per_second(&self) -> f64 {
        self.covered as f64 / self.duration.as_secs_f64()
    }

    fn whole_queue(&self) -> Duration {
        let scale = self.cut_short_of.map_or(1.0, |queue| queue as f64 / self.covered as f64);
        self.duration.mul_f64(scale.max(1.0))
    }
}

pub fn whole_queue_row(name: &str, ours: &Cycle, peer: &Cycle) -> Row {
    let note = if peer.cut_short_of.is_some() { " (peer extrapolated)" } else { "" };
    Row::times(&format!("Whole-queue cycle, {name}{note}"), ours.whole_queue(), peer.whole_queue())
}

pub fn coverage_row(name: &str, ours: &Cycle, peer: &Cycle) -> Row {
    Row::new(&format!("Jobs covered, {name}"), ours.covered, peer.covered)
}

fn compare(workload: &Workload, run: Run, wanted_gain: f64) -> Vec<Row> {
    let [ours, peer] = both(|side| Cycle::measure(&mut Rig::settled(workload, side, run), run));
    let speed = whole_queue_row(workload.name, &ours, &peer).wanted_gain(wanted_gain);
    vec![speed, coverage_row(workload.name, &ours, &peer)]
}

pub fn standard(run: Run) -> Vec<Row> {
    compare(&Workload::standard(run.size), run, if run.size == Size::S { 2.0 } else { 100.0 })
}

pub fn variant(run: Run, workload: fn(Size) -> Workload) -> Vec<Row> {
    compare(&workload(run.size), run, 10.0)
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

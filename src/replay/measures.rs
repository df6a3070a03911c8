//! How good a schedule is: waits, slowdown, utilisation and throughput.

use serde::Serialize;

/// Slowdown counts shorter runs as this long, or jobs that fail at once would swamp the mean.
pub const SLOWDOWN_FLOOR_SECONDS: i64 = 10;
/// Each class of width reaches this many times further than the one before.
const WIDTH_CLASS_STEP: u64 = 4;

/// When one job became eligible, and its run to completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub eligible: i64,
    pub start: i64,
    pub end: i64,
    pub procs: u32,
}

impl Run {
    pub fn wait(&self) -> i64 {
        (self.start - self.eligible).max(0)
    }

    pub fn cpu_seconds(&self) -> f64 {
        (self.end - self.start) as f64 * f64::from(self.procs)
    }

    fn slowdown(&self) -> f64 {
        let runtime = self.end - self.start;
        ((self.wait() + runtime) as f64 / runtime.max(SLOWDOWN_FLOOR_SECONDS) as f64).max(1.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Waits {
    pub jobs: usize,
    pub slowdown: f64,
    pub mean_wait_seconds: f64,
    pub p99_wait_seconds: i64,
    pub longest_wait_seconds: i64,
}

impl Waits {
    /// `None` if there are no runs.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Option<Self> {
        let mut slowdown_sum = 0.0;
        let mut waits: Vec<i64> =
            runs.into_iter().inspect(|run| slowdown_sum += run.slowdown()).map(Run::wait).collect();
        let jobs = waits.len();
        Some(Self {
            jobs,
            longest_wait_seconds: *waits.iter().max()?,
            slowdown: slowdown_sum / jobs as f64,
            mean_wait_seconds: waits.iter().map(|&wait| wait as f64).sum::<f64>() / jobs as f64,
            p99_wait_seconds: *waits.select_nth_unstable((jobs * 99).div_ceil(100) - 1).1,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WidthClass {
    pub min_procs: u64,
    pub max_procs: u64,
    #[serde(flatten)]
    pub waits: Waits,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Measures {
    /// The share of the machine spent on completed runs, from the first arrival to the last end.
    pub utilisation: f64,
    pub jobs_per_day: f64,
    #[serde(flatten)]
    pub all: Waits,
    /// The jobs that ask for at least a quarter of the machine.
    pub wide: Option<Waits>,
    /// Only the classes that have jobs.
    pub by_width: Vec<WidthClass>,
}

impl Measures {
    /// `None` if there are no runs.
    pub fn of(runs: &[Run], machine_procs: u64) -> Option<Self> {
        let (first, last) = span(runs)?;
        let seconds = (last - first).max(1) as f64;
        let of_width =
            |min: u64, max: u64| Waits::of(runs.iter().filter(|run| (min..=max).contains(&run.procs.into())));
        let mut by_width = Vec::new();
        let (mut min_procs, mut max_procs) = (1, 1);
        while min_procs <= machine_procs {
            by_width.extend(of_width(min_procs, max_procs).map(|waits| WidthClass {
                min_procs,
                max_procs,
                waits,
            }));
            (min_procs, max_procs) = (max_procs + 1, (max_procs * WIDTH_CLASS_STEP).min(machine_procs));
        }
        Some(Self {
            utilisation: runs.iter().map(Run::cpu_seconds).sum::<f64>() / (seconds * machine_procs as f64),
            jobs_per_day: runs.len() as f64 * 86400.0 / seconds,
            all: Waits::of(runs)?,
            wide: of_width(machine_procs.div_ceil(4), u64::MAX),
            by_width,
        })
    }
}

/// The first arrival and the last end.
pub fn span(runs: &[Run]) -> Option<(i64, i64)> {
    Some((runs.iter().map(|run| run.eligible).min()?, runs.iter().map(|run| run.end).max()?))
}

/// The busy share of the machine in each of `steps` equal parts of the time from `first` to `last`.
pub fn utilisation_over_time(
    runs: &[Run],
    machine_procs: u64,
    (first, last): (i64, i64),
    steps: usize,
) -> Vec<f64> {
    let position = |time: i64| (time - first) as f64 * steps as f64 / (last - first).max(1) as f64;
    let mut busy = vec![0.0; steps];
    for run in runs {
        let (from, to) = (position(run.start), position(run.end));
        for (step, share) in busy.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            let overlap = to.min(step as f64 + 1.0) - from.max(step as f64);
            *share += overlap * f64::from(run.procs) / machine_procs as f64;
        }
    }
    busy
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNS: [Run; 3] = [
        Run { eligible: 0, start: 0, end: 100, procs: 8 },
        Run { eligible: 0, start: 100, end: 200, procs: 2 },
        Run { eligible: 61, start: 100, end: 101, procs: 1 },
    ];

    #[test]
    fn a_worked_example() {
        let measures = Measures::of(&RUNS, 10).unwrap();
        assert_eq!(measures.utilisation, 1001.0 / 2000.0);
        assert_eq!(measures.jobs_per_day, 1296.0);
        assert_eq!(measures.all.slowdown, (1.0 + 2.0 + 4.0) / 3.0);
        assert_eq!((measures.all.mean_wait_seconds, measures.all.longest_wait_seconds), (139.0 / 3.0, 100));
        assert_eq!(measures.wide.unwrap().jobs, 1);
        let classes: Vec<_> =
            measures.by_width.iter().map(|class| (class.min_procs, class.max_procs)).collect();
        assert_eq!(classes, [(1, 1), (2, 4), (5, 10)]);
    }

    #[test]
    fn the_99th_percentile_is_by_nearest_rank() {
        let runs: Vec<_> =
            (1..=200).map(|wait| Run { eligible: 0, start: wait, end: 300, procs: 1 }).collect();
        assert_eq!(Waits::of(&runs).unwrap().p99_wait_seconds, 198);
        assert_eq!(Waits::of(&[]), None);
    }

    #[test]
    fn runs_are_spread_over_the_steps_that_they_cover() {
        assert_eq!(utilisation_over_time(&RUNS[..2], 8, (0, 240), 3), [1.0, 0.4375, 0.125]);
    }
}

//! The table of results, and the arithmetic behind its cells.

use std::fmt;
use std::time::Duration;

use crate::workload::Size;

#[derive(Default)]
pub struct Row {
    measure: String,
    size: String,
    ours: String,
    peer: String,
    gain: Option<f64>,
    target: String,
    met: Option<bool>,
}

impl Row {
    pub fn new(measure: &str, ours: impl ToString, peer: impl ToString) -> Row {
        Row { measure: measure.into(), ours: ours.to_string(), peer: peer.to_string(), ..Row::default() }
    }

    /// Two times, of which the shorter is better.
    pub fn times(measure: &str, ours: Duration, peer: Duration) -> Row {
        Row { gain: Some(peer.div_duration_f64(ours)), ..Row::new(measure, time(ours), time(peer)) }
    }

    /// Two counts per second, of which the higher is better.
    pub fn rates(measure: &str, ours: f64, peer: f64) -> Row {
        Row { gain: Some(ours / peer), ..Row::new(measure, format!("{ours:.0}/s"), format!("{peer:.0}/s")) }
    }

    pub fn wanted_gain(self, wanted: f64) -> Row {
        let met = self.gain.is_some_and(|gain| gain >= wanted);
        self.target(&format!("{wanted}x"), met)
    }

    pub fn target(self, target: &str, met: bool) -> Row {
        Row { target: target.into(), met: Some(met), ..self }
    }

    pub fn at(self, size: Size) -> Row {
        Row { size: format!("{size:?}"), ..self }
    }

    fn cells(&self) -> [String; 7] {
        let gain =
            self.gain.map(|gain| format!("{gain:.*}x", if gain < 10.0 { 2 } else { 0 })).unwrap_or_default();
        let met = self.met.map_or("", |met| if met { "yes" } else { "NO" });
        [&self.measure, &self.size, &self.ours, &self.peer, &gain, &self.target, met].map(String::from)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.cells().join(" | "))
    }
}

/// A Markdown table that also reads well in a terminal.
pub fn render(rows: &[Row]) -> String {
    let heading = ["Measure", "Size", "Ours", "Peer", "Gain", "Target", "Met"].map(String::from);
    let mut lines: Vec<_> = [heading].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].len()).max().unwrap_or(0));
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let padded = |line: &[String; 7]| {
        let cells: Vec<_> = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("| {} |", cells.join(" | "))
    };
    lines.iter().map(padded).collect::<Vec<_>>().join("\n")
}

pub fn time(duration: Duration) -> String {
    format!("{duration:.2?}").replace('µ', "u")
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

pub fn percentile<T: Ord + Copy>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn median<T: Ord + Copy>(samples: &[T]) -> T {
    percentile(samples, 50)
}

//! The plan in characters.

use clap::builder::styling::{AnsiColor, Style};
use slurm_balanced::live::chart::{Band, Chart, Kind};
use slurm_balanced::model::Time;

use super::{band_label, band_sizes, describe, letter, ticks};
use crate::output::Output;

const GROUP_LINES: usize = 20;
const DEFAULT_WIDTH: usize = 100;
const TICK_COLUMNS: usize = 9;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const RESERVED: [AnsiColor; 4] = [AnsiColor::Yellow, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Cyan];

pub fn draw(chart: &Chart, output: &Output) -> String {
    let margin = chart.bands.iter().map(|band| band_label(band).chars().count()).max().unwrap_or(0) + 1;
    let width =
        terminal_size::terminal_size_of(std::io::stdout()).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into());
    let columns = width.saturating_sub(margin + 1).max(2 * TICK_COLUMNS);
    let span = chart.end - chart.start;

    let mut axis = String::new();
    for (ahead, label) in ticks(chart, (columns / TICK_COLUMNS) as i64) {
        let column = (ahead * columns as i64 / span) as usize;
        if column + label.len() < columns {
            axis = format!("{axis:<column$}|{label}");
        }
    }
    let mut text = format!("{:margin$}{axis}\n", "");
    for (band, lines) in band_sizes(chart, GROUP_LINES, 1) {
        let lines = if band.theme.is_some() { lines } else { 1 };
        for line in (0..lines).rev() {
            let label = if line + 1 == lines { band_label(band) } else { String::new() };
            let time = |column: usize| chart.start + span * (2 * column as i64 + 1) / (2 * columns as i64);
            let cells: Vec<_> = (0..columns).map(|column| cell(band, time(column), line, lines)).collect();
            text += &output.paint(Style::new(), &format!("{label:margin$}"));
            for run in cells.chunk_by(|a, b| a.1 == b.1) {
                text += &output.paint(run[0].1, &run.iter().map(|cell| cell.0).collect::<String>());
            }
            text += "\n";
        }
    }
    text + "\n" + &legend(chart, output)
}

/// What fills the `line`th of `lines` slices of the band, from the bottom.
fn cell(band: &Band, time: Time, line: usize, lines: usize) -> (char, Style) {
    let height = band.cpus as f64 / lines as f64;
    let (bottom, top) = (line as f64 * height, (line + 1) as f64 * height);
    let present = band.pieces.iter().filter(|piece| (piece.start..piece.end).contains(&time));
    let cover = present
        .map(|piece| (piece, ((piece.high as f64).min(top) - (piece.low as f64).max(bottom)) / height));
    let cover: Vec<_> = cover.filter(|&(_, part)| part > 0.0).collect();
    let total =
        |kind| cover.iter().filter(|(piece, _)| piece.kind == kind).map(|(_, part)| part).sum::<f64>();
    let (running, hidden) = (total(Kind::Running), total(Kind::Hidden));
    let reserved =
        cover.iter().filter(|(piece, _)| piece.kind == Kind::Reserved).max_by(|a, b| a.1.total_cmp(&b.1));
    match reserved {
        Some((piece, _)) if total(Kind::Reserved) >= running + hidden => {
            let mark = piece.claim.map_or('+', letter);
            let is_full = total(Kind::Reserved) > 0.95;
            (if is_full { mark } else { mark.to_ascii_lowercase() }, reserved_style(piece.claim.unwrap_or(0)))
        }
        _ if hidden > running => ('▒', AnsiColor::Blue.on_default()),
        _ if running > 0.0 => {
            let eighths = ((running + hidden) * 8.0).round().clamp(1.0, 8.0) as usize;
            (BARS[eighths - 1], AnsiColor::Blue.on_default())
        }
        _ if total(Kind::Down) > 0.0 => ('x', AnsiColor::Red.on_default()),
        _ if total(Kind::AdvanceReservation) > 0.0 => ('=', Style::new()),
        _ => ('·', Style::new().dimmed()),
    }
}

fn reserved_style(claim: usize) -> Style {
    RESERVED[claim % RESERVED.len()].on_default()
}

fn legend(chart: &Chart, output: &Output) -> String {
    let is_drawn = |kind| chart.bands.iter().flat_map(|band| &band.pieces).any(|piece| piece.kind == kind);
    let keys = [
        (Kind::Running, "█ running  "),
        (Kind::Hidden, "▒ running, end hidden  "),
        (Kind::Reserved, "A reserved (a: in part)  "),
        (Kind::AdvanceReservation, "= advance reservation  "),
        (Kind::Down, "x down  "),
    ];
    let mut text: String = keys.into_iter().filter(|&(kind, _)| is_drawn(kind)).map(|(_, key)| key).collect();
    text += "· free\n";
    for (index, entry) in chart.claims.iter().enumerate() {
        let mark = match entry.kind {
            Kind::Reserved => output.paint(reserved_style(index), &letter(index).to_string()),
            Kind::AdvanceReservation => "=".to_owned(),
            _ => continue,
        };
        text += &format!("{mark} {}", output.line(&describe(entry, chart)));
    }
    text + &chart.notes.iter().map(|note| output.line(note)).collect::<String>()
}

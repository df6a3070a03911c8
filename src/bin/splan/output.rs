//! How every command prints: JSON or text, tables, colour, warnings and the exit status.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use slurm_balanced::harmless;

pub const HEADING: Style = Style::new().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

/// The exit status for an error. `ExitCode::FAILURE` is kept for a command whose answer is no.
const TROUBLE: u8 = 2;

pub struct Output {
    json: bool,
    colour: bool,
    colour_on_stderr: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let wanted = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            json,
            colour: wanted && io::stdout().is_terminal(),
            colour_on_stderr: wanted && io::stderr().is_terminal(),
        }
    }

    /// Prints `result` under `--json`, and otherwise the text.
    pub fn show(&self, result: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(result)? } else { text() };
        Ok(writeln!(io::stdout().lock(), "{}", text.trim_end())?)
    }

    /// `text`, made harmless, and in `style` if it goes to a terminal.
    pub fn paint(&self, style: Style, text: &str) -> String {
        painted(self.colour, style, text)
    }

    /// `text`, made harmless, and a newline.
    pub fn line(&self, text: &str) -> String {
        self.paint(Style::new(), text) + "\n"
    }

    /// Lines that end in a newline, with every cell made harmless. The first `text_columns` columns
    /// are aligned left and the rest right.
    pub fn table(&self, header: &[String], rows: &[Vec<String>], text_columns: usize) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        for row in [header].into_iter().chain(rows.iter().map(Vec::as_slice)) {
            table.add_row(row.iter().map(|cell| harmless::terminal(cell)));
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            column.set_cell_alignment(if index < text_columns {
                CellAlignment::Left
            } else {
                CellAlignment::Right
            });
        }
        let line = |(index, line): (usize, String)| {
            painted(self.colour && index == 0, HEADING, line.trim_end()) + "\n"
        };
        table.lines().enumerate().map(line).collect()
    }

    /// A bar on stderr, drawn only if that is a terminal.
    pub fn progress(&self, length: u64, unit: &str) -> ProgressBar {
        let style =
            ProgressStyle::with_template(&format!("{{bar:30}} {{human_pos}}/{{human_len}} {unit} {{msg}}"));
        ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
    }

    pub fn warn(&self, message: &str) {
        self.complain(WARNING, "warning", message);
    }

    /// Reports a command's error in one line. A reader that has stopped reading is no error.
    pub fn exit_code(&self, result: anyhow::Result<ExitCode>) -> ExitCode {
        match result {
            Ok(code) => code,
            Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
            Err(error) => {
                self.complain(ERROR, "error", &format!("{error:#}"));
                ExitCode::from(TROUBLE)
            }
        }
    }

    fn complain(&self, style: Style, label: &str, message: &str) {
        let label = painted(self.colour_on_stderr, style, label);
        // There is nowhere left to report a failure of stderr.
        let _ = writeln!(io::stderr(), "splan: {label}: {}", harmless::terminal(message));
    }
}

pub fn yes_or_no(answer: bool) -> ExitCode {
    if answer { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn painted(colour: bool, style: Style, text: &str) -> String {
    let text = harmless::terminal(text);
    if colour { format!("{style}{text}{style:#}") } else { text.into_owned() }
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let io_error = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(inner)) => Some(inner),
        _ => error.downcast_ref::<io::Error>(),
    };
    io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

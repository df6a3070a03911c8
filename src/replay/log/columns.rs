//! Finds sacct's columns by their header, and splits a row into them.
//!
//! sacct does not escape its separator, so a `|` in a job's name or constraints shifts the fields
//! after it. Only free-text columns can hold one. Each run of columns between two of those is moved
//! by the one shift at which its ids, times and counts look right.

use super::LogError;
use super::values::{self, is_placeholder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    JobId,
    JobIdRaw,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Timelimit,
    TimelimitRaw,
    Cpus,
    ReqCpus,
    Nodes,
    ReqNodes,
    AllocTres,
    ReqTres,
    ReqMem,
    Gres,
    State,
    NodeList,
    User,
    Uid,
    Group,
    Gid,
    Account,
    Partition,
    Qos,
    FreeText,
}

use Column::*;

#[rustfmt::skip]
const HEADINGS: [(&str, Column); 42] = [
    ("JobID", JobId), ("JobIDRaw", JobIdRaw), ("Submit", Submit), ("Eligible", Eligible), ("Start", Start),
    ("End", End), ("Elapsed", Elapsed), ("ElapsedRaw", ElapsedRaw), ("Timelimit", Timelimit),
    ("TimelimitRaw", TimelimitRaw), ("NCPUS", Cpus), ("AllocCPUS", Cpus), ("ReqCPUS", ReqCpus),
    ("NNodes", Nodes), ("AllocNodes", Nodes), ("ReqNodes", ReqNodes), ("AllocTRES", AllocTres),
    ("ReqTRES", ReqTres), ("ReqMem", ReqMem), ("ReqGRES", Gres), ("State", State), ("NodeList", NodeList),
    ("User", User), ("UID", Uid), ("Group", Group), ("GID", Gid), ("Account", Account),
    ("Partition", Partition), ("QOS", Qos), ("JobName", FreeText), ("Constraints", FreeText),
    ("Comment", FreeText), ("AdminComment", FreeText), ("SystemComment", FreeText), ("WorkDir", FreeText),
    ("SubmitLine", FreeText), ("Extra", FreeText), ("StdIn", FreeText), ("StdOut", FreeText),
    ("StdErr", FreeText), ("Container", FreeText), ("Licenses", FreeText),
];

/// sacct's own first; the others come from `--delimiter` and from spreadsheets.
const SEPARATORS: [u8; 4] = *b"|\t;,";
const MAX_COLUMNS: usize = 1000;
const MAX_STRAY_SEPARATORS: usize = 64;

impl Column {
    pub fn heading(self) -> &'static str {
        HEADINGS.iter().find(|(_, column)| *column == self).map_or("", |(heading, _)| heading)
    }

    fn could_hold(self, text: &str) -> bool {
        match self {
            JobId | JobIdRaw => values::is_job_id(text),
            Submit => values::timestamp(text, &jiff::tz::TimeZone::UTC).is_some(),
            Eligible | Start | End => is_placeholder(text) || Submit.could_hold(text),
            Elapsed => text.contains(':') && values::duration(text).is_some(),
            Timelimit => text.is_empty() || (values::limit(text).is_some() && text.parse::<u64>().is_err()),
            ElapsedRaw | Cpus | Nodes => values::count(text).is_some(),
            AllocTres | ReqTres => text.is_empty() || text.contains('='),
            _ => true,
        }
    }
}

pub(super) struct Columns {
    separator: u8,
    /// sacct writes no quotes, so with its own separator they count only if the header has them too.
    honours_quotes: bool,
    kinds: Vec<Option<Column>>,
}

/// One row's text by column; empty where the log has no such column.
pub(super) struct Fields<'a>([&'a str; FreeText as usize + 1]);

impl<'a> Fields<'a> {
    pub fn get(&self, column: Column) -> &'a str {
        self.0[column as usize]
    }
}

impl Columns {
    /// `None` if `line` is not a header.
    pub fn from_header(line: &str, number: u64) -> Result<Option<Self>, LogError> {
        // Every row holds a digit and no heading does.
        if line.contains(|c: char| c.is_ascii_digit()) || line.starts_with("; ") {
            return Ok(None);
        }
        let Some(separator) = SEPARATORS.into_iter().find(|&separator| line.as_bytes().contains(&separator))
        else {
            return Ok(None);
        };
        let kind_of = |text: &str| {
            let heading: String = text.chars().filter(|c| c.is_alphabetic()).collect();
            HEADINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&heading)).map(|(_, column)| *column)
        };
        let kinds: Vec<_> = line.split(separator as char).take(MAX_COLUMNS).map(kind_of).collect();
        if kinds.iter().flatten().count() < 2 {
            return Ok(None);
        }
        let columns = Self { separator, honours_quotes: separator != b'|' || line.contains('"'), kinds };
        match columns.missing().join(" or ") {
            missing if missing.is_empty() => Ok(Some(columns)),
            missing => Err(LogError::MissingColumn { line: number, missing }),
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        let runtime_from: &[Column] =
            if self.has(Start) { &[End, Elapsed, ElapsedRaw] } else { &[Start, Elapsed, ElapsedRaw] };
        let needs: [&[Column]; 5] = [
            &[JobId, JobIdRaw],
            &[Submit],
            runtime_from,
            &[Timelimit, TimelimitRaw],
            &[Cpus, ReqCpus, AllocTres, ReqTres],
        ];
        let unmet = needs.into_iter().filter(|any_of| !any_of.iter().any(|&column| self.has(column)));
        unmet.map(|any_of| any_of[0].heading()).collect()
    }

    pub fn has(&self, column: Column) -> bool {
        self.kinds.contains(&Some(column))
    }

    pub fn count(&self) -> usize {
        self.kinds.len()
    }

    pub fn separator(&self) -> char {
        self.separator as char
    }

    pub fn split<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let honours_quotes = self.honours_quotes;
        let mut in_quotes = false;
        let ends_field = |c: char| {
            in_quotes ^= honours_quotes && c == '"';
            !in_quotes && c == self.separator()
        };
        let unquoted =
            |text: &'a str| if honours_quotes { text.trim().trim_matches('"') } else { text.trim() };
        line.split(ends_field).map(unquoted).collect()
    }

    /// Assigns `texts` to the columns, unless it is unclear which goes where.
    pub fn assign<'a>(&self, texts: &[&'a str]) -> Option<Fields<'a>> {
        let surplus = texts.len().checked_sub(self.count())?;
        if surplus > MAX_STRAY_SEPARATORS || (surplus > 0 && !self.has(FreeText)) {
            return None;
        }
        let mut fields = Fields([""; FreeText as usize + 1]);
        let (mut first, mut shift) = (0, 0);
        for run in self.kinds.split(|kind| *kind == Some(FreeText)) {
            let placed = |shift: usize| {
                run.iter().zip(&texts[first + shift..]).filter_map(|(kind, text)| Some(((*kind)?, *text)))
            };
            if first + run.len() == self.count() {
                shift = surplus;
            } else if first > 0 && shift < surplus && run.iter().any(Option::is_some) {
                let mut fitting = (shift..=surplus)
                    .filter(|&shift| placed(shift).all(|(kind, text)| kind.could_hold(text)));
                shift = fitting.next().filter(|_| fitting.next().is_none())?;
            }
            placed(shift).for_each(|(kind, text)| fields.0[kind as usize] = text);
            first += run.len() + 1;
        }
        Some(fields)
    }
}

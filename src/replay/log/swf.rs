//! The Standard Workload Format: `;` comments, then 18 numbers a job, with -1 for unknown.

use super::{Cause, Limit, LoggedJob, MAX_SECONDS, Names, Row, short_name};
use crate::input::excerpt;

const FIELDS: usize = 18;

#[derive(Default)]
pub(super) struct Reader {
    max_procs: Option<u32>,
    max_nodes: Option<u32>,
}

impl Reader {
    pub fn procs(&self) -> Option<u32> {
        self.max_procs.or(self.max_nodes)
    }

    pub fn read(&mut self, line: &str, names: &mut Names) -> Result<Row, String> {
        let line = line.trim();
        if let Some(comment) = line.strip_prefix(';') {
            self.read_comment(comment);
            return Ok(Row::Nothing);
        }
        if line.is_empty() { Ok(Row::Nothing) } else { read_job(line, names) }
    }

    fn read_comment(&mut self, comment: &str) {
        let Some((key, value)) = comment.split_once(':') else { return };
        let size =
            value.split_whitespace().next().and_then(|word| word.parse().ok()).filter(|&size| size > 0);
        if key.trim().eq_ignore_ascii_case("MaxProcs") {
            self.max_procs = self.max_procs.or(size);
        } else if key.trim().eq_ignore_ascii_case("MaxNodes") {
            self.max_nodes = self.max_nodes.or(size);
        }
    }
}

fn read_job(line: &str, names: &mut Names) -> Result<Row, String> {
    // Numbered from 1, as the format's definition numbers them.
    let mut fields = [""; FIELDS + 1];
    let mut words = line.split_ascii_whitespace();
    for (count, field) in fields[1..].iter_mut().enumerate() {
        *field = words
            .next()
            .ok_or_else(|| format!("SWF has {FIELDS} fields, but {} has {count}", excerpt(line)))?;
    }
    let number = |index: usize, meaning: &str| {
        whole_number(fields[index]).ok_or_else(|| {
            format!("field {index} ({meaning}) is not a number in range: {}", excerpt(fields[index]))
        })
    };
    let mut name = |index: usize| names.intern(if fields[index] == "-1" { "" } else { fields[index] });

    let (submit, wait) = (number(2, "submit time")?, number(3, "wait")?);
    let (allocated, requested) = (number(5, "allocated processors")?, number(8, "requested processors")?);
    let width = if requested > 0 { requested } else { allocated };
    let job = LoggedJob {
        id: short_name(fields[1])?,
        submit,
        eligible: submit,
        recorded_start: (wait >= 0).then_some(submit + wait),
        runtime: number(4, "runtime")?,
        limit: Limit::Seconds(number(9, "time limit")?),
        cpus: width.clamp(0, u32::MAX.into()) as u32,
        user: name(12)?,
        group: name(13)?,
        qos: name(15)?,
        partition: name(16)?,
        ..LoggedJob::default()
    };
    Ok(if submit < 0 { Row::LeftOut(Cause::NoSubmitTime) } else { Row::Job(job) })
}

/// Some logs have decimals.
fn whole_number(text: &str) -> Option<i64> {
    let rounded =
        || text.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value.round() as i64);
    text.parse().ok().or_else(rounded).filter(|value| (-MAX_SECONDS..MAX_SECONDS).contains(value))
}

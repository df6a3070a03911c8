//! Turns the rows of `sacct -P` into jobs.

use jiff::tz::TimeZone;

use super::columns::Column::{self, *};
use super::columns::{Columns, Fields};
use super::values::{self, is_placeholder};
use super::{Cause, Limit, Log, LoggedJob, Memory, Name, Names, Row, short_name};
use crate::conf;
use crate::input::excerpt;

/// How many lines one row may be spread over by newlines in its values.
const MAX_FRAGMENTS: usize = 16;
const UNFINISHED_STATES: [&str; 4] = ["RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING"];

pub(super) struct Reader {
    columns: Columns,
    zone: TimeZone,
    /// The latest lines with too few fields. Together they may be one row.
    fragments: Vec<Fragment>,
}

struct Fragment {
    number: u64,
    text: String,
    fields: usize,
}

impl Reader {
    pub fn new(columns: Columns, zone: TimeZone) -> Self {
        Self { columns, zone, fragments: Vec::new() }
    }

    pub fn read(&mut self, line: &str, number: u64, log: &mut Log) -> Result<Row, String> {
        let texts = self.columns.split(line);
        let is_whole = texts.len() >= self.columns.count();
        if line.trim().is_empty() || (is_whole && texts.iter().all(|text| text.is_empty())) {
            return Ok(Row::Nothing);
        }
        if is_whole {
            self.give_up_fragments(self.fragments.len(), log);
            return self.read_row(&texts, number, log);
        }
        self.fragments.push(Fragment { number, text: line.to_owned(), fields: texts.len() });
        while self.joined_fields() > self.columns.count() || self.fragments.len() > MAX_FRAGMENTS {
            self.give_up_fragments(1, log);
        }
        if self.joined_fields() == self.columns.count() {
            let first = self.fragments[0].number;
            let joined = self.fragments.iter().map(|fragment| &*fragment.text).collect::<Vec<_>>().join(" ");
            if let Ok(row) = self.read_row(&self.columns.split(&joined), first, log) {
                log.repaired.add(first, "a value holds a newline".to_owned());
                self.fragments.clear();
                return Ok(row);
            }
        }
        Ok(Row::Nothing)
    }

    pub fn finish(mut self, log: &mut Log) {
        self.give_up_fragments(self.fragments.len(), log);
    }

    fn joined_fields(&self) -> usize {
        1 + self.fragments.iter().map(|fragment| fragment.fields - 1).sum::<usize>()
    }

    fn give_up_fragments(&mut self, count: usize, log: &mut Log) {
        for fragment in self.fragments.drain(..count) {
            log.broken.add(fragment.number, wrong_count(fragment.fields, &self.columns));
        }
    }

    fn read_row(&self, texts: &[&str], number: u64, log: &mut Log) -> Result<Row, String> {
        let fields = self.columns.assign(texts).ok_or_else(|| wrong_count(texts.len(), &self.columns))?;
        let row = self.read_job(&fields, &mut log.names)?;
        if texts.len() > self.columns.count() {
            log.repaired.add(number, format!("a value holds a {:?}", self.columns.separator()));
        }
        Ok(row)
    }

    fn read_job(&self, fields: &Fields, names: &mut Names) -> Result<Row, String> {
        let id = first_stated(fields, &[JobId, JobIdRaw], "a job id", |text| {
            values::is_job_id(text).then_some(text)
        })?;
        let id = id.ok_or("JobID is empty")?;
        if id.contains('.') {
            return Ok(Row::Step);
        }
        let time = |column| {
            let expected = match fields.get(column).contains('/') {
                true => "a time whose day and month can be told apart, such as 2025-01-31T23:59:00",
                false => "a time such as 2025-01-31T23:59:00",
            };
            first_stated(fields, &[column], expected, |text| values::timestamp(text, &self.zone))
        };
        let (submit, eligible, start, end) = (time(Submit)?, time(Eligible)?, time(Start)?, time(End)?);
        let state = fields.get(State);
        if (start.is_none() && self.columns.has(Start))
            || state == "PENDING"
            || fields.get(NodeList) == "None assigned"
        {
            return Ok(Row::LeftOut(Cause::NeverStarted));
        }
        if (end.is_none() && self.columns.has(End)) || UNFINISHED_STATES.contains(&state) {
            return Ok(Row::LeftOut(Cause::NotFinished));
        }
        let Some(submit) = submit else { return Ok(Row::LeftOut(Cause::NoSubmitTime)) };
        // Elapsed leaves out suspensions and is right across a change of the clocks.
        let elapsed = first_stated(fields, &[Elapsed], "a duration", values::duration)?;
        let elapsed_raw = first_stated(fields, &[ElapsedRaw], "a number", values::seconds)?;
        let limit = first_stated(fields, &[Timelimit, TimelimitRaw], "a time limit", values::limit)?;
        let mut name = |columns: &[Column]| {
            names.intern(
                columns.iter().map(|&column| fields.get(column)).find(|text| !text.is_empty()).unwrap_or(""),
            )
        };
        let mut job = LoggedJob {
            id: short_name(id)?,
            submit,
            eligible: eligible.unwrap_or(submit).min(start.unwrap_or(i64::MAX)).max(submit),
            recorded_start: start,
            runtime: elapsed.or(elapsed_raw).or(end.zip(start).map(|(end, start)| end - start)).unwrap_or(0),
            limit: limit.unwrap_or(Limit::Seconds(0)),
            user: name(&[User, Uid])?,
            group: name(&[Group, Gid])?,
            account: name(&[Account])?,
            partition: name(&[Partition])?,
            qos: name(&[Qos])?,
            ..LoggedJob::default()
        };
        read_resources(fields, names, &mut job)?;
        Ok(Row::Job(job))
    }
}

fn wrong_count(found: usize, columns: &Columns) -> String {
    format!("the header has {} fields, but this line has {found}", columns.count())
}

/// Parses the first of `columns` that has a value.
fn first_stated<'a, T>(
    fields: &Fields<'a>,
    columns: &[Column],
    expected: &str,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Option<T>, String> {
    let Some(&column) = columns.iter().find(|&&column| !is_placeholder(fields.get(column))) else {
        return Ok(None);
    };
    let text = fields.get(column);
    parse(text)
        .map(Some)
        .ok_or_else(|| format!("{} is {}, which is not {expected}", column.heading(), excerpt(text)))
}

/// What a job was given counts before what it asked for, since that is what it kept from others.
fn read_resources(fields: &Fields, names: &mut Names, job: &mut LoggedJob) -> Result<(), String> {
    let tres = |column| {
        Ok::<_, String>(
            first_stated(fields, &[column], "a list such as cpu=4,mem=8G", Tres::parse)?.unwrap_or_default(),
        )
    };
    let count = |column| {
        Ok::<_, String>(
            first_stated(fields, &[column], "a number", values::count)?.filter(|&count| count > 0),
        )
    };
    let (given, asked) = (tres(AllocTres)?, tres(ReqTres)?);
    let narrow = |count: u64| count.min(u32::MAX.into()) as u32;
    job.cpus = given.cpus.or(count(Cpus)?).or(asked.cpus).or(count(ReqCpus)?).map_or(0, narrow);
    job.nodes = given.nodes.or(count(Nodes)?).or(asked.nodes).or(count(ReqNodes)?).map(narrow);
    let nodes = u64::from(job.nodes.unwrap_or(1));

    job.billing = given.billing;
    job.memory = match given.memory_mb.or(asked.memory_mb) {
        Some(total) => Memory::TotalMb(total),
        None => first_stated(fields, &[ReqMem], "a size", |text| memory(text, job.cpus.into(), nodes))?
            .unwrap_or_default(),
    };

    let listed = if given.gres.is_empty() { asked.gres } else { given.gres };
    for (name, count) in &listed {
        job.gres.push((names.intern(name)?, *count));
    }
    if listed.is_empty() {
        job.gres = per_node_gres(fields, nodes, names)?;
    }
    Ok(())
}

/// Until Slurm 21.08, `ReqMem` ended in `c` for each CPU or `n` for each node.
fn memory(text: &str, cpus: u64, nodes: u64) -> Option<Memory> {
    let each = |suffix, times| text.strip_suffix(suffix).map(|size| (size, times));
    let (size, times) = each('c', cpus).or(each('n', nodes)).or(each('?', 0)).unwrap_or((text, 1));
    Some(match values::megabytes(size)?.saturating_mul(times) {
        0 if text.ends_with('n') => Memory::WholeNodes,
        0 => Memory::Unstated,
        total => Memory::TotalMb(total),
    })
}

/// The `ReqGRES` column of older releases, such as `gpu:2`.
fn per_node_gres(fields: &Fields, nodes: u64, names: &mut Names) -> Result<Vec<(Name, u64)>, String> {
    let entry = |text: &str| conf::Gres::parse(text.trim_start_matches("PER_NODE:"));
    let list = first_stated(fields, &[Gres], "a list such as gpu:2", |text| {
        text.split(',').map(entry).collect::<Option<Vec<_>>>()
    })?;
    let wanted = list.iter().flatten().filter(|gres| gres.count > 0);
    wanted.map(|gres| Ok((names.intern(&gres.name)?, gres.count.saturating_mul(nodes)))).collect()
}

#[derive(Default)]
struct Tres<'a> {
    cpus: Option<u64>,
    nodes: Option<u64>,
    memory_mb: Option<u64>,
    billing: Option<u64>,
    gres: Vec<(&'a str, u64)>,
}

impl<'a> Tres<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        const MAX_ENTRIES: usize = 100;
        // A count of 0 says nothing, so that another column may.
        let stated = |value| values::count(value).map(|count| Some(count).filter(|&count| count > 0));
        let mut tres = Self::default();
        let mut by_model: Vec<(&str, u64)> = Vec::new();
        for entry in text.split(',').take(MAX_ENTRIES) {
            let (key, value) = entry.split_once('=')?;
            match (key, key.strip_prefix("gres/")) {
                ("cpu", _) => tres.cpus = stated(value)?,
                ("node", _) => tres.nodes = stated(value)?,
                ("billing", _) => tres.billing = Some(values::count(value)?),
                ("mem", _) => tres.memory_mb = Some(values::megabytes(value)?),
                (_, Some(gres)) => match gres.split_once(':') {
                    Some((name, _model)) => by_model.push((name, values::count(value)?)),
                    None => tres.gres.push((gres, values::count(value)?)),
                },
                _ => {}
            }
        }
        // `gres/gpu=2,gres/gpu:a100=2` is two GPUs, not four.
        by_model.retain(|(name, _)| tres.gres.iter().all(|(counted, _)| counted != name));
        tres.gres.append(&mut by_model);
        tres.gres.retain(|(_, count)| *count > 0);
        Some(tres)
    }
}

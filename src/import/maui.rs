//! Reads a maui.cfg: one `PARAMETER[INDEX] VALUE` to a line.

use std::io::Read;

use super::{Draft, Import, ImportError, Remark, without_comment};
use crate::input::Lines;
use crate::model::{Seconds, format_duration};
use crate::settings::OTHERS;

/// The most text in a maui.cfg.
pub const MAX_MAUI_BYTES: u64 = 4 << 20;

/// What stands before `WEIGHT` or `CAP`, and our name for it.
const WEIGHTS: [(&str, &str); 24] = [
    ("RES", "res"),
    ("RESOURCE", "res"),
    ("NODE", "nodes"),
    ("PROC", "procs"),
    ("MEM", "mem"),
    ("DISK", "disk"),
    ("WALLTIME", "walltime"),
    ("CRED", "cred"),
    ("USER", "user"),
    ("GROUP", "group"),
    ("CLASS", "class"),
    ("ACCOUNT", "account"),
    ("QOS", "qos"),
    ("FS", "fairshare"),
    ("FSUSER", "fsuser"),
    ("FSGROUP", "fsgroup"),
    ("FSCLASS", "fsclass"),
    ("FSACCOUNT", "fsaccount"),
    ("SERVICE", "history"),
    ("SERV", "history"),
    ("QUEUETIME", "queuetime"),
    ("BYPASS", "bypass"),
    ("XFACTOR", "xfactor"),
    ("XF", "xfactor"),
];

const CREDENTIALS: [(&str, &str); 4] =
    [("USERCFG", "user"), ("GROUPCFG", "group"), ("CLASSCFG", "class"), ("ACCOUNTCFG", "account")];

/// For parameters and attributes that we lack, by how their names begin.
const ADVICE: [(&str, &str); 10] = [
    ("MAX", "limits belong to Slurm's partitions, QOSes and associations"),
    ("QOSCFG", "set a QOS's priority and limits with sacctmgr"),
    ("SR", "use scontrol create reservation"),
    ("NODEACCESSPOLICY", "see OverSubscribe and ExclusiveUser in slurm.conf"),
    ("NODEALLOCATIONPOLICY", "see the nodes' Weight in slurm.conf"),
    ("PREEMPT", "see PreemptType and PreemptMode in slurm.conf"),
    ("BACKFILLDEPTH", "every job in the queue is a backfill candidate"),
    ("ENABLENEGJOBPRIORITY", "negative priorities always keep their order"),
    ("REJECTNEGPRIOJOBS", "no job is refused for its priority"),
    ("SIM", "splan replay simulates"),
];

/// `name` is what remarks call the file.
pub fn import(source: impl Read, name: &str) -> Result<Import, ImportError> {
    let mut reader = Reader { draft: Draft::new(), location: String::new(), known: 0, tracks_usage: false };
    // Maui's own defaults, where they are not ours.
    reader.draft.items.extend([("queuetime", "1"), ("fs_decay", "1")].map(|(k, v)| (k.into(), v.into())));
    let mut lines = Lines::new(source, MAX_MAUI_BYTES)?;
    let mut joined = String::new();
    while let Some((number, line)) = lines.next_line()? {
        if joined.is_empty() {
            reader.location = format!("{name}:{number}");
        }
        let line = without_comment(line);
        joined.push_str(line.strip_suffix('\\').unwrap_or(line));
        if line.ends_with('\\') {
            joined.push(' ');
        } else {
            reader.read_line(std::mem::take(&mut joined).trim());
        }
    }
    reader.read_line(joined.trim());
    if reader.known == 0 {
        return Err(ImportError::NotMaui);
    }
    reader.finish(name)
}

struct Reader {
    draft: Draft,
    location: String,
    known: usize,
    tracks_usage: bool,
}

impl Reader {
    fn read_line(&mut self, line: &str) {
        let Some(head) = line.split_whitespace().next() else { return };
        let value = line[head.len()..].trim();
        let (key, index) = head.strip_suffix(']').and_then(|open| open.split_once('[')).unwrap_or((head, ""));
        let key = key.to_ascii_uppercase();
        match look_up(&CREDENTIALS, &key) {
            Some(kind) if !index.is_empty() => self.read_credential(kind, index, head, value),
            _ => {
                let outcome = match index {
                    "" | "0" => self.read_parameter(&key, &value.to_ascii_uppercase(), line),
                    _ => Err(advice(&key)),
                };
                self.record(outcome, &format!("{head} {value}"));
            }
        }
    }

    fn read_credential(&mut self, kind: &str, name: &str, head: &str, attributes: &str) {
        let name = if name == "DEFAULT" { OTHERS } else { name };
        for attribute in attributes.split_whitespace() {
            let (key, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            let outcome = match key.to_ascii_uppercase().as_str() {
                _ if name.len() > MAX_NAME_BYTES => Err("the name is too long".to_owned()),
                "PRIORITY" => self.draft.set(&format!("{kind}.{name}.priority"), value),
                "FSTARGET" => self.draft.set(&format!("{kind}.{name}.target"), value),
                other => Err(advice(other)),
            };
            let head: String = head.chars().take(MAX_NAME_BYTES).collect();
            self.record(outcome, &format!("{head} {attribute}"));
        }
    }

    fn read_parameter(&mut self, key: &str, value: &str, line: &str) -> Result<(), String> {
        let named = |suffix| key.strip_suffix(suffix).and_then(|stem| look_up(&WEIGHTS, stem));
        let is_zero = value.parse() == Ok(0.0);
        if let Some(ours) = named("WEIGHT") {
            return self.draft.set(ours, value);
        }
        if let Some(ours) = named("CAP") {
            return self.draft.set(&format!("{ours}.cap"), if is_zero { "none" } else { value });
        }
        match (key, value) {
            // A factor that we lack loses nothing if it weighs nothing.
            _ if key.ends_with("WEIGHT") && is_zero => Ok(()),
            ("FSDEPTH", _) => self.draft.set("fs_depth", value),
            ("FSDECAY", _) => self.draft.set("fs_decay", value),
            ("FSINTERVAL", _) => self.draft.set("fs_interval", format_duration(duration(value)?)),
            ("RMPOLLINTERVAL", _) => self.draft.set("interval", duration(value)?),
            ("FSPOLICY", _) => {
                self.tracks_usage = !["NONE", "[NONE]", "OFF"].contains(&value);
                if self.tracks_usage && !["DEDICATEDPS", "PSDEDICATED"].contains(&value) {
                    self.approximate(line, "usage is allocated CPU-seconds, or TRESBillingWeights where set");
                }
                Ok(())
            }
            ("BACKFILLPOLICY", "FIRSTFIT" | "ON") => self.draft.set("backfill", "firstfit"),
            ("BACKFILLPOLICY", "NONE" | "OFF") => self.draft.set("backfill", "none"),
            ("BACKFILLPOLICY", "BESTFIT") => self.draft.set("backfill", "bestfit"),
            ("BACKFILLPOLICY", "GREEDY") => {
                self.approximate(line, "bestfit takes the largest job that fits, and tries no combinations");
                self.draft.set("backfill", "bestfit")
            }
            ("RESERVATIONDEPTH", _) => self.draft.set("reservation_depth", value),
            ("RESERVATIONPOLICY", "CURRENTHIGHEST") => self.draft.set("reservation_policy", "highest"),
            ("RESERVATIONPOLICY", "HIGHEST") => self.draft.set("reservation_policy", "sticky"),
            ("RESERVATIONPOLICY", "NEVER") => self.draft.set("reservation_depth", 0),
            _ => Err(advice(key)),
        }
    }

    fn record(&mut self, outcome: Result<(), String>, text: &str) {
        match outcome {
            Ok(()) => self.known += 1,
            Err(comment) => self.draft.no_equivalent.push(self.remark(text, &comment)),
        }
    }

    fn approximate(&mut self, text: &str, comment: &str) {
        self.draft.approximated.push(self.remark(text, comment));
    }

    fn remark(&self, text: &str, comment: &str) -> Remark {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Remark { location: self.location.clone(), text, comment: comment.to_owned() }
    }

    fn finish(mut self, name: &str) -> Result<Import, ImportError> {
        let items = &mut self.draft.items;
        if !self.tracks_usage {
            let has_targets = items.keys().any(|key| key.ends_with(".target"));
            items.retain(|key, _| !key.starts_with("fs") && !key.ends_with(".target"));
            if has_targets {
                self.location = name.to_owned();
                let remark = self.remark("FSTARGET", "left out: without FSPOLICY, Maui keeps no usage");
                self.draft.no_equivalent.push(remark);
            }
        }
        self.draft.finish()
    }
}

/// Bounds what is copied for each attribute of a line.
const MAX_NAME_BYTES: usize = 256;

fn look_up(table: &[(&str, &'static str)], key: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == key).map(|&(_, ours)| ours)
}

fn advice(key: &str) -> String {
    ADVICE.iter().find(|(start, _)| key.starts_with(start)).map_or("", |(_, advice)| advice).to_owned()
}

/// Maui writes `[[[DD:]HH:]MM:]SS`, so a bare number is seconds, where Slurm's is minutes.
fn duration(text: &str) -> Result<Seconds, String> {
    let mut units = [1, 60, 3600, 86_400].into_iter();
    let fields =
        text.rsplit(':').map(|field| Some(Seconds::from(field.parse::<u32>().ok()?) * units.next()?));
    fields.sum::<Option<Seconds>>().ok_or_else(|| "expected a time such as 1:00:00:00".to_owned())
}

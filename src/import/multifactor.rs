//! Translates the weights of priority/multifactor.
//!
//! Multifactor scales each factor to lie between 0 and 1, and we weigh plain counts, so each weight
//! is divided by what Slurm divides the factor by.

use super::{Draft, Import, ImportError, Remark};
use crate::conf::{Hardware, Setting, SlurmConf};
use crate::model::parse_duration;
use crate::settings::StockOptions;

const DEFAULT_MAX_AGE_MINUTES: i64 = 7 * 24 * 60;
const SIGNIFICANT_DIGITS: usize = 6;

type Outcome = Result<(), String>;

/// `top_qos_priority` is the highest priority of any QOS, which only slurmdbd knows.
pub fn import(conf: &SlurmConf, top_qos_priority: Option<u32>) -> Result<Import, ImportError> {
    let mut translator = Translator { conf, draft: Draft::new(), top_qos_priority };
    if conf.value("PriorityType") != "priority/basic" {
        translator.weights();
    }
    translator.scheduler();
    let mut draft = translator.draft;
    let weighs = |(key, value): (&String, &String)| {
        let is_factor = crate::settings::Factor::ALL.iter().any(|factor| factor.name() == key);
        (is_factor || key.starts_with("tres.")) && value != "0"
    };
    // With nothing to tell jobs apart, Slurm takes them in the order of their arrival.
    if !draft.items.iter().any(weighs) {
        draft.items.insert("queuetime".to_owned(), "1".to_owned());
    }
    draft.finish()
}

struct Translator<'a> {
    conf: &'a SlurmConf,
    draft: Draft,
    top_qos_priority: Option<u32>,
}

impl Translator<'_> {
    fn weights(&mut self) {
        type Rule<'a> = fn(&mut Translator<'a>, &Setting, f64) -> Outcome;
        let rules: [(&str, Rule); 6] = [
            ("PriorityWeightAge", Self::age),
            ("PriorityWeightFairshare", Self::fair_share),
            ("PriorityWeightJobSize", Self::job_size),
            ("PriorityWeightPartition", Self::partitions),
            ("PriorityWeightQOS", Self::qos),
            ("PriorityWeightAssoc", |_, _, _| Err("give user.NAME.priority or account.NAME.priority".into())),
        ];
        for (key, rule) in rules {
            let Some(setting) = self.conf.get(key) else { continue };
            let outcome = match setting.value.parse::<u32>() {
                Ok(0) => Ok(()),
                Ok(weight) => rule(self, setting, weight.into()),
                Err(_) => Err("expected a whole number".to_owned()),
            };
            self.record(setting, &setting.value, outcome);
        }
        if let Some(setting) = self.conf.get("PriorityWeightTRES") {
            for item in setting.value.split(',').filter(|item| !item.is_empty()) {
                let outcome = self.tres(setting, item);
                self.record(setting, item, outcome);
            }
        }
    }

    fn age(&mut self, setting: &Setting, weight: f64) -> Outcome {
        let minutes = match self.conf.get("PriorityMaxAge") {
            Some(age) => parse_duration(&age.value).ok_or("PriorityMaxAge is not a time")? / 60,
            None => DEFAULT_MAX_AGE_MINUTES,
        };
        if !self.conf.has_database() {
            self.approximate(setting, &setting.value, "we count age without slurmdbd too");
        }
        self.add("queuetime", weight / minutes.max(1) as f64)?;
        self.draft.set("queuetime.cap", minutes.max(1))
    }

    fn fair_share(&mut self, _: &Setting, weight: f64) -> Outcome {
        if !self.conf.has_database() {
            return Err("it needs slurmdbd; fsuser with user.*.target=equal does not".to_owned());
        }
        self.add("fstree", weight)
    }

    /// Slurm averages the job's share of the nodes and of the CPUs.
    fn job_size(&mut self, setting: &Setting, weight: f64) -> Outcome {
        if self.has_flag("SMALL_RELATIVE_TO_TIME") {
            self.approximate(setting, &setting.value, "size is not divided by the time limit; see xfactor");
        }
        let favours_small = self.conf.get("PriorityFavorSmall").is_some_and(Setting::is_yes);
        let half = if favours_small { -weight } else { weight } / 2.0;
        let (nodes, cpus) = (self.total(|_| 1)?, self.total(|hardware| hardware.cpus.into())?);
        self.add("nodes", half / nodes)?;
        self.add("procs", half / cpus)
    }

    fn partitions(&mut self, _: &Setting, weight: f64) -> Outcome {
        let mut factors = Vec::new();
        for partition in &self.conf.partitions {
            let given = partition.get("PriorityJobFactor").or(partition.get("Priority"));
            let factor = given.map_or(Ok(1), Setting::number::<u16>).map_err(|error| error.to_string())?;
            factors.push((&partition.name, factor));
        }
        if factors.windows(2).all(|pair| pair[0].1 == pair[1].1) {
            return Err("not needed: every partition has the same PriorityJobFactor".to_owned());
        }
        for (name, factor) in &factors {
            self.draft.set(&format!("class.{name}.priority"), factor)?;
        }
        let top = factors.iter().map(|&(_, factor)| factor).max().filter(|_| self.normalises("PART"));
        self.add("class", weight / f64::from(top.unwrap_or(1)))
    }

    fn qos(&mut self, _: &Setting, weight: f64) -> Outcome {
        let top = if self.normalises("QOS") { self.top_qos_priority } else { Some(1) };
        let top = top.ok_or("give --top-qos-priority, the highest that `sacctmgr show qos` lists")?;
        self.add("qos", weight / f64::from(top))
    }

    fn tres(&mut self, setting: &Setting, item: &str) -> Outcome {
        let (name, weight) = item.split_once('=').ok_or("expected NAME=WEIGHT")?;
        let weight: f64 = weight.parse().map_err(|_| "expected a plain number")?;
        let name = name.to_lowercase();
        let gres = name.strip_prefix("gres/").unwrap_or_default();
        let (key, total) = match name.as_str() {
            "cpu" => ("procs".to_owned(), self.total(|hardware| hardware.cpus.into())),
            "mem" => ("mem".to_owned(), self.total(|hardware| hardware.memory_mb)),
            "node" => ("nodes".to_owned(), self.total(|_| 1)),
            _ => (format!("tres.{name}"), self.total(|hardware| gres_count(hardware, gres))),
        };
        if !self.normalises("TRES") {
            return self.add(&key, weight);
        }
        self.add(&key, weight / total?)?;
        if self.conf.partitions.iter().any(|partition| partition.nodes.len() < self.conf.nodes.len()) {
            self.approximate(setting, item, "scaled by the whole cluster, not by the job's partition");
        }
        Ok(())
    }

    fn scheduler(&mut self) {
        if self.conf.value("SchedulerType") == "sched/builtin" {
            self.draft.items.insert("backfill".to_owned(), "none".to_owned());
        }
        let has_depth = self.conf.value("SchedulerParameters").contains("bf_job_part_count_reserve");
        let reserves_for_all = |setting: &&Setting| setting.value == "sched/backfill" && !has_depth;
        if let Some(setting) = self.conf.get("SchedulerType").filter(reserves_for_all) {
            let comment = "we reserve for one job in each partition; reservation_depth=all is closer to it";
            self.approximate(setting, &setting.value, comment);
        }
        let Some(setting) = self.conf.get("SchedulerParameters") else { return };
        for item in setting.value.split(',') {
            let outcome = match item.to_lowercase().split_once('=') {
                Some(("bf_job_part_count_reserve", "0")) => Ok(()),
                Some(("bf_job_part_count_reserve", depth)) => self.draft.set("reservation_depth", depth),
                _ if StockOptions::parse(item).not_needed.is_empty() => Ok(()),
                _ => Err("not needed: every cycle covers the whole queue".to_owned()),
            };
            self.record(setting, item, outcome);
        }
    }

    /// Job size and TRES weights can fall on the same factor.
    fn add(&mut self, key: &str, weight: f64) -> Outcome {
        let earlier = self.draft.items.get(key).and_then(|value| value.parse().ok()).unwrap_or(0.0);
        let short = format!("{:.*e}", SIGNIFICANT_DIGITS - 1, earlier + weight);
        self.draft.set(key, short.parse::<f64>().map_err(|error| error.to_string())?)
    }

    fn total(&self, amount: impl Fn(&Hardware) -> u64) -> Result<f64, String> {
        let total: f64 = self.conf.nodes.iter().map(|node| amount(&node.hardware) as f64).sum();
        if total > 0.0 { Ok(total) } else { Err("no node in the file has that resource".to_owned()) }
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.conf.value("PriorityFlags").split(',').any(|given| given.eq_ignore_ascii_case(flag))
    }

    fn normalises(&self, factor: &str) -> bool {
        !self.has_flag("NO_NORMAL_ALL") && !self.has_flag(&format!("NO_NORMAL_{factor}"))
    }

    fn record(&mut self, setting: &Setting, value: &str, outcome: Outcome) {
        self.draft.no_equivalent.extend(outcome.err().map(|comment| remark(setting, value, &comment)));
    }

    fn approximate(&mut self, setting: &Setting, value: &str, comment: &str) {
        self.draft.approximated.push(remark(setting, value, comment));
    }
}

fn remark(setting: &Setting, value: &str, comment: &str) -> Remark {
    let text = format!("{}={value}", setting.key);
    Remark { location: setting.location.to_string(), text, comment: comment.to_owned() }
}

/// `wanted` is `gpu` or `gpu:a100`.
fn gres_count(hardware: &Hardware, wanted: &str) -> u64 {
    let (name, model) = wanted.split_once(':').map_or((wanted, None), |(name, model)| (name, Some(model)));
    let matching = hardware.gres.iter().filter(|gres| gres.is_a(name, model));
    matching.fold(0, |sum, gres| sum.saturating_add(gres.count))
}

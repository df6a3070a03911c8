//! Single changes to a request that would let it start now.

use serde::Serialize;

use super::subject::Subject;
use crate::live::ask::{Ask, Memory};
use crate::live::partition::Partition;
use crate::live::picture::TIME_TO_ACT;
use crate::model::{Seconds, format_duration};

#[derive(Debug, Serialize)]
pub struct Remedy {
    /// For sbatch, in place of what the job gave.
    pub options: String,
    /// Smaller values would do too.
    pub or_less: bool,
}

/// An amount that the job could lower, and what each value means: a request, a limit and the options.
struct Knob<'a> {
    value: i64,
    turn: Box<dyn Fn(i64) -> (Ask, Seconds, String) + 'a>,
}

pub fn find(subject: &Subject) -> Vec<Remedy> {
    let picture = subject.picture;
    // A smaller job may rank lower, so every other job's reservation binds it.
    let mut trial = picture.trial(|claim| claim.job.is_none_or(|job| job.id != subject.job.id));
    let closed = picture.closed_nodes(|job| job.id != subject.job.id);
    let mut starts_in = |partition: &Partition, ask: &Ask, limit: Seconds| {
        let wish = subject.wish(ask, partition).outside(&closed);
        partition.allows(ask.nodes, limit) && trial.fits(&wish, limit + TIME_TO_ACT)
    };
    let mut remedies = Vec::new();
    for Knob { value, turn } in knobs(subject) {
        let (mut fits, mut fails) = (0, value);
        while fails - fits > 1 {
            let middle = fits + (fails - fits) / 2;
            let (ask, limit, _) = turn(middle);
            let starts = subject.partitions.iter().any(|partition| starts_in(partition, &ask, limit));
            *(if starts { &mut fits } else { &mut fails }) = middle;
        }
        remedies.extend((fits > 0).then(|| Remedy { options: turn(fits).2, or_less: fits > 1 }));
    }
    for partition in subject.machine.partitions.iter().filter(|partition| partition.is_open) {
        let is_own = subject.partitions.iter().any(|own| own.name == partition.name);
        if !is_own && starts_in(partition, &subject.ask, subject.limit) {
            remedies.push(Remedy { options: format!("--partition={}", partition.name), or_less: false });
        }
    }
    remedies
}

fn knobs<'a>(subject: &'a Subject) -> Vec<Knob<'a>> {
    let (ask, limit) = (&subject.ask, subject.limit);
    let knob = |value: i64, change: fn(&mut Ask, i32) -> String| {
        let turn = move |value: i64| {
            let mut ask = ask.clone();
            let options = change(&mut ask, value as i32);
            (ask, limit, options)
        };
        Knob { value: value.min(i32::MAX.into()), turn: Box::new(turn) }
    };
    let shorter = |minutes| (ask.clone(), minutes * 60, format!("--time={}", format_duration(minutes * 60)));
    let mut knobs = vec![Knob { value: limit / 60, turn: Box::new(shorter) }];

    if ask.tasks_per_node.is_none() && ask.nodes == 1 {
        knobs.push(knob(ask.tasks.into(), |ask, tasks| {
            ask.tasks = tasks;
            format!("--ntasks={tasks}")
        }));
    } else {
        knobs.push(knob(ask.nodes.into(), |ask, nodes| {
            let each = (ask.tasks / ask.nodes).max(1);
            (ask.nodes, ask.tasks, ask.most_nodes) = (nodes, nodes * each, nodes);
            if each == 1 {
                format!("--nodes={nodes}")
            } else {
                format!("--nodes={nodes} --ntasks={}", ask.tasks)
            }
        }));
    }
    knobs.push(knob(ask.cpus_per_task.into(), |ask, cpus| {
        ask.cpus_per_task = cpus;
        format!("--cpus-per-task={cpus}")
    }));
    match ask.memory {
        Memory::PerNode(each) => knobs.push(knob(each, |ask, each| {
            ask.memory = Memory::PerNode(each.into());
            format!("--mem={each}M")
        })),
        Memory::PerCpu(each) => knobs.push(knob(each, |ask, each| {
            ask.memory = Memory::PerCpu(each.into());
            format!("--mem-per-cpu={each}M")
        })),
        Memory::All => {}
    }
    if let [only] = &ask.gres_per_node[..] {
        knobs.push(knob(only.count.try_into().unwrap_or(i64::MAX), |ask, count| {
            let gres = &mut ask.gres_per_node[0];
            gres.count = count as u64;
            let model = gres.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
            format!("--gres={}{model}:{count}", gres.name)
        }));
    }
    knobs
}

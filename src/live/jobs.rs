//! The jobs, from squeue.

use super::ask::{Ask, Memory};
use super::client::{self, Record};
use super::{LiveError, Site, gres};
use crate::input::scaled;
use crate::model::{Seconds, Time, parse_duration};

#[derive(Clone, Debug)]
pub struct Job {
    pub id: u32,
    /// As users know it, such as `12_3`.
    pub label: String,
    pub name: String,
    pub user: String,
    pub uid: u32,
    pub state: String,
    /// With commas between them.
    pub partitions: String,
    pub priority: u32,
    pub submit: Time,
    pub eligible: Option<Time>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub limit: Option<Seconds>,
    /// Where it runs or, if pending, has its reservation.
    pub nodes: String,
    pub advance_reservation: String,
    /// Totals: allocated if it runs, and otherwise requested.
    pub cpus: i32,
    pub memory: i64,
    pub least_nodes: i32,
    pub ask: Ask,
}

impl Job {
    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    pub fn is_running(&self) -> bool {
        ["RUNNING", "CONFIGURING"].contains(&self.state.as_str())
    }

    pub fn is_eligible(&self, now: Time) -> bool {
        self.is_pending() && self.priority > 0 && self.eligible.is_some_and(|since| since <= now)
    }

    /// The start of its reservation.
    pub fn reserved_for(&self) -> Option<Time> {
        self.start.filter(|_| self.is_pending() && !self.nodes.is_empty())
    }
}

/// What is too slow to ask about every job.
#[derive(Debug)]
pub struct Details {
    pub id: u32,
    pub group: String,
    pub account: String,
    pub reason: String,
    pub dependency: String,
    pub features: String,
    pub required_nodes: String,
    pub excluded_nodes: String,
    pub disk_per_node: i64,
    pub accrues_from: Option<Time>,
    /// From `--time-min`.
    pub least_limit: Option<Seconds>,
    /// What it asks for that only Slurm's select plugin can judge.
    pub unmodelled: Vec<&'static str>,
}

/// Every unfinished job, or the records of `only` in any state.
pub fn list(site: &Site, only: Option<&str>) -> Result<Vec<Job>, LiveError> {
    let (sharing, whole_nodes) =
        if site.release >= 26 { ("Exclusive", "NODE") } else { ("OverSubscribe", "NO") };
    #[rustfmt::skip]
    let fields = [
        "JobID", "JobArrayID", "Name", "UserName", "UserID", "State", "Partition", "PriorityLong",
        "SubmitTime", "EligibleTime", "StartTime", "EndTime", "TimeLimit", "NodeList", "SchedNodes",
        "Reservation", "NumNodes", "NumCPUs", "NumTasks", "NTPerNode", "MinCPUs", "MinMemory", "tres-alloc",
        "tres-per-node", "tres-per-task", "tres-per-job", "Licenses", sharing,
    ];
    query(site, fields, only, |row| {
        let [id, label, name, user, uid, state, partitions, priority, row @ ..] = row;
        let [submit, eligible, start, end, limit, nodes, planned, reservation, row @ ..] = row;
        let [node_count, cpus, tasks, tasks_per_node, least_cpus, least_memory, totals, row @ ..] = row;
        let [per_node, per_task, per_job, licences, sharing] = row;

        let count = |text: &str| text.parse::<i32>().ok().filter(|&count| count > 0);
        let (node_count, cpus) = (count(node_count).unwrap_or(1), count(cpus).unwrap_or(1));
        let tasks_per_node = count(tasks_per_node);
        let total = |name| totals.split(',').find_map(|item| item.strip_prefix(name));
        let memory = total("mem=").map_or(0, megabytes);
        let least_nodes = total("node=").and_then(count).unwrap_or(node_count);
        let tasks = count(tasks).unwrap_or(1).max(tasks_per_node.unwrap_or(1).saturating_mul(least_nodes));
        let mut ask = Ask {
            nodes: least_nodes,
            tasks,
            tasks_per_node,
            cpus_per_task: (cpus / tasks).max(1),
            gres_per_node: gres::of_job(per_node),
            gres_per_task: gres::of_job(per_task),
            gres_per_job: gres::of_job(per_job),
            licences: licences.to_owned(),
            exclusive: [whole_nodes, "TOPO"].contains(&sharing),
            sole_user: sharing == "USER",
            ..Ask::default()
        };
        // Slurm restates a count for each task as a count for the job.
        ask.gres_per_job.retain(|gres| ask.gres_per_task.iter().all(|each| each.name != gres.name));
        if !ask.gres_per_job.is_empty() {
            // Slurm's guess at the number of nodes, which allows for them.
            ask.nodes = node_count;
        }
        // Slurm derives this floor from the tasks, unless --mincpus asks for more.
        let implied = ask.cpus_per_task.saturating_mul(tasks_per_node.unwrap_or(1));
        ask.least_cpus = count(least_cpus).filter(|&least| least > implied).unwrap_or(0);
        // squeue prints --mem and --mem-per-cpu alike, so the total must tell them apart.
        ask.memory = match megabytes(least_memory) {
            0 if !ask.has_gres() => Memory::All,
            0 => Memory::PerNode(memory / i64::from(least_nodes)),
            each if cpus > least_nodes && each.saturating_mul(cpus.into()) == memory => Memory::PerCpu(each),
            each => Memory::PerNode(each),
        };
        Some(Job {
            id: id.parse().ok()?,
            label: label.to_owned(),
            name: name.to_owned(),
            user: user.to_owned(),
            uid: uid.parse().ok()?,
            state: state.to_owned(),
            partitions: partitions.to_owned(),
            priority: priority.parse().ok()?,
            submit: submit.parse().ok()?,
            eligible: eligible.parse().ok(),
            start: start.parse().ok(),
            end: end.parse().ok(),
            limit: parse_duration(limit),
            nodes: if state == "PENDING" { planned } else { nodes }.to_owned(),
            advance_reservation: reservation.to_owned(),
            cpus,
            memory,
            least_nodes,
            ask,
        })
    })
}

pub fn details(site: &Site, job: &str) -> Result<Vec<Details>, LiveError> {
    #[rustfmt::skip]
    let fields = [
        "JobID", "GroupName", "Account", "Reason", "Dependency", "Feature", "ReqNodes", "ExcNodes",
        "MinTmpDisk", "AccrueTime", "MinTime", "HetJobID", "Contiguous", "ReqSwitch", "MCSLabel",
        "tres-per-socket", "BurstBuffer", "SCT",
    ];
    query(site, fields, Some(job), |row| {
        let [id, group, account, reason, dependency, features, required, excluded, row @ ..] = row;
        let [disk, accrue, least_limit, others @ ..] = row;
        let meanings = [
            "other components",
            "contiguous nodes",
            "a number of switches",
            "an MCS label",
            "resources per socket",
            "a burst buffer",
            "a layout of sockets, cores and threads",
        ];
        let asked = others.iter().zip(meanings).filter(|(value, _)| !["", "0", "*:*:*"].contains(value));
        Some(Details {
            id: id.parse().ok()?,
            group: group.to_owned(),
            account: account.to_owned(),
            reason: reason.to_owned(),
            dependency: dependency.to_owned(),
            features: features.to_owned(),
            required_nodes: required.to_owned(),
            excluded_nodes: excluded.to_owned(),
            disk_per_node: megabytes(disk),
            accrues_from: accrue.parse().ok(),
            least_limit: parse_duration(least_limit).filter(|&least| least > 0),
            unmodelled: asked.map(|(_, meaning)| meaning).collect(),
        })
    })
}

/// The most nodes that the job takes. squeue prints Slurm's guess where there is no bound.
pub fn most_nodes(job: &Job) -> Result<i32, LiveError> {
    let text = client::run("scontrol", &["--local", "--oneliner", "show", "job", &job.id.to_string()])?;
    // The name is free text ahead of what we want.
    let named = format!("JobName={}", job.name);
    let after_name = text.split_once(&named).map_or("", |(_, after)| after);
    let bound = Record(after_name).get("NumNodes").split_once('-').and_then(|(_, most)| most.parse().ok());
    Ok(bound.unwrap_or(i32::MAX))
}

fn query<const N: usize, T>(
    site: &Site,
    fields: [&str; N],
    only: Option<&str>,
    read: impl Fn([&str; N]) -> Option<T>,
) -> Result<Vec<T>, LiveError> {
    let Some(job) = only else { return client::squeue(fields, &[], read) };
    let unknown = || LiveError::NoJob { job: job.to_owned(), private: site.hides("jobs") };
    match client::squeue(fields, &["--states=all", &format!("--jobs={job}")], read) {
        Err(LiveError::Failed { message, .. }) if message.contains("Invalid job id") => Err(unknown()),
        Ok(rows) if rows.is_empty() => Err(unknown()),
        other => other,
    }
}

/// Reads `500`, `500M` or `62.50G`.
fn megabytes(text: &str) -> i64 {
    scaled(text, 2).unwrap_or(0.0) as i64
}

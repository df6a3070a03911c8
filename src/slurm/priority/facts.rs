//! Reads the values of the factors from a job record.

use crate::model::{Seconds, Time, UNLIMITED};
use crate::priority::{Facts, Situation};
use crate::settings::Factor;
use crate::slurm::books::Books;
use crate::slurm::ffi::{Details, Job, JobGres, Partition, Qos, globals, sys};

/// The job's limit in this partition: its own, else the default, else the maximum.
pub fn time_limit(job: Job, partition: Partition) -> Seconds {
    let given = [job.time_limit(), partition.default_time(), partition.max_time()];
    match given.into_iter().find(|&minutes| minutes != sys::NO_VAL) {
        None | Some(sys::INFINITE) => UNLIMITED,
        Some(minutes) => Seconds::from(minutes.max(1)) * 60,
    }
}

/// MB for each node or, with `MEM_PER_CPU` set, for each CPU. 0 is all of a node's memory.
pub fn memory_setting(job: Job, details: Details, partition: Partition) -> u64 {
    let setting = match partition.def_mem_per_cpu() {
        _ if job.has_flag(sys::JOB_MEM_SET) => details.orig_pn_min_memory(),
        0 => globals::conf().def_mem_per_cpu(),
        default => default,
    };
    if setting == sys::NO_VAL64 || setting == sys::MEM_PER_CPU { 0 } else { setting }
}

/// How many of a generic resource the whole job asks for, in whichever form it asked.
pub fn gres_count(details: Details, gres: JobGres) -> u64 {
    let nodes = u64::from(details.min_nodes().max(1));
    let sockets =
        details.mc_ptr().map(|cores| cores.sockets_per_node()).filter(|&count| count != sys::NO_VAL16);
    let tasks = Some(details.num_tasks()).filter(|&tasks| tasks != 0 && tasks != sys::NO_VAL);
    let tasks = tasks.map_or(nodes * u64::from(details.ntasks_per_node().max(1)), u64::from);
    let forms = [
        gres.gres_per_job(),
        gres.gres_per_node().saturating_mul(nodes),
        gres.gres_per_socket().saturating_mul(nodes * u64::from(sockets.unwrap_or(1))),
        gres.gres_per_task().saturating_mul(tasks),
    ];
    forms.into_iter().max().unwrap_or(0)
}

#[inline(always)]
pub fn of(books: &mut Books, job: Job, partition: Partition, qos: Option<Qos>) -> Facts {
    let mut facts = Facts { walltime: time_limit(job, partition), ..Facts::default() };
    if books.ranker.needs_credentials() {
        facts.credentials = books.credentials(job, partition);
    }
    if let Some(details) = job.details().filter(|_| books.sets_priorities) {
        add_request(books, job, details, partition, qos, &mut facts);
    }
    facts
}

#[inline(always)]
fn add_request(
    books: &Books,
    job: Job,
    details: Details,
    partition: Partition,
    qos: Option<Qos>,
    facts: &mut Facts,
) {
    let settings = books.ranker.settings();
    let nodes = details.min_nodes();
    let for_gres =
        job.gres_requested().map(|(_, gres)| gres.cpus_per_gres().saturating_mul(gres_count(details, gres)));
    let cpus = for_gres.fold(u64::from(details.min_cpus()), u64::max).min(u64::from(sys::NO_VAL - 1)) as u32;
    (facts.nodes, facts.procs) = (nodes.into(), cpus.into());
    facts.disk = f64::from(details.pn_min_tmp_disk()) * facts.nodes;
    facts.qos = qos.filter(|_| settings.weighs(Factor::Qos)).map_or(0.0, |qos| qos.priority().into());
    if settings.weighs(Factor::Mem) || settings.needs_width() || !settings.tres.is_empty() {
        facts.mem = match memory_setting(job, details, partition) {
            // Slurm's own product would wrap.
            huge if huge & !sys::MEM_PER_CPU > u32::MAX.into() => {
                (huge & !sys::MEM_PER_CPU) as f64
                    * if huge & sys::MEM_PER_CPU == 0 { facts.nodes } else { facts.procs }
            }
            setting => job.total_memory(partition, setting, cpus, nodes) as f64,
        };
    }
    if settings.needs_width() {
        facts.width = width(books, job, details, partition, facts);
    }
    for name in settings.tres.keys() {
        let count = tres_count(books, job, details, facts, name);
        facts.tres.push(count);
    }
}

fn width(books: &Books, job: Job, details: Details, partition: Partition, facts: &Facts) -> f64 {
    let share = |asked: f64, total: u64| if total == 0 { 0.0 } else { asked / total as f64 };
    // Part of one node is not a node, or a single CPU would be a quarter of a four-node partition.
    let asks_for_nodes = facts.nodes > 1.0 || details.whole_node() & sys::WHOLE_NODE_REQUIRED != 0;
    let totals = books.gres_totals.get(partition.name().0);
    let gres = job.gres_requested().map(|(kind, gres)| {
        share(
            gres_count(details, gres) as f64,
            totals.and_then(|totals| totals.get(&kind.plugin_id())).map_or(0, |&total| total),
        )
    });
    let shares = [
        share(facts.procs, partition.total_cpus().into()),
        share(if asks_for_nodes { facts.nodes } else { 0.0 }, partition.total_nodes().into()),
        share(facts.mem, partition.tres_cnt().get(sys::TRES_ARRAY_MEM as usize).unwrap_or(0)),
    ];
    100.0 * gres.chain(shares).fold(0.0, f64::max).min(1.0)
}

/// GRES and licences are read from the request, since Slurm tracks them only with slurmdbd.
fn tres_count(books: &Books, job: Job, details: Details, facts: &Facts, name: &str) -> f64 {
    let is = |text: &[u8], wanted: &str| text.eq_ignore_ascii_case(wanted.as_bytes());
    match name.split_once('/') {
        None if name == "cpu" => facts.procs,
        None if name == "mem" => facts.mem,
        None if name == "node" => facts.nodes,
        Some(("gres", gres_name)) => {
            let (gres_name, model) =
                gres_name.split_once(':').map_or((gres_name, None), |(name, model)| (name, Some(model)));
            let matching = job.gres_requested().filter(|(kind, gres)| {
                is(kind.gres_name().0, gres_name) && model.is_none_or(|model| is(gres.type_name().0, model))
            });
            matching.map(|(_, gres)| gres_count(details, gres) as f64).sum()
        }
        Some(("license", licence_name)) => {
            let matching = job.license_list().iter().filter(|licence| is(licence.name().0, licence_name));
            matching.map(|licence| f64::from(licence.total())).sum()
        }
        _ => {
            let count = books
                .tres_names
                .iter()
                .position(|known| known == name)
                .and_then(|index| job.tres_req_cnt().get(index));
            count.filter(|&count| count < sys::NO_CONSUME_VAL64).unwrap_or(0) as f64
        }
    }
}

/// When the job last began to wait, or None while it gains no age.
pub fn eligible_since(job: Job, now: Time) -> Option<Time> {
    let details = job.details()?;
    let accrues_from = Some(details.accrue_time()).filter(|&time| time != 0)?;
    // Slurm clears an array's begin time whenever the array is at its throttle.
    let is_throttled = || job.array_recs().is_some_and(|tasks| tasks.max_run_tasks() > 0);
    if globals::has_priority_flag(sys::PRIORITY_FLAGS_ACCRUE_ALWAYS) || is_throttled() {
        return Some(accrues_from);
    }
    // Unless it enforces limits, Slurm leaves the accrual time alone when a job is parked behind a
    // dependency or begin time, or when a far-off begin time is pulled in.
    let begin = Some(details.begin_time()).filter(|&time| time != 0)?.max(details.submit_time());
    Some(if accrues_from > now { begin } else { begin.max(accrues_from) })
}

#[inline]
pub fn situation(books: &Books, job: Job, facts: &Facts, now: Time) -> Situation {
    let (settings, since) = (books.ranker.settings(), eligible_since(job, now));
    let passed = || books.bypass.get(&job.job_id()).filter(|(counted_from, _)| Some(*counted_from) == since);
    Situation {
        waited: since.map_or(0, |since| (now - since).max(0)),
        bypass: settings.weighs(Factor::Bypass).then(passed).flatten().map_or(0, |&(_, count)| count),
        expected: books.ranker.expected_runtime(facts.credentials, facts.walltime),
        fstree: settings
            .weighs(Factor::FsTree)
            .then(|| books.fstree.get(&job.assoc_id()))
            .flatten()
            .map_or(0.0, |&share| share),
    }
}

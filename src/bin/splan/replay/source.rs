//! The options that say which log to replay on which machine, shared by `replay` and `tune`.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::value_parser;
use jiff::tz::TimeZone;
use slurm_balanced::conf::SlurmConf;
use slurm_balanced::conf::hostlist::MAX_HOSTS;
use slurm_balanced::replay::log::{LineReport, Log};
use slurm_balanced::replay::{Changes, MAX_PROCS, Machine, Preemptible, Workload, sample};

use crate::output::Output;

const SAMPLE_JOBS: usize = 6000;
const SAMPLE_SEED: u64 = 1;

#[derive(clap::Args)]
pub struct Source {
    /// SWF or `sacct -P` output, plain or gzipped; - for standard input [default: a made-up log]
    trace: Option<PathBuf>,
    /// Take the nodes and partitions from this slurm.conf [default: the SWF header, else $SLURM_CONF]
    #[arg(long, value_name = "SLURM_CONF", help_heading = "Machine")]
    conf: Option<PathBuf>,
    /// Replay on one pool of this many processors
    #[arg(long, value_name = "N", help_heading = "Machine", conflicts_with_all = ["conf", "nodes"],
        value_parser = value_parser!(u32).range(1..=i64::from(MAX_PROCS)))]
    procs: Option<u32>,
    /// Replay on this many equal nodes
    #[arg(long, value_name = "N", help_heading = "Machine", requires = "cpus_per_node", conflicts_with = "conf",
        value_parser = value_parser!(u32).range(1..=MAX_HOSTS as i64))]
    nodes: Option<u32>,
    /// The CPUs of each of those nodes
    #[arg(long, value_name = "N", help_heading = "Machine", requires = "nodes",
        value_parser = value_parser!(u32).range(1..=i64::from(MAX_PROCS)))]
    cpus_per_node: Option<u32>,
    /// Make the jobs arrive this many times as fast
    #[arg(long, value_name = "FACTOR", help_heading = "Workload", value_parser = compression)]
    compress: Option<f64>,
    /// Let other jobs preempt and requeue these: a share such as 25%, or such as qos=low or user=ann
    #[arg(long, value_name = "JOBS", help_heading = "Workload")]
    preemptible: Vec<Preemptible>,
}

pub struct Loaded {
    pub name: String,
    pub workload: Workload,
    pub broken: LineReport,
    pub repaired: LineReport,
    /// `PriorityParameters`, if the machine came from a slurm.conf that uses our priority plugin.
    pub site_params: Option<String>,
}

impl Source {
    pub fn load(&self, output: &Output) -> anyhow::Result<Loaded> {
        let (name, mut log) = self.read_log(output)?;
        let (broken, repaired) = (std::mem::take(&mut log.broken), std::mem::take(&mut log.repaired));
        warn_of_lines(output, &name, &broken, "skipped");
        warn_of_lines(output, &name, &repaired, "repaired");
        let (machine, site_params) = self.machine(&log)?;
        let changes = Changes { compression: self.compress, preemptible: self.preemptible.clone() };
        let workload = Workload::new(log, machine, &changes);
        ensure!(!workload.jobs.is_empty(), "{name} has no job that can be replayed{}", left_out(&workload));
        if !self.preemptible.is_empty() && !workload.jobs.iter().any(|job| job.is_preemptible) {
            output.warn("--preemptible matches no job");
        }
        Ok(Loaded { name, workload, broken, repaired, site_params })
    }

    fn read_log(&self, output: &Output) -> anyhow::Result<(String, Log)> {
        let (name, source): (String, Box<dyn io::Read>) = match &self.trace {
            None => {
                if is_piped() {
                    output.warn("standard input is not read unless the log is given as -");
                }
                (
                    "the made-up sample log".into(),
                    Box::new(io::Cursor::new(sample::swf(SAMPLE_JOBS, SAMPLE_SEED))),
                )
            }
            Some(path) if path.as_os_str() == "-" => ("standard input".into(), Box::new(io::stdin().lock())),
            Some(path) => {
                let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                (path.display().to_string(), Box::new(file))
            }
        };
        let log = Log::read(source, &TimeZone::system()).with_context(|| name.clone())?;
        Ok((name, log))
    }

    fn machine(&self, log: &Log) -> anyhow::Result<(Machine, Option<String>)> {
        if let Some((nodes, cpus)) = self.nodes.zip(self.cpus_per_node) {
            return Ok((Machine::uniform(nodes, cpus), None));
        }
        if let Some(procs) = self.procs.or(log.procs).filter(|_| self.conf.is_none()) {
            return Ok((Machine::pool(procs), None));
        }
        let of_this_cluster = || std::env::var_os("SLURM_CONF").filter(|_| log.from_slurm).map(PathBuf::from);
        let Some(path) = self.conf.clone().or_else(of_this_cluster) else {
            bail!(
                "the log does not say how large the machine is; give --conf slurm.conf, --procs N, or --nodes N --cpus-per-node N"
            );
        };
        let conf = SlurmConf::read(&path)?;
        ensure!(!conf.nodes.is_empty(), "{} defines no nodes", path.display());
        let is_ours = conf
            .get("PriorityType")
            .is_some_and(|plugin| plugin.value.eq_ignore_ascii_case("priority/balanced"));
        let params = conf.get("PriorityParameters").map(|setting| setting.value.clone()).unwrap_or_default();
        Ok((Machine::from_conf(&conf)?, is_ours.then_some(params)))
    }
}

/// Such as "; left out 3 never started, 1 with no runtime", or nothing.
pub fn left_out(workload: &Workload) -> String {
    let counts: Vec<_> =
        workload.left_out.iter().map(|(cause, count)| format!("{count} {}", cause.phrase())).collect();
    if counts.is_empty() { String::new() } else { format!("; left out {}", counts.join(", ")) }
}

fn is_piped() -> bool {
    use std::os::unix::fs::FileTypeExt;
    std::fs::metadata("/dev/stdin").is_ok_and(|input| input.file_type().is_fifo())
}

fn warn_of_lines(output: &Output, name: &str, report: &LineReport, fate: &str) {
    for line in &report.first {
        output.warn(&format!("{name}: line {} {fate}: {}", line.line, line.problem));
    }
    if report.count > report.first.len() as u64 {
        output.warn(&format!("{name}: {} lines {fate} in all", report.count));
    }
}

fn compression(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|factor| (0.5..=1e12).contains(factor))
        .ok_or("expected a number from 0.5 to 1e12")
}

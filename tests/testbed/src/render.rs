//! Writes slurm.conf and the files beside it.

use std::collections::BTreeSet;

use crate::config::{Config, NodeLine, Plugins};
use crate::hostlist::expand_hostlist;
use crate::install::{plugin_dir, slurm_prefix};
use crate::site::Site;
use crate::users::this_user;

pub(crate) const CLUSTER_NAME: &str = "testbed";
/// Not `localhost`, which every controller would take to mean itself.
pub(crate) const PRIMARY_HOST: &str = "127.0.0.1";
/// Both controllers must use one port, so the backup has a loopback address of its own.
pub(crate) const BACKUP_HOST: &str = "127.0.0.2";

/// The defaults that every cluster shares.
const BASE: &str = "
    CredType=cred/munge StateSaveLocation={dir}/state SlurmdSpoolDir={dir}/spool/%n TmpFS={dir}
    SlurmctldPidFile={dir}/slurmctld.pid SlurmdPidFile={dir}/slurmd-%n.pid SlurmdLogFile={dir}/slurmd-%n.log
    SlurmctldLogFile={dir}/slurmctld.log SlurmctldDebug=verbose SlurmctldSyslogDebug=quiet SlurmdSyslogDebug=quiet
    ProctrackType=proctrack/linuxproc MpiDefault=none MailProg=/bin/true ReturnToService=2 KillWait=2
    SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory DefMemPerCPU=100 MessageTimeout=30";

/// Cloud nodes that are asked to power up, never do, and are never given up on.
const EMULATION: &str = "
    ResumeProgram=/bin/true SuspendProgram=/bin/true ResumeTimeout=60000 ResumeRate=0 SuspendTime=100000000
    SlurmdTimeout=0";

pub(crate) fn write_files(config: &Config, site: &Site) {
    let write = |name: &str, contents: &str| {
        let mode = if contents.starts_with("#!") { 0o755 } else { 0o644 };
        site.write(name, in_folder(contents, site), mode);
    };
    write("cgroup.conf", "CgroupPlugin=disabled\n");
    write("gres.conf", &gres_conf(config, site));
    if let Some(clock) = &config.fake_time {
        write("clock", clock);
    }
    for (name, contents) in &config.files {
        write(name, contents);
    }
    write("slurm.conf", &slurm_conf(config, site));
}

pub(crate) fn in_folder(text: &str, site: &Site) -> String {
    text.replace("{dir}", &site.dir.to_string_lossy())
}

pub(crate) fn auth_type(config: &Config) -> &'static str {
    if config.multi_user && this_user().uid != 0 { "auth/none" } else { "auth/munge" }
}

fn plugin_settings(plugins: Plugins) -> String {
    let (priority, sched) = match plugins {
        Plugins::Ours => ("balanced", "balanced"),
        Plugins::Stock => ("multifactor", "backfill"),
        Plugins::OurPriority | Plugins::AsBackfill => ("balanced", "backfill"),
        Plugins::OurSched => ("multifactor", "balanced"),
    };
    format!("PriorityType=priority/{priority} SchedulerType=sched/{sched}")
}

fn plugin_path(config: &Config) -> String {
    let stock = slurm_prefix().join("lib/slurm").display().to_string();
    let ours = || format!("{}{}", plugin_dir().display(), if config.faulty { "-faulty" } else { "" });
    match config.plugins {
        Plugins::Stock => stock,
        Plugins::AsBackfill => format!("{0}/as-backfill:{0}:{stock}", ours()),
        _ => format!("{}:{stock}", ours()),
    }
}

/// The test bed's settings, overridden by the test's own.
fn settings(config: &Config, site: &Site) -> Config {
    let (user, ports) = (&this_user().name, &site.ports);
    let mut defaults = format!(
        "ClusterName={CLUSTER_NAME} SlurmUser={user} SlurmdUser={user} SlurmctldPort={} SlurmdPort={} AuthType={}
         AuthInfo=socket={{dir}}/munge.socket {} {BASE}",
        ports.controller(),
        ports.unanswered(),
        auth_type(config),
        plugin_settings(config.plugins),
    );
    if config.emulated {
        defaults += EMULATION;
    }
    if config.backup {
        defaults += " SlurmctldTimeout=3";
    }
    if config.accounting {
        defaults += " AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1";
        defaults += &format!(
            " AccountingStoragePass={{dir}}/munge.socket AccountingStoragePort={}",
            ports.slurmdbd()
        );
    }
    let gres_types: BTreeSet<_> = config.nodes.iter().flat_map(gres_of).map(|gres| gres.name).collect();
    let base = Config::new()
        .set("PluginDir", &plugin_path(config))
        .set("GresTypes", &Vec::from_iter(gres_types).join(","));
    let defaults = defaults.split_whitespace().filter_map(|pair| pair.split_once('='));
    let chosen = config.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    defaults
        .chain(chosen)
        .fold(base, |all, (key, value)| all.set(key, value))
        .add("CommunicationParameters", "NoInAddrAny,NoCtldInAddrAny")
        .add("SlurmdParameters", "config_overrides")
        // Otherwise a cloud node's address is replaced by its name, which would be looked up.
        .add("SlurmctldParameters", "cloud_dns")
}

fn slurm_conf(config: &Config, site: &Site) -> String {
    let mut lines = vec![format!("SlurmctldHost={PRIMARY_HOST}({PRIMARY_HOST})")];
    if config.backup {
        lines.push(format!("SlurmctldHost={BACKUP_HOST}({BACKUP_HOST})"));
    }
    let settings = settings(config, site).settings;
    lines.extend(
        settings.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}")),
    );
    lines.push("NodeName=DEFAULT RealMemory=16000".into());
    let mut slurmds = 0;
    for NodeLine { names, attributes } in &config.nodes {
        let place = format!("NodeAddr=127.0.0.1 NodeHostname=localhost {attributes}");
        if config.emulated {
            lines.push(format!("NodeName={names} State=CLOUD {place}"));
            continue;
        }
        for name in expand_hostlist(names) {
            lines.push(format!("NodeName={name} Port={} {place}", site.ports.slurmd(slurmds)));
            slurmds += 1;
        }
    }
    lines.extend_from_slice(&config.lines);
    if config.partitions.is_empty() {
        lines.push("PartitionName=main Nodes=ALL Default=YES".into());
    }
    lines.extend_from_slice(&config.partitions);
    lines.join("\n") + "\n"
}

struct Gres<'a> {
    name: &'a str,
    kind: Option<&'a str>,
    count: &'a str,
}

fn gres_of(line: &NodeLine) -> impl Iterator<Item = Gres<'_>> {
    let lists = line.attributes.split_whitespace().filter_map(|attribute| attribute.strip_prefix("Gres="));
    lists.flat_map(|list| list.split(',')).map(|item| {
        let parts: Vec<_> = item.split(':').filter(|&part| part != "no_consume").collect();
        match parts[..] {
            [name, kind, count] => Gres { name, kind: Some(kind), count },
            [name, count] => Gres { name, kind: None, count },
            _ => Gres { name: item, kind: None, count: "1" },
        }
    })
}

/// Slurm wants a device file for each GPU. Empty files do.
fn gres_conf(config: &Config, site: &Site) -> String {
    let mut text = "AutoDetect=off\n".to_owned();
    for line in &config.nodes {
        let mut gpus = 0;
        for Gres { name, kind, count } in gres_of(line) {
            let kind = kind.map(|kind| format!(" Type={kind}")).unwrap_or_default();
            let amount = if name == "gpu" {
                let first = gpus;
                gpus += count.parse::<u32>().expect("a number of GPUs");
                (first..gpus).for_each(|gpu| site.write(&format!("dev/gpu{gpu}"), "", 0o644));
                format!("File={{dir}}/dev/gpu[{first}-{}]", gpus - 1)
            } else {
                format!("Count={count}")
            };
            text += &format!("NodeName={} Name={name}{kind} {amount}\n", line.names);
        }
    }
    text
}

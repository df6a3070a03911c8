//! The standard workload, changed in the ways that could defeat a scheduler tuned to it alone.

use testbed::{Config, Random, this_user};

use crate::workload::{CORES, NODE, Request, Size, Workload};

/// Each run of eight nodes holds these types: the features, and the GPUs' type and number.
const RACK: [(&str, Option<(&str, u32)>); 8] = [
    ("intel,ib", None),
    ("intel,ib", None),
    ("amd,ib", None),
    ("amd,ib", None),
    ("amd,nvme", None),
    ("intel,ib,nvlink", Some(("a100", 4))),
    ("amd,nvme", Some(("a100", 4))),
    ("intel,ib,nvlink", Some(("h100", 8))),
];

fn gpu_cluster(nodes: u32) -> Config {
    let mut config = Config::new().partition("main", "Nodes=ALL Default=YES");
    for (slot, (features, gpus)) in (1..).zip(RACK) {
        let numbers: Vec<_> = (slot..=nodes).step_by(RACK.len()).map(|number| number.to_string()).collect();
        let gres = gpus.map(|(kind, count)| format!("Gres=gpu:{kind}:{count}")).unwrap_or_default();
        config =
            config.nodes(&format!("n[{}]", numbers.join(",")), &format!("{NODE} Features={features} {gres}"));
    }
    // Each further partition is half of the cluster, a little further along than the one before.
    (1..20).fold(config, |config, index| {
        let first = 1 + (index - 1) * nodes / 36;
        config.partition(&format!("p{index}"), &format!("Nodes=n[{first}-{}]", first + nodes / 2 - 1))
    })
}

pub fn gpu(size: Size) -> Workload {
    let mut workload =
        Workload { name: "GPUs", config: gpu_cluster(size.nodes()), ..Workload::standard(size) };
    for job in workload.running.iter_mut().filter(|job| job.nodes == 1) {
        let gpus = job.first_node.and_then(|node| RACK[(node as usize - 1) % RACK.len()].1);
        let share = gpus.map_or(0, |(_, count)| count * job.cores / CORES);
        job.extra.extend((share > 0).then(|| format!("tres_per_node=gres/gpu:{share}")));
    }
    let mut random = Random::new(2);
    for job in &mut workload.pending {
        // Every request must fit in its partition's nodes of one type.
        job.nodes = job.nodes.min(size.nodes() / 16);
        job.extra.push(match random.range(0..=19) {
            0 => "partition=main".into(),
            index => format!("partition=p{index}"),
        });
        if random.chance(50) {
            let kind = random.pick(&["", "a100:", "h100:"]);
            job.extra.push(format!("tres_per_node=gres/gpu:{kind}{}", (job.cores / 8).clamp(1, 4)));
        } else if random.chance(60) {
            job.extra.push(format!("features={}", random.pick(&["intel", "amd", "amd&ib", "nvme|nvlink"])));
        }
    }
    workload
}

pub fn shapes(size: Size) -> Workload {
    let mut workload = Workload { name: "distinct shapes", ..Workload::standard(size) };
    // The two periods share no factor, so no pair of values repeats.
    for (index, job) in (0..).zip(&mut workload.pending) {
        job.memory_per_core = 1_000 + index * 7 % 2_900;
        job.minutes = 30 + index * 11 % 1_411;
    }
    workload
}

pub fn accounts(size: Size) -> Workload {
    const ACCOUNTS: usize = 1_000;
    let mut workload = Workload { name: "accounts", ..Workload::standard(size) };
    let names: Vec<_> = (0..ACCOUNTS).map(|index| format!("a{index}")).collect();
    let mut small_running = 0;
    for job in &mut workload.running {
        let account = if job.cores < CORES { &names[small_running % ACCOUNTS] } else { "unlimited" };
        small_running += usize::from(job.cores < CORES);
        job.extra.push(format!("account={account}"));
    }
    let mut random = Random::new(3);
    for job in &mut workload.pending {
        job.extra.push(format!("account={}", random.pick(&names)));
    }
    // A third of the accounts are at or near their number of jobs. The rest are limited in size.
    let (full, roomy) = names.split_at(ACCOUNTS / 3);
    workload.config = workload
        .config
        .set("AccountingStorageEnforce", "associations,limits")
        .sacctmgr("add account unlimited")
        .sacctmgr(&format!("add account {} GrpJobs={}", full.join(","), small_running.div_ceil(ACCOUNTS)))
        .sacctmgr(&format!("add account {} GrpTRES=cpu=4096 GrpTRESRunMins=cpu=3000000", roomy.join(",")))
        .sacctmgr(&format!("add user {} account=unlimited,{}", this_user().name, names.join(",")));
    workload
}

pub fn arrays(size: Size) -> Workload {
    const TASKS: usize = 10_000;
    let mut workload = Workload { name: "arrays", ..Workload::standard(size) };
    workload.pending.truncate(size.pending() / 100);
    for job in &mut workload.pending {
        job.extra.push(format!("array=1-{TASKS}"));
    }
    let job_count = (workload.pending.len() + 10) * TASKS;
    workload.config = workload
        .config
        .set("MaxArraySize", &(TASKS + 1).to_string())
        .set("MaxJobCount", &job_count.to_string());
    workload
}

pub fn dependencies(size: Size) -> Workload {
    let mut workload = Workload { name: "dependencies", ..Workload::standard(size) };
    let first_id = workload.running.len() as u32 + 1;
    let mut random = Random::new(4);
    for (id, job) in (first_id..).zip(&mut workload.pending).skip(1) {
        if random.chance(90) {
            job.extra.push(format!("dependency=afterok:{}", random.range(first_id..=id - 1)));
        }
    }
    workload
}

pub fn tree(size: Size) -> Workload {
    const NODES_PER_LEAF: u32 = 20;
    const LEAVES_PER_SPINE: u32 = 10;
    let level = |name: &str, below: &str, count: u32, fan_out: u32| -> String {
        let switch = |index: u32| {
            let last = ((index + 1) * fan_out).min(count);
            format!("SwitchName={name}{} {below}[{}-{last}]\n", index + 1, index * fan_out + 1)
        };
        (0..count.div_ceil(fan_out)).map(switch).collect()
    };
    let leaves = size.nodes().div_ceil(NODES_PER_LEAF);
    let spines = leaves.div_ceil(LEAVES_PER_SPINE);
    let switches = level("leaf", "Nodes=n", size.nodes(), NODES_PER_LEAF)
        + &level("spine", "Switches=leaf", leaves, LEAVES_PER_SPINE)
        + &level("root", "Switches=spine", spines, spines);
    let standard = Workload::standard(size);
    let config = standard.config.set("TopologyPlugin", "topology/tree").file("topology.conf", &switches);
    Workload { name: "tree topology", config, ..standard }
}

/// Wide jobs may preempt a third of the running jobs, and the small jobs of the queue.
pub fn preemption(size: Size) -> Workload {
    let mut workload = Workload { name: "preemption", ..Workload::standard(size) };
    let preemptable = |job: &mut Request| job.extra.push("partition=low".into());
    workload.running.iter_mut().step_by(3).for_each(preemptable);
    workload.pending.iter_mut().filter(|job| job.nodes < 16).for_each(preemptable);
    workload.config = workload
        .config
        .set("PreemptType", "preempt/partition_prio")
        .set("PreemptMode", "CANCEL")
        .partition("main", "Nodes=ALL Default=YES PriorityTier=2 PreemptMode=OFF")
        .partition("low", "Nodes=ALL PriorityTier=1");
    workload
}

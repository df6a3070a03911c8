//! Two clusters of the kinds that real sites run. Of each request, as many copies must run at once,
//! with the same resources, as under Slurm's own plugins.

use testbed::{Cluster, Config};

use super::{running_tasks, stock};
use crate::support::{fifo, occupy, settle};

/// More than fit of any request below.
const COPIES: u32 = 40;

/// A national service: CPUs are counted as cores although each has two threads, memory follows the
/// CPUs, nodes of two weights hang on a tree, and a test partition overlaps the main one.
fn national_service() -> Config {
    let cpu = "CPUs=36 Sockets=2 CoresPerSocket=18 ThreadsPerCore=2 RealMemory=250000";
    let gpu = "CPUs=40 Sockets=2 CoresPerSocket=20 ThreadsPerCore=2 RealMemory=380000 Gres=gpu:v100:4";
    let tree = "SwitchName=a Nodes=cpu[1-4]\nSwitchName=b Nodes=cpu[5-6],fat1\nSwitchName=c Nodes=gpu[1-3]\n\
                SwitchName=root Switches=a,b,c\n";
    let memory = |megabytes: u32| format!("DefMemPerCPU={megabytes} MaxMemPerCPU={megabytes} DefaultTime=60");
    fifo()
        .emulated()
        .set("SelectTypeParameters", "CR_CPU_Memory")
        .set("EnforcePartLimits", "ALL")
        .set("TopologyPlugin", "topology/tree")
        .file("topology.conf", tree)
        .nodes("cpu[1-4]", cpu)
        .nodes("cpu[5-6]", &format!("{cpu} Weight=1000"))
        .nodes("gpu1", &format!("{gpu} Features=old"))
        .nodes("gpu[2-3]", &format!("{gpu} Features=new"))
        .nodes("fat1", "CPUs=112 Sockets=4 CoresPerSocket=28 ThreadsPerCore=2 RealMemory=3000000")
        .partition("service", "Nodes=ALL Hidden=YES State=DOWN")
        .partition("cpu", &format!("Nodes=cpu[1-6] Default=YES {}", memory(6900)))
        .partition("trial", &format!("Nodes=cpu[3-4] {}", memory(6900)))
        .partition("fat", &format!("Nodes=fat1 {}", memory(26000)))
        .partition("gpu", &format!("Nodes=gpu[1-3] {}", memory(9500)))
}

/// A research group: four unlike servers whose GPUs can also be shared, one task for each core, and
/// CPUs and memory that follow the GPUs by each partition's own rule.
fn gpu_lab() -> Config {
    fifo()
        .emulated()
        .set("SelectTypeParameters", "CR_Core_Memory,CR_ONE_TASK_PER_CORE")
        .set("DefMemPerCPU", "")
        .set("DefMemPerGPU", "30000")
        .set("DefCpuPerGPU", "3")
        .nodes("ada", "Sockets=1 CoresPerSocket=24 RealMemory=256000 Gres=gpu:large:8,mps:160")
        .nodes(
            "bo",
            "Sockets=1 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=256000 Gres=gpu:medium:2,mps:20",
        )
        .nodes("cy", "Sockets=2 CoresPerSocket=10 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:small:2,mps:24")
        .nodes("di", "Sockets=1 CoresPerSocket=10 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:tiny:1,mps:16")
        .partition("any", "Nodes=ALL")
        .partition("ada", "Nodes=ada Default=YES")
        .partition("bo", "Nodes=bo DefCpuPerGPU=8")
        .partition("cy", "Nodes=cy DefCpuPerGPU=10")
        .partition("di", "Nodes=di DefCpuPerGPU=10 DefMemPerGPU=60000")
}

/// What each copy holds once no more start. The copies are left running.
fn fill(cluster: &Cluster, request: &str, is_ours: bool) -> Vec<String> {
    let array = cluster.sbatch(&format!("--array=1-{COPIES} -t10 {request}"));
    cluster.wait_reason(array, "Resources");
    if is_ours {
        settle(cluster);
    }
    let tasks = running_tasks(cluster, array);
    assert!(tasks.iter().all(|task| cluster.started_by_us(task.id()) == is_ours));
    let mut held: Vec<_> = tasks.iter().map(|task| task.get("AllocTRES").to_owned()).collect();
    held.sort();
    cluster.cancel(array);
    held
}

/// Each case is the requests of jobs that run already, and then the one to fill up with.
fn assert_as_stock(config: Config, cases: &[&[&str]]) {
    let clusters = [stock(&config).start(), config.start()];
    let differs = |case: &&[&str]| {
        let (request, others) = case.split_last().expect("a request");
        let [theirs, ours] = [0, 1].map(|side| {
            let cluster = &clusters[side];
            let others: Vec<_> = others.iter().map(|options| occupy(cluster, options).id()).collect();
            let held = fill(cluster, request, side == 1);
            others.into_iter().for_each(|job| cluster.cancel(job));
            held
        });
        (ours != theirs || ours.is_empty())
            .then(|| format!("{case:?}:\n  ours  {ours:?}\n  stock {theirs:?}"))
    };
    let differences: Vec<_> = cases.iter().filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_national_service_runs_what_it_ran_before() {
    assert_as_stock(
        national_service(),
        &[
            &["-N1 -n12"],
            &["-N2 --ntasks-per-node=36 --exclusive"],
            &["-n72"],
            &["-N3 --ntasks-per-node=2 -c9"],
            &["-c2 --mem-per-cpu=20000"],
            &["-N1 --mem=100000"],
            &["-p trial -w cpu3 -c30", "-c7"],
            &["-p fat -c25"],
            &["-p gpu --gres=gpu:1 -c10"],
            &["-p gpu -N2 --gres=gpu:v100:4 --exclusive"],
            &["-p gpu -w gpu2 --gres=gpu:3", "-p gpu -C new --gres=gpu:2"],
            &["-p gpu --gpus=6"],
        ],
    );
}

#[test]
fn a_gpu_lab_runs_what_it_ran_before() {
    assert_as_stock(
        gpu_lab(),
        &[
            &["--gpus=1"],
            &["-p any --gres=gpu:1"],
            &["-p any --gpus=medium:1 -c4"],
            &["-p bo --gpus=1"],
            &["-p di --gpus=1"],
            &["-p any -N1 --gpus=2 --cpus-per-gpu=5 --mem-per-gpu=1000"],
            &["-p cy -n4 --mem=1000"],
            &["-p any -n10 -N1 --mem=20000"],
            &["-p any"],
            &["-p bo --gres=mps:5 --mem=1000"],
            &["-p cy --gres=mps:5 --mem=1000", "-p cy --gpus=1"],
        ],
    );
}

fn threaded_nodes(select: &str) -> Config {
    let node = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2";
    let config = fifo().emulated().set("SelectTypeParameters", select).set("AllowSpecResourcesUsage", "YES");
    config
        .nodes("n[1-2]", &format!("{node} Gres=gpu:4"))
        .nodes("n3", &format!("{node} CoreSpecCount=1 MemSpecLimit=4000"))
        .partition("main", "Nodes=ALL Default=YES")
        .partition("capped", "Nodes=ALL MaxCPUsPerNode=6")
        .partition("spread", "Nodes=ALL LLN=YES")
}

#[test]
fn unusual_requests_run_as_before() {
    assert_as_stock(
        threaded_nodes("CR_Core_Memory"),
        &[
            &["-n3 -N1"],
            &["-n3 -N1 --hint=nomultithread --mem-per-cpu=2000"],
            &["-n3 -N1 --ntasks-per-core=1 --mem-per-cpu=1500"],
            &["-n2 -c3 -N1 --threads-per-core=1"],
            &["-N1 --ntasks-per-socket=2 -n4"],
            &["-N1 -B 2:2:1"],
            &["-N2 -n40 --overcommit"],
            &["-N1 --mincpus=5"],
            &["--core-spec=2"],
            &["--mem=0"],
            &["--mem=6000"],
            &["-N2 -n5 --ntasks-per-node=3"],
            &["-n7 -c2"],
            &["-p capped -c2"],
            &["-p spread -c4"],
            &["-n2 --gpus-per-task=1"],
            &["--gpus=2 --ntasks-per-gpu=3"],
            &["-N2 --gpus=3"],
            &["-N1 --sockets-per-node=2 --gpus-per-socket=1"],
            &["-N1-3 -c8"],
            &["--gpus=1 --mem-per-gpu=7000"],
            &["--gres=gpu:1 --cpus-per-gpu=5"],
        ],
    );
}

#[test]
fn sockets_and_threads_are_handed_out_as_before() {
    for select in ["CR_Socket_Memory", "CR_CPU"] {
        assert_as_stock(
            threaded_nodes(select),
            &[&["-c3 --mem=5000"], &["-n10"], &["-N2 -n2 -c9"], &["-n3 -N1"]],
        );
    }
}

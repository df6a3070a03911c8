//! The cluster that the soak runs on.

use testbed::{Cluster, Config, Plugins, Random, other_users, this_user};

pub const LICENCES: usize = 4;
/// `GrpJobs` of the account `capped`.
pub const CAPPED_JOBS: usize = 3;
/// `MaxJobsPerAccount` of the QOS `few`.
pub const FEW_JOBS: usize = 2;
/// What the wide job asks for. These nodes are never drained, and no preemptor can use them.
pub const WIDE_NODES: &str = "c[1-4]";
pub const SIDE_NODES: &str = "c[9-12]";
/// Draining an emulated node requeues its jobs, so those that cannot be requeued keep off these.
pub const DRAINABLE_NODES: &str = "c[5-8]";
/// Under an advance reservation for the account `booked`.
pub const BOOKED_NODE: &str = "r1";

const TOPOLOGY: &str = "SwitchName=left Nodes=c[1-6],g[1-2]
SwitchName=right Nodes=c[7-12],r1,o1,t[1-2]
SwitchName=top Switches=left,right
";

pub fn start(wrapper: &[&str], patience: u64, random: &mut Random) -> Cluster {
    let users = other_users()
        .iter()
        .chain([this_user()])
        .map(|user| user.name.as_str())
        .collect::<Vec<_>>()
        .join(",");
    let config = Config::new()
        .plugins(Plugins::AsBackfill)
        .emulated()
        // Nodes that are powering up would count as not responding after a reconfigure or a drain.
        .set("SuspendTime", "")
        .multi_user()
        .nodes(WIDE_NODES, "CPUs=16 Features=fast")
        .nodes("c[5-12]", "CPUs=16 Features=slow")
        .nodes("g[1-2]", "CPUs=16 Gres=gpu:4")
        .nodes("r1,o1,t[1-2]", "CPUs=16")
        .partition("main", "Nodes=c[1-12],g[1-2],r1 Default=YES TRESBillingWeights=CPU=1,Mem=1G")
        .partition("side", &format!("Nodes={SIDE_NODES}"))
        .partition("shared", "Nodes=o1 OverSubscribe=FORCE:2")
        // Slurm never clears an emulated node's owner or MCS label, so each of these keeps one tenant.
        .partition("tenants", "Nodes=t[1-2]")
        .file("topology.conf", TOPOLOGY)
        .set("TopologyPlugin", "topology/tree")
        .set("Licenses", &format!("lic:{LICENCES}"))
        .set("PreemptType", "preempt/qos")
        .set("PreemptMode", "REQUEUE")
        .set("MCSPlugin", "mcs/account")
        .set("MCSParameters", "ondemand,ondemandselect")
        .set("AccountingStorageEnforce", "associations,limits,qos")
        .set("PriorityCalcPeriod", "1")
        // A requeued job waits until its old credentials have expired.
        .set("AuthInfo", "socket={dir}/munge.socket,cred_expire=5")
        .set("MinJobAge", "2")
        .set("DebugFlags", "Backfill")
        .sacctmgr("add qos scavenger")
        .sacctmgr(&format!("add qos few MaxJobsPerAccount={FEW_JOBS}"))
        .sacctmgr("add qos urgent Preempt=scavenger Priority=10")
        .sacctmgr("add account open,booked QOS=normal,scavenger,few,urgent DefaultQOS=normal")
        .sacctmgr(&format!("add account capped GrpJobs={CAPPED_JOBS} GrpTRESRunMins=cpu=1000"))
        .sacctmgr(&format!("add user {users} Account=open,booked,capped DefaultAccount=open"))
        .controller_wrapper(wrapper)
        .patience(patience);
    let cluster = with_policy(config, random.chance(50), random).start();
    cluster.scontrol(&format!(
        "create reservation=booking start=now duration=infinite nodes={BOOKED_NODE} accounts=booked flags=magnetic"
    ));
    cluster
}

/// Draws the settings that a reconfigure changes.
pub fn with_policy(config: Config, main_scheduler: bool, random: &mut Random) -> Config {
    let params = format!(
        "profile={},reservation_depth={},backfill={}",
        random.pick(&["size", "balanced", "fifo"]),
        random.pick(&["1", "4", "all"]),
        random.pick(&["firstfit", "shortest", "bestfit"]),
    );
    println!("policy: {params}, main scheduler {}", if main_scheduler { "on" } else { "off" });
    let config = config.params(&params).set("SchedulerParameters", "");
    if main_scheduler { config } else { config.main_scheduler_off() }
}

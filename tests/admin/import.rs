use serde_json::Value;
use slurm_balanced::settings::Settings;

use crate::{json, splan};

pub const MAUI: &str = "\
# A small site
SERVERHOST        head
RMPOLLINTERVAL    00:00:30
QUEUETIMEWEIGHT   2
XFACTORWEIGHT     5    # favours short jobs
XFACTORCAP        100
RESCAP            0
PROCWEIGHT        10
SWAPWEIGHT        0
PEWEIGHT          3
USERWEIGHT        1
FSWEIGHT          100
FSGROUPWEIGHT     4
FSPOLICY          DEDICATEDPS
FSINTERVAL        1:00:00:00
FSDEPTH           7
BACKFILLPOLICY    BESTFIT
RESERVATIONPOLICY HIGHEST
RESERVATIONDEPTH[0] 3
USERCFG[zoë.b]    PRIORITY=-50 \\
                  MAXJOB=4
GROUPCFG[DEFAULT] FSTARGET=25.0+
";

const CLUSTER: &str = "\
AccountingStorageType=accounting_storage/slurmdbd
NodeName=n[1-10] CPUs=10 RealMemory=1000 Gres=gpu:a100:2
PartitionName=main Nodes=ALL PriorityJobFactor=5
PartitionName=fast Nodes=ALL PriorityJobFactor=20
";

fn import(text: &str) -> Value {
    json(&splan("import --json site.cfg", &[("site.cfg", text)]))
}

fn left_out(import: &Value) -> Vec<&str> {
    import["no_equivalent"]
        .as_array()
        .unwrap()
        .iter()
        .map(|remark| remark["text"].as_str().unwrap())
        .collect()
}

#[test]
fn a_maui_file_keeps_its_meaning() {
    let import = import(MAUI);
    let expected = "nodes=0,procs=10,mem=0,walltime=0,disk=0,cred=1,user=1,fairshare=100,fsgroup=4,history=1,\
        queuetime=2,xfactor=5,xfactor.cap=100,interval=30,fs_interval=1-0,fs_depth=7,fs_decay=1,backfill=bestfit,\
        reservation_policy=sticky,reservation_depth=3,starve_after=0,user.zoë.b.priority=-50,group.*.target=25+";
    let effective = |text| Settings::parse(text).unwrap().effective();
    assert_eq!(effective(import["parameters"].as_str().unwrap()), effective(expected));
    assert_eq!(left_out(&import), ["SERVERHOST head", "PEWEIGHT 3", "USERCFG[zoë.b] MAXJOB=4"]);
    assert_eq!(import["no_equivalent"][2]["location"], "site.cfg:20");
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    assert_eq!(import(&format!("\u{feff}{}", MAUI.replace('\n', "\r\n").replace("  ", "\t"))), import(MAUI));
}

#[test]
fn what_cannot_be_carried_over_is_listed_and_not_guessed() {
    let import =
        import("BYPASSWEIGHT 1\nMEMWEIGHT lots\nUSERCFG[a,mem=9] PRIORITY=1\nUSERCFG[b] FSTARGET=9\n");
    assert_eq!(import["formula"], "queuetime + bypass");
    assert_eq!(left_out(&import), ["MEMWEIGHT lots", "USERCFG[a,mem=9] PRIORITY=1", "FSTARGET"]);
    assert_eq!(splan("import notes", &[("notes", "Dear all,\n")]).status.code(), Some(2));
}

#[test]
fn multifactor_weights_are_divided_as_slurm_divides_them() {
    let cases = [
        ("PriorityWeightAge=2880 PriorityMaxAge=1-0", "2 * min(queuetime, 1440)"),
        ("PriorityWeightFairshare=500", "500 * fstree"),
        ("PriorityWeightJobSize=1000", "50 * nodes + 5 * procs"),
        ("PriorityWeightJobSize=1000 PriorityFavorSmall=YES", "-50 * nodes - 5 * procs"),
        ("PriorityWeightPartition=100", "5 * class"),
        ("PriorityWeightPartition=100 PriorityFlags=NO_NORMAL_PART", "100 * class"),
        ("PriorityWeightTRES=CPU=1000,Mem=100,GRES/gpu=400", "10 * procs + 0.01 * mem + 20 * tres.gres/gpu"),
        ("PriorityWeightJobSize=1000 PriorityWeightTRES=CPU=1000", "50 * nodes + 15 * procs"),
        ("PriorityType=priority/basic PriorityWeightJobSize=1000", "queuetime"),
    ];
    for (lines, formula) in cases {
        assert_eq!(import(&format!("{CLUSTER}{lines}"))["formula"], formula, "{lines}");
    }
}

#[test]
fn the_qos_weight_needs_the_highest_qos_priority() {
    let conf = format!("{CLUSTER}PriorityWeightQOS=1000 PriorityWeightAssoc=5");
    assert_eq!(left_out(&import(&conf)), ["PriorityWeightQOS=1000", "PriorityWeightAssoc=5"]);
    assert_eq!(json(&splan("import --json --top-qos-priority=50 c", &[("c", &conf)]))["formula"], "20 * qos");
}

#[test]
fn its_output_is_a_valid_piece_of_slurm_conf() {
    let imported = String::from_utf8(splan("import maui.cfg", &[("maui.cfg", MAUI)]).stdout).unwrap();
    let report = json(&splan("check --json", &[("slurm.conf", &imported)]));
    assert_eq!((&report["valid"], &report["formula"]), (&true.into(), &import(MAUI)["formula"]));
}

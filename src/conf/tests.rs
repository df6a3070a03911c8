use std::fs;

use super::*;

/// Reads the first of `files`, all saved in one folder.
fn read_files(files: &[(&str, &str)]) -> Result<SlurmConf, ConfError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    SlurmConf::read(&folder.path().join(files[0].0))
}

fn read(text: &str) -> SlurmConf {
    read_files(&[("slurm.conf", text)]).unwrap()
}

fn refusal(text: &str) -> String {
    read_files(&[("slurm.conf", text)]).unwrap_err().to_string()
}

#[test]
fn settings_keep_their_order_and_lines() {
    let text = "# title\n\nprioritytype = priority/basic  A=\"x y\" # why\nB=1,\\ # more\n2\nC=a\\#b\\\\\nPriorityType=last\n";
    for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let conf = read(&saved);
        let found: Vec<_> = conf.settings.iter().map(|s| (&*s.key, &*s.value, s.location.line)).collect();
        let expected = [
            ("prioritytype", "priority/basic", 3),
            ("A", "x y", 3),
            ("B", "1,2", 4),
            ("C", "a#b\\", 6),
            ("PriorityType", "last", 7),
        ];
        assert_eq!(found, expected);
        assert_eq!(conf.get("PRIORITYTYPE").unwrap().value, "last");
    }
}

#[test]
fn includes_are_found_beside_the_main_file() {
    let conf = read_files(&[
        ("slurm.conf", "ClusterName=Zoë\ninclude sub/a.conf\nC=3"),
        ("sub/a.conf", "A=1\nINCLUDE %c.conf\n"),
        ("zoë.conf", "\nB=2\n"),
    ])
    .unwrap();
    assert_eq!(conf.settings.iter().map(|s| &*s.key).collect::<Vec<_>>(), ["ClusterName", "A", "B", "C"]);
    assert!(conf.get("B").unwrap().location.to_string().ends_with("zoë.conf:2"));
}

#[test]
fn nodes_inherit_from_each_default_line_above() {
    let conf = read(
        "NodeName=plain\n\
         NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=100 Procs=8\n\
         NodeName=default ThreadsPerCore=2\n\
         NodeName=a[1-2] CPUs=16 Gres=gpu:a100:4,bandwidth:no_consume:2K,fpga\n\
         NodeName=b RealMemory=7 State=FUTURE",
    );
    let shape = |node: &Node| (node.hardware.cpus, node.hardware.cores, node.hardware.memory_mb);
    assert_eq!(
        conf.nodes.iter().map(shape).collect::<Vec<_>>(),
        [(1, 1, 1), (16, 8, 100), (16, 8, 100), (8, 8, 7)]
    );
    let gres: Vec<_> =
        conf.nodes[1].hardware.gres.iter().map(|g| (&*g.name, g.model.as_deref(), g.count)).collect();
    assert_eq!(gres, [("gpu", Some("a100"), 4), ("bandwidth", None, 2048), ("fpga", None, 1)]);
    assert!(conf.nodes[3].hardware.is_future);
    assert!(conf.settings.is_empty());
}

#[test]
fn cpus_follow_from_the_layout() {
    let conf = read("NodeName=a Boards=2 SocketsPerBoard=2 CoresPerSocket=3 ThreadsPerCore=2");
    assert_eq!((conf.nodes[0].hardware.cpus, conf.nodes[0].hardware.cores), (24, 12));
}

#[test]
fn partitions_take_ranges_node_sets_and_all() {
    let conf = read(
        "PartitionName=DEFAULT MaxTime=60\n\
         PartitionName=all Nodes=ALL Default=YES\n\
         PartitionName=mixed Nodes=fast,n[1-2] MaxTime=5\n\
         PartitionName=empty Nodes=\"\"\n\
         NodeSet=fast Feature=ib Nodes=n2\n\
         NodeName=n[1-3]\nNodeName=m1 Features=big,ib",
    );
    let summary = |p: &Partition| {
        (
            p.nodes.clone(),
            p.get("maxtime").unwrap().value.clone(),
            p.get("Default").is_some_and(Setting::is_yes),
        )
    };
    assert_eq!(summary(&conf.partitions[0]), (vec![0, 1, 2, 3], "60".into(), true));
    assert_eq!(summary(&conf.partitions[1]), (vec![0, 1, 3], "5".into(), false));
    assert_eq!(summary(&conf.partitions[2]), (vec![], "60".into(), false));
}

#[test]
fn mistakes_are_reported_with_their_line() {
    for (text, expected) in [
        ("A=1\nstray words", ":2: expected Key=value but found \"stray words\""),
        ("NodeName=a CPUs=many", ":1: CPUs=\"many\" is not a whole number"),
        ("NodeName=a[1-2]\nNodeName=a2", ":2: node \"a2\" is defined twice"),
        ("\nPartitionName=p Nodes=x", ":2: no node or node set is called \"x\""),
        ("NodeName=\"a CPUs=2\"", "quote each value by itself"),
        ("Include missing.conf", ":1: cannot include"),
        ("Include .", "not a regular file"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn bombs_are_refused() {
    assert!(refusal("Include slurm.conf").contains("deeper than the limit of 16"));
    let dense = format!("{}\n", "A=1 ".repeat(100)).repeat(20_001);
    assert!(refusal(&dense).contains("more settings than the limit"));
    assert!(refusal("NodeName=n[1-99999999]").contains("limit of 200000"));
    let many_partitions = format!("NodeName=n[1-50000]\n{}", "PartitionName=p Nodes=ALL\n".repeat(200));
    assert!(refusal(&many_partitions).contains("limit of 5000000"));
    let fan_out =
        read_files(&[("a", &"Include b\n".repeat(100)), ("b", &"Include c\n".repeat(100)), ("c", "")]);
    assert!(fan_out.unwrap_err().to_string().contains("limit of 1000"));
}

//! `splan replay` and `splan tune` as a user runs them.
#![cfg(feature = "splan")]

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const SWF: &str = "\
; MaxProcs: 10
11 1000 0 100 6 -1 -1 6 100 -1 1 1 1 -1 -1 -1 -1 -1
12 1001 199 50 8 -1 -1 8 50 -1 1 2 1 -1 -1 -1 -1 -1
13 1002 0 10 99 -1 -1 99 50 -1 1 2 1 -1 -1 -1 -1 -1
cut short
";

const HOSTILE_SACCT: &str = "\
JobID|User|Submit|Start|End|Timelimit|NCPUS
1|=<script>\x1b[2J|0|0|60|10:00|1
";

/// A folder that holds a file called `log`, which is also each command's standard input.
struct Desk(TempDir);

impl Desk {
    fn with(log: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("log"), log).unwrap();
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_splan"));
        let log = fs::File::open(self.0.path().join("log")).unwrap();
        command.args(arguments.split(' ')).current_dir(&self.0).env_remove("SLURM_CONF").stdin(log);
        command
    }

    /// Standard output and error, once the exit status has been checked.
    fn run(&self, arguments: &str, status: i32) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(arguments).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(found.code(), Some(status), "{stdout}{stderr}");
        (stdout, stderr)
    }

    fn json(&self, arguments: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"), status).0).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn the_schedule_keeps_the_logs_numbers_and_times() {
    let desk = Desk::with(SWF);
    let (text, warnings) = desk.run("replay log --params profile=fifo --schedule out.csv", 0);
    let expected = "job,submit,start,end,procs,eligible,wait,limit,user\n\
                    11,1000,1000,1100,6,1000,0,100,1\n12,1001,1100,1150,8,1001,99,50,2\n";
    assert_eq!(desk.read("out.csv"), expected);
    assert!(text.contains("left out 1 too large for the machine"), "{text}");
    assert!(warnings.contains("line 5 skipped"), "{warnings}");
}

#[test]
fn policies_are_compared_with_each_other_and_the_record() {
    let results = Desk::with(SWF).json("replay - --params profile=fifo --params=", 0);
    assert_eq!(results["policies"][0]["mean_wait_seconds"], 49.5);
    assert_eq!(results["policies"][1]["params"], "");
    assert_eq!(results["recorded"]["longest_wait_seconds"], 199);
    assert_eq!(results["left_out"]["too_large"], 1);
}

#[test]
fn the_sample_needs_no_file() {
    let results = Desk::with("").json("replay", 0);
    assert_eq!(
        (&results["jobs"], &results["policies"][2]["params"]),
        (&6000.into(), &"profile=balanced".into())
    );
}

#[test]
fn a_sites_own_settings_come_first() {
    let desk = Desk::with(HOSTILE_SACCT);
    let conf = "PriorityType=priority/balanced\nPriorityParameters=procs=2\nNodeName=n[1-3] CPUs=4";
    fs::write(desk.0.path().join("slurm.conf"), conf).unwrap();
    let results = desk.json("replay log --conf slurm.conf", 0);
    assert_eq!((&results["procs"], &results["policies"][0]["params"]), (&12.into(), &"procs=2".into()));
}

#[test]
fn names_stay_text_in_every_output() {
    let desk = Desk::with(HOSTILE_SACCT);
    let (text, _) = desk.run("replay log --procs 4 --schedule out.csv --report out.html", 0);
    assert!(text.contains(r"=<script>\u{1b}[2J") && !text.contains('\x1b'), "{text}");
    assert!(desk.read("out.csv").contains(",'=<script>"));
    let page = desk.read("out.html");
    assert!(page.contains("=&lt;script&gt;") && !page.contains("<script") && !page.contains("NaN"));
    assert_eq!(page.matches("<svg").count(), 2);
}

#[test]
fn each_mistake_gets_one_line_that_names_it() {
    for (log, arguments, expected) in [
        (SWF, "replay log --params queutime=1", "did you mean \"queuetime\""),
        (SWF, "replay missing", "cannot read missing"),
        (HOSTILE_SACCT, "replay log", "--procs N"),
        (HOSTILE_SACCT, "replay log --procs 1 --report no/such.html", "cannot write no/such.html"),
        (HOSTILE_SACCT, "tune log --procs 1", "at least 50 jobs"),
        ("JobID|Start|End|NCPUS|Timelimit\n", "replay log", "no Submit column. Export the log with: sacct"),
    ] {
        let (_, error) = Desk::with(log).run(arguments, 2);
        assert!(error.contains(expected) && error.lines().count() == 1, "{error}");
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let desk = Desk::with(HOSTILE_SACCT);
    let output = desk.command("replay log --procs 1").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn tune_prints_a_line_that_replay_accepts() {
    let desk = Desk::with(&slurm_balanced::replay::sample::swf(2000, 1));
    let results =
        desk.json("tune log --params profile=fifo --trials 16 --max-wide-wait 2 --max-longest-wait inf", 0);
    assert!(results["gain_later"].as_f64().unwrap() > 1.02);
    let params = results["line"].as_str().unwrap().strip_prefix("PriorityParameters=").unwrap();
    desk.run(&format!("replay log --params {params}"), 0);

    let (text, _) = desk.run("tune log --trials 4 --max-wide-wait 0.0001", 1);
    assert!(text.contains("Found nothing better") && !text.contains("PriorityParameters"), "{text}");
}

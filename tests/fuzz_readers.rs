//! Feeds damaged logs and configurations to their readers, and replays whatever they accept.
//!
//! Each test tries a fixed number of seeded inputs, or goes on for `FUZZ_SECONDS`.
#![cfg(feature = "splan")]

use std::io::Write;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use jiff::tz::TimeZone;
use slurm_balanced::conf::SlurmConf;
use slurm_balanced::conf::check::Review;
use slurm_balanced::import::{maui, multifactor};
use slurm_balanced::replay::log::Log;
use slurm_balanced::replay::measures::Measures;
use slurm_balanced::replay::{Changes, Machine, Workload, replay, sample};
use slurm_balanced::settings::Settings;
use slurm_balanced::{model::Kind, priority::Ranker, state::State};

const QUICK_INPUTS: u64 = 1500;
const HANG: Duration = Duration::from_secs(30);

const SACCT: &str = "\
JobID|User|JobName|Partition|Submit|Eligible|Start|End|Elapsed|Timelimit|NCPUS|NNodes|ReqMem|ReqGRES|AllocTRES|State
1_2|zoë|a|b|cpu|2024-03-01T10:00:00|Unknown|2024-03-01T10:01:00|2024-03-01T11:01:00|01:00:00|1-00:00:00|8|2|10Mc|||COMPLETED
1_2.batch||batch||2024-03-01T10:01:00|Unknown|2024-03-01T10:01:00|2024-03-01T11:01:00|01:00:00||4|1||||COMPLETED
2|bo|x|all|1709287300|1709287300|1709287400|1709287500|01:40|Partition_Limit|2|1|0n|gpu:1||FAILED
3+0|bo|y|all|1709287300|1709287300|1709287400|1709287500|01:40|UNLIMITED|1|1|1G||billing=9,cpu=7,gres/gpu:a=2,mem=0.5G,node=2|TIMEOUT
4|bo|z|cpu|1709287300|None|None|Unknown|00:00|10:00|1K|1|0?|||PENDING
";

const CONF: &str = "\
ClusterName=Fuzz # comment
PriorityParameters = \"profile=balanced,\\
user.a\\#b.priority=1\"
Include %c.conf
NodeName=DEFAULT Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1000
NodeName=c[01-04,07] Features=ib,x
NodeName=r[1-2]g[1-2] CPUs=4 Gres=gpu:a:2,nic:no_consume:1K Weight=5
NodeSet=fast Feature=ib
PartitionName=DEFAULT MaxTime=1-0
PartitionName=cpu Nodes=fast,r1g1 PriorityTier=2 OverSubscribe=EXCLUSIVE
PartitionName=all Nodes=ALL Default=YES
";

const PARAMETERS: &str = "\
    profile=balanced,res=-1.5,mem.cap=1e6,tres.gres/gpu=3,cred=1,user=1,user.j.doe.priority=-50,fairshare=2,\
    fsuser=1,user.*.target=equal,account.a.target=25+,fs_interval=1-0:30,fs_depth=4,fs_decay=0.5,\
    reservation_depth=all,reservation_policy=sticky,starve_after=90,interval=5";

const MAUI: &str = "\
RESWEIGHT 2 # comment
PROCCAP 64
FSPOLICY DEDICATEDPS
FSINTERVAL 1:12:00:00
FSUSERWEIGHT 3
RESERVATIONDEPTH[0] 2
USERCFG[zoë] PRIORITY=-5 \\
    FSTARGET=25.0+
";

const MULTIFACTOR: &str = "\
PriorityType=priority/multifactor AccountingStorageType=accounting_storage/slurmdbd
PriorityWeightAge=10 PriorityMaxAge=1-0 PriorityWeightJobSize=100 PriorityWeightPartition=5 PriorityWeightQOS=3
PriorityWeightTRES=CPU=1,Mem=2,GRES/gpu:a=3 PriorityParameters=tres.gres/gpu=1,class.a.priority=1
SchedulerParameters=bf_window=60,bf_job_part_count_reserve=4,sched_interval=-1
NodeName=n[1-2] CPUs=4 Gres=gpu:a:2
PartitionName=a Nodes=n1 PriorityJobFactor=2
PartitionName=b Nodes=ALL PriorityTier=3
";

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "|", "\n", "\r\n", " ", "\t", ";", ",", "=", "\"", "\\", "#", "[", "]", "-", ":", ".", "%c", "\0", "\u{feff}", "é",
    "0", "-1", "1e308", "NaN", "inf", "2147483647", "4294967295", "17179869183", "9223372036854775807",
    "-9223372036854775808", "999999999", "9999-12-31T23:59:59", "[0-999]", "[1-4294967295]", "K", "P", "ALL", "DEFAULT",
    "UNLIMITED", "Unknown", "\nInclude slurm.conf\n", "\n; MaxProcs: 4294967295\n", " State=FUTURE ",
];

fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..6) {
        let at = random.usize(..=bytes.len());
        let until = (at + random.usize(..80)).min(bytes.len());
        let word_end = at + bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let token = TOKENS[random.usize(..TOKENS.len())].as_bytes();
        let (end, replacement) = match random.usize(..7) {
            0 => (until, Vec::new()),
            1 => (until, bytes[at..until].repeat(random.usize(2..5))),
            2 => ((at + 1).min(until), vec![random.u8(..)]),
            3 => (at, token.to_vec()),
            _ => (word_end, token.to_vec()),
        };
        bytes.splice(at..end, replacement);
    }
    bytes
}

/// `accepts` tells whether the input was read. It must do so for some inputs, and refuse others.
fn fuzz(original: Vec<u8>, accepts: fn(&[u8]) -> bool) {
    assert!(accepts(&original), "the undamaged input is read");
    let seconds = env::var("FUZZ_SECONDS").map_or(0, |text| text.parse().expect("FUZZ_SECONDS is a number"));
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let (inputs, to_read) = mpsc::channel::<Vec<u8>>();
    let (report, verdicts) = mpsc::channel();
    thread::spawn(move || {
        to_read.iter().try_for_each(|input| report.send(panic::catch_unwind(|| accepts(&input)).ok()))
    });
    let (mut accepted, mut refused) = (0, 0);
    for seed in (0..).take_while(|&seed| seed < QUICK_INPUTS || Instant::now() < deadline) {
        let input = mutate(&original, &mut Rng::with_seed(seed));
        inputs.send(input.clone()).unwrap();
        match verdicts.recv_timeout(HANG) {
            Ok(Some(true)) => accepted += 1,
            Ok(Some(false)) => refused += 1,
            _ => panic!("seed {seed} panics or hangs:\n{}", String::from_utf8_lossy(&input)),
        }
    }
    println!("{}: {accepted} accepted and {refused} refused", thread::current().name().unwrap_or_default());
    assert!(accepted > 0 && refused > 0);
}

fn replay_and_check(log: Log, machine: Machine) {
    let workload = Workload::new(log, machine, &Changes::default());
    let runs = replay(&workload, &Settings::parse("profile=balanced,fairshare=1,fsuser=1").unwrap()).runs;
    assert!(runs.iter().all(|run| run.eligible <= run.start && run.end < 1 << 50), "every job runs");
    let measures = Measures::of(&runs, workload.machine.procs());
    assert!(measures.is_none_or(|measures| measures.utilisation <= 1.000_001));
}

/// Damage mostly breaks single lines, so a log with any broken line counts as refused.
fn accepts_log(bytes: &[u8]) -> bool {
    let Ok(log) = Log::read(bytes, &TimeZone::UTC) else { return false };
    let is_whole = log.broken.count == 0;
    let machine = log.procs.map_or_else(|| Machine::uniform(4, 4), Machine::pool);
    replay_and_check(log, machine);
    is_whole
}

#[test]
fn swf() {
    fuzz(sample::swf(12, 1).into_bytes(), accepts_log);
}

#[test]
fn gzipped_swf() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(sample::swf(12, 2).as_bytes()).unwrap();
    fuzz(encoder.finish().unwrap(), accepts_log);
}

#[test]
fn sacct() {
    fuzz(SACCT.into(), accepts_log);
}

#[test]
fn slurm_conf() {
    fuzz(CONF.into(), |bytes| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("fuzz.conf"), "SelectTypeParameters=CR_Core_Memory").unwrap();
        fs::write(folder.path().join("slurm.conf"), bytes).unwrap();
        let machine =
            SlurmConf::read(&folder.path().join("slurm.conf")).and_then(|conf| Machine::from_conf(&conf));
        machine
            .map(|machine| replay_and_check(Log::read(SACCT.as_bytes(), &TimeZone::UTC).unwrap(), machine))
            .is_ok()
    });
}

#[test]
fn priority_parameters() {
    fuzz(PARAMETERS.into(), |bytes| {
        let review = Review::of_parameters(&String::from_utf8_lossy(bytes), None);
        let shown = review.settings.effective();
        let items: Vec<_> = shown.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let again = Settings::parse(&items.join(",")).expect("what we show can be read back");
        assert_eq!(again.formula(), review.settings.formula());
        review.is_valid()
    });
}

/// Damage mostly spoils single lines, so a file with any line left out counts as refused.
#[test]
fn maui_cfg() {
    fuzz(MAUI.into(), |bytes| {
        let Ok(import) = maui::import(bytes, "maui.cfg") else { return false };
        assert!(!import.parameters.contains(|c: char| c.is_whitespace() || c == '#'), "it fits on one line");
        import.no_equivalent.is_empty()
    });
}

#[test]
fn slurm_conf_for_check_and_import() {
    fuzz(MULTIFACTOR.into(), |bytes| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let Ok(conf) = SlurmConf::read(file.path()) else { return false };
        multifactor::import(&conf, Some(10)).is_ok() & Review::of(&conf).is_valid()
    });
}

#[test]
fn state_file() {
    const SAMPLE: &str = include_str!("samples/state-v1");
    fuzz(SAMPLE.into(), |bytes| State::decode(bytes).is_ok());
}

/// The checksum stops nearly all damage, so here it is made to match.
#[test]
fn state_file_with_a_valid_checksum() {
    let (_, body) = include_str!("samples/state-v1").split_once('\n').unwrap();
    fuzz(body.into(), |body| {
        let header = format!("slurm-balanced-state 1 {:08x}\n", crc32fast::hash(body));
        let Ok(state) = State::decode(&[header.as_bytes(), body].concat()) else { return false };
        let settings = Settings::parse("fs_interval=60,runtime_estimate=history").unwrap();
        let mut ranker = Ranker::restored(settings, &state.ledger, &state.history, state.charged_until);
        let credentials = ranker.credentials(["1001", "100", "main", "physics"]);
        let Ranker { names, ledger, history, .. } = &mut ranker;
        ledger.charge(credentials, 1.0, state.charged_until, 1_700_060_000);
        history.learn(credentials.of(Kind::User), 3600, 10);
        let saved =
            State { ledger: ledger.save(names, 1_700_060_000), history: history.save(names), ..state };
        assert!(State::decode(&saved.encode()).is_ok(), "what was restored can be saved and read again");
        (1..=3600).contains(&ranker.expected_runtime(credentials, 3600))
    });
}

//! Everything that is measured on the largest cluster. Slurm takes minutes to fill one, so each
//! side's is loaded once.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::Phase;

use crate::Run;
use crate::cycles::{Cycle, coverage_row, whole_queue_row};
use crate::load::{Idle, query_times};
use crate::rig::{Rig, Side, both};
use crate::table::{Row, percentile, time};
use crate::workload::{Size, Workload};

struct Survey {
    cycle: Cycle,
    memory: i64,
    estimated: usize,
    pending: usize,
    query_p99: Duration,
    /// Only our plugin logs this.
    longest_lock: Option<Duration>,
    idle: Idle,
    splan: Vec<Row>,
}

/// How many pending jobs show in `squeue --start`, and how many there are. Ours have a minute.
fn count_estimates(rig: &mut Rig, side: Side) -> (usize, usize) {
    let began = Instant::now();
    loop {
        let pending: Vec<_> =
            rig.driver.jobs().into_iter().filter(|job| job.phase == Phase::Pending).collect();
        let estimated = pending.iter().filter(|job| job.start > 0).count();
        // The peer estimates in its cycle or not at all.
        if side == Side::Peer || estimated == pending.len() || began.elapsed().as_secs() >= 60 {
            return (estimated, pending.len());
        }
        sleep(Duration::from_secs(2));
    }
}

fn time_splan(rig: &mut Rig) -> Vec<Row> {
    let job = rig.driver.submit("nodes=8 tasks=512 minutes=600");
    let limit = Duration::from_secs(if rig.size == Size::L { 5 } else { 1 });
    let row = |command: &str| {
        let began = Instant::now();
        let status =
            rig.cluster.command(env!("CARGO_BIN_EXE_splan"), command).output().expect("splan runs").status;
        // `fits` answers 1 if nothing fits.
        assert!(matches!(status.code(), Some(0 | 1)), "splan {command}: {status}");
        let name = command.split(' ').next().unwrap_or(command);
        Row::new(&format!("splan {name}"), time(began.elapsed()), "")
            .target(&time(limit), began.elapsed() <= limit)
    };
    [&format!("why {job}"), "fits", "plan", "shares"].map(row).into()
}

fn take_survey(workload: &Workload, side: Side, run: Run) -> Survey {
    let mut rig = Rig::settled(workload, side, run);
    let cycle = Cycle::measure(&mut rig, run);
    let memory = rig.cluster.controller_memory() as i64;
    let (estimated, pending) = count_estimates(&mut rig, side);
    let idle = Idle::measure(&rig, side, run);
    let splan = if side == Side::Ours { time_splan(&mut rig) } else { Vec::new() };
    let query_p99 = percentile(&query_times(&mut rig, run), 99);
    let longest_lock = rig.cluster.log().cycles().iter().map(|cycle| cycle.longest_lock).max();
    Survey { cycle, memory, estimated, pending, query_p99, longest_lock, idle, splan }
}

fn growth_row(larger: &Cycle, run: Run) -> Row {
    let size = if run.size == Size::L { Size::M } else { Size::S };
    let smaller = Cycle::measure(&mut Rig::settled(&Workload::standard(size), Side::Ours, run), run);
    let growth = smaller.jobs_per_second() / larger.jobs_per_second();
    Row::new(&format!("Cost per job, against {size:?}"), format!("{growth:.2}x"), "")
        .target("under 2x", growth < 2.0)
}

pub fn survey(run: Run) -> Vec<Row> {
    let workload = Workload::standard(run.size);
    let [ours, peer] = both(|side| take_survey(&workload, side, run));
    let longest_lock = ours.longest_lock.expect("our plugin logs its cycles");
    let extra = (ours.memory - peer.memory) / (workload.running.len() + workload.pending.len()) as i64;
    let share = |survey: &Survey| format!("{} of {}", survey.estimated, survey.pending);
    let mut rows = vec![
        whole_queue_row(workload.name, &ours.cycle, &peer.cycle),
        coverage_row(workload.name, &ours.cycle, &peer.cycle),
        Row::rates("Jobs covered per second", ours.cycle.jobs_per_second(), peer.cycle.jobs_per_second())
            .wanted_gain(1_000.0),
        growth_row(&ours.cycle, run),
        Row::new("Jobs with a start estimate", share(&ours), share(&peer))
            .target("all", ours.estimated == ours.pending),
        Row::new("Memory over stock, per job", format!("{extra} B"), "").target("1 KB", extra < 1_024),
        Row::new("Longest hold of the locks", time(longest_lock), "")
            .target("50ms", longest_lock <= Duration::from_millis(50)),
        Row::times("p99 of squeue -j, with jobs arriving and ending", ours.query_p99, peer.query_p99)
            .wanted_gain(10.0),
    ];
    rows.extend(Idle::rows(&ours.idle, &peer.idle));
    rows.extend(ours.splan);
    rows
}

//! Gives every queued job without a reservation an expected start. The simulation runs on its own
//! thread, so that it never delays a start.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::load::Load;
use super::site::Site;
use crate::model::{ALWAYS, JobId, Shapes, Time};
use crate::plan::{Forecast, Plan, Queue, Waiting};
use crate::slurm::faults;
use crate::slurm::lease::Lease;
use crate::slurm::worker::Worker;

const POLL: Duration = Duration::from_millis(100);
/// A forecast is made no more often than once a second, plus this for each job, up to `SLOWEST`.
const REST_PER_JOB: Duration = Duration::from_micros(450);
const SLOWEST: Duration = Duration::from_secs(45);

type Order = (Forecast, Vec<(JobId, Waiting)>);

pub struct Estimates {
    orders: SyncSender<Order>,
    next: Instant,
    /// A cycle has run since the last forecast.
    pub is_outdated: bool,
}

impl Estimates {
    pub fn spawn() -> std::io::Result<(Self, Worker)> {
        let (orders, inbox): (_, Receiver<Order>) = sync_channel(1);
        let worker = Worker::spawn("bal-estimates", move |stop| match inbox.try_recv() {
            Ok(order) => fulfil(order),
            Err(_) => drop(stop.sleep(POLL)),
        })?;
        Ok((Self { orders, next: Instant::now(), is_outdated: false }, worker))
    }

    pub fn is_due(&self) -> bool {
        self.is_outdated && Instant::now() >= self.next
    }

    /// Starts a forecast from where the last cycle left off.
    pub fn order(
        &mut self,
        site: &Site,
        load: &Load,
        shapes: &Shapes,
        queue: &Queue,
        plan: &Plan,
        now: Time,
    ) {
        self.is_outdated = false;
        self.next =
            Instant::now() + (Duration::from_secs(1) + REST_PER_JOB * queue.len() as u32).min(SLOWEST);
        if queue.is_empty() {
            return;
        }
        let mut forecast = Forecast::new(&site.cluster, &site.lines(), now);
        load.running().for_each(|job| forecast.occupy(&job.allocation, ALWAYS, job.end));
        for span in site.advances.values().filter_map(|advance| advance.span(now)) {
            forecast.hold(&span.allocation, span.start, span.end, site.partitions.len());
        }
        let jobs = forecast.waiting(&site.cluster, shapes, queue, plan);
        // If the last one is still being worked on, the next cycle will ask again.
        self.is_outdated = self.orders.try_send((forecast, jobs)).is_err();
    }
}

fn fulfil((mut forecast, jobs): Order) {
    faults::at("estimates", None);
    let starts: Vec<_> = jobs.iter().map(|(id, job)| (id.0, forecast.place(job).unwrap_or(0))).collect();
    Lease::default().each_pending(starts, |held, job, start| {
        // Reservations and burst buffers set their own times, and a held job has none.
        let is_ours = job.sched_nodes().is_empty()
            && job.priority() != 0
            && (job.burst_buffer().is_empty() || job.start_time() == 0);
        if is_ours && job.start_time() != start {
            job.set_start_time(start);
            held.touch_jobs();
        }
    });
}

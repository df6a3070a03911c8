//! The scheduling cycle.
//!
//! Jobs are taken in rank order. One that fits now, for its whole time limit and beside every
//! reservation made so far, starts. One that does not may preempt; failing that it reserves its
//! earliest time and place, if its partition has reservations left. Once a partition has none left,
//! the rest of its jobs are backfill candidates, tried in the order that `backfill` names. A miss
//! rules out every equal or larger request, so most of a long queue is never tested.
//!
//! Each decision goes to the [`Host`] as it is made, and what the host really did goes into the
//! [`Timeline`], so a refusal or a different allocation is known to every later decision.

mod bypass;
mod cycle;
mod earliest;
mod floors;
mod forecast;
mod host;
mod misses;
mod place;
mod preempt;
mod profile;
mod queue;
mod reserve;
mod space;
mod start;
mod tasks;
mod timeline;
mod together;
mod victims;

use rustc_hash::FxHashMap;

pub use forecast::{Forecast, Waiting};
pub use host::{Host, Outcome, Placement, Preemption, Probe, Start};
pub use place::Search;
pub use queue::{Queue, Rank};
pub use space::{Space, Span};
pub use timeline::{Hold, Timeline};

use crate::model::{Cluster, JobId, NEVER, Shapes, Time};
use crate::priority::number;
use crate::settings::{Backfill, ReservationPolicy, Settings};
use cycle::{Cycle, Scratch};

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Reservations for each partition.
    pub depth: u32,
    pub backfill: Backfill,
    pub sticky: bool,
    /// Under `shortest`, candidates of this priority or more go first, and the widest of them first.
    pub starving_from: f64,
    /// Reservations for the tasks of one array.
    pub array_depth: u32,
    /// Backfill starts in one cycle.
    pub max_backfill_starts: u32,
    /// A job that a limit holds back reserves all the same.
    pub limits_block: bool,
    /// Fill in [`Plan::bypassed`].
    pub counts_bypass: bool,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            depth: settings.reservation_depth,
            backfill: settings.backfill,
            sticky: settings.reservation_policy == ReservationPolicy::Sticky,
            starving_from: number::starving(0),
            array_depth: u32::MAX,
            max_backfill_starts: u32::MAX,
            limits_block: false,
            counts_bypass: true,
        }
    }
}

/// Everything that a cycle works on. Jobs that start move from the queue to the timeline.
pub struct Scene<'a> {
    pub now: Time,
    pub cluster: &'a Cluster,
    pub shapes: &'a Shapes,
    pub timeline: &'a mut Timeline,
    pub queue: &'a mut Queue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub job: JobId,
    pub tag: u32,
    /// 0 for the job itself, and from 1 for its partners.
    pub part: usize,
    pub span: Span,
}

/// What a cycle decided, beyond the starts that the host has seen. Jobs are named by their tags.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In rank order.
    pub reservations: Vec<Reservation>,
    /// The first blocked job of each partition.
    pub heads: Vec<u32>,
    /// Jobs that were due a reservation but fit at no time.
    pub unplaceable: Vec<u32>,
    /// Jobs that a limit or the host turned down.
    pub declined: Vec<u32>,
    /// Waiting jobs below which another started, on nodes that they could use.
    pub bypassed: Vec<u32>,
    pub started: usize,
    /// How many placements were searched for.
    pub tested: usize,
    /// The host ended the cycle early, so the plan is incomplete.
    pub is_broken_off: bool,
    /// A cycle is needed by then even if nothing happens. At or before `now`, at once.
    pub wake: Time,
}

/// The holders of sticky reservations: the place of each in their order, and how many it has.
type Holders = FxHashMap<JobId, (usize, u32)>;

#[derive(Debug)]
pub struct Planner {
    pub policy: Policy,
    holders: Holders,
    plan: Plan,
    scratch: Scratch,
}

impl Planner {
    pub fn new(policy: Policy) -> Self {
        Self { policy, holders: FxHashMap::default(), plan: Plan::default(), scratch: Scratch::default() }
    }

    pub fn cycle(&mut self, scene: Scene, host: &mut impl Host) -> &Plan {
        let plan = &mut self.plan;
        plan.reservations.clear();
        for tags in [&mut plan.heads, &mut plan.unplaceable, &mut plan.declined, &mut plan.bypassed] {
            tags.clear();
        }
        (plan.started, plan.tested, plan.wake) = (0, 0, NEVER);

        let finished = Cycle::run(scene, self.policy, &self.holders, &mut self.scratch, plan, host);
        self.plan.is_broken_off = !finished;
        if self.policy.sticky && finished {
            let whole_jobs = self.plan.reservations.iter().filter(|reservation| reservation.part == 0);
            let holders: Vec<_> = whole_jobs.map(|reservation| reservation.job).collect();
            self.set_holders(&holders);
        }
        &self.plan
    }

    /// The jobs that hold sticky reservations, first made first. An array is named once for each.
    pub fn holders(&self) -> Vec<JobId> {
        let each =
            self.holders.iter().flat_map(|(&job, &(_, tasks))| std::iter::repeat_n(job, tasks as usize));
        let mut holders: Vec<_> = each.collect();
        holders.sort_unstable_by_key(|job| self.holders[job]);
        holders
    }

    pub fn set_holders(&mut self, holders: &[JobId]) {
        self.holders.clear();
        for (place, &job) in holders.iter().enumerate().filter(|_| self.policy.sticky) {
            self.holders.entry(job).or_insert((place, 0)).1 += 1;
        }
    }
}

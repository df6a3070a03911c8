//! What the cluster is doing: running jobs, and which nodes can be used.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::classes::Classes;
use super::site::{Site, amount, hash_bits};
use crate::model::{
    ALWAYS, Allocation, CPUS, JobId, MEMORY, NEVER, NodeId, NodeSet, Preemptible, Running, Seconds, Time,
};
use crate::plan::{Hold, Span, Timeline};
use crate::slurm::faults;
use crate::slurm::ffi::{Held, Job, globals, set_of, sys};
use crate::slurm::worker::{JOB_IN_HAND, Suspect};

/// When a job past its limit is expected to end. Less than the shortest time limit, so that nothing
/// is backfilled in front of whoever waits for it.
const OVERDUE: Seconds = 55;
/// The same for a completing node. It grows by `STUCK_GROWTH` for each second beyond `KillWait`.
const COMPLETING: Seconds = 10;
const STUCK_GROWTH: Seconds = 10;
/// Longer than a completing node takes, and shorter than an overdue job.
const PATIENCE: Seconds = 15;
/// After a restart or a reconfigure Slurm uses no node until it has registered again. For this long
/// we count on such nodes, or small jobs would take the first ones back from a wide job.
const REGISTRATION: Seconds = 60;

struct Tracked {
    running: Running,
    /// The allocation is read again when any of these changes.
    version: (Time, Time, u32, bool, usize),
    /// Position of the advance reservation that it runs in.
    advance: Option<usize>,
    seen: u32,
}

#[derive(Default)]
pub struct Load {
    jobs: FxHashMap<u32, Tracked>,
    pass: u32,
    hasher: FxHasher,
    /// `time_min_as_soft_limit`.
    pub soft_limits: bool,
    /// Nodes that are up but take no jobs yet, and until when.
    blocked: Vec<(NodeId, Time)>,
    /// The licences of completing jobs, which Slurm gives back only after the last epilog.
    unreturned: Vec<Span>,
    completing_since: FxHashMap<usize, Time>,
    first_read_at: Option<Time>,
    pub available: NodeSet,
    /// Changes when anything here does, other than by the passing of time.
    pub signature: u64,
    /// When a victim's grace time ends.
    pub wake: Time,
}

impl Load {
    pub fn begin(&mut self) {
        (self.pass, self.wake, self.hasher) = (self.pass.wrapping_add(1), NEVER, FxHasher::default());
        self.unreturned.clear();
    }

    /// Takes in a job of any state.
    pub fn visit(&mut self, held: &Held, site: &Site, classes: &mut Classes, job: Job, now: Time) {
        if job.has_state_flag(sys::JOB_COMPLETING) && job.license_list().exists() {
            let allocation =
                Allocation { nodes: Default::default(), licences: site.licences_of(job.license_list()) };
            self.unreturned.push(Span { allocation, start: ALWAYS, end: cleaned_up_by(job.end_time(), now) });
            job.job_id().hash(&mut self.hasher);
        }
        if job.base_state() == sys::JOB_RUNNING
            && job.preempt_time() != 0
            && job.preempt_mode() != sys::PREEMPT_MODE_SUSPEND
        {
            // Slurm itself looks at grace times only twice a minute.
            if job.end_time() <= now { job.preempt(None) } else { self.wake = self.wake.min(job.end_time()) }
        }
        if job.is_allocated() {
            faults::at("running", Some(job.job_id()));
            self.track(held, site, classes, job, now);
            (job.job_id(), job.end_time(), job.job_state()).hash(&mut self.hasher);
        }
    }

    /// Reads the nodes and licences, and forgets the jobs that have ended.
    pub fn finish(&mut self, held: &Held, site: &mut Site, now: Time) {
        let hasher = &mut self.hasher.clone();
        let mut has_tenancy = false;
        self.jobs.retain(|_, tracked| {
            // The clock may have moved on during the walk.
            tracked.running.end = unless_overdue(tracked.running.end, now);
            has_tenancy |= tracked.running.tenant.is_choosy();
            tracked.seen == self.pass
        });
        self.read_nodes(held, site, now);
        [held.available_nodes(), held.completing_nodes()]
            .into_iter()
            .for_each(|nodes| hash_bits(nodes, hasher));

        let cluster = &mut site.cluster;
        cluster.licences = vec![0; site.licences.len()];
        for licence in held.licences().iter() {
            if let Some(index) = site.licences.get_index_of(licence.name().0) {
                cluster.licences[index] +=
                    amount(licence.total().saturating_sub(licence.last_deficit()).into());
            }
        }
        cluster.licences.hash(hasher);
        cluster.patience = PATIENCE;
        cluster.tenancy = has_tenancy;
        self.signature = hasher.finish();
    }

    /// Reads one allocated job, and keeps it for later cycles.
    pub fn track(
        &mut self,
        held: &Held,
        site: &Site,
        classes: &mut Classes,
        job: Job,
        now: Time,
    ) -> &Running {
        // A job that an administrator has suspended gives up its CPUs. One in a gang soon has them back.
        let is_parked = job.base_state() == sys::JOB_SUSPENDED && job.priority() == 0;
        let version =
            (job.start_time(), job.resize_time(), job.node_cnt(), is_parked, job.license_list().len());
        let mut read = || Tracked {
            running: Running {
                id: JobId(job.job_id()),
                allocation: allocation(site, job, is_parked),
                start: job.start_time(),
                end: NEVER,
                tenant: classes.tenant_of(job),
                preemptible: None,
            },
            version,
            advance: job.resv_ptr().and_then(|advance| site.advances.get_index_of(&advance.resv_id())),
            seen: 0,
        };
        let tracked = self.jobs.entry(job.job_id()).or_insert_with(&mut read);
        if tracked.version != version {
            *tracked = read();
        }
        let class = classes.class_of(held, job);
        let can_go = classes.can_be_preempted(class)
            && job.preempt_time() == 0
            && job.base_state() == sys::JOB_RUNNING;
        tracked.running.preemptible = can_go.then(|| Preemptible { class, priority: job.priority().into() });
        tracked.running.end = expected_end(job, now, self.soft_limits);
        tracked.seen = self.pass;
        &tracked.running
    }

    fn read_nodes(&mut self, held: &Held, site: &mut Site, now: Time) {
        let count = site.cluster.nodes.len();
        let [available, completing, rebooting, asleep] = [
            held.available_nodes(),
            held.completing_nodes(),
            held.rebooting_nodes(),
            held.powered_down_nodes(),
        ]
        .map(|nodes| set_of(nodes, count));
        let conf = globals::conf();
        self.completing_since.retain(|&node, _| completing.contains(node));
        self.blocked.clear();
        let is_new = (0..REGISTRATION).contains(&(now - *self.first_read_at.get_or_insert(now)));
        for (index, node) in site.cluster.nodes.iter_mut().enumerate() {
            let Some(record) = held.node(index) else {
                node.up = false;
                continue;
            };
            let is_awaited = is_new && !available[index] && is_in_service(record.node_state());
            let until = if rebooting[index] {
                let due = record.boot_req_time() + Seconds::from(conf.resume_timeout());
                Some(if due > now { due } else { now + conf.resume_timeout() as Seconds + 1 })
            } else if completing[index] {
                Some(cleaned_up_by(*self.completing_since.entry(index).or_insert(now), now))
            } else {
                is_awaited.then_some(now + COMPLETING)
            };
            node.up = available[index] || rebooting[index] || is_awaited;
            node.doubtful = until.is_some();
            node.weight = u64::from(record.weight()) << 1 | u64::from(asleep[index]);
            self.blocked.extend(until.map(|until| (NodeId::at(index), until)));
        }
        self.available = available;
    }

    /// Forgets the allocations, which speak in the terms of one [`Site`].
    pub fn afresh(&mut self) -> Self {
        Self {
            completing_since: std::mem::take(&mut self.completing_since),
            first_read_at: self.first_read_at,
            soft_limits: self.soft_limits,
            ..Self::default()
        }
    }

    pub fn knows(&self, job: u32) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn running(&self) -> impl Iterator<Item = &Running> {
        self.jobs.values().map(|tracked| &tracked.running)
    }

    /// Needs no lock.
    pub fn timeline(&self, site: &Site, now: Time) -> Timeline {
        let mut timeline = Timeline::new(&site.cluster);
        for job in self.running() {
            JOB_IN_HAND.set(Some(Suspect::Begun(job.id.0)));
            faults::at("timeline", Some(job.id.0));
            timeline.occupy(job);
        }
        JOB_IN_HAND.set(None);
        let mut holds: Vec<_> = site
            .advances
            .values()
            .map(|advance| Hold { spans: advance.span(now).into_iter().collect(), occupied: Vec::new() })
            .collect();
        for (advance, job) in
            self.jobs.values().filter_map(|tracked| Some((tracked.advance?, &tracked.running)))
        {
            let Hold { spans, occupied } = &mut holds[advance];
            if let Some(span) = spans.first().filter(|span| span.start == ALWAYS) {
                occupied.push(Span {
                    allocation: part_within(&job.allocation, &span.allocation),
                    start: ALWAYS,
                    end: job.end.min(span.end),
                });
            }
        }
        let block = |&(node, end): &(NodeId, Time)| Span {
            allocation: Allocation::on([(node, site.cluster.node(node).hardware.capacity)]),
            start: ALWAYS,
            end,
        };
        let spans: Vec<_> = self.blocked.iter().map(block).chain(self.unreturned.iter().cloned()).collect();
        holds.extend((!spans.is_empty()).then(|| Hold { spans, occupied: Vec::new() }));
        for hold in holds {
            timeline.add_hold(hold);
        }
        timeline
    }
}

/// When something that has been completing since `since` is expected to be done.
fn cleaned_up_by(since: Time, now: Time) -> Time {
    let stuck_for = now - since - Seconds::from(globals::conf().kill_wait());
    now + COMPLETING + STUCK_GROWTH * stuck_for.max(0)
}

/// Whether neither an administrator nor a fault has taken a node out of use.
fn is_in_service(state: u32) -> bool {
    let out_of_use = sys::NODE_STATE_DRAIN | sys::NODE_STATE_FAIL | sys::NODE_STATE_POWERING_DOWN;
    ![sys::NODE_STATE_DOWN, sys::NODE_STATE_FUTURE].contains(&(state & sys::NODE_STATE_BASE))
        && state & out_of_use == 0
}

/// The part of a job's allocation that comes out of an advance reservation.
fn part_within(job: &Allocation, advance: &Allocation) -> Allocation {
    let on = |node| {
        advance.nodes.binary_search_by_key(&node, |&(node, _)| node).ok().map(|index| advance.nodes[index].1)
    };
    let of = |licence| advance.licences.iter().find(|&&(id, _)| id == licence).map(|&(_, count)| count);
    Allocation {
        nodes: job.nodes.iter().filter_map(|&(node, held)| Some((node, held.min(on(node)?)))).collect(),
        licences: job
            .licences
            .iter()
            .filter_map(|&(licence, count)| Some((licence, count.min(of(licence)?))))
            .collect(),
    }
}

fn expected_end(job: Job, now: Time, soft_limits: bool) -> Time {
    let mut end = job.end_time();
    if job.base_state() == sys::JOB_SUSPENDED {
        end += now - job.suspend_time();
    }
    if soft_limits && job.time_min() > 0 {
        let soft = job.start_time() + Seconds::from(job.time_min()) * 60;
        end = if soft > now { soft.min(end) } else { now.midpoint(end) };
    }
    unless_overdue(end, now)
}

fn unless_overdue(end: Time, now: Time) -> Time {
    if end > now { end } else { now + OVERDUE }
}

fn allocation(site: &Site, job: Job, is_parked: bool) -> Allocation {
    let Some(resources) = job.job_resrcs() else { return Allocation::default() };
    let is_whole = !globals::tracks_cores() || resources.whole_node() & sys::WHOLE_NODE_REQUIRED != 0;
    let tracks_memory = (globals::conf().select_type_param()
        | job.part_ptr().map_or(0, |partition| partition.cr_type()))
        & sys::SELECT_MEMORY
        != 0;
    let is_gang = globals::conf().preempt_mode() & sys::PREEMPT_MODE_GANG != 0;
    let may_share = job.details().is_some_and(|details| details.share_res() == 1);
    let share = |(position, node): (usize, usize)| {
        let hardware = site.cluster.nodes.get(node)?.hardware;
        let cpus = resources.cores_at(position).map(|cores| cores * hardware.threads);
        let memory = resources.memory_allocated().get(position).filter(|_| tracks_memory);
        let held =
            site.gres.held(job.gres_allocated(), |_| position).with(MEMORY, amount(memory.unwrap_or(0)));
        let held = match (is_parked, is_whole) {
            (true, _) => held,
            (_, true) if may_share => held.with(CPUS, hardware.capacity[CPUS]),
            // Whoever suspends it may use the memory that it did not ask for.
            (_, true) if is_gang => hardware.capacity.with(MEMORY, held[MEMORY]),
            (_, true) => hardware.capacity,
            _ => held.with(CPUS, cpus.or(resources.cpus().get(position).map(i32::from)).unwrap_or(0)),
        };
        // A job that has shrunk keeps the nodes that it gave up in its resources.
        job.node_bitmap()?.has(node).then_some((NodeId::at(node), held))
    };
    Allocation {
        nodes: resources
            .node_bitmap()
            .into_iter()
            .flat_map(|nodes| nodes.ones())
            .enumerate()
            .filter_map(share)
            .collect(),
        licences: site.licences_of(job.license_list()),
    }
}

//! The ways in which a pending job may run: one for each partition, QOS, reservation and set of features.

use smallvec::SmallVec;

use super::classes::Classes;
use super::eligible::may_run_as_chosen;
use super::request::{Describer, Filters};
use super::site::Site;
use crate::model::{
    NEVER, PartitionId, Precision, Request, Resources, Seconds, ShapeId, Shapes, Tenant, Time,
};
use crate::slurm::ffi::{Choice, Chosen, Held, Job, Reservation, globals, sys};
use crate::slurm::priority::time_limit;

/// Finds a [`Choice`] again under a later hold of the locks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    /// Position in the site.
    partition: u16,
    prefers: bool,
    qos: Option<u32>,
    advance: Option<u32>,
}

impl Route {
    pub fn follow<'l>(&self, held: &'l Held, site: &Site, job: Job<'l>) -> Option<Chosen<'l>> {
        let (name, _) = site.partitions.get_index(self.partition.into())?;
        let reservation = match self.advance {
            Some(id) => Some(held.reservations().iter().find(|advance| advance.resv_id() == id)?),
            None => None,
        };
        let mut partitions = job.partitions().chain(reservation.and_then(Reservation::part_ptr));
        let choice = Choice {
            partition: partitions.find(|partition| *partition.name().0 == **name)?,
            qos: job.qoses().find(|qos| qos.map(|qos| qos.id()) == self.qos)?,
            reservation,
            prefers: self.prefers,
        };
        Chosen::new(held, job, choice)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub route: Route,
    /// Its place among the job's priorities.
    pub rank: u16,
    pub line: PartitionId,
    pub tier: u32,
    pub shape: ShapeId,
    pub limit: Seconds,
    pub min_limit: Seconds,
    pub deadline: Time,
    pub tenant: Tenant,
    /// The least priority at which it reserves, or None if it never does.
    pub reserves_from: Option<u32>,
}

pub type Ways = SmallVec<[Way; 1]>;

/// What describing jobs has gathered. It is good for one [`Site`].
pub struct Catalogue {
    pub shapes: Shapes,
    pub classes: Classes,
    filters: Filters,
    pub soft_time_min: bool,
    pub magnetic_may_reserve: bool,
}

impl Catalogue {
    pub fn new() -> Self {
        let stock = &crate::slurm::books::books().stock;
        let (soft_time_min, magnetic_may_reserve) = (stock.soft_time_min, stock.magnetic_may_reserve);
        Self {
            shapes: Shapes::default(),
            classes: Classes::new(),
            filters: Filters::default(),
            soft_time_min,
            magnetic_may_reserve,
        }
    }

    /// With `distrusted`, the job is one that our model wrongly found no place for, so all but its
    /// node count is left to the select plugin.
    pub fn ways(&mut self, held: &Held, site: &Site, job: Job, distrusted: bool, now: Time) -> Ways {
        let mut reservations: SmallVec<[_; 1]> = job.resv_list().iter().map(Some).collect();
        if reservations.is_empty() {
            if !site.advances.is_empty() && job.resv_name().is_empty() && job.het_job_id() == 0 {
                let is_open = |advance: &Reservation| {
                    advance.start_time() <= now || advance.flags() & sys::RESERVE_FLAG_FLEX != 0
                };
                reservations.extend(job.magnets().into_iter().filter(is_open).map(Some));
            }
            reservations.push(None);
        }
        let feature_choices: &[bool] = if job.details().is_some_and(|details| !details.prefer().is_empty()) {
            &[true, false]
        } else {
            &[false]
        };

        let mut ways = Ways::new();
        let pairs: SmallVec<[_; 1]> =
            job.partitions().flat_map(|partition| job.qoses().map(move |qos| (partition, qos))).collect();
        for (rank, (partition, qos)) in pairs.into_iter().enumerate() {
            for &reservation in &reservations {
                let follows_reservation = job.resv_list().exists() && job.has_flag(sys::JOB_PART_ASSIGNED);
                let partition = reservation
                    .filter(|_| follows_reservation)
                    .and_then(Reservation::part_ptr)
                    .unwrap_or(partition);
                for &prefers in feature_choices {
                    let chosen = Chosen::new(held, job, Choice { partition, qos, reservation, prefers });
                    let usable = chosen.filter(|chosen| job.is_pending() && may_run_as_chosen(held, chosen));
                    let Some(chosen) = usable else { continue };
                    for &reboots in reboot_choices(held, site, &chosen) {
                        ways.extend(self.way(held, site, &chosen, rank as u16, reboots, distrusted));
                    }
                }
            }
        }
        // What stops the job in one partition is no reason while it may run in another.
        if !ways.is_empty()
            && (job.reason_is(sys::JSR_PART)
                || job.state_reason() == sys::WAIT_RESERVATION && job.resv_list().exists())
        {
            job.set_reason(held, sys::WAIT_PRIORITY);
        }
        ways
    }

    fn way(
        &mut self,
        held: &Held,
        site: &Site,
        job: &Chosen,
        rank: u16,
        reboots: bool,
        distrusted: bool,
    ) -> Option<Way> {
        let Choice { partition, qos, reservation, prefers } = job.choice;
        let index = site.partitions.get_index_of(partition.name().0)?;
        let inside = job.resv_ptr().filter(|_| !job.resv_name().is_empty());
        let advance = inside.and_then(|advance| site.advances.get_index_of(&advance.resv_id()));
        let class = self.classes.class_of(held, **job);
        let describer = Describer { held, site, job, partition: index, advance, reboots };
        let mut request = describer.request(job.node_counts()?, class, &mut self.shapes, &mut self.filters);
        if distrusted {
            request = Request {
                nodes: request.nodes,
                required: request.required,
                passes: request.passes,
                class,
                precision: Precision::Opaque(job.job_id().into()),
                ..Request::uniform(
                    self.shapes.intern_nodes(site.partitions[index].clone()),
                    request.nodes.min,
                    Resources::cpus(1),
                )
            };
        }

        let (limit, min_limit) = self.limits(job);
        let own_deadline = job.has_deadline().then(|| job.deadline());
        // A job may start in a reservation up to its last moment.
        let ends = inside
            .filter(|advance| advance.flags() & sys::RESERVE_FLAG_FLEX == 0)
            .map(|advance| advance.end_time() + min_limit);
        let never_reserves = prefers
            || qos.is_some_and(|qos| qos.flags() & sys::QOS_FLAG_NO_RESERVE != 0)
            || (job.has_flag(sys::JOB_MAGNETIC) && !self.magnetic_may_reserve);
        Some(Way {
            route: Route {
                partition: index as u16,
                prefers,
                qos: qos.map(|qos| qos.id()),
                advance: reservation.map(Reservation::resv_id),
            },
            rank,
            line: site.line(index, advance),
            // Slurm's order: expedited requeues, preemptors, jobs in reservations, partition tiers.
            tier: u32::from(job.has_state_flag(sys::JOB_EXPEDITING)) << 31
                | self.classes.precedence(held, **job).min(0x3fff) << 17
                | u32::from(inside.is_some()) << 16
                | partition.priority_tier(),
            shape: self.shapes.intern(request),
            limit,
            min_limit,
            deadline: own_deadline.into_iter().chain(ends).min().unwrap_or(NEVER),
            tenant: self.classes.tenant_of(**job),
            reserves_from: (!never_reserves)
                .then(|| if globals::has_database() { job.priority_needed_to_reserve() } else { 0 }),
        })
    }

    /// The longest and the shortest limit that the job can start with.
    fn limits(&self, job: &Chosen) -> (Seconds, Seconds) {
        let partition = job.choice.partition;
        let mut limit = time_limit(**job, partition);
        let may_exceed = job.time_limit_is_exempt()
            || job.choice.qos.is_some_and(|qos| qos.flags() & sys::QOS_FLAG_PART_TIME_LIMIT != 0);
        if partition.max_time() != sys::INFINITE && !may_exceed {
            limit = limit.min(Seconds::from(partition.max_time().max(1)) * 60);
        }
        let min_limit = match job.time_min() {
            // A job with no limit of its own gets whatever time its deadline leaves.
            0 | sys::NO_VAL if job.has_deadline() && job.time_limit() >= sys::NO_VAL => 60,
            0 | sys::NO_VAL => limit,
            minutes => limit.min(Seconds::from(minutes) * 60),
        };
        (if self.soft_time_min && job.time_min() > 0 { min_limit } else { limit }, min_limit)
    }
}

/// A job takes nodes that have its features already before it has others rebooted.
fn reboot_choices(held: &Held, site: &Site, job: &Chosen) -> &'static [bool] {
    let with_features = |active| {
        let mut nodes = site.cluster.nodes_where(|_| true);
        job.keep_nodes_with_features(held, &mut nodes, active);
        nodes
    };
    let may_gain_nodes =
        || job.details.feature_list_use().exists() && with_features(true) != with_features(false);
    match job.reboot() {
        0 if globals::features_can_change() && may_gain_nodes() => &[false, true],
        0 => &[false],
        _ => &[true],
    }
}

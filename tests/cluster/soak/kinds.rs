//! The kinds of job in the mix, and how each is submitted.

use testbed::{Cluster, Driver, JobId, Random, other_users};

use super::site::{DRAINABLE_NODES, LICENCES, WIDE_NODES};

/// No job's limit is shorter, and all end within seconds, so no reservation is ever nearly due.
pub const SHORTEST_MINUTES: u32 = 10;
pub const LONGEST_MINUTES: u32 = 120;
pub const ARRAY_TASKS: u32 = 5;
pub const ARRAY_THROTTLE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Plain,
    SeveralNodes,
    Exclusive,
    ExclusiveToUser,
    ExclusiveToAccount,
    LargeMemory,
    Gpu,
    Licensed,
    Array,
    Dependent,
    Deferred,
    Deadline,
    Elastic,
    Held,
    Preferring,
    Constrained,
    OneSwitch,
    SeveralPartitions,
    SeveralQoses,
    Interactive,
    Heterogeneous,
    Booked,
    Oversubscribed,
    CappedByAccount,
    CappedByQos,
    Scavenger,
    Urgent,
    /// Outranks all others, and needs whole nodes and every licence.
    Wide,
}

/// With weights. Those that run only a few at a time are rare, so that they do not fill the queue.
pub const MIX: [(Kind, u32); 27] = [
    (Kind::Plain, 40),
    (Kind::SeveralNodes, 4),
    (Kind::Exclusive, 1),
    (Kind::ExclusiveToUser, 1),
    (Kind::ExclusiveToAccount, 1),
    (Kind::LargeMemory, 3),
    (Kind::Gpu, 3),
    (Kind::Licensed, 2),
    (Kind::Array, 2),
    (Kind::Dependent, 4),
    (Kind::Deferred, 2),
    (Kind::Deadline, 2),
    (Kind::Elastic, 4),
    (Kind::Held, 1),
    (Kind::Preferring, 3),
    (Kind::Constrained, 2),
    (Kind::OneSwitch, 1),
    (Kind::SeveralPartitions, 4),
    (Kind::SeveralQoses, 2),
    (Kind::Interactive, 5),
    (Kind::Heterogeneous, 1),
    (Kind::Booked, 3),
    (Kind::Oversubscribed, 3),
    (Kind::CappedByAccount, 2),
    (Kind::CappedByQos, 2),
    (Kind::Scavenger, 3),
    (Kind::Urgent, 1),
];

/// One submission, which is several jobs if it is an array or heterogeneous. They share its name.
#[derive(Debug)]
pub struct Order {
    pub kind: Kind,
    pub id: JobId,
    pub tasks_left: u32,
    pub is_held: bool,
    pub after: Option<JobId>,
    pub begin: i64,
    pub deadline: i64,
}

pub struct Submitter<'a> {
    pub cluster: &'a Cluster,
    pub driver: &'a mut Driver,
    pub random: &'a mut Random,
    pub now: i64,
}

impl Submitter<'_> {
    /// `parent` is a job that a dependent one may wait for.
    pub fn submit(&mut self, kind: Kind, name: &str, parent: Option<JobId>) -> Order {
        let Self { cluster, driver, random, now } = self;
        let mut order =
            Order { kind, id: 0, tasks_left: 1, is_held: false, after: None, begin: 0, deadline: i64::MAX };
        let user =
            if kind == Kind::ExclusiveToUser { other_users()[0].clone() } else { random.pick(other_users()) };
        let (tasks, minutes) = (random.range(1..=4), random.range(SHORTEST_MINUTES..=LONGEST_MINUTES));
        let sbatch =
            |more: &str| cluster.sbatch_as(&user, &format!("-J{name} -N1 -n{tasks} -t{minutes} {more}"));
        let by_driver =
            |more: &str| format!("name={name} uid={} tasks={tasks} minutes={minutes} {more}", user.uid);
        let elastic = format!("minutes={LONGEST_MINUTES} min_minutes={SHORTEST_MINUTES}");
        let more = match kind {
            Kind::ExclusiveToUser => return Order { id: sbatch("--exclusive=user -ptenants -wt1"), ..order },
            Kind::ExclusiveToAccount => {
                return Order { id: sbatch("--exclusive=mcs -ptenants -wt2"), ..order };
            }
            Kind::Heterogeneous => {
                return Order {
                    id: sbatch(&format!("-x{DRAINABLE_NODES} : -J{name} -n2 -t{minutes} -pside")),
                    ..order
                };
            }
            Kind::Interactive => {
                return Order {
                    id: driver.allocate(&by_driver(&format!("exclude={DRAINABLE_NODES}"))),
                    ..order
                };
            }
            Kind::Plain => String::new(),
            Kind::SeveralNodes => format!("nodes={} tasks=12", random.range(2..=4)),
            Kind::Exclusive => "exclusive=1".into(),
            Kind::LargeMemory => format!("nodes=1 mem={}", random.range(4_000..=12_000)),
            Kind::Gpu => format!("nodes=1 tres_per_node=gres/gpu:{}", random.range(1..=3)),
            Kind::Licensed => "licenses=lic:1".into(),
            Kind::Array => {
                order.tasks_left = ARRAY_TASKS;
                format!("array=1-{ARRAY_TASKS}%{ARRAY_THROTTLE}")
            }
            Kind::Dependent => {
                order.after = parent;
                parent.map(|parent| format!("dependency=afterany:{parent}")).unwrap_or_default()
            }
            Kind::Deferred => {
                order.begin = *now + 3;
                format!("begin={}", order.begin)
            }
            Kind::Deadline => {
                order.deadline = *now + i64::from(LONGEST_MINUTES) * 45;
                format!("{elastic} deadline={}", order.deadline)
            }
            Kind::Elastic => elastic,
            Kind::Held => {
                order.is_held = true;
                "priority=0".into()
            }
            Kind::Preferring => "prefer=fast".into(),
            Kind::Constrained => "nodes=2 tasks=2 features=[fast|slow]".into(),
            Kind::OneSwitch => "nodes=2 tasks=8 switches=1".into(),
            Kind::SeveralPartitions => "partition=side,main".into(),
            Kind::SeveralQoses => "qos=few,normal".into(),
            Kind::Booked => random.pick(&["account=booked", "account=booked reservation=booking"]).into(),
            Kind::Oversubscribed => "partition=shared tasks=6".into(),
            Kind::CappedByAccount => "account=capped".into(),
            Kind::CappedByQos => "qos=few".into(),
            Kind::Scavenger => "qos=scavenger partition=side tasks=8 requeue=1".into(),
            Kind::Urgent => "qos=urgent partition=side nodes=2 tasks=24".into(),
            Kind::Wide => {
                // Slurm's main scheduler treats a job that names its nodes differently.
                let nodes = random.pick(&["features=fast".to_owned(), format!("nodelist={WIDE_NODES}")]);
                format!("nodes=4 tasks=4 {nodes} exclusive=1 licenses=lic:{LICENCES} priority=4000000000")
            }
        };
        Order { id: driver.submit(&by_driver(&more)), ..order }
    }
}

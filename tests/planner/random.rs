//! Small random clusters and queues.

use fixedbitset::FixedBitSet;
use slurm_balanced::model::{
    ALWAYS, Allocation, Bounds, CPUS, ClassId, Cluster, FIRST_GRES, Frees, Hardware, HoldId, LicenceId,
    MEMORY, Node, NodeId, NodeSetId, PreemptionClass, Request, Resources, Seconds, Tenant,
};
use slurm_balanced::plan::Span;
use testbed::Random;

use crate::ask::{Ask, MINUTE};
use crate::world::World;

pub struct Maker {
    pub random: Random,
    /// The nodes and the tier of each.
    partitions: Vec<(Vec<usize>, u32)>,
}

impl Maker {
    /// A world with any policy, and nothing in it but holds.
    pub fn world(seed: u64, classes: bool) -> (Self, World) {
        let mut maker = Self { random: Random::new(seed), partitions: Vec::new() };
        let mut cluster = maker.cluster();
        if classes {
            cluster.classes = maker.classes();
        }
        let count = cluster.nodes.len();
        for index in 0..maker.count(1, 3) {
            let nodes = (0..count).filter(|_| index == 0 || maker.random.chance(60)).collect();
            maker.partitions.push((nodes, u32::from(maker.random.chance(25))));
        }
        let params = format!(
            "reservation_depth={},backfill={},reservation_policy={}",
            maker.random.pick(&["0", "1", "1", "2", "3", "all"]),
            maker.random.pick(&["firstfit", "firstfit", "shortest", "bestfit", "none"]),
            maker.random.pick(&["highest", "highest", "sticky"]),
        );
        let mut world = World::new(cluster, &params);
        world.planner.policy.array_depth = maker.random.pick(&[1, 2, u32::MAX]);
        for _ in 0..maker.random.pick(&[0, 0, 1, 2]) {
            let span = maker.hold(&world.host.cluster);
            world.hold(span);
        }
        (maker, world)
    }

    fn count(&mut self, least: i32, most: i32) -> i32 {
        self.random.range(least as u32..=most as u32) as i32
    }

    fn minutes(&mut self, least: i32, most: i32) -> Seconds {
        Seconds::from(self.count(least, most)) * MINUTE
    }

    fn cluster(&mut self) -> Cluster {
        let kinds = [self.hardware(), self.hardware()];
        let node = |maker: &mut Self| Node {
            hardware: maker.random.pick(&kinds),
            weight: maker.random.pick(&[1, 1, 1, 2]),
            up: !maker.random.chance(8),
            doubtful: false,
        };
        Cluster {
            nodes: (0..self.count(1, 6)).map(|_| node(self)).collect(),
            licences: vec![self.count(1, 3), 2],
            tenancy: self.random.chance(25),
            ..Cluster::default()
        }
    }

    fn hardware(&mut self) -> Hardware {
        let (threads, cores) = (self.random.pick(&[1, 1, 2]), self.random.pick(&[2, 4, 4, 6]));
        let capacity = Resources::cpus(threads * cores)
            .with(MEMORY, self.random.pick(&[8, 16, 32]))
            .with(FIRST_GRES, self.random.pick(&[0, 2, 4]));
        Hardware { capacity, threads, granule: threads * self.random.pick(&[1, 1, 1, 2]) }
    }

    /// Three classes, each of which may preempt those before it.
    fn classes(&mut self) -> Vec<PreemptionClass> {
        let class = |index| PreemptionClass {
            beats: FixedBitSet::from_iter(0..index + usize::from(self.random.chance(10))),
            frees: (!self.random.chance(15)).then_some(Frees::NodesAndLicences),
            exempt: self.random.pick(&[0, 0, 3]) * MINUTE,
            grace: self.random.pick(&[0, 0, 1, 2]) * MINUTE,
        };
        (0..3).map(class).collect()
    }

    fn hold(&mut self, cluster: &Cluster) -> Span {
        let mut allocation = Allocation::default();
        for (index, node) in cluster.nodes.iter().enumerate() {
            let amount = self.random.pick(&[node.hardware.capacity, Resources::cpus(node.hardware.granule)]);
            allocation.nodes.extend(self.random.chance(40).then_some((NodeId::at(index), amount)));
        }
        allocation.licences.extend(self.random.chance(30).then_some((LicenceId(0), 1)));
        let start = self.minutes(0, 20);
        Span { allocation, start: if start == 0 { ALWAYS } else { start }, end: start + self.minutes(1, 15) }
    }

    pub fn request(&mut self) -> Request {
        let mut request = Request::tasks(NodeSetId(0), self.count(1, 10));
        let nodes = self.random.pick(&[1, 1, 1, 2, 2, 3]);
        match self.count(0, 5) {
            0..=2 => request = Request::uniform(NodeSetId(0), nodes, Resources::cpus(self.count(1, 4))),
            3 => request.nodes = Bounds { min: nodes, max: nodes + self.count(0, 2) },
            4 => request.units_per_node = Bounds { min: self.count(1, 2), max: self.count(2, 4) },
            _ => request.per_unit[CPUS] = self.count(1, 2),
        }
        if self.random.chance(12) {
            request.nodes.max = request.nodes.min + self.count(0, 2);
            request.wanted_nodes = request.nodes.max;
        }
        match self.count(0, 11) {
            0 | 1 => request.per_node[MEMORY] = self.count(1, 12),
            2 | 3 => request.memory_per_cpu = self.count(1, 4),
            4 => request.all_memory = true,
            5 => request.per_node[CPUS] = self.count(2, 4),
            _ => {}
        }
        match self.count(0, 11) {
            0 => request.per_node[FIRST_GRES] = self.count(1, 3),
            1 => request.per_unit[FIRST_GRES] = 1,
            _ => {}
        }
        if self.random.chance(10) {
            (request.threads_per_core, request.bills_idle_threads) = (1, self.random.chance(50));
        }
        request.exclusive = self.random.chance(15);
        if self.random.chance(15) {
            request.licences = [(LicenceId(self.random.range(0..=1)), self.count(1, 2))].into();
        }
        request
    }

    fn way(&mut self, world: &World, request: Request) -> Ask {
        let cluster = &world.host.cluster;
        let partition = self.random.range(0..=self.partitions.len() as u32 - 1);
        let (nodes, tier) = self.partitions[partition as usize].clone();
        let mut ask = Ask::new(request).on(&nodes).partition(partition).minutes(self.count(1, 12).into());
        ask.job.tier = tier;
        if self.random.chance(8) {
            ask = ask.requiring(self.count(0, cluster.nodes.len() as i32 - 1) as usize);
        }
        if !world.holds.is_empty() && self.random.chance(20) {
            ask = ask.inside(HoldId(0));
        }
        ask.class(ClassId(self.random.range(0..=cluster.classes.len().saturating_sub(1) as u32)))
    }

    /// Submits one job of any kind.
    pub fn submit(&mut self, world: &mut World) {
        // Equal requests are what the planner prunes, so there must be some.
        let earlier = world.host.asks.last().filter(|_| self.random.chance(30));
        let fresh = |ask: &Ask| Request { required: [].into(), passes: [].into(), ..ask.request.clone() };
        let request = earlier.map(fresh).unwrap_or_else(|| self.request());
        let mut ask = self.way(world, request.clone()).priority(self.count(0, 30).into());
        ask.job.submit = world.host.now;
        ask.job.count = self.random.pick(&[1, 1, 1, 1, 1, 1, 2, 5]);
        ask.job.may_reserve = !self.random.chance(6);
        ask.job.may_backfill = !self.random.chance(4);
        ask.job.tenant = Tenant {
            user: self.random.range(0..=2),
            sole_user: self.random.chance(30),
            label: u32::from(self.random.chance(15)),
        };
        if self.random.chance(6) {
            ask.job.deadline = world.host.now + self.minutes(1, 25);
        }
        let mut ways = Vec::new();
        match self.count(0, 13) {
            0 | 1 => ask.job.limit += self.minutes(1, 10),
            2 => {
                let partner = self.request();
                ask = ask.array(1).and(self.way(world, partner));
            }
            3 => {
                let mut other = self.way(world, request);
                let (partition, tier) = (other.job.partition, other.job.tier);
                other.job = slurm_balanced::model::Job { partition, tier, ..ask.job.clone() };
                ways.push(other.priority(self.count(0, 30).into()));
            }
            _ => {}
        }
        ways.push(ask);
        world.submit_any_of(ways);
    }
}

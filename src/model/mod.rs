//! Jobs, nodes, resources, ids and time: plain data that every other module shares.

mod cluster;
mod ids;
mod job;
mod names;
mod request;
mod resources;
mod time;

pub use cluster::{Cluster, Frees, Hardware, Node, NodeSet, PreemptionClass};
pub use ids::{ClassId, HoldId, JobId, LicenceId, NameId, NodeId, NodeSetId, PartitionId, ShapeId};
pub use job::{Allocation, Job, Part, Preemptible, Running, Tenant};
pub use names::{Credentials, Kind, Names};
pub use request::{Bounds, Precision, Request, Shapes};
pub use resources::{CPUS, FIRST_GRES, LANES, MEMORY, Resources};
pub use time::{ALWAYS, NEVER, Seconds, Time, UNLIMITED, format_duration, parse_duration};

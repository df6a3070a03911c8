//! Slurm's pending reasons, in plain words.

/// These say only that there is no room, or nothing at all. By how they begin.
const ABOUT_ROOM: [&str; 7] =
    ["None", "Priority", "Resources", "Licenses", "Reservation", "ReqNodeNotAvail", "Nodes required for job"];

/// By how the reason begins; the first match counts.
const MEANINGS: [(&str, &str); 24] = [
    ("JobHeldUser", "its user holds it; `scontrol release` lets it go"),
    ("JobHeldAdmin", "an administrator holds it"),
    ("JobHoldMaxRequeue", "it was requeued too often, and is held"),
    ("ReservationDeleted", "its advance reservation was deleted, so it is held"),
    ("DependencyNeverSatisfied", "a job that it depends on did not end as required, so it will never start"),
    ("Dependency", "it waits for other jobs"),
    ("BeginTime", "its begin time has not come"),
    ("JobArrayTaskLimit", "as many tasks of its array are running as the array allows"),
    ("PartitionDown", "its partition is down"),
    ("PartitionInactive", "its partition is inactive"),
    ("PartitionTimeLimit", "it asks for more time than its partition allows"),
    ("PartitionNodeLimit", "it asks for more or fewer nodes than its partition allows"),
    ("PartitionConfig", "its partition's nodes or rules cannot satisfy it"),
    ("BadConstraints", "no nodes can satisfy its constraints"),
    ("InvalidAccount", "its account is not valid"),
    ("InvalidQOS", "its QOS is not valid"),
    ("AssocGrp", "its account or user has reached a limit on all their jobs together; see `sshare -l`"),
    ("Assoc", "a limit on its user or account holds it back; see `sacctmgr show assoc`"),
    ("QOSGrp", "all the jobs of its QOS together have reached a limit; see `sacctmgr show qos`"),
    ("QOS", "a limit of its QOS holds it back; see `sacctmgr show qos`"),
    ("Max", "a limit of its QOS or partition holds it back; see `sacctmgr show qos`"),
    ("BurstBuffer", "it waits for its burst buffer"),
    ("Cleaning", "its last run is still being cleaned up"),
    ("Prolog", "its prolog is still running"),
];

/// None if the timeline has the better answer.
pub fn meaning(reason: &str) -> Option<&'static str> {
    let known = MEANINGS.iter().find(|(start, _)| reason.starts_with(start)).map(|&(_, meaning)| meaning);
    let is_about_room = reason.is_empty() || ABOUT_ROOM.iter().any(|start| reason.starts_with(start));
    known.or((!is_about_room).then_some("Slurm holds it back; `man squeue` explains the reason"))
}

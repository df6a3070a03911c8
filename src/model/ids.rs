//! One type for each kind of index, so that they cannot be mixed up.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// The host's number for a job.
    JobId,
    /// Position in [`super::Cluster::nodes`].
    NodeId,
    /// Position in [`super::Cluster::licences`].
    LicenceId,
    /// A partition, numbered from 0 by the host.
    PartitionId,
    /// A request in [`super::Shapes`].
    ShapeId,
    /// A set of nodes in [`super::Shapes`].
    NodeSetId,
    /// A user, group, partition or account in [`super::Names`].
    NameId,
    /// Resources set aside outside our plan, such as an advance reservation.
    HoldId,
    /// Position in [`super::Cluster::classes`].
    ClassId,
}

//! Where each factor shows in `sprio`.

use crate::settings::{Class, Factor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    JobSize,
    Assoc,
    Partition,
    Qos,
    FairShare,
    Age,
    Site,
}

impl Column {
    pub const ALL: [Column; 7] =
        [Self::JobSize, Self::Assoc, Self::Partition, Self::Qos, Self::FairShare, Self::Age, Self::Site];

    /// None is a `tres.NAME` factor.
    pub fn of(factor: Option<Factor>) -> Self {
        match factor.map(|factor| (factor, factor.class())) {
            Some((Factor::Class, _)) => Self::Partition,
            Some((Factor::Qos, _)) => Self::Qos,
            Some((Factor::Bypass, _)) => Self::Site,
            Some((_, Class::Cred)) => Self::Assoc,
            Some((_, Class::Fairshare)) => Self::FairShare,
            Some((_, Class::History)) => Self::Age,
            Some((_, Class::Res)) | None => Self::JobSize,
        }
    }
}

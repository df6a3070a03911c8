//! Who a job belongs to.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::NameId;

/// The four kinds of credential. A partition is a "class".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    User,
    Group,
    Class,
    Account,
}

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::User, Kind::Group, Kind::Class, Kind::Account];

    pub fn name(self) -> &'static str {
        ["user", "group", "class", "account"][self as usize]
    }
}

/// A job's user, group, partition and account, in the order of [`Kind::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Credentials(pub [NameId; 4]);

impl Credentials {
    pub fn of(&self, kind: Kind) -> NameId {
        self.0[kind as usize]
    }
}

/// Numbers the names of each kind from 0, so that tables by credential are plain vectors.
#[derive(Clone, Debug, Default)]
pub struct Names([IndexSet<Box<str>, FxBuildHasher>; 4]);

impl Names {
    pub fn intern(&mut self, kind: Kind, name: &str) -> NameId {
        let names = &mut self.0[kind as usize];
        NameId::at(names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.into()).0))
    }

    pub fn name(&self, kind: Kind, id: NameId) -> &str {
        &self.0[kind as usize][id.index()]
    }

    pub fn all(&self, kind: Kind) -> impl ExactSizeIterator<Item = (NameId, &str)> {
        self.0[kind as usize].iter().enumerate().map(|(index, name)| (NameId::at(index), &**name))
    }
}

//! Remembers where searches for an earliest start ended, so that later ones can begin there.
//!
//! While claims are only added, no request can start before an equal or smaller one could.

use crate::model::{Part, Shapes, Tenant, Time};

/// Beyond this many, the earliest are forgotten.
const MOST: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Need {
    part: Part,
    tenant: Option<Tenant>,
    /// With the limit, this settles most comparisons without a look at the requests.
    nodes: i32,
    units: i32,
}

impl Need {
    pub fn new(shapes: &Shapes, part: Part, tenant: Option<Tenant>) -> Self {
        let request = shapes.request(part.shape);
        Self { part, tenant, nodes: request.nodes.min, units: request.units }
    }

    fn is_at_least(&self, other: &Need, shapes: &Shapes) -> bool {
        let (own, others) = (self.part.shape, other.part.shape);
        (self.part.limit >= other.part.limit) & (self.nodes >= other.nodes) & (self.units >= other.units)
            && self.tenant == other.tenant
            && (own == others || shapes.request(own).is_at_least(shapes.request(others)))
    }
}

/// Latest first. None is implied by another.
#[derive(Debug, Default)]
pub struct Floors(Vec<(Time, Need)>);

impl Floors {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn under(&self, shapes: &Shapes, need: &Need) -> Option<Time> {
        self.0.iter().find(|(_, known)| need.is_at_least(known, shapes)).map(|&(start, _)| start)
    }

    /// `start` must be later than what [`Self::under`] gives.
    pub fn raise(&mut self, shapes: &Shapes, need: Need, start: Time) {
        let place = self.0.partition_point(|&(known, _)| known > start);
        self.0.extract_if(place.., |(_, known)| known.is_at_least(&need, shapes)).for_each(drop);
        self.0.insert(place, (start, need));
        self.0.truncate(MOST);
    }
}

//! Remembers what did not fit, so that the same and larger requests need no test.
//!
//! A cycle only adds claims, so what missed once misses for the rest of it.

use crate::model::{Seconds, ShapeId, Shapes};

/// How many of the smallest misses each new shape is compared with.
const FRONTIER: usize = 96;

#[derive(Debug, Default)]
pub struct Misses {
    /// For each shape: the cycle in which it missed, and its shortest duration that did.
    shortest: Vec<(u32, Seconds)>,
    cycle: u32,
    /// The most useful first.
    frontier: Vec<(ShapeId, Seconds)>,
}

impl Misses {
    pub fn reset(&mut self, shapes: &Shapes) {
        self.cycle = self.cycle.wrapping_add(1).max(1);
        if self.cycle == 1 {
            self.shortest.clear();
        }
        self.shortest.resize(shapes.count(), (0, 0));
        self.frontier.clear();
    }

    pub fn has_shape(&self, shape: ShapeId, duration: Seconds) -> bool {
        let (cycle, shortest) = self.shortest[shape.index()];
        cycle == self.cycle && shortest <= duration
    }

    pub fn rules_out(&mut self, shapes: &Shapes, shape: ShapeId, duration: Seconds) -> bool {
        if self.has_shape(shape, duration) {
            return true;
        }
        let request = shapes.request(shape);
        let smaller = |&(missed, span): &(ShapeId, Seconds)| {
            span <= duration && request.is_at_least(shapes.request(missed))
        };
        let Some(index) = self.frontier.iter().position(smaller) else { return false };
        self.record_shape(shape, self.frontier[index].1);
        self.frontier.swap(index, index / 2);
        true
    }

    /// Records a miss that says nothing of other shapes.
    pub fn record_shape(&mut self, shape: ShapeId, duration: Seconds) {
        if !self.has_shape(shape, duration) {
            self.shortest[shape.index()] = (self.cycle, duration);
        }
    }

    pub fn record(&mut self, shapes: &Shapes, shape: ShapeId, duration: Seconds) {
        self.record_shape(shape, duration);
        let request = shapes.request(shape);
        self.frontier
            .retain(|&(missed, span)| span < duration || !shapes.request(missed).is_at_least(request));
        self.frontier.truncate(FRONTIER - 1);
        self.frontier.push((shape, duration));
    }
}

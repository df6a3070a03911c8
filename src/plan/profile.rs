//! What is free of one node, or one licence, as a step function of time.

use crate::model::{ALWAYS, Resources, Seconds, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    from: Time,
    free: Resources,
}

/// Neighbouring steps always differ, and the first starts at [`ALWAYS`].
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    steps: Vec<Step>,
    /// At how many steps something falls. Past the last of them, a search need not look further.
    drops: usize,
}

impl Profile {
    pub fn new(capacity: Resources) -> Self {
        let mut steps = Vec::with_capacity(4);
        steps.push(Step { from: ALWAYS, free: capacity });
        Self { steps, drops: 0 }
    }

    /// Changes what is free from `start` up to, but not including, `end`.
    pub fn add(&mut self, start: Time, end: Time, change: Resources) {
        if start >= end || change == Resources::NONE {
            return;
        }
        let (first, last) = (self.split(start), self.split(end));
        self.drops -= self.falls_at(first) + self.falls_at(last);
        self.steps[first..last].iter_mut().for_each(|step| step.free += change);
        self.drops += self.falls_at(first) + self.falls_at(last);
        for edge in [last, first] {
            if edge > 0 && self.steps[edge].free == self.steps[edge - 1].free {
                self.steps.remove(edge);
            }
        }
    }

    /// Whether nothing is ever taken.
    pub fn is_flat(&self) -> bool {
        self.steps.len() == 1
    }

    pub fn at(&self, time: Time) -> Resources {
        self.steps[self.index_at(time)].free
    }

    /// What stays free throughout `duration` from `start`.
    pub fn window(&self, start: Time, duration: Seconds) -> Resources {
        let first = self.index_at(start);
        let (mut least, mut drops) = (self.steps[first].free, self.drops);
        for index in first + 1..self.steps.len() {
            if drops == 0 || self.steps[index].from >= start + duration {
                break;
            }
            least = least.min(self.steps[index].free);
            drops -= self.falls_at(index);
        }
        least
    }

    /// The first start from `from` to `latest` at which `need` is free throughout `duration`.
    pub fn earliest(&self, need: &Resources, duration: Seconds, from: Time, latest: Time) -> Option<Time> {
        let mut start = None;
        for step in &self.steps[self.index_at(from)..] {
            match start {
                Some(start) if self.drops == 0 || step.from >= start + duration => break,
                None if step.from > latest => break,
                _ if step.free.covers(need) => start = start.or(Some(step.from.max(from))),
                _ => start = None,
            }
        }
        start.filter(|&start| start <= latest)
    }

    pub fn next_change(&self, after: Time) -> Option<Time> {
        self.steps.get(self.index_at(after) + 1).map(|step| step.from)
    }

    fn index_at(&self, time: Time) -> usize {
        // Most questions are about now, which lies in the first step.
        match self.steps.get(1) {
            Some(second) if second.from <= time => self.steps.partition_point(|step| step.from <= time) - 1,
            _ => 0,
        }
    }

    /// The index of the step that starts at `time`, made if need be.
    fn split(&mut self, time: Time) -> usize {
        let index = self.index_at(time);
        if self.steps[index].from == time {
            return index;
        }
        self.steps.insert(index + 1, Step { from: time, free: self.steps[index].free });
        index + 1
    }

    fn falls_at(&self, index: usize) -> usize {
        usize::from(index > 0 && self.steps[index].free.any_below(&self.steps[index - 1].free))
    }
}

//! Seeded random numbers that are the same on every machine, for workloads.

use std::ops::RangeInclusive;

/// The SplitMix64 generator.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn range(&mut self, range: RangeInclusive<u32>) -> u32 {
        range.start() + (self.next() % (u64::from(range.end() - range.start()) + 1)) as u32
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.range(1..=100) <= percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[(self.next() % choices.len() as u64) as usize].clone()
    }

    /// Picks from pairs of a choice and its weight.
    pub fn weighted<T: Clone>(&mut self, choices: &[(T, u32)]) -> T {
        let mut ticket = self.range(1..=choices.iter().map(|(_, weight)| weight).sum());
        for (choice, weight) in choices {
            if ticket <= *weight {
                return choice.clone();
            }
            ticket -= weight;
        }
        unreachable!("the ticket is at most the sum of the weights")
    }
}

//! Amounts of what one node offers.

use std::ops::{Add, AddAssign, Index, IndexMut, Neg, Sub, SubAssign};

pub const LANES: usize = 8;
pub const CPUS: usize = 0;
/// In MB.
pub const MEMORY: usize = 1;
/// The host decides which generic resource each lane from here on counts.
pub const FIRST_GRES: usize = 2;

/// A fixed row of counters, so that comparing two is a couple of vector instructions.
/// Lanes are signed because oversubscribed and over-reserved nodes have less than nothing free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(pub [i32; LANES]);

impl Resources {
    pub const NONE: Self = Self([0; LANES]);

    pub fn cpus(count: i32) -> Self {
        Self::NONE.with(CPUS, count)
    }

    pub fn with(mut self, lane: usize, amount: i32) -> Self {
        self[lane] = amount;
        self
    }

    /// Whether `need` can be taken from here. A lane that it does not ask for never stands in its way.
    pub fn covers(&self, need: &Self) -> bool {
        (0..LANES).fold(true, |enough, lane| enough & (need[lane] <= self[lane].max(0)))
    }

    pub fn any_below(&self, other: &Self) -> bool {
        (0..LANES).fold(false, |below, lane| below | (self[lane] < other[lane]))
    }

    pub fn min(self, other: Self) -> Self {
        self.zip(other, i32::min)
    }

    pub fn max(self, other: Self) -> Self {
        self.zip(other, i32::max)
    }

    /// `self + each × count`, stopping at the largest amount so that absurd requests fit nowhere.
    pub fn plus_times(self, each: Self, count: i32) -> Self {
        self.zip(each, |base, each| base.saturating_add(each.saturating_mul(count)))
    }

    pub fn gres(&self) -> i64 {
        self.0[FIRST_GRES..].iter().map(|&amount| i64::from(amount.max(0))).sum()
    }

    fn zip(self, other: Self, combine: impl Fn(i32, i32) -> i32) -> Self {
        Self(std::array::from_fn(|lane| combine(self[lane], other[lane])))
    }
}

impl Index<usize> for Resources {
    type Output = i32;
    fn index(&self, lane: usize) -> &i32 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Resources {
    fn index_mut(&mut self, lane: usize) -> &mut i32 {
        &mut self.0[lane]
    }
}

// Wrapping, so that taking an amount away always undoes adding it.
impl Add for Resources {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_add)
    }
}

impl Sub for Resources {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_sub)
    }
}

impl Neg for Resources {
    type Output = Self;
    fn neg(self) -> Self {
        Self::NONE - self
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

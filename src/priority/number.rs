//! Maps a signed sum of any size to Slurm's unsigned number, keeping order.
//!
//! The result stays a real number, which the planner sorts by, until [`rounded`] makes it Slurm's.
//! Everything we compute lies below 2³¹, because `scontrol top` stores differences in a signed
//! nice value, and so that an administrator can always set a higher priority by hand.

use crate::model::Seconds;

/// Added to every sum where the weights can give one below 1.
pub const BASE: f64 = 1e9;
const LOW_KNEE: f64 = 3e8;
const HIGH_KNEE: f64 = 1.5e9;
/// With these, the largest sums that the settings allow stay between 1 and `STARVING`.
const LOW_SOFTNESS: f64 = 4e6;
const HIGH_SOFTNESS: f64 = 7e6;
const STARVING: f64 = 2e9;
const PINNED: f64 = 2.1e9;
const LONGEST_COUNTED_WAIT: Seconds = 45_000_000;
/// One below Slurm's marker for "unset".
const HIGHEST: f64 = 4_294_967_293.0;

/// The identity within the ordinary range, and logarithmic beyond it.
pub fn ordinary(sum: f64, based: bool) -> f64 {
    let value = if based { sum + BASE } else { sum };
    if value > HIGH_KNEE {
        HIGH_KNEE + HIGH_SOFTNESS * ((value - HIGH_KNEE) / HIGH_SOFTNESS).ln_1p()
    } else if based && value < LOW_KNEE {
        LOW_KNEE - LOW_SOFTNESS * ((LOW_KNEE - value) / LOW_SOFTNESS).ln_1p()
    } else {
        value
    }
}

/// Above every ordinary number, oldest first.
pub fn starving(waited: Seconds) -> f64 {
    STARVING + waited.min(LONGEST_COUNTED_WAIT) as f64
}

/// Above the starving too: for a job that holds a sticky reservation.
pub fn pinned(waited: Seconds) -> f64 {
    PINNED + waited.min(LONGEST_COUNTED_WAIT) as f64
}

/// Slurm's number, in which 0 would mean held.
pub fn rounded(exact: f64) -> u32 {
    (exact.clamp(1.0, HIGHEST) + 0.5) as u32
}

//! The usage counters of associations and QOSes.

use std::marker::PhantomData;

use super::values::Wrap;
use super::{Array, Assoc, AssocLock, AssocUsage, Job, Qos, QosUsage, UsedLimits, sys};

/// A `long double` field. bindgen knows only its size.
#[derive(Clone, Copy)]
pub struct LongDouble<'l>(*mut u128, PhantomData<&'l ()>);

impl LongDouble<'_> {
    pub fn get(self) -> f64 {
        // SAFETY: the field is part of a live record.
        unsafe { sys::balanced_long_get(self.0) }
    }

    /// Multiplies by `scale`, then adds.
    pub fn update(self, scale: f64, add: f64) {
        // SAFETY: the field is part of a live record, and the accounting locks are held.
        unsafe { sys::balanced_long_update(self.0, scale, add) }
    }

    pub fn set(self, value: f64) {
        self.update(0.0, value);
    }
}

/// What an association and a QOS both keep.
#[derive(Clone, Copy)]
pub struct Counters<'l> {
    pub raw: LongDouble<'l>,
    wall: *mut f64,
    by_tres: Array<'l, u128>,
    /// TRES-seconds that running jobs may still use.
    pub running: Array<'l, u64>,
}

impl<'l> Counters<'l> {
    pub fn update_wall(self, scale: f64, add: f64) {
        // SAFETY: the field is part of a live record, and the accounting locks are held.
        unsafe { self.wall.write(self.wall.read() * scale + add) }
    }

    pub fn by_tres(self) -> impl Iterator<Item = LongDouble<'l>> {
        (0..).map_while(move |index| self.by_tres.slot(index)).map(|slot| LongDouble(slot, PhantomData))
    }
}

macro_rules! usage_records {
    ($($record:ident { $($field:ident),* })*) => {$(
        impl<'l> $record<'l> {
            pub fn counters(self) -> Counters<'l> {
                let raw = self.raw();
                // SAFETY: fields of a live record, whose arrays come from Slurm's allocator.
                unsafe {
                    Counters {
                        raw: LongDouble(&raw mut (*raw).usage_raw, PhantomData),
                        wall: &raw mut (*raw).grp_used_wall,
                        by_tres: Wrap::wrap((*raw).usage_tres_raw),
                        running: Wrap::wrap((*raw).grp_used_tres_run_secs),
                    }
                }
            }

            $(pub fn $field(self) -> LongDouble<'l> {
                // SAFETY: only computes the address of a field of a live record.
                LongDouble(unsafe { &raw mut (*self.raw()).$field }, PhantomData)
            })*
        }
    )*};
}

usage_records! {
    AssocUsage { usage_norm, usage_efctv, level_fs }
    QosUsage {}
}

impl<'l> Qos<'l> {
    /// The QOS's counters for the job's account and for its user, made if need be.
    pub fn limits_used_by(self, _: &AssocLock, job: Job) -> [Option<UsedLimits<'l>>; 2] {
        let (Some(usage), Some(association)) =
            (self.usage().map(QosUsage::raw), job.assoc_ptr().map(Assoc::raw))
        else {
            return [None; 2];
        };
        // SAFETY: the QOS write lock is held, and the lists own what they return.
        unsafe {
            [
                Wrap::wrap(sys::acct_policy_get_acct_used_limits(
                    &raw mut (*usage).acct_limit_list,
                    (*association).acct,
                )),
                Wrap::wrap(sys::acct_policy_get_user_used_limits(
                    &raw mut (*usage).user_limit_list,
                    job.user_id(),
                )),
            ]
        }
    }
}

//! Slurm's bitmaps, and their conversion to and from node sets.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::values::Wrap;
use super::{Held, sys};
use crate::model::NodeSet;

/// A bitmap is a magic number, its length in bits, and then 64-bit words, lowest bit first.
/// [`super::layout`] checks this against the running slurmctld.
const HEADER_WORDS: usize = 2;
const _: () = assert!(usize::BITS == 64, "Slurm supports only 64-bit machines");

#[derive(Clone, Copy)]
pub struct Bits<'l>(NonNull<sys::bitstr_t>, PhantomData<&'l ()>);

impl Wrap<*mut sys::bitstr_t> for Option<Bits<'_>> {
    unsafe fn wrap(raw: *mut sys::bitstr_t) -> Self {
        NonNull::new(raw).map(|raw| Bits(raw, PhantomData))
    }
}

impl<'l> Bits<'l> {
    pub(super) fn raw(self) -> *mut sys::bitstr_t {
        self.0.as_ptr()
    }

    pub fn len(self) -> usize {
        // SAFETY: the length is the second word of every bitmap.
        unsafe { self.raw().add(1).read() as usize }
    }

    fn word(self, index: usize) -> usize {
        let bits_left = self.len().saturating_sub(index * 64);
        // SAFETY: a word with bits left in it lies within the bitmap.
        let word = if bits_left == 0 { 0 } else { unsafe { self.raw().add(HEADER_WORDS + index).read() } };
        // Slurm leaves rubbish past the last bit.
        word as usize & usize::MAX.checked_shr(64usize.saturating_sub(bits_left) as u32).unwrap_or(0)
    }

    pub fn words(self) -> impl Iterator<Item = usize> {
        (0..self.len().div_ceil(64)).map(move |index| self.word(index))
    }

    pub fn has(self, bit: usize) -> bool {
        self.word(bit / 64) >> (bit % 64) & 1 == 1
    }

    pub fn ones(self) -> impl Iterator<Item = usize> + use<'l> {
        self.words().enumerate().filter(|&(_, word)| word != 0).flat_map(|(index, word)| {
            let without_lowest = |&word: &usize| Some(word & (word - 1)).filter(|&rest| rest != 0);
            std::iter::successors(Some(word), without_lowest)
                .map(move |word| index * 64 + word.trailing_zeros() as usize)
        })
    }

    pub fn to_set(self, nodes: usize) -> NodeSet {
        NodeSet::with_capacity_and_blocks(nodes, self.words())
    }
}

/// The nodes of a bitmap that may be missing.
pub fn set_of(bits: Option<Bits>, nodes: usize) -> NodeSet {
    bits.map_or_else(|| NodeSet::with_capacity(nodes), |bits| bits.to_set(nodes))
}

/// A node bitmap of our own, in Slurm's memory.
pub struct OwnedBits(*mut sys::bitstr_t);

impl OwnedBits {
    /// As long as Slurm's node table is now, whatever the length of `nodes`.
    pub fn new(held: &Held, nodes: &NodeSet) -> Self {
        Self::sized(held.node_count().max(1), nodes)
    }

    pub(super) fn sized(len: usize, nodes: &NodeSet) -> Self {
        // SAFETY: the new bitmap has a word for each 64 bits, and we write no more than that.
        unsafe {
            let raw = sys::bit_alloc(len as sys::bitoff_t);
            for (index, &word) in nodes.as_slice().iter().take(len.div_ceil(64)).enumerate() {
                raw.add(HEADER_WORDS + index).write(word as sys::bitstr_t);
            }
            Self(raw)
        }
    }

    pub(super) fn raw(&self) -> *mut sys::bitstr_t {
        self.0
    }

    pub(super) fn into_raw(self) -> *mut sys::bitstr_t {
        std::mem::ManuallyDrop::new(self).0
    }

    pub fn to_set(&self, nodes: usize) -> NodeSet {
        // SAFETY: we own the bitmap.
        set_of(unsafe { Wrap::wrap(self.0) }, nodes)
    }
}

impl Drop for OwnedBits {
    fn drop(&mut self) {
        // SAFETY: we own the bitmap.
        unsafe { sys::slurm_bit_free(&raw mut self.0) }
    }
}

/// Frees the bitmap in a field and stores `new` there.
///
/// # Safety
/// The field must be writable and own its bitmap, if it has one.
pub(super) unsafe fn replace_bits(field: *mut *mut sys::bitstr_t, new: *mut sys::bitstr_t) {
    // SAFETY: as the caller vouches.
    unsafe {
        if !field.read().is_null() {
            sys::slurm_bit_free(field);
        }
        field.write(new);
    }
}

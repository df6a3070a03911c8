//! Turns raw fields into safe values: numbers, text, arrays and lists.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;

use super::sys;

pub trait Wrap<Raw> {
    /// # Safety
    /// A pointer must be null or point to what its type says, for the lifetime of the result.
    unsafe fn wrap(raw: Raw) -> Self;
}

// Going through `Into` lets a field grow between Slurm releases without a change here.
macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<Raw: Into<$number>> Wrap<Raw> for $number {
            unsafe fn wrap(raw: Raw) -> Self {
                raw.into()
            }
        }
    )*};
}
numbers!(bool, u16, u32, u64, i32, i64, f64);

/// A C string, which is empty if null. Read it before the next call that might replace it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Text<'l>(pub &'l [u8]);

impl<'l> Text<'l> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn to_str(self) -> Cow<'l, str> {
        String::from_utf8_lossy(self.0)
    }
}

impl Wrap<*mut c_char> for Text<'_> {
    unsafe fn wrap(raw: *mut c_char) -> Self {
        // SAFETY: the caller vouches for the pointer, and Slurm's strings end in NUL.
        Self(if raw.is_null() { &[] } else { unsafe { CStr::from_ptr(raw) }.to_bytes() })
    }
}

/// An array from Slurm's allocator, which records its size. Null is empty.
#[derive(Clone, Copy)]
pub struct Array<'l, T> {
    first: *mut T,
    len: usize,
    held: PhantomData<&'l ()>,
}

impl<T> Wrap<*mut T> for Array<'_, T> {
    unsafe fn wrap(first: *mut T) -> Self {
        // SAFETY: every array that we wrap comes from xmalloc, which keeps the size in front of it.
        let bytes = if first.is_null() { 0 } else { unsafe { sys::xsize(first.cast()) } };
        Self { first, len: bytes / size_of::<T>(), held: PhantomData }
    }
}

impl<T: Copy> Array<'_, T> {
    pub fn len(self) -> usize {
        self.len
    }

    pub(super) fn slot(self, index: usize) -> Option<*mut T> {
        (index < self.len).then(|| self.first.wrapping_add(index))
    }

    pub fn get(self, index: usize) -> Option<T> {
        // SAFETY: the slot is within the array.
        self.slot(index).map(|slot| unsafe { slot.read() })
    }

    pub fn iter(self) -> impl Iterator<Item = T> {
        (0..self.len).map_while(move |index| self.get(index))
    }
}

impl<T: Copy + Into<u64>> Array<'_, T> {
    pub fn set(self, index: usize, value: T) {
        if let Some(slot) = self.slot(index) {
            // SAFETY: the slot is within the array, and any number is a valid element.
            unsafe { slot.write(value) }
        }
    }
}

/// A handle that a list's untyped item can become.
pub trait Record: Copy {
    /// # Safety
    /// The pointer must be null or point to such a record, for the lifetime of the result.
    unsafe fn from_item(item: *mut c_void) -> Option<Self>;
}

/// One of Slurm's lists. Null is empty.
#[derive(Clone, Copy)]
pub struct List<'l, T> {
    pub(super) raw: *mut sys::list_t,
    held: PhantomData<&'l T>,
}

impl<T> Wrap<*mut sys::list_t> for List<'_, T> {
    unsafe fn wrap(raw: *mut sys::list_t) -> Self {
        Self { raw, held: PhantomData }
    }
}

impl<T: Copy> List<'_, T> {
    /// Whether there is a list at all, which for some fields means more than what it holds.
    pub fn exists(self) -> bool {
        !self.raw.is_null()
    }

    pub fn len(self) -> usize {
        // SAFETY: the list lives as long as this handle.
        if self.exists() { unsafe { sys::list_count(self.raw) as usize } } else { 0 }
    }
}

impl<'l, T: Record> List<'l, T> {
    pub fn iter(self) -> impl Iterator<Item = T> + use<'l, T> {
        // SAFETY: the list lives as long as this handle, and so as long as the iterator.
        let mut cursor = unsafe { Cursor::new(self.raw) };
        // SAFETY: the field's declaration says what the list holds.
        std::iter::from_fn(move || unsafe { T::from_item(cursor.next()) })
    }
}

/// Slurm's list iterator. The list moves it along when its item is removed.
pub(super) struct Cursor(*mut sys::list_itr_t);

impl Cursor {
    /// # Safety
    /// The list must be null or outlive the cursor.
    pub unsafe fn new(list: *mut sys::list_t) -> Self {
        // SAFETY: the caller vouches for the list.
        Self(if list.is_null() { std::ptr::null_mut() } else { unsafe { sys::list_iterator_create(list) } })
    }

    pub fn next(&mut self) -> *mut c_void {
        // SAFETY: the iterator and its list are alive.
        if self.0.is_null() { std::ptr::null_mut() } else { unsafe { sys::list_next(self.0) } }
    }

    /// The next items, at most `most`. This takes the list's lock once, not for each.
    pub fn next_few(&mut self, most: usize) -> Vec<*mut c_void> {
        unsafe extern "C" fn gather(item: *mut c_void, items: *mut c_void) -> c_int {
            // SAFETY: the vector below, which nothing else uses meanwhile.
            let items = unsafe { &mut *items.cast::<Vec<*mut c_void>>() };
            // It has room, so this cannot panic.
            items.push(item);
            (items.len() == items.capacity()).into()
        }
        let mut items = Vec::with_capacity(most.max(1));
        if !self.0.is_null() {
            // SAFETY: the iterator and its list are alive, and the search ends when the vector is full.
            unsafe { sys::list_find(self.0, Some(gather), (&raw mut items).cast()) };
        }
        items
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the iterator is ours, and the list guards itself with its own lock.
            unsafe { sys::list_iterator_destroy(self.0) }
        }
    }
}

/// Zeroed memory that Slurm may free.
pub(super) fn allocate<T>(count: usize) -> *mut T {
    let name = c"balanced".as_ptr();
    // SAFETY: any size may be asked for; Slurm aborts if it cannot be had.
    unsafe {
        sys::slurm_xcalloc(count.max(1), size_of::<T>(), true, false, name, line!() as c_int, name).cast()
    }
}

/// Frees what a field points to and stores `new` there.
///
/// # Safety
/// The field must be writable, and hold null or memory from Slurm's allocator that it owns.
pub(super) unsafe fn replace<T>(field: *mut *mut T, new: *mut T) {
    // SAFETY: as the caller vouches.
    unsafe {
        sys::slurm_xfree(field.cast());
        field.write(new);
    }
}

//! Reads weights for a product. A panel has a whole row of them for each lane of a vector.
//!
//! So many short streams defeat the hardware's prefetcher. But the next panel is one run of bytes,
//! so it is fetched at the pace at which this one is used.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use super::{
    formats::{Format, Group, Rows},
    vector::{LANES, STRIP},
};

/// `PANELS` neighbouring panels, which are read side by side.
pub trait Panels<F, const PANELS: usize> {
    /// # Safety
    /// The rows are live and hold format `F`.
    unsafe fn for_each(&self, each: impl FnMut(&[Group; PANELS]));
}

/// One panel as it lies in the file.
pub struct Packed {
    pub rows: Rows,
    pub next: *const u8,
}

impl<F: Format> Panels<F, 1> for Packed {
    #[inline(always)]
    unsafe fn for_each(&self, mut each: impl FnMut(&[Group; 1])) {
        let Self { rows: Rows { first, stride }, mut next } = *self;
        for block in 0..stride / F::BLOCK_BYTES {
            // SAFETY: the block is within the rows.
            unsafe {
                F::unpack(
                    Rows { first: first.add(block * F::BLOCK_BYTES), stride },
                    #[inline(always)]
                    |group| {
                        prefetch(next, group_bytes::<F>());
                        next = next.wrapping_add(group_bytes::<F>());
                        each(std::array::from_ref(group));
                    },
                );
            }
        }
    }
}

/// A strip that was unpacked once for many tiles, each of which fetches a share of the next strip.
pub struct Unpacked<'a> {
    pub groups: &'a [[Group; STRIP]],
    pub next: *const u8,
    pub bytes_per_group: usize,
}

impl<F: Format> Panels<F, STRIP> for Unpacked<'_> {
    #[inline(always)]
    unsafe fn for_each(&self, mut each: impl FnMut(&[Group; STRIP])) {
        let mut next = self.next;
        for groups in self.groups {
            // There are two tiles at least. A constant count keeps branches out of the loop.
            prefetch(next, STRIP * group_bytes::<F>() / 2);
            next = next.wrapping_add(self.bytes_per_group);
            each(groups);
        }
    }
}

/// Unpacks the strip that starts at `rows`.
///
/// # Safety
/// Its rows are live and hold format `F`.
pub unsafe fn unpack<F: Format>(rows: Rows, strip: &mut Vec<[Group; STRIP]>) {
    let groups = rows.stride / F::BLOCK_BYTES * F::GROUPS_PER_BLOCK;
    strip.clear();
    strip.reserve(groups);
    // SAFETY: the caller's promise, and each panel writes its part of all that was reserved.
    unsafe {
        for panel in 0..STRIP {
            let first = rows.first.add(panel * LANES * rows.stride);
            let mut slot = strip.as_mut_ptr().cast::<Group>().add(panel);
            // The next strip is fetched during the tiles, when memory has nothing else to do.
            Panels::<F, 1>::for_each(
                &Packed { rows: Rows { first, ..rows }, next: first },
                #[inline(always)]
                |[group]| {
                    slot.write(*group);
                    slot = slot.wrapping_add(STRIP);
                },
            );
        }
        strip.set_len(groups);
    }
}

/// What one group of a panel takes in the file.
const fn group_bytes<F: Format>() -> usize {
    LANES * F::BLOCK_BYTES / F::GROUPS_PER_BLOCK
}

#[inline(always)]
fn prefetch(next: *const u8, bytes: usize) {
    for line in 0..bytes.div_ceil(64) {
        // SAFETY: a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(next.wrapping_add(64 * line).cast()) };
    }
}

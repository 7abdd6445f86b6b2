//! Copies of a block of each factor, in the order in which tiles read them.

use std::ops::Range;

use super::tile::{ROWS, max_vectors};
use crate::cpu::buffer::LINE;
use crate::cpu::simd::{Level, Vector, prefetch, with_vector};
use crate::cpu::threads::Shared;
use crate::cpu::transpose::transpose;

/// How many terms ahead a copy fetches. The processor does not predict reads that are far apart.
const AHEAD: usize = 8;

/// A matrix whose *lines* are the rows of a left factor, or the columns of a right one. Either its
/// lines or its terms are neighbours in memory.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub values: &'a [f32],
    /// The distances between its lines and between its terms.
    pub strides: [usize; 2],
}

impl<'a> Factor<'a> {
    /// From a row-major matrix with a row for each line.
    pub fn by_line(values: &'a [f32], pitch: usize) -> Self {
        Self { values, strides: [pitch, 1] }
    }

    /// From a row-major matrix with a row for each term.
    pub fn by_term(values: &'a [f32], pitch: usize) -> Self {
        Self { values, strides: [1, pitch] }
    }

    /// What is left from this line and term on.
    pub fn from(self, line: usize, term: usize) -> Self {
        Self { values: &self.values[line * self.strides[0] + term * self.strides[1]..], ..self }
    }

    /// Where it begins. Panics unless it has this shape.
    #[inline(always)]
    pub(super) fn pointer(self, lines: usize, terms: usize) -> *const f32 {
        self.values[..=(lines - 1) * self.strides[0] + (terms - 1) * self.strides[1]].as_ptr()
    }
}

/// Columns, cut evenly into *panels* that are each as wide as a tile.
pub struct Panels {
    level: Level,
    pub lanes: usize,
    pub columns: Vec<Range<usize>>,
}

impl Panels {
    pub fn new(level: Level, columns: usize) -> Self {
        let (lanes, limit) = with_vector!(level, V => (V::LANES, max_vectors::<V>()));
        let vectors = columns.div_ceil(lanes);
        let count = vectors.div_ceil(limit);
        let bound = |panel: usize| columns.min(panel * vectors / count * lanes);
        let columns = (0..count).map(|panel| bound(panel)..bound(panel + 1)).collect();
        Self { level, lanes, columns }
    }

    /// Writes each panel at its first column times `terms`, with whole vectors for each term.
    pub fn pack(&self, right: Factor, terms: usize, packed: &mut [f32]) {
        let columns = self.columns[self.columns.len() - 1].end;
        let packed = &mut packed[..columns.next_multiple_of(self.lanes) * terms];
        if right.strides[0] == 1 {
            let (from, to) = (right.pointer(columns, terms), packed.as_mut_ptr());
            // SAFETY: both sides were just checked to hold the block.
            return with_vector!(self.level, V => unsafe {
                self.copy::<V>((from, right.strides[1]), terms, to);
            });
        }
        for columns in &self.columns {
            let pitch = columns.len().next_multiple_of(self.lanes);
            let panel = &mut packed[columns.start * terms..][..pitch * terms];
            if columns.len() < pitch {
                // Old values could be subnormal, which is slow.
                panel.fill(0.0);
            }
            let from = (right.from(columns.start, 0).values, right.strides[0]);
            // SAFETY: the panel is borrowed here alone.
            unsafe {
                transpose(
                    self.level,
                    [columns.len(), terms],
                    from,
                    (&Shared::new(panel), 0, pitch),
                );
            }
        }
    }

    /// # Safety
    /// As [`Vector`], with both sides valid for all columns of these terms.
    #[inline(always)]
    unsafe fn copy<V: Vector>(
        &self,
        (from, pitch): (*const f32, usize),
        terms: usize,
        to: *mut f32,
    ) {
        for term in 0..terms {
            for columns in &self.columns {
                let vectors = columns.len().div_ceil(V::LANES);
                // SAFETY: only the panel's own columns are read, and only its vectors written.
                unsafe {
                    let from = from.add(term * pitch + columns.start);
                    let to = to.add(columns.start * terms + term * vectors * V::LANES);
                    for at in (0..max_vectors::<V>()).map(|vector| vector * V::LANES) {
                        if at + V::LANES <= columns.len() {
                            prefetch(from.wrapping_add(AHEAD * pitch + at));
                            V::load(from.add(at)).store(to.add(at));
                        } else if at < columns.len() {
                            V::load_first(from.add(at), columns.len() - at).store(to.add(at));
                        }
                    }
                }
            }
        }
    }
}

/// The distance between two tiles of packed rows. The extra line keeps them in different sets of
/// the cache.
pub fn tile_pitch(terms: usize) -> usize {
    terms * ROWS + LINE
}

/// Writes a factor whose rows are neighbours as `[tile][term][ROWS]`.
pub fn pack_rows(left: Factor, rows: usize, terms: usize, packed: &mut [f32]) {
    let (from, stride, pitch) = (left.pointer(rows, terms), left.strides[1], tile_pitch(terms));
    let (to, whole) = (packed[..rows.div_ceil(ROWS) * pitch].as_mut_ptr(), rows / ROWS);
    assert_eq!(left.strides[0], 1);
    for term in 0..terms {
        // SAFETY: both sides were checked to hold these rows and terms.
        unsafe {
            let (from, to) = (from.add(term * stride), to.add(term * ROWS));
            for row in (0..rows + LINE - 1).step_by(LINE) {
                prefetch(from.wrapping_add(AHEAD * stride + row));
            }
            for tile in 0..whole {
                to.add(tile * pitch).copy_from_nonoverlapping(from.add(tile * ROWS), ROWS);
            }
            for row in 0..ROWS - 1 {
                if row < rows % ROWS {
                    *to.add(whole * pitch + row) = *from.add(whole * ROWS + row);
                }
            }
        }
    }
}

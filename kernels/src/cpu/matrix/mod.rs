//! The product of two matrices, with one chain for each result.
//!
//! Vectors run along the rows of the result, which is written in place.

mod blocks;
mod pack;
mod tile;

pub use blocks::Blocks;
pub use pack::Factor;

use super::Cpu;
use super::buffer::Scratch;
use super::simd::with_vector;
use super::threads::Shared;
use crate::Result;
use blocks::TERMS;
use pack::{Panels, pack_rows, tile_pitch};
use tile::{End, ROWS, Tile};

/// Rows of the left factor that are packed at a time.
const PACKED_ROWS: usize = 16 * ROWS;
/// The minimum number of panels for which packing the left factor saves time.
const MIN_PANELS_TO_PACK: usize = 3;

/// What is added to each result.
#[derive(Clone, Copy)]
pub enum Bias<'a> {
    None,
    OfRows(&'a [f32]),
    OfColumns(&'a [f32]),
}

/// Some terms of the chains of a block of results.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub shape: [usize; 2],
    pub terms: usize,
    pub left: Factor<'a>,
    pub right: Factor<'a>,
    /// Whether these are the first terms.
    pub begins: bool,
    /// There is one if these are the last terms.
    pub end: Option<Bias<'a>>,
}

/// Where a block of results begins in an output, and the distance between its rows.
pub type Target<'a> = (&'a Shared<'a>, usize, usize);

impl Product<'_> {
    /// # Safety
    /// Nothing else may use the target's block meanwhile.
    pub unsafe fn multiply(self, cpu: &Cpu, scratch: &mut Scratch, target: Target) -> Result<()> {
        let ([rows, columns], (output, start, pitch)) = (self.shape, target);
        let target = output.pointer(start..start + (rows - 1) * pitch + columns);
        let panels = Panels::new(cpu.level, columns);
        let at_once = self.terms.div_ceil(self.terms.div_ceil(TERMS));
        let packs_left = self.left.strides[1] > 1 && panels.columns.len() >= MIN_PANELS_TO_PACK;
        let of_right = columns.next_multiple_of(panels.lanes) * at_once;
        let of_left = rows.min(PACKED_ROWS).div_ceil(ROWS) * tile_pitch(at_once);
        let scratch = scratch.get(&cpu.store, of_right + if packs_left { of_left } else { 0 })?;
        let (right, packed_left) = scratch.split_at_mut(of_right);
        for first in (0..self.terms).step_by(at_once) {
            let terms = at_once.min(self.terms - first);
            let (fresh, is_last) = (self.begins && first == 0, first + terms == self.terms);
            panels.pack(self.right.from(0, first), terms, right);
            with_vector!(cpu.level, V => for row in (0..rows).step_by(ROWS) {
                let (mut left, own) = (self.left.from(row, first), ROWS.min(rows - row));
                if packs_left {
                    if row % PACKED_ROWS == 0 {
                        pack_rows(left, PACKED_ROWS.min(rows - row), terms, packed_left);
                    }
                    let tile = row % PACKED_ROWS / ROWS;
                    left = Factor::by_term(&packed_left[tile * tile_pitch(terms)..], ROWS);
                }
                let left = (left.pointer(own, terms), left.strides);
                for columns in &panels.columns {
                    let end = match self.end.filter(|_| is_last) {
                        None => End::NotYet,
                        Some(Bias::None) => End::Zero,
                        Some(Bias::OfRows(bias)) => End::OfRow(bias[row..row + own].as_ptr()),
                        Some(Bias::OfColumns(bias)) => End::OfColumn(bias[columns.clone()].as_ptr()),
                    };
                    let panel = right[columns.start * terms..].as_ptr();
                    let target = (target.wrapping_add(row * pitch + columns.start), pitch);
                    let columns = columns.len();
                    let tile = Tile { rows: own, columns, terms, left, panel, target, fresh, end };
                    // SAFETY: each pointer was checked for the tile's shape, and the caller has the
                    // target to itself.
                    unsafe { tile.multiply::<V>() };
                }
            });
        }
        Ok(())
    }
}

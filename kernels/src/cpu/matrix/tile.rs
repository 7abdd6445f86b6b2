//! The innermost loop of a matrix product: a tile of chains, held in registers.

use crate::cpu::simd::{Vector, prefetch};

/// Rows in a tile. With four vectors each they fill 32 registers, and with two, 16.
pub const ROWS: usize = 6;

/// The maximum number of vectors in a tile's row.
#[inline(always)]
pub fn max_vectors<V: Vector>() -> usize {
    V::REGISTERS / 8
}

/// What is added to a chain that has had its last term.
#[derive(Clone, Copy)]
pub enum End {
    /// It has more terms.
    NotYet,
    Zero,
    OfRow(*const f32),
    OfColumn(*const f32),
}

#[derive(Clone, Copy)]
pub struct Tile {
    /// Those in use.
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    /// The left factor, and the distances between its rows and between its terms.
    pub left: (*const f32, [usize; 2]),
    /// The right factor, with whole vectors for each term.
    pub panel: *const f32,
    /// The chains, and the distance between their rows.
    pub target: (*mut f32, usize),
    /// Whether the chains begin here, at +0.
    pub fresh: bool,
    pub end: End,
}

impl Tile {
    /// Deterministic because a lane holds one whole chain, and takes its terms in order.
    ///
    /// # Safety
    /// As [`Vector`], with every pointer valid for the tile's shape.
    #[inline(always)]
    pub unsafe fn multiply<V: Vector>(self) {
        // SAFETY: the caller's promise is the one that `in_vectors` needs.
        unsafe {
            match self.columns.div_ceil(V::LANES) {
                1 => self.in_vectors::<V, 1>(),
                2 => self.in_vectors::<V, 2>(),
                3 if V::REGISTERS >= 32 => self.in_vectors::<V, 3>(),
                4 if V::REGISTERS >= 32 => self.in_vectors::<V, 4>(),
                _ => unreachable!("a panel fits the registers"),
            }
        }
    }

    /// Where there are too few rows, the last is repeated, and is written again with the same bits.
    ///
    /// # Safety
    /// As [`multiply`](Self::multiply), for columns that end in the last of `WIDE` vectors.
    #[inline(always)]
    unsafe fn in_vectors<V: Vector, const WIDE: usize>(self) {
        let Self { left: (left, [row_stride, term_stride]), target: (target, pitch), .. } = self;
        let own = |row: usize| row.min(self.rows - 1);
        let in_last = self.columns - (WIDE - 1) * V::LANES;
        // SAFETY: every address lies within the tile's shape.
        unsafe {
            let mut chains = [[V::splat(0.0); WIDE]; ROWS];
            let mut lefts = [left; ROWS];
            for row in 0..ROWS {
                lefts[row] = left.add(own(row) * row_stride);
                let from = target.add(own(row) * pitch);
                if self.fresh {
                    (0..WIDE).for_each(|vector| prefetch(from.wrapping_add(vector * V::LANES)));
                } else {
                    chains[row] = load(from, in_last);
                }
            }
            for term in 0..self.terms {
                let factors: [V; WIDE] = load(self.panel.add(term * WIDE * V::LANES), V::LANES);
                for row in 0..ROWS {
                    let element = V::splat(*lefts[row].add(term * term_stride));
                    for vector in 0..WIDE {
                        chains[row][vector] = element.mul_add(factors[vector], chains[row][vector]);
                    }
                }
            }
            for (row, chains) in chains.iter_mut().enumerate() {
                let addends: [V; WIDE] = match self.end {
                    End::NotYet => break,
                    End::Zero => [V::splat(0.0); WIDE],
                    End::OfRow(bias) => [V::splat(*bias.add(own(row))); WIDE],
                    End::OfColumn(bias) => load(bias, in_last),
                };
                // (sum + 0) + bias is sum + (bias + 0), the sign of a zero included.
                for (chain, addend) in chains.iter_mut().zip(addends) {
                    *chain = *chain + (addend + V::splat(0.0));
                }
            }
            for (row, chains) in chains.iter().enumerate() {
                for (vector, chain) in chains.iter().enumerate() {
                    let to = target.add(own(row) * pitch + vector * V::LANES);
                    match vector + 1 < WIDE || in_last == V::LANES {
                        true => chain.store(to),
                        false => chain.store_first(to, in_last),
                    }
                }
            }
        }
    }
}

/// # Safety
/// As [`Vector`], with `in_last` valid lanes in the last vector.
#[inline(always)]
unsafe fn load<V: Vector, const WIDE: usize>(from: *const f32, in_last: usize) -> [V; WIDE] {
    // SAFETY: the caller guarantees that these lanes are valid.
    unsafe {
        let mut vectors = [V::splat(0.0); WIDE];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = match index + 1 < WIDE || in_last == V::LANES {
                true => V::load(from.add(index * V::LANES)),
                false => V::load_first(from.add(index * V::LANES), in_last),
            };
        }
        vectors
    }
}

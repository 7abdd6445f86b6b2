//! One row of the order's lanes, held in as many registers as that takes.

use super::formula::Terms;
use crate::cpu::simd::{Lanes, Level, Vector};
use crate::order::{LANES, LEAF, tree};

/// The maximum number of registers in a row.
const MAX_REGISTERS: usize = LANES / 4;

/// Each of a formula's `K` constants in every lane of a row.
pub struct Constants<V, const K: usize>([[V; K]; MAX_REGISTERS]);

impl<V: Vector, const K: usize> Constants<V, K> {
    /// The same constants in every lane.
    ///
    /// # Safety
    /// As [`Vector`].
    #[inline(always)]
    pub unsafe fn splat(constants: [f32; K]) -> Self {
        // SAFETY: the caller guarantees that the processor has the instructions.
        Self([unsafe { splat(constants) }; MAX_REGISTERS])
    }

    /// `count` lanes from each table, and zeros in the others.
    ///
    /// # Safety
    /// As [`Vector`].
    #[inline(always)]
    pub unsafe fn load(tables: [*const f32; K], count: usize) -> Self {
        // SAFETY: only the first `count` elements are read.
        unsafe {
            let mut row = Self::splat([0.0; K]);
            for (index, vectors) in row.0[..LANES / V::LANES].iter_mut().enumerate() {
                let first = index * V::LANES;
                for (vector, table) in vectors.iter_mut().zip(tables) {
                    let own = count.saturating_sub(first).min(V::LANES);
                    *vector = V::load_first(table.wrapping_add(first), own);
                }
            }
            row
        }
    }
}

/// # Safety
/// As [`Vector`].
#[inline(always)]
pub unsafe fn splat<V: Vector, const K: usize>(constants: [f32; K]) -> [V; K] {
    // SAFETY: the caller guarantees that the processor has the instructions.
    unsafe {
        let mut vectors = [V::splat(0.0); K];
        for (vector, constant) in vectors.iter_mut().zip(constants) {
            *vector = V::splat(constant);
        }
        vectors
    }
}

/// `N` sums in each lane. Deterministic because the lanes are the order's own.
pub struct Row<S, const N: usize>([[S; N]; MAX_REGISTERS]);

impl<S: Lanes, const N: usize> Row<S, N> {
    const WIDTH: usize = size_of::<S>() / size_of::<S::Element>();

    /// # Safety
    /// The processor has the instructions of `S`.
    #[inline(always)]
    pub unsafe fn zero() -> Self {
        // SAFETY: lanes are numbers, whose +0 has no bit set.
        Self(unsafe { std::mem::zeroed() })
    }

    /// Adds the terms of `count` elements of each input. Past those, `constants` must be zero.
    ///
    /// # Safety
    /// Both pointers are valid for `count` elements.
    #[inline(always)]
    pub unsafe fn add<V: Vector, const K: usize>(
        &mut self,
        [a, b]: [*const f32; 2],
        count: usize,
        constants: &Constants<V, K>,
        terms: impl Terms<V, K, [S; N]>,
    ) {
        for index in 0..LANES / V::LANES {
            let first = index * V::LANES;
            if first < count {
                let own = V::LANES.min(count - first);
                // SAFETY: these are among the `count` elements.
                let (a, b) = unsafe {
                    match own == V::LANES {
                        true => (V::load(a.add(first)), V::load(b.add(first))),
                        false => {
                            (V::load_first(a.add(first), own), V::load_first(b.add(first), own))
                        }
                    }
                };
                self.0[index] = terms(self.0[index], constants.0[index], a, b);
            }
        }
    }

    /// One sum's lanes, joined as [`fold`](crate::order::fold) joins them.
    #[inline(always)]
    pub fn fold(&self, sum: usize) -> S::Element {
        let (mut registers, mut count) = (self.0, LANES / Self::WIDTH);
        while count > 1 {
            count /= 2;
            for index in 0..count {
                registers[index][sum] = registers[index][sum] + registers[index + count][sum];
            }
        }
        let (mut lanes, mut count) = (Self(registers).lanes(sum), Self::WIDTH);
        while count > 1 {
            count /= 2;
            for lane in 0..count {
                lanes[lane] = lanes[lane] + lanes[lane + count];
            }
        }
        lanes[0]
    }

    /// The lanes of one sum.
    #[inline(always)]
    pub fn lanes(&self, sum: usize) -> [S::Element; LANES] {
        let mut lanes = [S::Element::default(); LANES];
        for (index, lanes) in lanes.chunks_exact_mut(Self::WIDTH).enumerate() {
            // SAFETY: `S` is laid out as this many elements.
            unsafe { lanes.as_mut_ptr().cast::<S>().write_unaligned(self.0[index][sum]) };
        }
        lanes
    }
}

/// The sum of `terms` over one plane of each input, on this thread.
#[inline(always)]
pub fn row_sum<V: Vector>(
    level: Level,
    [a, b]: [&[f32]; 2],
    terms: impl Terms<V, 0, [V; 1]>,
) -> f32 {
    assert!(level.name() == V::NAME && a.len() == b.len());
    // SAFETY: the level has the instructions, and each step reads only what is left of the inputs.
    let leaf = |chunk: usize| unsafe {
        V::enable(
            #[inline(always)]
            || {
                let (mut at, end) = (chunk * LEAF, a.len().min((chunk + 1) * LEAF));
                let (constants, mut row) = (Constants::splat([]), Row::zero());
                while at + LANES <= end {
                    row.add([a.as_ptr().add(at), b.as_ptr().add(at)], LANES, &constants, terms);
                    at += LANES;
                }
                row.add([a.as_ptr().add(at), b.as_ptr().add(at)], end - at, &constants, terms);
                row.fold(0)
            },
        )
    };
    if a.len() <= LEAF { leaf(0) } else { tree(0..a.len().div_ceil(LEAF), &leaf) }
}

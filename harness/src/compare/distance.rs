//! Whether two arrays differ, and how far.

use super::sections::{self, Chunk};
use super::values::{BLOCK, all_blocks, same};
use crate::Result;
use crate::state::{Array, DType};

/// How far apart two arrays of one shape are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distance {
    pub elements: usize,
    /// Elements whose values differ. It can be 0 if only the types differ.
    pub differing: usize,
    /// The largest difference. It is infinite where a NaN or an infinity has no match.
    pub largest: f64,
    /// The largest finite magnitude on either side.
    pub scale: f64,
    /// The first element that differs: its flat index, and its value on each side.
    pub first: Option<(usize, [f64; 2])>,
}

impl Distance {
    pub fn between(a: &Array, b: &Array) -> Result<Self> {
        let mut distance = Self::default();
        if (a.dtype(), a.elements()) == (b.dtype(), b.elements()) {
            let sections = sections::fold([a, b], |section: &mut Self, chunk| {
                section.add_bytes(a.dtype(), chunk.bytes);
                true
            })?;
            sections.iter().flatten().for_each(|section| distance.append(section));
        } else {
            all_blocks(a, b, |a, b| {
                distance.add(a, b);
                true
            })?;
        }
        // Different integers beyond 2⁵³ can decode to the same `f64`.
        if distance.differing == 0 && a.dtype() == b.dtype() && !identical(a, b)? {
            (distance.differing, distance.largest) = (1, 1.0);
        }
        Ok(distance)
    }

    /// The largest difference as a fraction of the largest magnitude.
    pub fn relative(&self) -> f64 {
        if self.largest == 0.0 { 0.0 } else { self.largest / self.scale }
    }

    /// Adds the distance of the elements that follow.
    fn append(&mut self, later: &Self) {
        self.first = self.first.or(later.first.map(|(at, values)| (self.elements + at, values)));
        self.elements += later.elements;
        self.differing += later.differing;
        self.largest = self.largest.max(later.largest);
        self.scale = self.scale.max(later.scale);
    }

    fn add_bytes(&mut self, dtype: DType, bytes: [&[u8]; 2]) {
        let [a, b] = bytes.map(|bytes| bytes.chunks(BLOCK * dtype.size()));
        let mut values = [Vec::new(), Vec::new()];
        for blocks in a.zip(b) {
            for (values, block) in values.iter_mut().zip([blocks.0, blocks.1]) {
                values.clear();
                dtype.decode(block, values);
            }
            self.add(&values[0], &values[1]);
        }
    }

    fn add(&mut self, a: &[f64], b: &[f64]) {
        if self.first.is_none() {
            let at = a.iter().zip(b).position(|(&a, &b)| !same(a, b));
            self.first = at.map(|at| (self.elements + at, [a[at], b[at]]));
        }
        self.elements += a.len();
        if !self.add_finite(a, b) {
            a.iter().zip(b).for_each(|(&a, &b)| self.add_one(a, b));
        }
    }

    /// The usual case, written so that it vectorises. It adds nothing unless every value is finite.
    fn add_finite(&mut self, a: &[f64], b: &[f64]) -> bool {
        const LANES: usize = 4;
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let [mut largest, mut scale, mut total] = [[0.0; LANES]; 3];
        let mut differing = [0; LANES];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                let gap = (a[lane] - b[lane]).abs();
                largest[lane] = larger(largest[lane], gap);
                scale[lane] = larger(scale[lane], larger(a[lane].abs(), b[lane].abs()));
                total[lane] += gap;
                differing[lane] += usize::from(a[lane].to_bits() != b[lane].to_bits());
            }
        }
        if !total.iter().all(|total| total.is_finite()) {
            return false;
        }
        self.largest = largest.into_iter().fold(self.largest, larger);
        self.scale = scale.into_iter().fold(self.scale, larger);
        self.differing += differing.iter().sum::<usize>();
        a_rest.iter().zip(b_rest).for_each(|(&a, &b)| self.add_one(a, b));
        true
    }

    fn add_one(&mut self, a: f64, b: f64) {
        for value in [a, b].into_iter().filter(|value| value.is_finite()) {
            self.scale = self.scale.max(value.abs());
        }
        if !same(a, b) {
            let gap = (a - b).abs();
            self.differing += 1;
            self.largest = self.largest.max(if gap.is_nan() { f64::INFINITY } else { gap });
        }
    }
}

/// Whether two arrays have the same type, shape and bits, any NaN matching any NaN.
pub fn identical(a: &Array, b: &Array) -> Result<bool> {
    Ok(a.is(b) || identical_chunks(a, b, |_| {})?)
}

/// Like [`identical`], and passes each matching chunk to `seen`, in any order. It stops at a mismatch.
pub(super) fn identical_chunks(a: &Array, b: &Array, seen: impl Fn(&[u8]) + Sync) -> Result<bool> {
    let dtype = a.dtype();
    if dtype != b.dtype() || a.shape() != b.shape() {
        return Ok(false);
    }
    let same_except_nans = |a: &[u8], b: &[u8]| {
        let mut pair = Vec::new();
        let elements = a.chunks(dtype.size()).zip(b.chunks(dtype.size()));
        elements.filter(|(a, b)| a != b).all(|(a, b)| {
            pair.clear();
            dtype.decode(a, &mut pair);
            dtype.decode(b, &mut pair);
            pair.iter().all(|value| value.is_nan())
        })
    };
    let agrees = |(): &mut (), Chunk { bytes: [a, b], is_equal }: Chunk| {
        (is_equal || same_except_nans(a, b)).then(|| seen(a)).is_some()
    };
    Ok(sections::fold([a, b], agrees)?.is_some())
}

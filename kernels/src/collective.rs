//! A batch that is split into pieces, on one device or several, and sums that cross the pieces.

use std::ops::Range;

use crate::order::{Leaves, left_of};
use crate::{Kernel, Map, Planes, Result, Tensor};

/// One row of `width` elements for each sample, in pieces of neighbouring samples.
#[derive(Clone, Debug)]
pub struct Batch {
    width: usize,
    pieces: Vec<Tensor>,
    /// The first sample of each piece, and then the number of samples.
    bounds: Vec<usize>,
}

impl Batch {
    /// There is at least one piece, and each holds one whole row or more.
    pub fn new(width: usize, pieces: Vec<Tensor>) -> Self {
        let mut bounds = vec![0];
        pieces.iter().for_each(|piece| bounds.push(bounds[bounds.len() - 1] + piece.len() / width));
        Self { width, pieces, bounds }
    }

    /// Elements in a sample.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Samples in all the pieces.
    pub fn samples(&self) -> usize {
        self.bounds[self.pieces.len()]
    }

    /// The pieces, in batch order.
    pub fn pieces(&self) -> &[Tensor] {
        &self.pieces
    }

    /// A batch made piece by piece, from each one's index, tensor and number of samples.
    pub fn transform(
        &self,
        mut make: impl FnMut(usize, &Tensor, usize) -> Result<Tensor>,
    ) -> Result<Self> {
        let pieces = self
            .pieces
            .iter()
            .enumerate()
            .map(|(index, piece)| make(index, piece, piece.len() / self.width));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        Ok(Self { width: pieces[0].len() / self.bounds[1], pieces, bounds: self.bounds.clone() })
    }

    /// A function of each element.
    pub fn map(&self, map: Map) -> Result<Self> {
        self.transform(|_, piece, _| piece.map(map))
    }

    /// A function of each element and the matching element in a batch that is split in the same
    /// way.
    pub fn zip(&self, map: Map, other: &Self) -> Result<Self> {
        self.transform(|index, piece, _| piece.zip(map, &other.pieces[index]))
    }

    /// The samples in a piece.
    pub fn samples_of(&self, piece: usize) -> Range<usize> {
        self.bounds[piece]..self.bounds[piece + 1]
    }

    /// The piece that holds a sample.
    pub fn piece_of(&self, sample: usize) -> usize {
        self.bounds.partition_point(|&start| start <= sample) - 1
    }

    /// One or more samples as one tensor, on the device of the first. It is a copy only where they
    /// lie in several pieces.
    pub fn rows(&self, samples: Range<usize>) -> Result<Tensor> {
        let part = |piece: usize| {
            let Range { start, end } = self.samples_of(piece);
            let (from, to) = (samples.start.max(start) - start, samples.end.min(end) - start);
            self.pieces[piece].slice(from * self.width..to * self.width)
        };
        let parts: Vec<Tensor> =
            (self.piece_of(samples.start)..=self.piece_of(samples.end - 1)).map(part).collect();
        parts[0].device().concat(&parts)
    }

    /// A sum over one or more samples, with the bits that one kernel would give for them all.
    ///
    /// The sum's tree is walked down to subtrees that lie in one piece, which `subtree` computes
    /// where they lie; only their results are copied. A leaf that crosses pieces is gathered whole.
    pub fn reduce<T>(
        &self,
        samples: Range<usize>,
        leaves: Leaves,
        subtree: &impl Fn(Range<usize>) -> Result<T>,
        join: &impl Fn(T, T) -> Result<T>,
    ) -> Result<T> {
        let blocks = samples.len().div_ceil(leaves.samples);
        if blocks == 1 || self.piece_of(samples.start) == self.piece_of(samples.end - 1) {
            return subtree(samples);
        }
        let middle = samples.start + left_of(blocks) * leaves.samples;
        let left = self.reduce(samples.start..middle, leaves, subtree, join)?;
        join(left, self.reduce(middle..samples.end, leaves, subtree, join)?)
    }

    /// Each channel's sum over some samples: of the elements, or of their products with `factors`.
    pub fn channel_sums(
        &self,
        samples: Range<usize>,
        channels: usize,
        factors: Option<&Self>,
    ) -> Result<Tensor> {
        let size = self.width / channels;
        let subtree = |samples: Range<usize>| {
            let planes = Planes { samples: samples.len(), channels, size };
            let factors = factors.map(|factors| factors.rows(samples.clone())).transpose()?;
            sums(planes, &self.rows(samples)?, factors.as_ref())
        };
        self.reduce(samples, Leaves::in_lanes(size), &subtree, &add)
    }
}

/// The usual join of two subtrees.
pub fn add(left: Tensor, right: Tensor) -> Result<Tensor> {
    left.zip(Map::Add, &right)
}

/// Each channel's sum in one tensor: of the elements, or of their products with `factors`.
pub fn sums(planes: Planes, terms: &Tensor, factors: Option<&Tensor>) -> Result<Tensor> {
    match factors {
        Some(factors) => apply(Kernel::Dot(planes), &[terms, factors]),
        None => apply(Kernel::Sum(planes), &[terms]),
    }
}

/// Each of `factors.len()` equal planes times its factor.
pub fn scale_planes(planes: &Tensor, factors: &Tensor) -> Result<Tensor> {
    apply(
        Kernel::ScalePlanes { planes: factors.len(), size: planes.len() / factors.len() },
        &[planes, factors],
    )
}

/// Runs a kernel of one output on the device of its first input.
pub fn apply(kernel: Kernel, inputs: &[&Tensor]) -> Result<Tensor> {
    let [output] = inputs[0].device().run(kernel, inputs)?;
    Ok(output)
}

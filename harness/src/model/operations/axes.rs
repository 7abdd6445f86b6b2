//! Copies and sums along the axes of each sample.

use std::ops::Range;

use replicheck_kernels::collective::{Batch, apply, sums};
use replicheck_kernels::{Kernel, Planes, Result, Tensor};

use crate::support::keys::{Checked, Problem};

/// Unless `holds`, says what the operation needs.
pub fn need(holds: bool, what: impl std::fmt::Display) -> Checked<()> {
    if holds { Ok(()) } else { Err(Problem::new(format!("it needs {what}"))) }
}

pub fn product(sizes: &[usize]) -> usize {
    sizes.iter().product()
}

/// The elements before an axis, along it and after it.
pub fn around(shape: &[usize], axis: usize) -> Checked<[usize; 3]> {
    need(axis < shape.len(), format_args!("an axis {axis} in the shape {shape:?}"))?;
    Ok([product(&shape[..axis]), shape[axis], product(&shape[axis + 1..])])
}

/// The leading axes and the last `N`.
pub fn last_axes<const N: usize>(shape: &[usize]) -> Checked<(&[usize], [usize; N])> {
    let missing =
        || Problem::new(format!("it needs {N} or more axes, and has the shape {shape:?}"));
    shape.split_last_chunk().map(|(leading, last)| (leading, *last)).ok_or_else(missing)
}

/// The shape with axes of size 1 in front, up to this rank.
pub fn padded(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}

fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| product(&shape[axis + 1..])).collect()
}

/// Where each element of a copy of one sample comes from.
#[derive(Clone)]
pub struct View {
    shape: Vec<usize>,
    strides: Vec<usize>,
    offset: usize,
}

impl View {
    pub fn permuted(shape: &[usize], axes: &[usize]) -> Self {
        let pick = |sizes: &[usize]| axes.iter().map(|&axis| sizes[axis]).collect();
        Self { shape: pick(shape), strides: pick(&strides(shape)), offset: 0 }
    }

    /// Both shapes have the same rank.
    pub fn expanded(shape: &[usize], to: &[usize]) -> Self {
        let stride = |(&size, stride): (&usize, usize)| if size == 1 { 0 } else { stride };
        let strides = shape.iter().zip(strides(shape)).map(stride).collect();
        Self { shape: to.to_vec(), strides, offset: 0 }
    }

    /// Some columns of `rows` rows.
    pub fn columns(rows: usize, width: usize, columns: Range<usize>) -> Self {
        Self { shape: vec![rows, columns.len()], strides: vec![width, 1], offset: columns.start }
    }

    pub fn of(&self, x: &Batch) -> Result<Batch> {
        x.transform(|_, piece, samples| {
            let shape = [&[samples], &self.shape[..]].concat();
            let strides = [&[x.width()], &self.strides[..]].concat();
            apply(Kernel::Copy { shape, strides, offset: self.offset, len: piece.len() }, &[piece])
        })
    }
}

/// The same elements, with each sample as `rows` samples.
pub fn as_rows(x: &Batch, rows: usize) -> Batch {
    Batch::new(x.width() / rows, x.pieces().to_vec())
}

/// The rows of some samples, as [`as_rows`] counts them.
pub fn rows_of(samples: Range<usize>, rows: usize) -> Range<usize> {
    samples.start * rows..samples.end * rows
}

/// A sum that turns a shape into one of the same rank with some sizes of 1.
#[derive(Clone)]
pub struct Reduction {
    from: Vec<usize>,
    /// The axes that are longer than 1, and whether each is summed.
    axes: Vec<(usize, bool)>,
}

impl Reduction {
    pub fn new(from: &[usize], to: &[usize]) -> Self {
        let long = (0..from.len()).filter(|&axis| from[axis] > 1);
        Self { from: from.to_vec(), axes: long.map(|axis| (axis, to[axis] == 1)).collect() }
    }

    fn size(&self, axes: &[(usize, bool)]) -> usize {
        axes.iter().map(|&(axis, _)| self.from[axis]).product()
    }

    /// Whether it adds nothing up within a sample.
    pub fn is_empty(&self) -> bool {
        self.axes.iter().all(|&(_, summed)| !summed)
    }

    /// Each sample's sums: of the terms, or of their products with `factors`.
    pub fn of_each(&self, terms: &Batch, factors: Option<&Batch>) -> Result<Batch> {
        let mut order = self.axes.clone();
        order.sort_by_key(|&(_, summed)| summed);
        let axes: Vec<usize> = order.iter().map(|&(axis, _)| axis).collect();
        let summed_last = |batch: &Batch| match order == self.axes {
            true => Ok(batch.clone()),
            false => View::permuted(&self.from, &axes).of(batch),
        };
        let size = self.size(&order[order.partition_point(|&(_, summed)| !summed)..]);
        let factors = factors.map(summed_last).transpose()?;
        summed_last(terms)?.transform(|shard, piece, _| {
            let factors = factors.as_ref().map(|factors| &factors.pieces()[shard]);
            sums(Planes::rows(piece.len() / size, size), piece, factors)
        })
    }

    /// The sums over each range of samples too.
    pub fn over_samples(
        &self,
        terms: &Batch,
        factors: Option<&Batch>,
        ranges: &[Range<usize>],
    ) -> Result<Vec<Tensor>> {
        let kept = |&(_, summed): &(usize, bool)| !summed;
        let first = self.axes.iter().position(kept).unwrap_or(0);
        let end = self.axes.iter().rposition(kept).map_or(0, |last| last + 1);
        // Where the kept axes are neighbours, they are the channels of one sum over all rows.
        let (terms, factors, rows, channels) = if self.axes[first..end].iter().all(kept) {
            let (rows, channels) =
                (self.size(&self.axes[..first]), self.size(&self.axes[first..end]));
            (as_rows(terms, rows), factors.map(|factors| as_rows(factors, rows)), rows, channels)
        } else {
            let each = self.of_each(terms, factors)?;
            let channels = each.width();
            (each, None, 1, channels)
        };
        let sum = |samples: &Range<usize>| {
            terms.channel_sums(rows_of(samples.clone(), rows), channels, factors.as_ref())
        };
        ranges.iter().map(sum).collect()
    }
}

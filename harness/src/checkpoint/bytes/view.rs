//! Arrays whose elements lie in a file in some other order, or byte order, than a state's.

use std::io::Read;

use super::{Blob, Span, blocks};
use crate::Result;
use crate::state::{Array, DType, Element, Storage};

const MAX_AXES: usize = 64;
/// Bytes put in order at a time.
const BLOCK: usize = 1 << 22;
/// The most bytes fetched by one read, and the count below which a read costs the same.
const WINDOW: usize = 1 << 18;
const PAGE: usize = 1 << 12;

/// An array as a file describes it. Offsets and strides count elements.
#[derive(Clone)]
pub struct View {
    pub blob: Blob,
    pub element: Element,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub is_big_endian: bool,
    /// PyTorch negates and conjugates by setting a flag, and saves the flag.
    pub is_negated: bool,
    pub is_conjugated: bool,
}

impl View {
    /// Little-endian elements without gaps, the last axis varying fastest.
    pub fn row_major(blob: Blob, element: Element, shape: Vec<usize>) -> Self {
        let (strides, is_big_endian) = (dense_strides(&shape), false);
        let (is_negated, is_conjugated) = (false, false);
        Self { blob, element, offset: 0, shape, strides, is_big_endian, is_negated, is_conjugated }
    }

    /// Makes the first of the leading `axes` vary fastest among them, as Fortran does.
    pub fn reverse(&mut self, axes: usize) {
        let mut shape = self.shape.clone();
        shape[..axes].reverse();
        self.strides = dense_strides(&shape);
        self.strides[..axes].reverse();
    }

    /// The array, or why there can be none.
    pub fn array(self) -> std::result::Result<Array, String> {
        let Self { element, ref shape, .. } = self;
        if shape.len() > MAX_AXES || shape.len() != self.strides.len() {
            return Err(format!("has {} axes and {} strides", shape.len(), self.strides.len()));
        }
        let len = element.dtype().bytes_in(&element.held_shape(shape));
        if len.ok_or_else(|| format!("has the impossible size {shape:?}"))? == 0 {
            return Ok(element.array(shape, Vec::new()));
        }
        let blob = self.extent().ok_or_else(|| {
            format!("has the size {shape:?}, which runs past its {} stored bytes", self.blob.len())
        })?;
        let (axes, dtype) = (self.axes(), element.dtype());
        let is_complex = matches!(element, Element::Complex(_));
        let negates = [self.is_negated, self.is_negated ^ (self.is_conjugated && is_complex)];
        if negates != [false; 2] && !dtype.is_float() {
            return Err("is a negated view of integers, which is not supported".into());
        }
        let is_in_order = axes.iter().all(|axis| axis.from == axis.to);
        Ok(if is_in_order && !self.is_big_endian && negates == [false; 2] {
            element.array(shape, blob)
        } else {
            element.array(shape, Gather { blob, dtype, axes, swaps: self.is_big_endian, negates })
        })
    }

    /// The bytes from the first element to the last.
    fn extent(&self) -> Option<Blob> {
        let mut steps = self.shape.iter().zip(&self.strides);
        let count = steps.try_fold(1_usize, |count, (length, &stride)| {
            count.checked_add((length - 1).checked_mul(stride)?)
        })?;
        let size = self.element.size();
        self.blob.part(self.offset.checked_mul(size)? as u64, count.checked_mul(size)? as u64)
    }

    /// The axes that are longer than one, or a single axis for a single element.
    fn axes(&self) -> Vec<Axis> {
        let (size, part) = (self.element.size(), self.element.dtype().size());
        let steps = self.shape.iter().zip(&self.strides).zip(dense_strides(&self.shape));
        let mut axes: Vec<_> = (steps.filter(|((length, _), _)| **length > 1))
            .map(|((&length, from), to)| Axis { length, from: from * size, to: to * size })
            .collect();
        if axes.is_empty() || size != part {
            axes.push(Axis { length: size / part, from: part, to: part });
        }
        axes
    }
}

fn dense_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1_usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// An axis with its step, in bytes, in the file and in row-major order.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    from: usize,
    to: usize,
}

impl Axis {
    fn reach(&self) -> usize {
        (self.length - 1) * self.from
    }
}

struct Gather {
    blob: Blob,
    dtype: DType,
    axes: Vec<Axis>,
    swaps: bool,
    /// Whether the elements at even and at odd places change sign.
    negates: [bool; 2],
}

impl Storage for Gather {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        let copier = Copier { span: self.blob.span()?, size: self.dtype.size() };
        // A block is a range of this axis, and the whole of those after it.
        let cut = self.axes.iter().position(|axis| axis.to <= BLOCK).unwrap_or(0);
        let (total, mut position) = (self.axes[0].length * self.axes[0].to, 0);
        Ok(blocks(move |block| {
            if position < total {
                let index = |axis: &Axis| position / axis.to % axis.length;
                let from = self.axes.iter().map(|axis| index(axis) * axis.from).sum();
                let mut axes = self.axes[cut..].to_vec();
                axes[0].length = (axes[0].length - index(&axes[0])).min(BLOCK / axes[0].to);
                block.resize(axes[0].length * axes[0].to, 0);
                copier.fetch(&mut axes, from, block)?;
                self.restore(block);
                position += block.len();
            }
            Ok(())
        }))
    }

    fn verify(&self) -> Result<()> {
        self.blob.verify()
    }
}

impl Gather {
    fn restore(&self, block: &mut [u8]) {
        if !self.swaps && self.negates == [false; 2] {
            return;
        }
        for (index, element) in block.chunks_exact_mut(self.dtype.size()).enumerate() {
            if self.swaps {
                element.reverse();
            }
            element[element.len() - 1] ^= u8::from(self.negates[index % 2]) << 7;
        }
    }
}

struct Copier {
    span: Span,
    size: usize,
}

impl Copier {
    /// Halves the box of elements until each part lies close enough together for one read.
    fn fetch(&self, axes: &mut [Axis], from: usize, out: &mut [u8]) -> Result<()> {
        let extent = self.size + axes.iter().map(Axis::reach).sum::<usize>();
        let wanted = self.size * axes.iter().map(|axis| axis.length).product::<usize>();
        if extent <= PAGE || extent <= WINDOW.min(4 * wanted) {
            let window = self.span.after(from as u64).head(extent as u64)?;
            self.copy(axes, &window, out);
            return Ok(());
        }
        let widest = (0..axes.len()).max_by_key(|&axis| axes[axis].reach()).unwrap_or(0);
        let whole = axes[widest];
        let half = whole.length / 2;
        for (start, length) in [(0, half), (half, whole.length - half)] {
            axes[widest].length = length;
            self.fetch(axes, from + start * whole.from, &mut out[start * whole.to..])?;
        }
        axes[widest] = whole;
        Ok(())
    }

    fn copy(&self, axes: &[Axis], window: &[u8], out: &mut [u8]) {
        match axes {
            [] => out[..self.size].copy_from_slice(&window[..self.size]),
            [Axis { length, from, to }] if from == to => {
                out[..length * to].copy_from_slice(&window[..length * to]);
            }
            [first, rest @ ..] => (0..first.length).for_each(|index| {
                self.copy(rest, &window[index * first.from..], &mut out[index * first.to..]);
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_larger_than_a_block_come_out_in_row_major_order() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let counting: Vec<u8> = (0..1_300_000_u64).flat_map(u64::to_le_bytes).collect();
        std::fs::write(&file, counting).unwrap();
        let blob = Blob::from(Span::open(file.path()).unwrap());
        let transposed = ([1, 900, 700], [5, 1, 900]);
        let (long_rows, expanded) = (([2, 1, 530_000], [1, 0, 2]), ([3, 50, 7], [0, 20_000, 3]));
        for (shape, strides) in [transposed, long_rows, expanded] {
            let dense = View::row_major(blob.clone(), Element::Plain(DType::U64), shape.into());
            let view = View { offset: 11, strides: strides.into(), ..dense };
            for (at, value) in view.array().unwrap().values().unwrap().into_iter().enumerate() {
                let [i, j, k] = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
                assert_eq!(value as usize, 11 + i * strides[0] + j * strides[1] + k * strides[2]);
            }
        }
    }
}

//! Reading a tensor through strides: permutations, slices and broadcasting.

use super::buffer::LINE;
use super::threads::{self, Shared};
use super::transpose::transpose;
use super::{Buffer, Cpu, elementwise};
use crate::kernel::{Axis, broadcast_axes};
use crate::{MAX_AXES, Map, Result};

/// Elements of a repeated operand that are written out at a time: few enough to stay in L1.
const PIECE: usize = 2048;
/// The side of the squares in which threads share a transposition.
const SQUARE: usize = 128;
/// The minimum side of a matrix for which a transposition in registers saves time.
const MIN_TRANSPOSED: usize = 4;

/// The index along each axis of a view's element `at`, and where it lies in the source.
fn locate(axes: &[Axis], mut at: usize) -> ([usize; MAX_AXES], usize) {
    let (mut index, mut offset) = ([0; MAX_AXES], 0);
    for (index, axis) in index.iter_mut().zip(axes).rev() {
        (at, *index) = (at / axis.size, at % axis.size);
        offset += *index * axis.stride;
    }
    (index, offset)
}

/// Fills `values` with a view's elements from `start` on.
#[inline(always)]
fn read(source: &[f32], axes: &[Axis], start: usize, mut values: &mut [f32]) {
    let Some((&Axis { size, stride }, outer)) = axes.split_last() else { return };
    let ((mut index, mut offset), mut skipped) = (locate(outer, start / size), start % size);
    while !values.is_empty() {
        let run;
        (run, values) = values.split_at_mut(values.len().min(size - skipped));
        let from = &source[offset + std::mem::take(&mut skipped) * stride..];
        match stride {
            0 => run.fill(from[0]),
            1 => run.copy_from_slice(&from[..run.len()]),
            _ => run.iter_mut().enumerate().for_each(|(at, value)| *value = from[at * stride]),
        }
        for (index, axis) in index.iter_mut().zip(outer).rev() {
            if *index + 1 < axis.size {
                (*index, offset) = (*index + 1, offset + axis.stride);
                break;
            }
            offset -= std::mem::take(index) * axis.stride;
        }
    }
}

pub fn copy(cpu: &Cpu, source: &[f32], axes: &[Axis]) -> Result<Buffer> {
    let mut copy = cpu.store.buffer(Axis::elements(axes))?;
    let last = axes[axes.len() - 1];
    let dense = axes.iter().position(|axis| axis.stride == 1 && axis.size >= MIN_TRANSPOSED);
    match dense {
        Some(dense) if last.stride > 1 && last.size >= MIN_TRANSPOSED => {
            transposed(cpu, source, axes, dense, &Shared::new(&mut copy))?;
        }
        _ => threads::fill([&mut copy], LINE, LINE, |lines, [copy]| {
            cpu.level.enable(
                #[inline(always)]
                || read(source, axes, lines.start * LINE, copy),
            );
            Ok(())
        })?,
    }
    Ok(copy)
}

/// A copy whose axis `dense` is the source's last.
fn transposed(cpu: &Cpu, source: &[f32], axes: &[Axis], dense: usize, copy: &Shared) -> Result<()> {
    let (last, pitch) = (axes.len() - 1, Axis::elements(&axes[dense + 1..]));
    let (rows, columns) = (axes[last], axes[dense]);
    let others = |stride: &dyn Fn(usize) -> usize| -> Vec<Axis> {
        let others = (0..last).filter(|&axis| axis != dense);
        others.map(|axis| Axis { size: axes[axis].size, stride: stride(axis) }).collect()
    };
    let (from, to) =
        (others(&|axis| axes[axis].stride), others(&|axis| Axis::elements(&axes[axis + 1..])));
    let [down, across] = [rows, columns].map(|axis| axis.size.div_ceil(SQUARE));
    let cost = 2 * rows.size.min(SQUARE) * columns.size.min(SQUARE);
    threads::split(Axis::elements(&from) * across * down, cost, &|squares| {
        for square in squares {
            let (row, column) = (square % down * SQUARE, square / down % across * SQUARE);
            let [from, to] = [&from, &to].map(|axes| locate(axes, square / down / across).1);
            let shape = [SQUARE.min(rows.size - row), SQUARE.min(columns.size - column)];
            let from = (&source[from + row * rows.stride + column..], rows.stride);
            // SAFETY: the squares of the copy are disjoint.
            unsafe { transpose(cpu.level, shape, from, (copy, to + column * pitch + row, pitch)) };
        }
        Ok(())
    })
}

pub fn broadcast(
    cpu: &Cpu,
    map: Map,
    inputs: [&[f32]; 2],
    shapes: [&[usize]; 2],
) -> Result<Buffer> {
    let axes = broadcast_axes(shapes);
    let len = Axis::elements(&axes[0]);
    let mut results = cpu.store.buffer(len)?;
    threads::fill([&mut results], PIECE, PIECE, |pieces, [results]| {
        let mut repeated = [[0.0; PIECE]; 2];
        for (piece, results) in pieces.zip(results.chunks_mut(PIECE)) {
            let mut operands = inputs;
            for ((operand, axes), repeated) in operands.iter_mut().zip(&axes).zip(&mut repeated) {
                *operand = if operand.len() == len {
                    &operand[piece * PIECE..]
                } else {
                    cpu.level.enable(
                        #[inline(always)]
                        || read(operand, axes, piece * PIECE, &mut repeated[..results.len()]),
                    );
                    repeated
                };
            }
            elementwise::map_part(cpu.level, map, operands, results);
        }
        Ok(())
    })?;
    Ok(results)
}

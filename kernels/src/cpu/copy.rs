//! Kernels that move whole rows.

use std::ops::Range;

use super::{Buffer, Cpu, threads};
use crate::kernel::index_below;
use crate::{Lookup, Part, Result};

/// Stays on the calling thread, which may hold the lock on a tensor's copies: while it waited for
/// others it could start work that needs the same lock.
pub fn concat(cpu: &Cpu, parts: &[&[f32]]) -> Result<Buffer> {
    let mut joined = cpu.store.buffer(parts.iter().map(|part| part.len()).sum())?;
    let mut rest = &mut joined[..];
    for part in parts {
        let own;
        (own, rest) = rest.split_at_mut(part.len());
        own.copy_from_slice(part);
    }
    Ok(joined)
}

pub fn gather(cpu: &Cpu, table: &[f32], rows: &[u32], width: usize) -> Result<Buffer> {
    let mut gathered = cpu.store.buffer(rows.len() * width)?;
    threads::fill([&mut gathered], width, width, |own, [gathered]| {
        for (copy, &row) in gathered.chunks_exact_mut(width).zip(&rows[own]) {
            copy.copy_from_slice(&table[row as usize * width..][..width]);
        }
        Ok(())
    })?;
    Ok(gathered)
}

pub fn spread(cpu: &Cpu, values: &[f32], size: usize) -> Result<Buffer> {
    let mut planes = cpu.store.buffer(values.len() * size)?;
    threads::fill([&mut planes], size, size, |own, [planes]| {
        for (plane, &value) in planes.chunks_exact_mut(size).zip(&values[own]) {
            plane.fill(value);
        }
        Ok(())
    })?;
    Ok(planes)
}

pub fn join(cpu: &Cpu, rows: usize, parts: &[Part], inputs: &[&[f32]]) -> Result<Buffer> {
    let width: usize = parts.iter().map(|part| part.width()).sum();
    let mut joined = cpu.store.buffer(rows * width)?;
    threads::fill([&mut joined], width, width, |own, [joined]| {
        for (row, mut rest) in own.zip(joined.chunks_exact_mut(width)) {
            let mut next = 0;
            for &part in parts {
                let columns;
                (columns, rest) = rest.split_at_mut(part.width());
                match part {
                    Part::Zeros(_) => columns.fill(0.0),
                    Part::Input(width) => {
                        columns.copy_from_slice(&inputs[next][row * width..][..width]);
                        next += 1;
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(joined)
}

/// The row that each index names, which many tables may share.
fn named_rows(indices: &[f32], size: usize) -> Vec<Option<usize>> {
    indices.iter().map(|&index| index_below(index, size)).collect()
}

/// Cuts a range of rows, of tables with `each`, into each table's number and its own rows.
fn by_table(rows: Range<usize>, each: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (rows.start / each..rows.end.div_ceil(each)).map(move |table| {
        (table, rows.start.saturating_sub(table * each)..each.min(rows.end - table * each))
    })
}

pub fn take(cpu: &Cpu, lookup: Lookup, x: &[f32], indices: &[f32]) -> Result<Buffer> {
    let Lookup { outer, size, count, inner, .. } = lookup;
    let (rows, mut taken) = (named_rows(indices, size), cpu.store.buffer(lookup.taken_len())?);
    threads::fill([&mut taken], inner, inner + 2, |own, [taken]| {
        let mut copies = taken.chunks_exact_mut(inner);
        for (table, places) in by_table(own, count) {
            let (x, rows) = (&x[table * size * inner..], &rows[table / outer * count..][places]);
            for (row, copy) in rows.iter().zip(&mut copies) {
                match (*row, copy) {
                    (None, copy) => copy.fill(f32::NAN),
                    (Some(row), [single]) => *single = x[row],
                    (Some(row), copy) => copy.copy_from_slice(&x[row * inner..][..inner]),
                }
            }
        }
        Ok(())
    })?;
    Ok(taken)
}

/// Deterministic because one thread adds all of a row's gradients, in the indices' order.
pub fn take_backward(cpu: &Cpu, lookup: Lookup, dy: &[f32], indices: &[f32]) -> Result<Buffer> {
    let Lookup { outer, size, count, inner, .. } = lookup;
    let (rows, mut dx) = (named_rows(indices, size), cpu.store.buffer(lookup.table_len())?);
    threads::fill([&mut dx], inner, (inner + 2) * count.div_ceil(size), |own, [mut rest]| {
        for (table, own) in by_table(own, size) {
            let dx;
            (dx, rest) = rest.split_at_mut(own.len() * inner);
            dx.fill(0.0);
            let gradients = dy[table * count * inner..].chunks_exact(inner);
            for (row, gradient) in rows[table / outer * count..][..count].iter().zip(gradients) {
                if let Some(row) = row.filter(|row| own.contains(row)) {
                    let sums = &mut dx[(row - own.start) * inner..];
                    sums.iter_mut().zip(gradient).for_each(|(sum, term)| *sum += term);
                }
            }
        }
        Ok(())
    })?;
    Ok(dx)
}

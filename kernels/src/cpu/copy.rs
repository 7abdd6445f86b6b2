//! Kernels that only move elements.

use super::{Buffer, Cpu, threads};
use crate::Result;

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

//! Passes over a batch in which each channel has its own constants, or its own sums.
//!
//! The batch is cut into [`Bundle`]s of neighbouring channels that fit the cache, so that a kernel
//! with two passes reads memory once. Vectors run along a plane where it is large enough, and
//! across the channels of a sample where it is not.

mod across;
mod along;
mod bundle;
mod formula;
mod mapper;
mod passes;
mod row;

pub use bundle::{Batch, Bundle};
pub use row::row_sum;

use super::simd::{Vector, with_vector};
use super::{Buffer, Cpu};
use crate::{Planes, Result};
use formula::Terms;

/// Each channel's sum of `terms`.
fn total<V: Vector>(cpu: &Cpu, batch: Batch, terms: impl Terms<V, 0, [V; 1]>) -> Result<Buffer> {
    let [totals] = batch.by_bundle(cpu, [batch.whole.channels], &|bundle, [table]| {
        // SAFETY: bundles are disjoint.
        unsafe { bundle.record(table, &bundle.sums([], terms)[0]) };
    })?;
    Ok(totals)
}

pub fn sum(cpu: &Cpu, planes: Planes, a: &[f32]) -> Result<Buffer> {
    let batch = Batch::of(&planes, [a, a]);
    with_vector!(cpu.level, V => total::<V>(cpu, batch, #[inline(always)] |[sum], [], a, _| [sum + a]))
}

pub fn dot(cpu: &Cpu, planes: Planes, a: &[f32], b: &[f32]) -> Result<Buffer> {
    let batch = Batch::of(&planes, [a, b]);
    with_vector!(cpu.level, V => total::<V>(cpu, batch, #[inline(always)] |[sum], [], a, b| [sum + a * b]))
}

pub fn scale(cpu: &Cpu, size: usize, a: &[f32], factors: &[f32]) -> Result<Buffer> {
    let planes = Planes::rows(factors.len(), size);
    let [products] = with_vector!(cpu.level, V => {
        Batch::of(&planes, [a, a]).by_bundle::<V, 1>(cpu, [a.len()], &|bundle, [products]| {
            let factors = &factors[bundle.channels.clone()];
            // SAFETY: bundles are disjoint.
            unsafe { bundle.map([factors], products, #[inline(always)] |[factor], a, _| a * factor) };
        })
    })?;
    Ok(products)
}

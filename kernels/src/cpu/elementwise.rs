//! Element-wise kernels, and digests, whose terms add in any order.

use std::sync::atomic::{AtomicU64, Ordering};

use super::buffer::LINE;
use super::simd::Level;
use super::{Buffer, Cpu, threads};
use crate::{Map, Method, Precision, Result, Update, digest};

/// Compiles `$body` once for each pattern. In each copy the compiler knows what `$value` is, so
/// a formula's own `match` leaves the loop, which can then be vectorised.
macro_rules! for_each_case {
    ($value:expr, [$($case:pat),* $(,)?], $body:expr) => {
        match $value { $($case => $body),* }
    };
}

pub fn map(cpu: &Cpu, map: Map, a: &[f32], b: &[f32]) -> Result<Buffer> {
    let mut results = cpu.store.buffer(a.len())?;
    threads::fill([&mut results], LINE, LINE, |lines, [results]| {
        map_part(cpu.level, map, [a, b].map(|input| &input[lines.start * LINE..]), results);
        Ok(())
    })?;
    Ok(results)
}

/// Fills `results` from the first elements of the inputs, on this thread.
pub fn map_part(level: Level, map: Map, [a, b]: [&[f32]; 2], results: &mut [f32]) {
    level.enable(
        #[inline(always)]
        || map_loop(map, a, b, results),
    );
}

#[inline(always)]
fn map_loop(map: Map, a: &[f32], b: &[f32], results: &mut [f32]) {
    use Map::*;
    for_each_case!(
        map,
        [
            Relu,
            Silu,
            Sigmoid,
            Sqrt,
            InverseStd(_),
            Scale(_),
            DivideBy(_),
            Round(Precision::F16),
            Round(Precision::BF16),
            ReluBackward,
            SiluBackward,
            SigmoidBackward,
            Add,
            Multiply,
            Divide,
            Blend(..),
            Lerp(_),
            Gelu,
            GeluTanh,
            Tanh,
            Erf,
            Exp,
            Log,
            Log1p,
            Abs,
            Sin,
            Cos,
            Floor,
            Clamp(..),
            GeluBackward,
            GeluTanhBackward,
            ErfBackward,
            Log1pBackward,
            AbsBackward,
            SinBackward,
            CosBackward,
            TanhBackward,
            SqrtBackward,
            ClampBackward(..),
            Subtract,
            Equal,
            Less,
            LessEqual,
            KeepWhere(_),
            KeepUnless(_),
        ],
        for ((result, &a), &b) in results.iter_mut().zip(a).zip(b) {
            *result = map.apply(a, b);
        }
    )
}

/// Adds in place, on this thread.
pub fn add_to(cpu: &Cpu, mut sums: Buffer, others: &[f32]) -> Buffer {
    let own = &mut sums[..];
    cpu.level.enable(
        #[inline(always)]
        || own.iter_mut().zip(others).for_each(|(sum, other)| *sum += other),
    );
    sums
}

/// `inputs` holds the parameter, the gradient and the slots.
pub fn update(cpu: &Cpu, update: Update, inputs: &[&[f32]]) -> Result<Vec<Buffer>> {
    let len = inputs[0].len();
    let mut outputs =
        (1..inputs.len()).map(|_| cpu.store.buffer(len)).collect::<Result<Vec<_>>>()?;
    let shared: Vec<_> = outputs.iter_mut().map(|output| threads::Shared::new(output)).collect();
    threads::split(len.div_ceil(LINE), LINE * inputs.len(), &|lines| {
        let own = lines.start * LINE..len.min(lines.end * LINE);
        let input = |index: usize| inputs.get(index).map_or(&[][..], |all| &all[own.clone()]);
        // SAFETY: `split` gives each line to one call, and each output is asked for once.
        let output = |index: usize| shared.get(index).map(|all| unsafe { all.part(own.clone()) });
        let outputs = std::array::from_fn(|index| output(index).unwrap_or_default());
        let inputs = std::array::from_fn(input);
        cpu.level.enable(
            #[inline(always)]
            || update_part(update, inputs, outputs),
        );
        Ok(())
    })?;
    Ok(outputs)
}

type UpdateInputs<'a> = [&'a [f32]; 2 + Update::MAX_SLOTS];
type UpdateOutputs<'a> = [&'a mut [f32]; 1 + Update::MAX_SLOTS];

/// Slots that the method lacks are empty.
#[inline(always)]
fn update_part(update: Update, inputs: UpdateInputs, outputs: UpdateOutputs) {
    use Method::*;
    match (update.method, update.slots()) {
        (Sgd, _) => update_slots::<0>(update, inputs, outputs),
        (Momentum { .. }, _) => update_slots::<1>(update, inputs, outputs),
        (RmsProp { centered: false, .. }, 1) => update_slots::<1>(update, inputs, outputs),
        (RmsProp { centered: false, .. }, _) => update_slots::<2>(update, inputs, outputs),
        (RmsProp { centered: true, .. }, 2) => update_slots::<2>(update, inputs, outputs),
        (RmsProp { centered: true, .. }, _) => update_slots::<3>(update, inputs, outputs),
        (Adam { amsgrad: false, .. }, _) => update_slots::<2>(update, inputs, outputs),
        (Adam { amsgrad: true, .. }, _) => update_slots::<3>(update, inputs, outputs),
        (Adamax { .. }, _) => update_slots::<2>(update, inputs, outputs),
    }
}

#[inline(always)]
fn update_slots<const SLOTS: usize>(update: Update, inputs: UpdateInputs, outputs: UpdateOutputs) {
    let ([parameter, gradient, slots @ ..], [updated, moved @ ..]) = (inputs, outputs);
    // Equal lengths let the compiler drop the bounds checks from the loop.
    let len = updated.len();
    assert!(parameter.len() == len && gradient.len() == len);
    for slot in 0..SLOTS {
        assert!(slots[slot].len() == len && moved[slot].len() == len);
    }
    for at in 0..len {
        let mut state = [0.0; Update::MAX_SLOTS];
        for slot in 0..SLOTS {
            state[slot] = slots[slot][at];
        }
        updated[at] = update.apply(parameter[at], gradient[at], &mut state);
        for slot in 0..SLOTS {
            moved[slot][at] = state[slot];
        }
    }
}

pub fn digests(cpu: &Cpu, tensors: &[&[f32]]) -> Result<Vec<u64>> {
    let digests: Vec<AtomicU64> = tensors.iter().map(|_| AtomicU64::new(0)).collect();
    let total: usize = tensors.iter().map(|tensor| tensor.len()).sum();
    threads::split(tensors.len(), total / tensors.len().max(1), &|some| {
        tensors[some.clone()].iter().zip(&digests[some]).try_for_each(|(tensor, digest)| {
            threads::split(tensor.len().div_ceil(LINE), LINE, &|lines| {
                let start = lines.start * LINE;
                let part = &tensor[start..tensor.len().min(lines.end * LINE)];
                let share = cpu.level.enable(
                    #[inline(always)]
                    || digest::of_part(part, start as u64 / 2),
                );
                digest.fetch_add(share, Ordering::Relaxed);
                Ok(())
            })
        })
    })?;
    Ok(digests.into_iter().map(AtomicU64::into_inner).collect())
}

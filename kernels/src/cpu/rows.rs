//! Kernels that make several passes over each row: softmax, cross-entropy and the maximum.

use super::channels::row_sum;
use super::simd::{Level, with_vector};
use super::{Buffer, Cpu, threads};
use crate::Result;
use crate::kernel::index_below;
use crate::math::{exp, ln};

/// The cost of an element that needs an exponential.
const EXP_COST: usize = 4;
/// Elements of short rows that go through each pass together: few enough to stay in L1.
const BLOCK: usize = 2048;

/// From here down, the exponential is +0.
const UNDERFLOW: f32 = -104.0;

/// The largest element, or NaN if there is one. Of two zeros it may give either.
#[inline(always)]
fn largest(row: &[f32]) -> f32 {
    // As integers, whose maximum the compiler may take in any order.
    let ordered = |bits: i32| bits ^ (bits >> 31 & i32::MAX);
    let (mut rank, mut size) = (i32::MIN, 0);
    for value in row {
        rank = rank.max(ordered(value.to_bits() as i32));
        size = size.max(value.abs().to_bits());
    }
    if size > f32::INFINITY.to_bits() { f32::NAN } else { f32::from_bits(ordered(rank) as u32) }
}

/// [`exp`], without the slow underflow that each masked element would cause.
#[inline(always)]
fn power(x: f32) -> f32 {
    let kept = if x <= UNDERFLOW { 0 } else { u32::MAX };
    f32::from_bits(exp(f32::from_bits(x.to_bits() & kept)).to_bits() & kept)
}

fn total(level: Level, row: &[f32]) -> f32 {
    with_vector!(level, V => row_sum::<V>(level, [row, row], #[inline(always)] |[sum], [], a, _| [sum + a]))
}

pub fn softmax(cpu: &Cpu, size: usize, empty_rows_zero: bool, x: &[f32]) -> Result<Buffer> {
    let (mut y, block) = (cpu.store.buffer(x.len())?, BLOCK.next_multiple_of(size));
    threads::fill([&mut y], size, EXP_COST * size, |rows, [y]| {
        for (y, x) in y.chunks_mut(block).zip(x[rows.start * size..].chunks(block)) {
            cpu.level.enable(
                #[inline(always)]
                || softmax_block(cpu.level, size, empty_rows_zero, x, y),
            );
        }
        Ok(())
    })?;
    Ok(y)
}

#[inline(always)]
fn softmax_block(level: Level, size: usize, empty_rows_zero: bool, x: &[f32], y: &mut [f32]) {
    for (y, x) in y.chunks_exact_mut(size).zip(x.chunks_exact(size)) {
        let largest = largest(x);
        let shift = if empty_rows_zero && largest == f32::NEG_INFINITY { 0.0 } else { largest };
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x - shift);
    }
    for y in &mut *y {
        *y = power(*y);
    }
    for y in y.chunks_exact_mut(size) {
        // The largest element gives 1, so only an empty row adds up to 0. It is all +0 already.
        let total = total(level, y);
        if total != 0.0 {
            y.iter_mut().for_each(|y| *y /= total);
        }
    }
}

pub fn softmax_backward(cpu: &Cpu, size: usize, dy: &[f32], y: &[f32]) -> Result<Buffer> {
    let mut dx = cpu.store.buffer(y.len())?;
    threads::fill([&mut dx], size, 2 * size, |rows, [dx]| {
        with_vector!(cpu.level, V => for (row, dx) in rows.zip(dx.chunks_exact_mut(size)) {
            let (dy, y) = (&dy[row * size..][..size], &y[row * size..][..size]);
            let dot = row_sum::<V>(cpu.level, [dy, y], #[inline(always)] |[sum], [], a, b| [sum + a * b]);
            dx.iter_mut().zip(dy.iter().zip(y)).for_each(|(dx, (dy, y))| *dx = y * (dy - dot));
        });
        Ok(())
    })?;
    Ok(dx)
}

/// `inputs` holds the logits, the labels and the weights.
pub fn cross_entropy(cpu: &Cpu, classes: usize, inputs: &[&[f32]]) -> Result<[Buffer; 3]> {
    let (logits, labels, weights) = (inputs[0], inputs[1], inputs[2]);
    let mut outputs = cpu.store.buffers([labels.len(), labels.len(), logits.len()])?;
    let shared = outputs.each_mut().map(|output| threads::Shared::new(output));
    threads::split(labels.len(), EXP_COST * classes, &|samples| {
        for sample in samples {
            let (one, row) = (sample..sample + 1, sample * classes..(sample + 1) * classes);
            // SAFETY: `split` gives each sample to one call.
            let [loss, hit, gradient] = unsafe {
                [shared[0].part(one.clone()), shared[1].part(one), shared[2].part(row.clone())]
            };
            [loss[0], hit[0]] = match index_below(labels[sample], classes) {
                Some(label) => cpu.level.enable(
                    #[inline(always)]
                    || sample_loss(cpu.level, &logits[row], label, weights[sample], gradient),
                ),
                None => {
                    gradient.fill(f32::NAN);
                    [f32::NAN, 0.0]
                }
            };
        }
        Ok(())
    })?;
    Ok(outputs)
}

/// The loss, and 1 where the label is the first largest logit.
#[inline(always)]
fn sample_loss(
    level: Level,
    row: &[f32],
    label: usize,
    weight: f32,
    gradient: &mut [f32],
) -> [f32; 2] {
    let largest = largest(row);
    for (element, logit) in gradient.iter_mut().zip(row) {
        *element = power(logit - largest);
    }
    let (total, own) = (total(level, gradient), gradient[label]);
    gradient.iter_mut().for_each(|power| *power = *power / total * weight);
    gradient[label] = (own / total - 1.0) * weight;
    let is_best = |logit: &f32| *logit == largest || logit.is_nan();
    let hit = is_best(&row[label]) && !row[..label].iter().any(is_best);
    [ln(total) - (row[label] - largest), f32::from(hit)]
}

/// Max pooling where the window is a whole plane of `size`.
pub fn maximum(cpu: &Cpu, size: usize, x: &[f32]) -> Result<[Buffer; 2]> {
    let [mut y, mut winners] = cpu.store.buffers([x.len() / size; 2])?;
    threads::fill([&mut y, &mut winners], 1, 2 * size, |rows, [y, winners]| {
        let rows = x[rows.start * size..].chunks_exact(size);
        for ((y, winner), row) in y.iter_mut().zip(winners).zip(rows) {
            let largest = cpu.level.enable(
                #[inline(always)]
                || largest(row),
            );
            let place = match largest.is_nan() {
                true => row.iter().rposition(|value| value.is_nan()),
                false => row.iter().position(|&value| value == largest),
            };
            let place = place.expect("the largest element is in its row");
            (*y, *winner) = (row[place], place as f32);
        }
        Ok(())
    })?;
    Ok([y, winners])
}

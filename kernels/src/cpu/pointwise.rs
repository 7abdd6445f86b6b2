//! Convolutions whose window is one element, as products of matrices.
//!
//! | | Rows | Columns | Terms |
//! |---|---|---|---|
//! | A linear layer, and its input gradient | samples | channels written | channels read |
//! | The same on planes, for each sample and group | channels written | places | channels read |
//! | The weight gradient, for each group | outputs | inputs | samples and places |

use super::buffer::Scratch;
use super::matrix::{Bias, Blocks, Factor, Product, Target};
use super::threads::{self, PRODUCTS_PER_COST, Shared, Span, Tree};
use super::{Buffer, Cpu, elementwise};
use crate::order::{LEAF, Leaves};
use crate::{Conv, Result, Window};

/// The minimum size of a plane whose places fill enough of a tile.
const MIN_PLANE: usize = 32;

pub fn suits(conv: &Conv) -> bool {
    let is_point = conv.window == Window { input: conv.window.input, ..Window::POINT };
    // Narrower groups share their vectors in the general kernel.
    let is_wide = conv.groups == 1 || conv.inputs.max(conv.outputs) >= 4 * conv.groups;
    is_point && (is_linear(conv) || is_wide && conv.window.input_size() >= MIN_PLANE)
}

fn is_linear(conv: &Conv) -> bool {
    conv.groups == 1 && conv.window.input_size() == 1
}

pub fn forward(
    cpu: &Cpu,
    conv: &Conv,
    x: &[f32],
    weights: &[f32],
    bias: Option<&[f32]>,
) -> Result<Buffer> {
    let weights = Factor::by_line(weights, conv.inputs / conv.groups);
    apply(cpu, conv, [conv.inputs, conv.outputs], x, weights, bias)
}

pub fn input_gradient(cpu: &Cpu, conv: &Conv, dy: &[f32], weights: &[f32]) -> Result<Buffer> {
    let weights = Factor::by_term(weights, conv.inputs / conv.groups);
    apply(cpu, conv, [conv.outputs, conv.inputs], dy, weights, None)
}

/// Turns a batch with one number of `channels` into one with the other.
fn apply(
    cpu: &Cpu,
    conv: &Conv,
    channels: [usize; 2],
    source: &[f32],
    weights: Factor,
    bias: Option<&[f32]>,
) -> Result<Buffer> {
    let ([terms, written], size) =
        (channels.map(|all| all / conv.groups), conv.window.input_size());
    let (products, shape) = match is_linear(conv) {
        true => (1, [conv.samples, written]),
        false => (conv.samples * conv.groups, [written, size]),
    };
    let blocks = Blocks::new(products, shape, terms);
    let mut result = cpu.store.buffer(products * shape[0] * shape[1])?;
    let (output, cost) =
        (Shared::new(&mut result), blocks.size() * (1 + terms / PRODUCTS_PER_COST));
    threads::split(products * blocks.count(), cost, &|mut jobs| {
        let mut scratch = Scratch::default();
        jobs.try_for_each(|job| {
            let (index, [rows, columns]) = (job / blocks.count(), blocks.get(job % blocks.count()));
            let (left, right, bias) = if is_linear(conv) {
                let bias = bias.map(|bias| Bias::OfColumns(&bias[columns.start..]));
                (Factor::by_line(source, terms), weights, bias)
            } else {
                let first = index % conv.groups * written;
                let weights = Factor { values: &weights.values[first * terms..], ..weights };
                let bias = bias.map(|bias| Bias::OfRows(&bias[first + rows.start..]));
                (weights, Factor::by_term(&source[index * terms * size..], size), bias)
            };
            let product = Product {
                shape: [rows.len(), columns.len()],
                terms,
                left: left.from(rows.start, 0),
                right: right.from(columns.start, 0),
                begins: true,
                end: Some(bias.unwrap_or(Bias::None)),
            };
            let start = (index * shape[0] + rows.start) * shape[1] + columns.start;
            // SAFETY: blocks are disjoint.
            unsafe { product.multiply(cpu, &mut scratch, (&output, start, shape[1])) }
        })
    })?;
    Ok(result)
}

/// A block of the weights' gradient.
struct Correlation<'a> {
    cpu: &'a Cpu,
    conv: &'a Conv,
    /// `dy` and `x`, each from the block's first channel on.
    batches: [&'a [f32]; 2],
    shape: [usize; 2],
}

impl Correlation<'_> {
    /// # Safety
    /// As [`Product::multiply`].
    unsafe fn leaf(&self, scratch: &mut Scratch, leaf: &Span, target: Target) -> Result<()> {
        let (conv, size) = (self.conv, self.conv.window.input_size());
        let (products, terms) = match is_linear(conv) {
            true => (1, leaf.planes.len()),
            false => (leaf.planes.len(), leaf.places.len()),
        };
        (0..products).try_for_each(|index| {
            let factor = |batch: usize, channels: usize| {
                let start = (leaf.planes.start + index) * channels * size + leaf.places.start;
                match is_linear(conv) {
                    true => Factor::by_term(&self.batches[batch][start..], channels),
                    false => Factor::by_line(&self.batches[batch][start..], size),
                }
            };
            let (left, right) = (factor(0, conv.outputs), factor(1, conv.inputs));
            let end = (index + 1 == products).then_some(Bias::None);
            let product =
                Product { shape: self.shape, terms, left, right, begins: index == 0, end };
            // SAFETY: the caller's promise is the one that `multiply` needs.
            unsafe { product.multiply(self.cpu, scratch, target) }
        })
    }

    /// Deterministic because a leaf is one chain, and [`Tree`] joins the leaves in the order's own
    /// way.
    ///
    /// # Safety
    /// As [`Product::multiply`].
    unsafe fn sum(&self, scratch: &mut Scratch, target: Target) -> Result<()> {
        let ([rows, columns], size) = (self.shape, self.conv.window.input_size());
        let (leaves, whole) = (Leaves::chained(size), Span::whole(self.conv.samples, size));
        if self.conv.samples <= leaves.samples && size <= LEAF {
            // SAFETY: the caller's promise is the one that `leaf` needs.
            return unsafe { self.leaf(scratch, &whole, target) };
        }
        let leaf = |leaf: &Span| {
            let mut sums = self.cpu.store.buffer(rows * columns)?;
            let target = (&Shared::new(&mut sums), 0, columns);
            // SAFETY: the sums are borrowed here alone.
            unsafe { self.leaf(&mut Scratch::default(), leaf, target)? };
            Ok(sums)
        };
        let join = |left: Result<Buffer>, right: Result<Buffer>| {
            Ok(elementwise::add_to(self.cpu, left?, &right?))
        };
        let cost = rows + columns + rows * columns / PRODUCTS_PER_COST;
        let sums = Tree { leaves, cost, leaf: &leaf, join: &join }.sum(&whole)?;
        let (output, start, pitch) = target;
        for (row, sums) in sums.chunks_exact(columns).enumerate() {
            let start = start + row * pitch;
            // SAFETY: the row lies in the block, which the caller has to itself.
            unsafe { output.part(start..start + columns) }.copy_from_slice(sums);
        }
        Ok(())
    }
}

pub fn weight_gradient(cpu: &Cpu, conv: &Conv, dy: &[f32], x: &[f32]) -> Result<Buffer> {
    let shape @ [outputs, inputs] = [conv.outputs / conv.groups, conv.inputs / conv.groups];
    let size = conv.window.input_size();
    let terms = conv.samples * size;
    let blocks = Blocks::new(conv.groups * (terms / LEAF).max(1), shape, terms.min(LEAF));
    let mut gradient = cpu.store.buffer(conv.weights())?;
    let (output, cost) =
        (Shared::new(&mut gradient), blocks.size() * (1 + terms / PRODUCTS_PER_COST));
    threads::split(conv.groups * blocks.count(), cost, &|mut jobs| {
        let mut scratch = Scratch::default();
        jobs.try_for_each(|job| {
            let (group, [rows, columns]) = (job / blocks.count(), blocks.get(job % blocks.count()));
            let (row, input) = (group * outputs + rows.start, group * inputs + columns.start);
            let batches = [&dy[row * size..], &x[input * size..]];
            let block = Correlation { cpu, conv, batches, shape: [rows.len(), columns.len()] };
            // SAFETY: blocks are disjoint.
            unsafe { block.sum(&mut scratch, (&output, row * inputs + columns.start, inputs)) }
        })
    })?;
    Ok(gradient)
}

//! Convolution and its gradients, as three uses of one [`Product`].
//!
//! Vectors run across channels, and each lane holds one chain of the portable definition. Padding
//! is a zero that is multiplied like any element, which changes a chain only where its partner is
//! infinite or NaN. So the padding is skipped, and the work is done again on a padded copy if a
//! panel turns out to hold such a value.

mod geometry;
mod panels;
mod product;
mod source;
mod tile;

use std::sync::atomic::{AtomicBool, Ordering};

use super::buffer::Scratch;
use super::threads::{self, PRODUCTS_PER_COST, Shared, Span, Tree};
use super::{Buffer, Cpu, elementwise};
use crate::order::Leaves;
use crate::{Conv, Result};
use geometry::Axis;
use panels::{Layout, Panel, Panels};
use product::{Cuts, Lists, Product};
use source::Source;

/// Results that one thread works on at a time: few enough that their sums stay in cache.
const RESULTS: usize = 1024;
/// The same for a weight gradient, which packs its panels again for each such cut.
const WEIGHTS: usize = 2048;
/// The minimum number of inputs in a group for which a weight gradient saves time by skipping the
/// padding, which makes each tap a class of its own.
const MIN_INPUTS_TO_SKIP: usize = 16;

pub fn forward(
    cpu: &Cpu,
    conv: &Conv,
    x: &[f32],
    weights: &[f32],
    bias: Option<&[f32]>,
) -> Result<Buffer> {
    let panels = Panels::new(cpu, conv.groups, conv.outputs / conv.groups);
    let terms = Span::whole(1, conv.fan_in());
    let filter =
        Filter::pack(cpu, panels, weights, &terms, |panel| panels.layout(panel, conv.fan_in()))?;
    Source::with(
        cpu,
        &panels,
        (x, conv.inputs / conv.groups),
        (Axis::forward(&conv.window), true),
        &|x| filter.apply(cpu, conv, x, conv.outputs, bias),
    )
}

pub fn input_gradient(cpu: &Cpu, conv: &Conv, dy: &[f32], weights: &[f32]) -> Result<Buffer> {
    let (outputs, taps) = (conv.outputs / conv.groups, conv.window.taps());
    let panels = Panels::new(cpu, conv.groups, conv.inputs / conv.groups);
    let terms = Span::whole(outputs, taps);
    let filter = Filter::pack(cpu, panels, weights, &terms, |panel| {
        panels.layout_across(panel, outputs, taps)
    })?;
    Source::with(cpu, &panels, (dy, outputs), (Axis::input_gradient(&conv.window), true), &|dy| {
        filter.apply(cpu, conv, dy, conv.inputs, None)
    })
}

/// Weights, packed.
struct Filter {
    panels: Panels,
    rows: Buffer,
    finite: bool,
}

impl Filter {
    fn pack(
        cpu: &Cpu,
        panels: Panels,
        weights: &[f32],
        terms: &Span,
        layout: impl Fn(&Panel) -> Layout + Sync,
    ) -> Result<Self> {
        let (len, finite) = (terms.len() * panels.row_len, AtomicBool::new(true));
        let mut rows = cpu.store.buffer(panels.count() * len)?;
        threads::fill([&mut rows], len, 2 * len, |some, [rows]| {
            for (panel, rows) in some.zip(rows.chunks_exact_mut(len)) {
                panels.pack(weights, layout(&panels.get(panel)), terms, rows);
                finite.fetch_and(panels.all_finite(rows), Ordering::Relaxed);
            }
            Ok(())
        })?;
        Ok(Self { panels, rows, finite: finite.into_inner() })
    }

    /// Turns the source into a batch with `channels` in all.
    fn apply(
        &self,
        cpu: &Cpu,
        conv: &Conv,
        source: &Source,
        channels: usize,
        bias: Option<&[f32]>,
    ) -> Result<Option<Buffer>> {
        if source.skips() && !self.finite {
            return Ok(None);
        }
        let (panels, plane) = (&self.panels, source.plane());
        let size = source.axes[0].results * source.axes[1].results;
        let product = Product::new(panels, &source.axes, [source.sample(), plane]);
        let terms = Span::whole(source.channels, conv.window.taps());
        let cuts = Cuts::new(Span::whole(conv.samples, size), RESULTS);
        let (sums_len, panel_len) = (cuts.largest() * panels.row_len, terms.len() * panels.row_len);
        let mut result = cpu.store.buffer(conv.samples * channels * size)?;
        let output = Shared::new(&mut result);
        let cost = sums_len * (1 + terms.len() / PRODUCTS_PER_COST);
        threads::split(cuts.count() * panels.count(), cost, &|jobs| {
            let (mut lists, mut copy) = (Lists::default(), Scratch::default());
            let mut sums = cpu.store.buffer(sums_len)?;
            for job in jobs {
                let (results, index) = (cuts.get(job / panels.count()), job % panels.count());
                let panel = panels.get(index);
                let rows = source.axes[0]
                    .reach(results.rows(source.axes[1].results), 0..source.axes[0].terms);
                let read = source.read(&panel, [results.planes.clone(), rows], &mut copy)?;
                let operands = [read, &self.rows[index * panel_len..]];
                let sums = &mut sums[..results.len() * panels.row_len];
                product.multiply(&mut lists, [&results.moved_to_start(), &terms], operands, sums);
                let bias = bias.map(|bias| (bias, panels.layout(&panel, 1)));
                let layout = panels.layout(&panel, size);
                // SAFETY: no other job has both these results and these channels.
                unsafe { panels.unpack(sums, bias, &results, layout, &output) };
            }
            Ok(())
        })?;
        Ok(Some(result))
    }
}

pub fn weight_gradient(cpu: &Cpu, conv: &Conv, dy: &[f32], x: &[f32]) -> Result<Buffer> {
    let panels = Panels::new(cpu, conv.groups, conv.outputs / conv.groups);
    let inputs = conv.inputs / conv.groups;
    let axes = (Axis::weight_gradient(&conv.window), inputs >= MIN_INPUTS_TO_SKIP);
    Source::with(cpu, &panels, (x, inputs), axes, &|x| correlate(cpu, conv, &panels, dy, x))
}

/// Deterministic because a leaf is one chain, and [`Tree`] joins the leaves in the order's own way.
fn correlate(
    cpu: &Cpu,
    conv: &Conv,
    panels: &Panels,
    dy: &[f32],
    x: &Source,
) -> Result<Option<Buffer>> {
    let (taps, size) = (conv.window.taps(), conv.output().size);
    let product = Product::new(panels, &x.axes, [x.plane(), x.sample()]);
    let skips = x.skips();
    let cuts = Cuts::new(Span::whole(x.channels, taps), taps.max(WEIGHTS));
    let cost = panels.row_len * (1 + cuts.largest() / PRODUCTS_PER_COST);
    let mut gradient = cpu.store.buffer(conv.weights())?;
    let (output, spoiled) = (Shared::new(&mut gradient), AtomicBool::new(false));
    threads::split(cuts.count() * panels.count(), cost * conv.samples * size, &|mut jobs| {
        jobs.try_for_each(|job| {
            let (results, panel) =
                (cuts.get(job / panels.count()), panels.get(job % panels.count()));
            let leaf = |terms: &Span| {
                let mut rows = cpu.store.buffer(terms.len() * panels.row_len)?;
                panels.pack(dy, panels.layout(&panel, size), terms, &mut rows);
                if skips && !panels.all_finite(&rows) {
                    spoiled.store(true, Ordering::Relaxed);
                }
                let mut sums = cpu.store.buffer(results.len() * panels.row_len)?;
                let [down, across] = &x.axes;
                let read =
                    [terms.planes.clone(), down.reach(0..down.results, terms.rows(across.terms))];
                let (mut lists, mut copy) = (Lists::default(), Scratch::default());
                let operands = [x.read(&panel, read, &mut copy)?, &rows];
                product.multiply(
                    &mut lists,
                    [&results, &terms.moved_to_start()],
                    operands,
                    &mut sums,
                );
                Ok(sums)
            };
            let join = |left: Result<Buffer>, right: Result<Buffer>| {
                Ok(elementwise::add_to(cpu, left?, &right?))
            };
            let tree = Tree { leaves: Leaves::chained(size), cost, leaf: &leaf, join: &join };
            let mut sums = tree.sum(&Span::whole(conv.samples, size))?;
            let weights = Span {
                planes: 0..1,
                places: results.planes.start * taps..results.planes.end * taps,
            };
            let layout = panels.layout(&panel, conv.fan_in());
            // SAFETY: no other job has both these weights and these channels.
            unsafe { panels.unpack(&mut sums, None, &weights, layout, &output) };
            Ok(())
        })
    })?;
    Ok((!spoiled.into_inner()).then_some(gradient))
}

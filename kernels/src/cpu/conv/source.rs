//! The tensor that a product reads beside its panels.

use std::ops::Range;

use super::geometry::Axis;
use super::panels::{Panel, Panels};
use crate::Result;
use crate::cpu::buffer::Scratch;
use crate::cpu::simd::{Vector, with_vector};
use crate::cpu::threads::{self, Span};
use crate::cpu::{Buffer, Cpu};

/// Places of a depthwise source that are transposed at a time: few enough to stay in L1.
const TRANSPOSED: usize = 128;

/// A tensor, and how it is read: in place, or for a depthwise layout through a small copy.
pub struct Source<'a> {
    cpu: &'a Cpu,
    panels: &'a Panels,
    values: &'a [f32],
    /// Over `values`.
    own_axes: [Axis; 2],
    /// Over what [`read`](Self::read) gives.
    pub axes: [Axis; 2],
    /// Channels in a group.
    pub channels: usize,
}

impl<'a> Source<'a> {
    /// Runs `kernel` on `values`, whose groups have `channels` each. It returns `None` where the
    /// source [skips](Self::skips) terms that it may not.
    pub fn with(
        cpu: &'a Cpu,
        panels: &'a Panels,
        (values, channels): (&'a [f32], usize),
        (axes, worth_skipping): ([Axis; 2], bool),
        kernel: &dyn Fn(&Source) -> Result<Option<Buffer>>,
    ) -> Result<Buffer> {
        let padded = axes.map(Axis::padded);
        let read = if panels.depthwise { padded } else { axes };
        let source = Self { cpu, panels, values, own_axes: axes, axes: read, channels };
        if (!source.skips() || worth_skipping)
            && let Some(result) = kernel(&source)?
        {
            return Ok(result);
        }
        let values = &pad(cpu, values, &axes)?;
        let source = Source { values, own_axes: padded, axes: padded, ..source };
        Ok(kernel(&source)?.expect("a padded source skips nothing"))
    }

    /// Whether some terms fall outside it, and are left out.
    pub fn skips(&self) -> bool {
        self.axes.iter().any(|axis| axis.margins() != [0; 2])
    }

    pub fn plane(&self) -> usize {
        self.axes[0].source * self.axes[1].source
    }

    /// The elements between two samples.
    pub fn sample(&self) -> usize {
        let groups = if self.panels.depthwise { 1 } else { self.panels.groups };
        groups * self.channels * self.plane()
    }

    /// What a panel reads of some samples, from the first of them on. Only these `rows` of each
    /// plane are valid. A thread keeps `copy` between its calls.
    pub fn read<'b>(
        &'b self,
        panel: &Panel,
        [samples, rows]: [Range<usize>; 2],
        copy: &'b mut Scratch,
    ) -> Result<&'b [f32]> {
        if !self.panels.depthwise {
            let group = panel.group * self.channels * self.plane();
            return Ok(&self.values[samples.start * self.sample() + group..]);
        }
        let ([height, width], lanes) = (self.own_axes.map(|axis| axis.source), self.panels.row_len);
        let ([above, before], pitch) =
            (self.own_axes.map(|axis| axis.margins()[0]), self.axes[1].source);
        let (len, at_once) = (samples.len() * self.sample() * lanes, TRANSPOSED.div_ceil(width));
        let (copy, flat) =
            copy.get(&self.cpu.store, len + at_once * width * lanes)?.split_at_mut(len);
        let layout = self.panels.layout_of_groups(panel, self.channels * height * width);
        let inside = [rows.start, rows.end].map(|row| row.clamp(above, above + height) - above);
        for (index, plane) in copy.chunks_exact_mut(self.plane() * lanes).enumerate() {
            let (sample, channel) = (samples.start + index / self.channels, index % self.channels);
            for row in rows.clone().filter(|row| !(above..above + height).contains(row)) {
                plane[row * pitch * lanes..][..pitch * lanes].fill(0.0);
            }
            for first in (inside[0]..inside[1]).step_by(at_once) {
                let (count, start) =
                    (at_once.min(inside[1] - first), (channel * height + first) * width);
                let span =
                    Span { planes: sample..sample + 1, places: start..start + count * width };
                let flat = &mut flat[..span.len() * lanes];
                self.panels.pack(self.values, layout, &span, flat);
                let padded = &mut plane[(above + first) * pitch * lanes..][..count * pitch * lanes];
                with_vector!(self.cpu.level, V => pad_rows::<V>(flat, [before, width, pitch], padded));
            }
        }
        Ok(copy)
    }
}

/// Copies rows of `width` vectors into rows of `pitch`, of which the first `before` are zero.
#[inline(always)]
fn pad_rows<V: Vector>(flat: &[f32], [before, width, pitch]: [usize; 3], padded: &mut [f32]) {
    let rows = flat.chunks_exact(width * V::LANES);
    for (padded, row) in padded.chunks_exact_mut(pitch * V::LANES).zip(rows) {
        for (column, vector) in padded.chunks_exact_mut(V::LANES).enumerate() {
            match column.wrapping_sub(before) {
                own if own < width => vector.copy_from_slice(&row[own * V::LANES..][..V::LANES]),
                _ => vector.fill(0.0),
            }
        }
    }
}

fn pad(cpu: &Cpu, values: &[f32], axes: &[Axis; 2]) -> Result<Buffer> {
    let ([height, width], [above, before]) = (axes.map(|a| a.source), axes.map(|a| a.margins()[0]));
    let [tall, pitch] = axes.map(|axis| axis.padded().source);
    let mut padded = cpu.store.buffer(values.len() / (height * width) * tall * pitch)?;
    threads::fill([&mut padded], tall * pitch, tall * pitch, |planes, [padded]| {
        padded.fill(0.0);
        let planes = values[planes.start * height * width..].chunks_exact(height * width);
        for (copy, plane) in padded.chunks_exact_mut(tall * pitch).zip(planes) {
            let inside = copy[above * pitch..].chunks_exact_mut(pitch);
            for (copy, row) in inside.zip(plane.chunks_exact(width)) {
                copy[before..][..width].copy_from_slice(row);
            }
        }
        Ok(())
    })?;
    Ok(padded)
}

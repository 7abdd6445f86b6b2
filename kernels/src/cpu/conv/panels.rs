//! Which channels share a vector, and moving tensors into and out of that form.
//!
//! A *panel* holds a row for each term, with an element for each of a few channels. Those are
//! neighbours in one group, and all multiply the same element of the source. Where groups are too
//! narrow to fill a vector, as in a depthwise convolution, the layout is *depthwise*: each lane
//! takes a channel of another group, and the source is copied into rows that run across the same
//! groups.

use super::tile;
use crate::cpu::Cpu;
use crate::cpu::simd::Level;
use crate::cpu::threads::{Shared, Span};
use crate::cpu::transpose::transpose;

/// How the channels of every group are divided among panels.
#[derive(Clone, Copy)]
pub struct Panels {
    pub level: Level,
    pub groups: usize,
    /// Channels in a group.
    channels: usize,
    pub row_len: usize,
    pub depthwise: bool,
}

/// The channels of one panel.
pub struct Panel {
    /// The first lane's group, and its channel within that group.
    pub group: usize,
    pub channel: usize,
    /// Lanes in use.
    pub lanes: usize,
}

impl Panels {
    pub fn new(cpu: &Cpu, groups: usize, channels: usize) -> Self {
        let lanes = tile::row_len(cpu.level, 1);
        let depthwise = 2 * channels <= lanes.min(groups) && 2 * groups >= lanes;
        let row_len = if depthwise { lanes } else { tile::row_len(cpu.level, channels) };
        Self { level: cpu.level, groups, channels, row_len, depthwise }
    }

    /// The parts of a sample that panels read: each is one group, or the groups that share a
    /// vector.
    fn sections(&self) -> usize {
        self.groups.div_ceil(self.element())
    }

    /// The values in one element of the source.
    pub fn element(&self) -> usize {
        if self.depthwise { self.row_len } else { 1 }
    }

    fn in_section(&self) -> usize {
        if self.depthwise { self.channels } else { self.channels.div_ceil(self.row_len) }
    }

    pub fn count(&self) -> usize {
        self.sections() * self.in_section()
    }

    pub fn get(&self, panel: usize) -> Panel {
        let (section, index) = (panel / self.in_section(), panel % self.in_section());
        let group = section * self.element();
        let channel = if self.depthwise { index } else { index * self.row_len };
        let left = if self.depthwise { self.groups - group } else { self.channels - channel };
        Panel { group, channel, lanes: left.min(self.row_len) }
    }

    /// Where a panel's channels lie in a tensor `[outer][groups][channels][size]`.
    pub fn layout(&self, panel: &Panel, size: usize) -> Layout {
        Layout {
            start: (panel.group * self.channels + panel.channel) * size,
            lanes: panel.lanes,
            pitch: if self.depthwise { self.channels * size } else { size },
            stride: self.groups * self.channels * size,
        }
    }

    /// Where they lie in weights `[groups][outputs][channels][taps]`, whose planes are the outputs.
    pub fn layout_across(&self, panel: &Panel, outputs: usize, taps: usize) -> Layout {
        let stride = self.channels * taps;
        Layout {
            start: panel.group * outputs * stride + panel.channel * taps,
            lanes: panel.lanes,
            pitch: if self.depthwise { outputs * stride } else { taps },
            stride,
        }
    }

    /// Where a depthwise panel's groups lie in a tensor `[outer][groups][len]`.
    pub fn layout_of_groups(&self, panel: &Panel, len: usize) -> Layout {
        Layout {
            start: panel.group * len,
            lanes: panel.lanes,
            pitch: len,
            stride: self.groups * len,
        }
    }

    /// Fills a panel with a row for each place of `span`.
    pub fn pack(&self, tensor: &[f32], layout: Layout, span: &Span, panel: &mut [f32]) {
        if layout.lanes < self.row_len {
            panel.fill(0.0);
        }
        let panel = Shared::new(panel);
        for (index, plane) in span.planes.clone().enumerate() {
            let from = (&tensor[layout.offset(plane, span)..], layout.pitch);
            let to = (&panel, index * span.places.len() * self.row_len, self.row_len);
            // SAFETY: the panel is borrowed here alone.
            unsafe { transpose(self.level, [layout.lanes, span.places.len()], from, to) };
        }
    }

    /// The reverse of [`pack`](Self::pack), for sums. It ends their chains, and adds any bias.
    ///
    /// # Safety
    /// Nothing else may use the span's elements of these channels meanwhile.
    pub unsafe fn unpack(
        &self,
        sums: &mut [f32],
        bias: Option<(&[f32], Layout)>,
        span: &Span,
        layout: Layout,
        tensor: &Shared,
    ) {
        // (sum + 0) + bias is sum + (bias + 0), the sign of a zero included.
        let mut addends = [0.0; tile::MAX_ROW];
        if let Some((bias, Layout { start, lanes, pitch, .. })) = bias {
            (0..lanes).for_each(|lane| addends[lane] += bias[start + lane * pitch]);
        }
        for at in self.row_len..addends.len() {
            addends[at] = addends[at - self.row_len];
        }
        self.level.enable(
            #[inline(always)]
            || {
                let (whole, rest) = sums.as_chunks_mut::<{ tile::MAX_ROW }>();
                for sums in whole {
                    *sums = std::array::from_fn(|at| sums[at] + addends[at]);
                }
                rest.iter_mut().zip(addends).for_each(|(sum, addend)| *sum += addend);
            },
        );
        for (index, plane) in span.planes.clone().enumerate() {
            let from = (&sums[index * span.places.len() * self.row_len..], self.row_len);
            let to = (tensor, layout.offset(plane, span), layout.pitch);
            // SAFETY: these are the elements that the caller has to itself.
            unsafe { transpose(self.level, [span.places.len(), layout.lanes], from, to) };
        }
    }

    pub fn all_finite(&self, panel: &[f32]) -> bool {
        self.level.enable(
            #[inline(always)]
            || panel.iter().fold(0, |limit, value| value.abs().to_bits().max(limit)),
        ) < f32::INFINITY.to_bits()
    }
}

/// Where a panel's channels lie in a tensor.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Where the first lane's channel begins.
    start: usize,
    lanes: usize,
    /// The distance between the channels of two lanes.
    pitch: usize,
    /// The distance between two planes of one channel.
    stride: usize,
}

impl Layout {
    fn offset(&self, plane: usize, span: &Span) -> usize {
        self.start + plane * self.stride + span.places.start
    }
}

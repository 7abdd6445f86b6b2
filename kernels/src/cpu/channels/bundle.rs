//! Cutting a batch into bundles.

use std::marker::PhantomData;
use std::ops::Range;

use crate::cpu::buffer::LINE;
use crate::cpu::simd::{MAX_LANES, Vector};
use crate::cpu::threads::{self, Shared};
use crate::cpu::{Buffer, Cpu};
use crate::{Groups, Planes, Result};

/// Elements in a bundle of large planes: two of them, each with an output, fit a core's L2.
const BUNDLE: usize = 16 << 10;
/// The maximum number of elements in a bundle whose successor is worth fetching.
const MAX_PREFETCHED: usize = 128 << 10;
/// How far ahead a pass fetches what it will soon need itself.
const PREFETCH_DISTANCE: usize = 32 * LINE;
/// Elements of one sample in a bundle of small planes, whose constants fit L1.
const RUN: usize = 512;
/// The minimum number of elements in an output that is written past the cache, which it would only
/// empty.
const MIN_STREAMED: usize = 3 << 20;

/// The inputs of a kernel, and their shape.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub whole: Planes,
    /// Samples in each group.
    groups: &'a [usize],
    /// The same one twice, for a kernel with one.
    inputs: [&'a [f32]; 2],
}

impl<'a> Batch<'a> {
    pub fn of(planes: &'a Planes, inputs: [&'a [f32]; 2]) -> Self {
        Self { whole: *planes, groups: std::slice::from_ref(&planes.samples), inputs }
    }

    pub fn in_groups(groups: &'a Groups, inputs: [&'a [f32]; 2]) -> Self {
        Self { whole: groups.whole(), groups: &groups.samples, inputs }
    }

    /// Outputs of these lengths, filled by calling `body` on each bundle. One that has the batch's
    /// shape comes first.
    pub fn by_bundle<V: Vector, const N: usize>(
        self,
        cpu: &Cpu,
        lens: [usize; N],
        body: &(dyn Fn(&Bundle<V>, &[Shared; N]) + Sync),
    ) -> Result<[Buffer; N]> {
        let Self { whole, groups, inputs } = self;
        // Every `unsafe` of a bundle relies on these two checks.
        assert_eq!(cpu.level.name(), V::NAME);
        assert_eq!(inputs.map(<[f32]>::len), [whole.elements(); 2]);

        let mut buffers = cpu.store.buffers(lens)?;
        let channel = whole.samples.div_ceil(groups.len()) * whole.size;
        let limit = if whole.size < MAX_LANES { RUN / whole.size } else { BUNDLE / channel };
        let in_group = whole.channels.div_ceil(limit.max(1));
        let width = whole.channels.div_ceil(in_group);
        let fits = width * channel <= MAX_PREFETCHED;
        let ahead = if fits { width * whole.size } else { PREFETCH_DISTANCE };
        let maps = lens[0] == whole.elements();
        let streams = maps && lens[0] >= MIN_STREAMED && whole.size.is_multiple_of(LINE);
        let fetched_by_sums = fits && whole.size >= MAX_LANES;
        let output_ahead = if streams || fetched_by_sums { 0 } else { PREFETCH_DISTANCE };
        let wanted_after_sums = Hint(match (maps && fits, streams) {
            (true, false) => buffers[0].as_ptr().addr(),
            // A stream needs no lines, so ask for those that are being read anyway.
            (true, true) => inputs[0].as_ptr().addr(),
            (false, _) => inputs[0].as_ptr().wrapping_add(ahead).addr(),
        });
        let outputs = buffers.each_mut().map(|buffer| Shared::new(buffer));
        threads::split(groups.len() * in_group, 2 * width * channel, &|bundles| {
            let mut before: usize = groups[..bundles.start / in_group].iter().sum();
            for bundle in bundles {
                let (group, index) = (bundle / in_group, bundle % in_group);
                let channels = index * width..whole.channels.min((index + 1) * width);
                let row = group * whole.channels;
                let bundle = Bundle {
                    inputs,
                    planes: Planes { samples: groups[group], ..whole },
                    start: before * whole.channels * whole.size,
                    entries: row + channels.start..row + channels.end,
                    channels,
                    ahead,
                    output_ahead,
                    wanted_after_sums,
                    streams,
                    vector: PhantomData,
                };
                body(&bundle, &outputs);
                if index + 1 == in_group {
                    before += groups[group];
                }
            }
            Ok(())
        })?;
        Ok(buffers)
    }
}

/// The address of something laid out like the batch, which is only ever prefetched.
#[derive(Clone, Copy)]
pub struct Hint(usize);

impl Hint {
    #[inline(always)]
    pub fn at(self, element: usize) -> *const f32 {
        std::ptr::without_provenance::<f32>(self.0).wrapping_add(element)
    }
}

/// Neighbouring channels of one group of samples, on a processor that has `V`.
pub struct Bundle<'a, V> {
    /// The whole batch.
    pub(super) inputs: [&'a [f32]; 2],
    /// The group's shape.
    pub planes: Planes,
    /// Where the group begins in the batch.
    start: usize,
    pub channels: Range<usize>,
    /// The channels' places in a table `[groups][channels]`.
    pub entries: Range<usize>,
    /// As in [`Mapper`](super::mapper::Mapper).
    pub(super) ahead: usize,
    pub(super) output_ahead: usize,
    pub(super) wanted_after_sums: Hint,
    /// Whether the output goes past the cache. Every run then fills whole lines.
    pub(super) streams: bool,
    vector: PhantomData<V>,
}

impl<V: Vector> Bundle<'_, V> {
    /// Where a sample's first plane of the bundle begins in the batch.
    #[inline(always)]
    pub(super) fn offset(&self, sample: usize) -> usize {
        self.start + (sample * self.planes.channels + self.channels.start) * self.planes.size
    }

    /// Writes each channel's `width` values to a table `[groups][channels][width]`.
    ///
    /// # Safety
    /// Nothing else may use the bundle's entries of `table` meanwhile.
    pub unsafe fn record(&self, table: &Shared, values: &[f32]) {
        let width = values.len() / self.entries.len();
        // SAFETY: the caller has the entries to itself.
        unsafe { table.part(self.entries.start * width..self.entries.end * width) }
            .copy_from_slice(values);
    }
}

//! How a channel's sum is cut among threads, warps and blocks. No cut changes a bit.

use super::Gpu;
use super::arguments::{Address, Argument, mirrored};
use super::gpu::{THREADS, WARP};
use crate::order::{LANES, LEAF, Leaves};
use crate::{Planes, Result};

/// With this many channels for each multiprocessor, a block for each channel fills the GPU.
const ENOUGH_CHANNELS: usize = 2;

/// With fewer, channels are cut into about this many blocks for each multiprocessor, so that the
/// last wave of blocks is a small share of the work.
const BLOCKS: usize = 16;

/// The elements that the largest partial sum takes: two `f64`.
const PARTIAL: usize = 4;

mirrored! {
    struct Layout {
        /// In one group.
        samples: u32,
        channels: u32,
        size: u32,
        leaf_samples: u32,
        /// A plane's chunks are counted up to two to this power, so that the tree is complete.
        chunk_bits: u32,
        /// Whether a thread reads four lanes in one access.
        wide: bool,
        /// Two to this power is the threads that sum a leaf.
        team_bits: u32,
        /// How many leaves each team sums, one after another.
        steps: u32,
        /// The warps in a unit. A unit of several is a block.
        warps: u32,
        /// The units that share a channel.
        parts: u32,
        /// In the whole launch.
        units: u32,
        /// In a second launch, the partial sums that the first stored for each channel.
        stored: u32,
    }
}

/// A launch that sums each channel of some groups of one shape.
pub struct Sums<'a> {
    pub name: &'a str,
    /// One group.
    pub planes: Planes,
    pub groups: usize,
    /// The tensors whose elements it reads.
    pub batches: &'a [Address],
    /// Whether it goes on to write a result for each element.
    pub writes: bool,
}

impl Sums<'_> {
    fn layout(&self, multiprocessors: usize) -> Layout {
        let Planes { samples, channels, size } = self.planes;
        let leaf_samples = Leaves::in_lanes(size).samples;
        let chunks = size.div_ceil(LEAF).next_power_of_two();
        let wide = size.is_multiple_of(4) && self.batches.iter().all(Address::is_aligned);
        let team = size.min(LANES).next_power_of_two() / if wide { 4 } else { 1 };
        // A run is the leaves that a warp sums at once.
        let runs = (samples.div_ceil(leaf_samples) * chunks).div_ceil(WARP / team);
        let warps = runs.next_power_of_two().min(THREADS / WARP);
        let columns = self.groups * channels;
        let max_parts = if columns >= ENOUGH_CHANNELS * multiprocessors {
            1
        } else {
            (BLOCKS * multiprocessors).div_ceil(columns)
        };
        // A power of two, so that each warp's leaves are a whole subtree.
        let steps = runs.div_ceil(warps * max_parts).next_power_of_two();
        let parts = runs.div_ceil(warps * steps);
        Layout {
            samples: samples as u32,
            channels: channels as u32,
            size: size as u32,
            leaf_samples: leaf_samples as u32,
            chunk_bits: chunks.ilog2(),
            wide,
            team_bits: team.ilog2(),
            steps: steps as u32,
            warps: warps as u32,
            parts: parts as u32,
            units: (columns * parts) as u32,
            stored: 0,
        }
    }

    /// `arguments` are the kernel's parameters, up to its partial sums.
    pub fn launch(&self, gpu: &Gpu, arguments: &[&dyn Argument]) -> Result<()> {
        let launch = |partials: Address, layout: Layout| {
            let arguments: [&dyn Argument; 3] = [&arguments, &partials, &layout];
            match (layout.units as usize, layout.warps as usize) {
                (units, 1) => gpu.launch_threads(self.name, units * WARP, &arguments),
                (units, warps) => gpu.launch_blocks(self.name, units, warps * WARP, &arguments),
            }
        };
        let first = self.layout(gpu.context.multiprocessors);
        if first.parts == 1 {
            return launch(Address::NULL, first);
        }
        let partials = gpu.allocate(first.units as usize * PARTIAL)?;
        launch(partials.address(), first)?;
        let mut second = Layout { stored: first.parts, ..first };
        if !self.writes {
            second = Layout { warps: 1, parts: 1, units: first.units / first.parts, ..second };
        }
        launch(partials.address(), second)
    }
}

/// The kernels `sum` and `dot`.
pub fn sum(
    gpu: &Gpu,
    name: &str,
    planes: Planes,
    batches: &[Address],
    sums: Address,
) -> Result<()> {
    Sums { name, planes, groups: 1, batches, writes: false }.launch(gpu, &[&batches, &sums])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_h100(samples: usize, channels: usize, size: usize) -> Layout {
        let planes = Planes { samples, channels, size };
        Sums { name: "", planes, groups: 1, batches: &[], writes: true }.layout(132)
    }

    #[test]
    fn three_channels_fill_a_large_gpu() {
        let layout = on_h100(64, 3, 224 * 224);
        assert!(layout.wide && layout.units >= 2 * 132, "{layout:?}");
    }

    #[test]
    fn many_channels_need_one_launch() {
        assert_eq!(on_h100(256, 512, 28 * 28).parts, 1);
    }
}

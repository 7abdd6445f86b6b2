//! The shapes that kernels work on. Every tensor is row-major, with samples first.

use std::ops::Range;

/// A batch laid out as `[samples][channels][size]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Planes {
    /// Samples in the batch.
    pub samples: usize,
    /// Planes in a sample.
    pub channels: usize,
    /// Elements in a plane.
    pub size: usize,
}

impl Planes {
    /// `count` planes that are each summed on their own.
    pub fn rows(count: usize, size: usize) -> Self {
        Self { samples: 1, channels: count, size }
    }

    /// Elements in the batch.
    pub fn elements(self) -> usize {
        self.samples * self.channels * self.size
    }
}

/// A batch split into groups of consecutive samples, each normalised by its own statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    /// Samples in each group; none is zero.
    pub samples: Vec<usize>,
    /// Planes in a sample.
    pub channels: usize,
    /// Elements in a plane.
    pub size: usize,
}

impl Groups {
    /// All the groups as one batch.
    pub fn whole(&self) -> Planes {
        Planes { samples: self.samples.iter().sum(), channels: self.channels, size: self.size }
    }

    /// Each group's shape, and where its elements lie in the batch.
    pub fn each(&self) -> impl Iterator<Item = (Planes, Range<usize>)> + '_ {
        self.samples.iter().scan(0, |end, &samples| {
            let planes = Planes { samples, channels: self.channels, size: self.size };
            let start = std::mem::replace(end, *end + planes.elements());
            Some((planes, start..*end))
        })
    }
}

/// A window that slides over a plane. Each pair is `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The plane, without padding. With it, the plane is no smaller than the window.
    pub input: [usize; 2],
    /// The window.
    pub kernel: [usize; 2],
    /// The distance between two places of the window.
    pub stride: [usize; 2],
    /// What is added on each side of the plane.
    pub padding: [usize; 2],
}

impl Window {
    /// One element over one element, which makes a convolution a linear layer.
    pub const POINT: Self = Self { input: [1; 2], kernel: [1; 2], stride: [1; 2], padding: [0; 2] };

    /// The places of the window along each axis.
    pub fn output(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            (self.input[axis] + 2 * self.padding[axis] - self.kernel[axis]) / self.stride[axis] + 1
        })
    }

    /// Elements in an input plane.
    pub fn input_size(&self) -> usize {
        self.input[0] * self.input[1]
    }

    /// Elements in an output plane.
    pub fn output_size(&self) -> usize {
        self.output().iter().product()
    }

    /// Elements in the window. Each is called a *tap*.
    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }
}

/// A convolution with weights `[outputs][inputs / groups][height][width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// Samples in the batch.
    pub samples: usize,
    /// Input channels.
    pub inputs: usize,
    /// Output channels.
    pub outputs: usize,
    /// Independent sets of channels. It divides both counts.
    pub groups: usize,
    /// The geometry.
    pub window: Window,
}

impl Conv {
    /// The input's shape.
    pub fn input(&self) -> Planes {
        Planes { samples: self.samples, channels: self.inputs, size: self.window.input_size() }
    }

    /// The output's shape.
    pub fn output(&self) -> Planes {
        Planes { samples: self.samples, channels: self.outputs, size: self.window.output_size() }
    }

    /// Weights of one output channel.
    pub fn fan_in(&self) -> usize {
        self.inputs / self.groups * self.window.taps()
    }

    /// Weights in all.
    pub fn weights(&self) -> usize {
        self.outputs * self.fan_in()
    }
}

/// Max pooling. The padding is at most half the window, so every window holds an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Planes in the whole batch.
    pub planes: usize,
    /// The geometry.
    pub window: Window,
}

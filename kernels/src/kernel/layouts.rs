//! Where the kernels that move elements find them.

/// The maximum rank of a shape in a [`Broadcast`](crate::Kernel::Broadcast) or a
/// [`Copy`](crate::Kernel::Copy).
pub const MAX_AXES: usize = 9;

/// Some columns of a [`Join`](crate::Kernel::Join)'s result, and how many they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The next input.
    Input(usize),
    /// +0. There may be no columns.
    Zeros(usize),
}

impl Part {
    /// Its columns.
    pub fn width(self) -> usize {
        let (Self::Input(width) | Self::Zeros(width)) = self;
        width
    }
}

/// A table `[batches][outer][size][inner]`, and indices `[batches][count]` along its third axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    /// Tables that each have their own indices.
    pub batches: usize,
    /// Tables that share their indices.
    pub outer: usize,
    /// Rows in a table.
    pub size: usize,
    /// Indices into a table.
    pub count: usize,
    /// Elements in a row.
    pub inner: usize,
}

impl Lookup {
    /// Elements in all the tables.
    pub fn table_len(self) -> usize {
        self.batches * self.outer * self.size * self.inner
    }

    /// Elements in all the rows that are taken.
    pub fn taken_len(self) -> usize {
        self.batches * self.outer * self.count * self.inner
    }
}

/// An index or a label as a number, if it is whole and below `size`.
#[inline(always)]
pub fn index_below(value: f32, size: usize) -> Option<usize> {
    let index = value as usize;
    (index as f32 == value && index < size).then_some(index)
}

/// The shape to which two shapes of one rank broadcast.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect()
}

/// The strides of a row-major tensor, with 0 for each axis of size 1, along which it is repeated.
pub fn broadcast_strides(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| shape[axis + 1..].iter().product();
    (0..shape.len()).map(|axis| if shape[axis] == 1 { 0 } else { stride(axis) }).collect()
}

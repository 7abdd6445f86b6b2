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

/// An axis of a view: its size, and the distance between its elements in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
}

impl Axis {
    /// Elements in a view.
    pub fn elements(axes: &[Self]) -> usize {
        axes.iter().map(|axis| axis.size).product()
    }
}

/// The same view with as few axes as can give it, and at least one.
pub fn merged_axes(shape: &[usize], strides: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for (&size, &stride) in shape.iter().zip(strides).filter(|&(&size, _)| size > 1) {
        match axes.last_mut() {
            Some(outer) if outer.stride == size * stride => {
                *outer = Axis { size: outer.size * size, stride };
            }
            _ => axes.push(Axis { size, stride }),
        }
    }
    if axes.is_empty() { vec![Axis { size: 1, stride: 1 }] } else { axes }
}

/// How each of two operands is read in the shape to which they broadcast.
pub fn broadcast_axes(shapes: [&[usize]; 2]) -> [Vec<Axis>; 2] {
    let shape = broadcast_shape(shapes[0], shapes[1]);
    shapes.map(|own| merged_axes(&shape, &broadcast_strides(own)))
}

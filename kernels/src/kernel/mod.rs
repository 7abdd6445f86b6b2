//! Every operation that a device offers, as plain data.

mod layouts;
mod map;
mod shapes;
mod update;
mod validate;

pub(crate) use layouts::{
    Axis, broadcast_axes, broadcast_shape, broadcast_strides, index_below, merged_axes,
};
pub use layouts::{Lookup, MAX_AXES, Part};
pub use map::{Map, Precision};
pub use shapes::{Conv, Groups, Planes, Pool, Window};
pub use update::{Method, Update};

use crate::{Error, Result};

/// An operation and its shapes. Each variant's comment reads *inputs → outputs*.
///
/// BatchNorm is one kernel for groups that are on one device. It also comes in stages, between
/// which the devices that share a group exchange sums. Both give the same bits. Its `relu` fuses a
/// following ReLU into the same pass, forward and backward, and changes no bit either.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
#[non_exhaustive]
pub enum Kernel {
    /// `a`, and `b` for a function of two → the results.
    Map { map: Map, len: usize },
    /// `a`, `b` → a function of two, in the shape to which theirs broadcast. The shapes have one
    /// rank, and on each axis they are equal or one of them is 1.
    Broadcast { map: Map, a: Vec<usize>, b: Vec<usize> },
    /// `x`, of `len` elements → `y` of `shape`, where `y[i] = x[offset + Σ i · strides]`.
    Copy { shape: Vec<usize>, strides: Vec<usize>, offset: usize, len: usize },
    /// `[rows][width]` for each [`Part::Input`] → the parts side by side.
    Join { rows: usize, parts: Vec<Part> },
    /// Tables, indices → `[batches][outer][count][inner]`. An index that names no row gives NaN.
    Take(Lookup),
    /// `dy`, those indices → the tables' gradient. An index that names no row is left out.
    TakeBackward(Lookup),
    /// `x` → each row's softmax. With `empty_rows_zero`, a row that is all −∞ gives +0, not NaN.
    Softmax { rows: usize, size: usize, empty_rows_zero: bool },
    /// `dy`, `y` → `dx`.
    SoftmaxBackward { rows: usize, size: usize },
    /// parameter, gradient, slots… → parameter, slots….
    Update { update: Update, len: usize },
    /// A table `[table_rows][width]` → the listed `rows` of it.
    Gather { rows: Vec<u32>, table_rows: usize, width: usize },
    /// One value per plane → planes filled with it.
    Spread { planes: usize, size: usize },
    /// Planes, and one factor per plane → their products.
    ScalePlanes { planes: usize, size: usize },
    /// `a` → each channel's Σa.
    Sum(Planes),
    /// `a`, `b` → each channel's Σa·b.
    Dot(Planes),
    /// `x`, weights, and the bias if any → `y`.
    Conv { conv: Conv, bias: bool },
    /// `dy`, weights → `dx`.
    ConvInputGradient(Conv),
    /// `dy`, `x` → the weights' gradient.
    ConvWeightGradient(Conv),
    /// `x` → `y`, and the index of each maximum in its window.
    MaxPool(Pool),
    /// `dy`, those indices → `dx`.
    MaxPoolBackward(Pool),
    /// Logits, labels, each sample's weight → each sample's loss, 1 where its first largest logit
    /// is the label's and else 0, and the logits' gradient. A label that is no class gives NaN.
    CrossEntropy { samples: usize, classes: usize },
    /// `x`, γ, β → `y`, and `[groups][channels]` means, biased variances and inverse deviations.
    BatchNorm { groups: Groups, eps: f32, relu: bool },
    /// `dy`, `x`, means, inverse deviations, γ, β → `dx`, and `[groups][channels]` dγ and dβ.
    BatchNormBackward { groups: Groups, relu: bool },
    /// `x` → each channel's Σx and Σx²: two `f64`, each as two elements, low half first.
    Moments(Planes),
    /// Two sets of moments → their sums.
    JoinMoments { channels: usize },
    /// The moments of `count` elements a channel → means, biased variances, inverse deviations.
    Statistics { channels: usize, count: usize, eps: f32 },
    /// `x`, means, inverse deviations, γ, β → `y`.
    Normalize { planes: Planes, relu: bool },
    /// `dy`, `x`, means, inverse deviations, γ, β → each channel's Σdy and Σdy·(x − mean).
    NormalizeSums { planes: Planes, relu: bool },
    /// The inputs of `NormalizeSums`, then its outputs over `count` elements a channel → `dx`.
    NormalizeBackward { planes: Planes, count: usize, relu: bool },
}

impl Kernel {
    /// The name used in reports.
    pub fn name(&self) -> &'static str {
        match self {
            Kernel::Map { .. } => "map",
            Kernel::Broadcast { .. } => "broadcast",
            Kernel::Copy { .. } => "strided_copy",
            Kernel::Join { .. } => "join",
            Kernel::Take(_) => "take",
            Kernel::TakeBackward(_) => "take_backward",
            Kernel::Softmax { .. } => "softmax",
            Kernel::SoftmaxBackward { .. } => "softmax_backward",
            Kernel::Update { .. } => "update",
            Kernel::Gather { .. } => "gather",
            Kernel::Spread { .. } => "spread",
            Kernel::ScalePlanes { .. } => "scale_planes",
            Kernel::Sum(_) => "sum",
            Kernel::Dot(_) => "dot",
            Kernel::Conv { .. } => "conv",
            Kernel::ConvInputGradient(_) => "conv_input_gradient",
            Kernel::ConvWeightGradient(_) => "conv_weight_gradient",
            Kernel::MaxPool(_) => "max_pool",
            Kernel::MaxPoolBackward(_) => "max_pool_backward",
            Kernel::CrossEntropy { .. } => "cross_entropy",
            Kernel::BatchNorm { .. } => "batch_norm",
            Kernel::BatchNormBackward { .. } => "batch_norm_backward",
            Kernel::Moments(_) => "moments",
            Kernel::JoinMoments { .. } => "join_moments",
            Kernel::Statistics { .. } => "statistics",
            Kernel::Normalize { .. } => "normalize",
            Kernel::NormalizeSums { .. } => "normalize_sums",
            Kernel::NormalizeBackward { .. } => "normalize_backward",
        }
    }

    /// Refuses shapes that are empty, overflow or do not fit together, and rows outside a table.
    /// [`Device::launch`](crate::Device::launch) calls this first, on every device.
    pub fn validate(&self) -> Result<()> {
        let checked = match self {
            Kernel::Map { len, .. } | Kernel::Update { len, .. } => validate::shape(&[*len]),
            Kernel::Broadcast { map, a, b } => validate::broadcast(*map, a, b),
            Kernel::Copy { shape, strides, offset, len } => {
                validate::copy(shape, strides, *offset, *len)
            }
            Kernel::Join { rows, parts } => validate::join(*rows, parts),
            Kernel::Take(lookup) | Kernel::TakeBackward(lookup) => validate::lookup(*lookup),
            Kernel::Softmax { rows, size, .. } | Kernel::SoftmaxBackward { rows, size } => {
                validate::shape(&[*rows, *size])
            }
            Kernel::Gather { rows, table_rows, width } => {
                validate::gather(rows, *table_rows, *width)
            }
            Kernel::Spread { planes, size } | Kernel::ScalePlanes { planes, size } => {
                validate::shape(&[*planes, *size])
            }
            Kernel::Sum(planes)
            | Kernel::Dot(planes)
            | Kernel::Normalize { planes, .. }
            | Kernel::NormalizeSums { planes, .. }
            | Kernel::NormalizeBackward { planes, .. } => validate::planes(*planes),
            Kernel::Conv { conv, .. }
            | Kernel::ConvInputGradient(conv)
            | Kernel::ConvWeightGradient(conv) => validate::conv(conv),
            Kernel::MaxPool(pool) | Kernel::MaxPoolBackward(pool) => validate::pool(pool),
            Kernel::CrossEntropy { samples, classes } => validate::shape(&[*samples, *classes]),
            Kernel::BatchNorm { groups, .. } | Kernel::BatchNormBackward { groups, .. } => {
                validate::groups(groups)
            }
            Kernel::Moments(planes) => {
                validate::planes(*planes).and(validate::shape(&[planes.channels, 4]))
            }
            Kernel::JoinMoments { channels } | Kernel::Statistics { channels, .. } => {
                validate::shape(&[*channels, 4])
            }
        };
        checked.map_err(|reason| Error::InvalidKernel { kernel: self.name(), reason })
    }

    /// The length of each input, and of each output, of a [valid](Self::validate) kernel.
    pub fn signature(&self) -> (Vec<usize>, Vec<usize>) {
        let batches_then_channels = |planes: &Planes, batches: usize, channels: usize| {
            [vec![planes.elements(); batches], vec![planes.channels; channels]].concat()
        };
        let pooled = |pool: &Pool| {
            (pool.planes * pool.window.input_size(), pool.planes * pool.window.output_size())
        };
        match self {
            Kernel::Map { map, len } => (vec![*len; 1 + usize::from(map.is_binary())], vec![*len]),
            Kernel::Broadcast { a, b, .. } => (
                vec![a.iter().product(), b.iter().product()],
                vec![broadcast_shape(a, b).iter().product()],
            ),
            Kernel::Copy { shape, len, .. } => (vec![*len], vec![shape.iter().product()]),
            Kernel::Join { rows, parts } => {
                let len = |part: &Part| rows * part.width();
                let inputs = parts.iter().filter(|part| matches!(part, Part::Input(_)));
                (inputs.map(len).collect(), vec![parts.iter().map(len).sum()])
            }
            Kernel::Take(lookup) => {
                (vec![lookup.table_len(), lookup.batches * lookup.count], vec![lookup.taken_len()])
            }
            Kernel::TakeBackward(lookup) => {
                (vec![lookup.taken_len(), lookup.batches * lookup.count], vec![lookup.table_len()])
            }
            Kernel::Softmax { rows, size, .. } => (vec![rows * size], vec![rows * size]),
            Kernel::SoftmaxBackward { rows, size } => (vec![rows * size; 2], vec![rows * size]),
            Kernel::Update { update, len } => {
                (vec![*len; 2 + update.slots()], vec![*len; 1 + update.slots()])
            }
            Kernel::Gather { rows, table_rows, width } => {
                (vec![table_rows * width], vec![rows.len() * width])
            }
            Kernel::Spread { planes, size } => (vec![*planes], vec![planes * size]),
            Kernel::ScalePlanes { planes, size } => {
                (vec![planes * size, *planes], vec![planes * size])
            }
            Kernel::Sum(planes) => (vec![planes.elements()], vec![planes.channels]),
            Kernel::Dot(planes) => (vec![planes.elements(); 2], vec![planes.channels]),
            Kernel::Conv { conv, bias } => {
                let inputs = [conv.input().elements(), conv.weights(), conv.outputs];
                (inputs[..2 + usize::from(*bias)].to_vec(), vec![conv.output().elements()])
            }
            Kernel::ConvInputGradient(conv) => {
                (vec![conv.output().elements(), conv.weights()], vec![conv.input().elements()])
            }
            Kernel::ConvWeightGradient(conv) => {
                (vec![conv.output().elements(), conv.input().elements()], vec![conv.weights()])
            }
            Kernel::MaxPool(pool) => (vec![pooled(pool).0], vec![pooled(pool).1; 2]),
            Kernel::MaxPoolBackward(pool) => (vec![pooled(pool).1; 2], vec![pooled(pool).0]),
            Kernel::CrossEntropy { samples, classes } => (
                vec![samples * classes, *samples, *samples],
                vec![*samples, *samples, samples * classes],
            ),
            Kernel::BatchNorm { groups, .. } => {
                let (batch, each) =
                    (groups.whole().elements(), groups.samples.len() * groups.channels);
                (vec![batch, groups.channels, groups.channels], vec![batch, each, each, each])
            }
            Kernel::BatchNormBackward { groups, .. } => {
                let (batch, each) =
                    (groups.whole().elements(), groups.samples.len() * groups.channels);
                (
                    vec![batch, batch, each, each, groups.channels, groups.channels],
                    vec![batch, each, each],
                )
            }
            Kernel::Moments(planes) => (vec![planes.elements()], vec![4 * planes.channels]),
            Kernel::JoinMoments { channels } => (vec![4 * channels; 2], vec![4 * channels]),
            Kernel::Statistics { channels, .. } => (vec![4 * channels], vec![*channels; 3]),
            Kernel::Normalize { planes, .. } => {
                (batches_then_channels(planes, 1, 4), vec![planes.elements()])
            }
            Kernel::NormalizeSums { planes, .. } => {
                (batches_then_channels(planes, 2, 4), vec![planes.channels; 2])
            }
            Kernel::NormalizeBackward { planes, .. } => {
                (batches_then_channels(planes, 2, 6), vec![planes.elements()])
            }
        }
    }
}

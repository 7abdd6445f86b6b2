//! A convolution and its gradients, each as a [`Product`].

use std::cmp::Reverse;

use super::arguments::Address;
use super::product::{Axis, Bound, Cut, Origins, PHASES, Phase, Product, Steps, Strides, join};
use super::{Gpu, elementwise};
use crate::order::{LEAF, Leaves, left_of};
use crate::{Conv, Map, Result, Window};

/// The maximum number of results of leaves that wait to be joined, for each multiprocessor: eight
/// large tiles.
const MAX_PENDING_RESULTS: usize = 1 << 17;

/// A convolution's sizes, as its products use them.
struct Sizes {
    /// Channels in a group.
    inputs: usize,
    outputs: usize,
    /// Elements in a plane.
    input: usize,
    output: usize,
}

impl Sizes {
    fn of(conv: &Conv) -> Self {
        Self {
            inputs: conv.inputs / conv.groups,
            outputs: conv.outputs / conv.groups,
            input: conv.window.input_size(),
            output: conv.window.output_size(),
        }
    }
}

/// Groups of `rows` rows, each `row` elements long.
fn rows_of(rows: usize, row: usize) -> Strides {
    Strides { group: (rows * row) as u32, row: row as u32, ..Strides::default() }
}

/// The element of `x` that each weight (the term) multiplies at each output place (the column).
fn patches(conv: &Conv) -> (Strides, [Bound; 2], Origins) {
    let (Window { input: plane, stride, padding, .. }, sizes) = (conv.window, Sizes::of(conv));
    let strides = Strides {
        group: (sizes.inputs * sizes.input) as u32,
        row: 0,
        column: Steps::new([conv.inputs * sizes.input, stride[0] * plane[1], stride[1]]),
        term: Steps::dense(sizes.input, plane),
    };
    let bound =
        |axis: usize| Bound { column: stride[axis] as u32, term: 1, len: plane[axis] as u32 };
    let [right, y, x] = [padding[0] * plane[1] + padding[1], padding[0], padding[1]]
        .map(|before| before.wrapping_neg() as u32);
    (strides, [0, 1].map(bound), Origins { right, y, x, ..Origins::default() })
}

pub fn forward(gpu: &Gpu, conv: &Conv, inputs: &[Address], output: Address) -> Result<()> {
    gpu.check_window(&conv.window)?;
    let [input, weights, biases] = Address::padded(inputs);
    forward_product(conv).launch(gpu, [weights, input, biases, output])
}

/// Rows are output channels, columns are output places, and terms are weights.
pub fn forward_product(conv: &Conv) -> Product {
    let (window, sizes) = (&conv.window, Sizes::of(conv));
    let (right, [y, x], origins) = patches(conv);
    let columns = Axis::new(conv.samples, window.output());
    let terms = Axis::new(sizes.inputs, window.kernel);
    let weight = Steps::dense(window.taps(), window.kernel);
    let place = Steps::dense(conv.outputs * sizes.output, window.output());
    Product {
        groups: conv.groups as u32,
        rows: sizes.outputs as u32,
        phases: Phase::padded(&[Phase::new(columns, terms, origins)]),
        left: Strides { term: weight, ..rows_of(sizes.outputs, conv.fan_in()) },
        right,
        output: Strides { column: place, ..rows_of(sizes.outputs, sizes.output) },
        y,
        x,
        cut: Cut::NONE,
        left_by_term: true,
        right_by_term: sizes.output == 1,
    }
}

pub fn input_gradient(gpu: &Gpu, conv: &Conv, inputs: &[Address], dx: Address) -> Result<()> {
    gpu.check_window(&conv.window)?;
    let tensors = [inputs[1], inputs[0], Address::NULL, dx];
    input_gradient_products(conv).into_iter().try_for_each(|product| product.launch(gpu, tensors))
}

/// Rows are input channels, columns are input places, and terms are output channels and taps.
///
/// Places a stride apart use the same taps, so each such *phase* is a product with no gaps.
pub fn input_gradient_products(conv: &Conv) -> Vec<Product> {
    let (window, sizes) = (&conv.window, Sizes::of(conv));
    let (Window { input, kernel, stride, .. }, output) = (*window, window.output());
    let [height, width] = [0, 1].map(|axis| stride[axis].min(input[axis]));
    let mut phases =
        Vec::from_iter((0..height * width).map(|at| phase(conv, [at / width, at % width])));
    // The longest blocks start first, so that short ones fill the end.
    phases.sort_by_key(|phase| Reverse(phase.terms.len));
    // Each later tap is one output back.
    let [y, x] = output.map(|len| Bound { column: 1, term: 1_u32.wrapping_neg(), len: len as u32 });
    let product = |phases: &[Phase]| Product {
        groups: conv.groups as u32,
        rows: sizes.inputs as u32,
        phases: Phase::padded(phases),
        left: Strides {
            group: (sizes.outputs * conv.fan_in()) as u32,
            row: window.taps() as u32,
            column: Steps::default(),
            term: Steps::new([conv.fan_in(), stride[0] * kernel[1], stride[1]]),
        },
        right: Strides {
            group: (sizes.outputs * sizes.output) as u32,
            row: 0,
            column: Steps::dense(conv.outputs * sizes.output, output),
            term: Steps::new([sizes.output, output[1].wrapping_neg(), 1_usize.wrapping_neg()]),
        },
        output: Strides {
            column: Steps::new([conv.inputs * sizes.input, stride[0] * input[1], stride[1]]),
            ..rows_of(sizes.inputs, sizes.input)
        },
        y,
        x,
        cut: Cut::NONE,
        left_by_term: phases[0].terms.len as usize > sizes.outputs,
        right_by_term: sizes.output == 1,
    };
    phases.chunks(PHASES).map(product).collect()
}

/// The input places that lie whole strides after `first`.
fn phase(conv: &Conv, first: [usize; 2]) -> Phase {
    let Window { input, kernel, stride, padding } = conv.window;
    let first_tap = [0, 1].map(|axis| (first[axis] + padding[axis]) % stride[axis]);
    let taps =
        [0, 1].map(|axis| kernel[axis].saturating_sub(first_tap[axis]).div_ceil(stride[axis]));
    let places = [0, 1].map(|axis| (input[axis] - first[axis]).div_ceil(stride[axis]));
    // The output that the first tap gives the first place to.
    let [y, x] = [0, 1].map(|axis| (first[axis] + padding[axis]) / stride[axis]);
    let origins = Origins {
        left: (first_tap[0] * kernel[1] + first_tap[1]) as u32,
        right: (y * conv.window.output()[1] + x) as u32,
        output: (first[0] * input[1] + first[1]) as u32,
        y: y as u32,
        x: x as u32,
    };
    Phase::new(Axis::new(conv.samples, places), Axis::new(Sizes::of(conv).outputs, taps), origins)
}

/// Each leaf of each weight's tree is a result of one product, and further launches join them.
pub fn weight_gradient(gpu: &Gpu, conv: &Conv, inputs: &[Address], output: Address) -> Result<()> {
    gpu.check_window(&conv.window)?;
    let (size, weights) = (conv.window.output_size(), conv.weights());
    let leaf_samples = Leaves::chained(size).samples;
    let (spans, chunks) = (conv.samples.div_ceil(leaf_samples), size.div_ceil(LEAF));
    if spans > 1 && spans * chunks * weights > MAX_PENDING_RESULTS * gpu.context.multiprocessors {
        return in_halves(gpu, conv, left_of(spans) * leaf_samples, inputs, output);
    }
    let launch = |to| leaves_product(conv).launch(gpu, [inputs[0], inputs[1], Address::NULL, to]);
    if spans * chunks == 1 {
        return launch(output);
    }
    let leaves = gpu.allocate(spans * chunks * weights)?;
    launch(leaves.address())?;
    // Where a span is a whole subtree of the leaves in a row, one tree is as good as two.
    if spans == 1 || chunks.is_power_of_two() {
        return join(gpu, leaves.address(), [1, spans * chunks, weights], output);
    }
    let of_spans = gpu.allocate(spans * weights)?;
    join(gpu, leaves.address(), [spans, chunks, weights], of_spans.address())?;
    join(gpu, of_spans.address(), [1, spans, weights], output)
}

/// The root's two subtrees in turn, which bounds the memory that leaves take.
fn in_halves(
    gpu: &Gpu,
    conv: &Conv,
    middle: usize,
    inputs: &[Address],
    sum: Address,
) -> Result<()> {
    let left = Conv { samples: middle, ..*conv };
    let right = Conv { samples: conv.samples - middle, ..*conv };
    let later = [inputs[0].add(left.output().elements()), inputs[1].add(left.input().elements())];
    let halves = [gpu.allocate(conv.weights())?, gpu.allocate(conv.weights())?];
    let addresses = [halves[0].address(), halves[1].address()];
    weight_gradient(gpu, &left, inputs, addresses[0])?;
    weight_gradient(gpu, &right, &later, addresses[1])?;
    elementwise::map(gpu, Map::Add, conv.weights(), &addresses, sum)
}

/// Rows are output channels, columns are weights, and terms are output places.
pub fn leaves_product(conv: &Conv) -> Product {
    let (window, sizes) = (&conv.window, Sizes::of(conv));
    let (right, bounds, origins) = patches(conv);
    let columns = Axis::new(sizes.inputs, window.kernel);
    let terms = Axis::new(conv.samples, window.output());
    let [y, x] = bounds.map(|bound| Bound { column: bound.term, term: bound.column, ..bound });
    let weight = Steps::dense(window.taps(), window.kernel);
    let place = Steps::dense(conv.outputs * sizes.output, window.output());
    Product {
        groups: conv.groups as u32,
        rows: sizes.outputs as u32,
        phases: Phase::padded(&[Phase::new(columns, terms, origins)]),
        left: Strides { term: place, ..rows_of(sizes.outputs, sizes.output) },
        right: Strides { column: right.term, term: right.column, ..right },
        output: Strides { column: weight, ..rows_of(sizes.outputs, conv.fan_in()) },
        y,
        x,
        cut: Cut {
            span: (Leaves::chained(sizes.output).samples * sizes.output) as u32,
            chunk: LEAF as u32,
            chunks: sizes.output.div_ceil(LEAF) as u32,
            results: conv.weights() as u32,
        },
        left_by_term: sizes.output > 1,
        right_by_term: sizes.output > 1,
    }
}

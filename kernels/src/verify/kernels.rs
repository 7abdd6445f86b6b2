//! Kernels with difficult shapes: across lanes, leaves and tiles, yet small enough for one slow
//! thread.

use super::layouts;
use super::random::{ELEMENTS, Random};
use crate::{Conv, Groups, Kernel, Map, Method, Planes, Pool, Precision, Update, Window};

/// The approximate maximum number of products in a convolution.
const PRODUCTS: usize = 600_000;

pub type Generator = fn(&mut Random) -> Kernel;

pub const GENERATORS: [(&str, Generator); 28] = [
    ("map", |rng| Kernel::Map { map: map(rng, |_| true), len: rng.size(ELEMENTS) }),
    ("broadcast", |rng| {
        let map = map(rng, Map::is_binary);
        layouts::broadcast(rng, map)
    }),
    ("strided_copy", layouts::copy),
    ("join", layouts::join),
    ("take", |rng| Kernel::Take(layouts::lookup(rng))),
    ("take_backward", |rng| Kernel::TakeBackward(layouts::lookup(rng))),
    ("softmax", |rng| {
        let [size, rows] = rng.sizes([6000, 70]);
        Kernel::Softmax { rows, size, empty_rows_zero: rng.one_in(2) }
    }),
    ("softmax_backward", |rng| {
        let [size, rows] = rng.sizes([6000, 70]);
        Kernel::SoftmaxBackward { rows, size }
    }),
    ("update", |rng| Kernel::Update { update: update(rng), len: rng.size(ELEMENTS) }),
    ("gather", gather),
    ("spread", |rng| {
        let [size, planes] = rng.sizes([3000, 300]);
        Kernel::Spread { planes, size }
    }),
    ("scale_planes", |rng| {
        let [size, planes] = rng.sizes([3000, 300]);
        Kernel::ScalePlanes { planes, size }
    }),
    ("sum", |rng| Kernel::Sum(planes(rng))),
    ("dot", |rng| Kernel::Dot(planes(rng))),
    ("conv", |rng| Kernel::Conv { conv: conv(rng), bias: rng.one_in(2) }),
    ("conv_input_gradient", |rng| Kernel::ConvInputGradient(conv(rng))),
    ("conv_weight_gradient", |rng| Kernel::ConvWeightGradient(conv(rng))),
    ("max_pool", |rng| Kernel::MaxPool(pool(rng))),
    ("max_pool_backward", |rng| Kernel::MaxPoolBackward(pool(rng))),
    ("cross_entropy", |rng| {
        let [classes, samples] = rng.sizes([6000, 70]);
        Kernel::CrossEntropy { samples, classes }
    }),
    ("batch_norm", |rng| Kernel::BatchNorm {
        groups: groups(rng),
        eps: eps(rng),
        relu: rng.one_in(2),
    }),
    ("batch_norm_backward", |rng| Kernel::BatchNormBackward {
        groups: groups(rng),
        relu: rng.one_in(2),
    }),
    ("moments", |rng| Kernel::Moments(planes(rng))),
    ("join_moments", |rng| Kernel::JoinMoments { channels: rng.size(600) }),
    ("statistics", |rng| Kernel::Statistics {
        channels: rng.size(600),
        count: rng.size(1 << 28),
        eps: eps(rng),
    }),
    ("normalize", |rng| Kernel::Normalize { planes: planes(rng), relu: rng.one_in(2) }),
    ("normalize_sums", |rng| Kernel::NormalizeSums { planes: planes(rng), relu: rng.one_in(2) }),
    ("normalize_backward", |rng| Kernel::NormalizeBackward {
        planes: planes(rng),
        count: rng.size(1 << 28),
        relu: rng.one_in(2),
    }),
];

/// The [name](Kernel::name) of every kernel.
pub fn names() -> impl Iterator<Item = &'static str> {
    GENERATORS.iter().map(|(name, _)| *name)
}

fn eps(rng: &mut Random) -> f32 {
    rng.pick(&[1e-5, 1e-3, 0.0])
}

fn map(rng: &mut Random, wanted: fn(Map) -> bool) -> Map {
    let maps = Vec::from_iter(maps(rng).into_iter().filter(|&map| wanted(map)));
    rng.pick(&maps)
}

/// Every function.
pub fn maps(rng: &mut Random) -> [Map; 45] {
    use Map::*;
    let (a, b, eps) = (rng.ordinary(), rng.ordinary(), eps(rng));
    // Elements often equal these bounds.
    let (low, high) = (rng.pick(&[-1.0, 0.0, f32::NEG_INFINITY]), rng.pick(&[1.0, 2.0]));
    let fill = rng.pick(&[a, -0.0, f32::NEG_INFINITY]);
    [
        Relu,
        Silu,
        Sigmoid,
        Sqrt,
        InverseStd(eps),
        Scale(a),
        DivideBy(a),
        Round(Precision::F16),
        Round(Precision::BF16),
        ReluBackward,
        SiluBackward,
        SigmoidBackward,
        Add,
        Multiply,
        Divide,
        Blend(a, b),
        Lerp(a),
        Gelu,
        GeluTanh,
        Tanh,
        Erf,
        Exp,
        Log,
        Log1p,
        Abs,
        Sin,
        Cos,
        Floor,
        Clamp(low, high),
        GeluBackward,
        GeluTanhBackward,
        ErfBackward,
        Log1pBackward,
        AbsBackward,
        SinBackward,
        CosBackward,
        TanhBackward,
        SqrtBackward,
        ClampBackward(low, high),
        Subtract,
        Equal,
        Less,
        LessEqual,
        KeepWhere(fill),
        KeepUnless(fill),
    ]
}

fn update(rng: &mut Random) -> Update {
    let [a, b, c, d] = [(); 4].map(|()| rng.fraction());
    let (eps, flag) = (eps(rng), rng.one_in(2));
    let momentum = rng.pick(&[0.0, c]);
    let method = rng.pick(&[
        Method::Sgd,
        Method::Momentum { momentum: a, gain: b, nesterov: flag },
        Method::RmsProp { alpha: a, gain: b, eps, centered: flag, momentum },
        Method::Adam { gain1: a, beta2: b, gain2: c, correction: d, eps, amsgrad: flag },
        Method::Adamax { gain1: a, beta2: b, eps },
    ]);
    let (weight_decay, shrink) = (rng.pick(&[0.0, 0.01]), rng.pick(&[1.0, 0.999]));
    Update { rate: rng.fraction(), weight_decay, shrink, method }
}

fn gather(rng: &mut Random) -> Kernel {
    let [width, count] = rng.sizes([3000, 300]);
    let table_rows = rng.size((ELEMENTS / width).min(300));
    let rows = (0..count).map(|_| rng.within(0..=table_rows - 1) as u32).collect();
    Kernel::Gather { rows, table_rows, width }
}

fn planes(rng: &mut Random) -> Planes {
    let [size, samples, channels] = match rng.within(0..=7) {
        0 => rng.sizes([1, 3000, 140]),
        1 => [rng.within(1000..=6500), rng.size(7), rng.size(3)],
        2 => [rng.size(200), rng.within(30..=300), rng.size(3)],
        _ => rng.sizes([ELEMENTS, 300, 70]),
    };
    Planes { samples, channels, size }
}

fn groups(rng: &mut Random) -> Groups {
    let Planes { samples: mut left, channels, size } = planes(rng);
    let (even, mut samples) = (rng.one_in(2), Vec::new());
    let share = left.div_ceil(rng.size(9));
    while left > 0 {
        let part = if even { share } else { rng.within(1..=2 * share) }.min(left);
        samples.push(part);
        left -= part;
    }
    Groups { samples, channels, size }
}

/// `padding` gives the maximum for a side of the kernel.
fn window(rng: &mut Random, padding: fn(usize) -> usize) -> Window {
    let pair = |rng: &mut Random, choices: &[usize]| {
        let first = rng.pick(choices);
        [first, if rng.one_in(4) { rng.pick(choices) } else { first }]
    };
    let kernel = pair(rng, &[1, 1, 2, 3, 3, 3, 4, 5, 7]);
    let stride = pair(rng, &[1, 1, 1, 2, 2, 3]);
    let usual = rng.one_in(2);
    let padding = kernel.map(|side| if usual { side / 2 } else { rng.within(0..=padding(side)) });
    let side = if rng.one_in(6) { rng.within(33..=70) } else { rng.size(40) };
    let input = [0, 1].map(|axis| {
        let side = if rng.one_in(3) { rng.size(70) } else { side };
        side.max(kernel[axis].saturating_sub(2 * padding[axis]))
    });
    Window { input, kernel, stride, padding }
}

fn pool(rng: &mut Random) -> Pool {
    let row = [1, rng.size(3000)];
    let whole_row = Window { input: row, kernel: row, ..Window::POINT };
    let window = if rng.one_in(5) { whole_row } else { window(rng, |side| side / 2) };
    Pool { planes: rng.size((ELEMENTS / window.input_size()).min(300)), window }
}

fn conv(rng: &mut Random) -> Conv {
    let linear = rng.one_in(5);
    let window = if linear { Window::POINT } else { window(rng, |side| side) };
    let mut left = PRODUCTS / (window.taps() * window.input_size().max(window.output_size()));
    let depthwise = !linear && rng.one_in(6);
    let groups = if depthwise { 40 } else { rng.pick(&[1, 1, 1, 4]) };
    let (width, samples) = (if depthwise { 1 } else { 150 }, if linear { 2500 } else { 140 });
    // Whichever is drawn first may be large, so the order changes from case to case.
    let (limit, first) = ([groups, width, width, samples], rng.within(0..=3));
    let mut sizes = [1; 4];
    for at in (first..first + 4).map(|at| at % 4) {
        sizes[at] = rng.size(limit[at].min(left)).max(rng.size(limit[at].min(left)));
        left /= sizes[at];
    }
    let [groups, inputs, outputs, samples] = sizes;
    Conv { samples, inputs: inputs * groups, outputs: outputs * groups, groups, window }
}

//! Element-wise kernels.

use super::Gpu;
use super::arguments::{Address, Divisor, mirrored};
use super::memory::Buffer;
use crate::{Map, Method, Precision, Result, Update};

/// The function's number in `map.cuh`, and its constants.
fn map_arguments(map: Map) -> (u32, [f32; 2]) {
    let none = [0.0; 2];
    match map {
        Map::Relu => (0, none),
        Map::Silu => (1, none),
        Map::Sigmoid => (2, none),
        Map::Sqrt => (3, none),
        Map::InverseStd(eps) => (4, [eps, 0.0]),
        Map::Scale(factor) => (5, [factor, 0.0]),
        Map::DivideBy(divisor) => (6, [divisor, 0.0]),
        Map::Round(Precision::F16) => (7, none),
        Map::Round(Precision::BF16) => (8, none),
        Map::ReluBackward => (9, none),
        Map::SiluBackward => (10, none),
        Map::SigmoidBackward => (11, none),
        Map::Add => (12, none),
        Map::Multiply => (13, none),
        Map::Divide => (14, none),
        Map::Blend(of_a, of_b) => (15, [of_a, of_b]),
        Map::Lerp(share) => (16, [share, 0.0]),
        Map::Gelu => (18, none),
        Map::GeluTanh => (19, none),
        Map::Tanh => (20, none),
        Map::Erf => (21, none),
        Map::Exp => (22, none),
        Map::Log => (23, none),
        Map::Log1p => (24, none),
        Map::Abs => (25, none),
        Map::Sin => (26, none),
        Map::Cos => (27, none),
        Map::Floor => (28, none),
        Map::GeluBackward => (29, none),
        Map::GeluTanhBackward => (30, none),
        Map::ErfBackward => (31, none),
        Map::Log1pBackward => (32, none),
        Map::AbsBackward => (33, none),
        Map::SinBackward => (34, none),
        Map::CosBackward => (35, none),
        Map::TanhBackward => (36, none),
        Map::SqrtBackward => (37, none),
        Map::Subtract => (38, none),
        Map::Equal => (39, none),
        Map::Less => (40, none),
        Map::LessEqual => (41, none),
        Map::Clamp(low, high) => (42, [low, high]),
        Map::ClampBackward(low, high) => (43, [low, high]),
        Map::KeepWhere(other) => (44, [other, 0.0]),
        Map::KeepUnless(other) => (45, [other, 0.0]),
    }
}

mirrored! {
    /// A function of each element, as the kernel `map` takes it.
    pub struct Function {
        number: u32,
        constants: [f32; 2],
    }

    pub struct MapJob {
        inputs: [Address; 2],
        output: Address,
        function: Function,
    }

    pub struct UpdateJob {
        inputs: [Address; 5],
        outputs: [Address; 4],
        step: Step,
    }
}

impl From<Map> for Function {
    fn from(map: Map) -> Self {
        let (number, constants) = map_arguments(map);
        Self { number, constants }
    }
}

impl Function {
    /// a + 0, which is the sum of one term: it turns −0 into +0.
    pub const PLUS_ZERO: Self = Self { number: 17, constants: [0.0; 2] };

    pub fn job(self, inputs: &[Address], output: Address) -> MapJob {
        MapJob { inputs: Address::padded(inputs), output, function: self }
    }
}

pub fn map(gpu: &Gpu, map: Map, len: usize, inputs: &[Address], output: Address) -> Result<()> {
    gpu.launch_jobs("map", &[(len, Function::from(map).job(inputs, output))])
}

mirrored! {
    /// An [`Update`] with the fields of every method side by side.
    struct Step {
        method: u32,
        variant: bool,
        rate: f32,
        weight_decay: f32,
        shrink: f32,
        momentum: f32,
        gain1: f32,
        beta2: f32,
        gain2: f32,
        correction: f32,
        eps: f32,
    }
}

impl From<Update> for Step {
    fn from(Update { rate, weight_decay, shrink, method }: Update) -> Self {
        let plain = Self { rate, weight_decay, shrink, ..Self::default() };
        match method {
            Method::Sgd => plain,
            Method::Momentum { momentum, gain: gain1, nesterov: variant } => {
                Self { method: 1, variant, momentum, gain1, ..plain }
            }
            Method::RmsProp { alpha: beta2, gain: gain2, eps, centered: variant, momentum } => {
                Self { method: 2, variant, momentum, beta2, gain2, eps, ..plain }
            }
            Method::Adam { gain1, beta2, gain2, correction, eps, amsgrad: variant } => {
                Self { method: 3, variant, gain1, beta2, gain2, correction, eps, ..plain }
            }
            Method::Adamax { gain1, beta2, eps } => Self { method: 4, gain1, beta2, eps, ..plain },
        }
    }
}

pub fn update_job(update: Update, inputs: &[Address], outputs: &[Address]) -> UpdateJob {
    let (inputs, outputs) = (Address::padded(inputs), Address::padded(outputs));
    UpdateJob { inputs, outputs, step: update.into() }
}

pub fn gather(gpu: &Gpu, rows: &[u32], width: usize, tensors: &[Address]) -> Result<()> {
    let listed = Buffer::upload(&gpu.context, rows)?;
    let len = rows.len() * width;
    gpu.launch_fours("gather", len, &[&tensors, &listed.address(), &Divisor::new(width)])
}

/// A kernel that takes one value for each plane.
pub fn by_plane(
    gpu: &Gpu,
    name: &str,
    planes: usize,
    size: usize,
    tensors: &[Address],
) -> Result<()> {
    gpu.launch_fours(name, planes * size, &[&tensors, &Divisor::new(size)])
}

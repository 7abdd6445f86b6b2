//! What a run that leads or follows another records of each step.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::state::DType;

/// The event `lockstep`.
#[derive(Deserialize)]
pub struct Lockstep {
    /// From 0, as the leading run counts.
    step: u64,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind {
    State(Entry),
    Part(BatchPart),
    Gradients { measures: Measures },
    Hyperparameters(Hyperparameters),
    Layers { points: Vec<Point> },
    Evaluation(Call),
}

impl Lockstep {
    pub fn add_to(self, steps: &mut BTreeMap<u64, Step>) {
        let step = steps.entry(self.step).or_default();
        match self.kind {
            Kind::State(entry) => step.entry = entry,
            Kind::Part(part) => step.parts.push(part),
            Kind::Gradients { measures } => step.gradients.push(measures),
            Kind::Hyperparameters(taken) => step.hyperparameters.push(taken),
            Kind::Layers { points } => step.points.extend(points),
            Kind::Evaluation(call) => step.evaluations.push(call),
        }
    }
}

/// One step of one rank.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub entry: Entry,
    pub parts: Vec<BatchPart>,
    /// For each optimizer, if the leading run stored the step.
    pub gradients: Vec<Measures>,
    /// For each optimizer that took any of the leading run's.
    pub hyperparameters: Vec<Hyperparameters>,
    /// If the plan asked for them.
    pub points: Vec<Point>,
    /// The first few after the step that drew no random numbers.
    pub evaluations: Vec<Call>,
}

/// An optimizer's hyperparameters as the script set them, and as it made its step with them.
#[derive(Clone, Debug, Deserialize)]
pub struct Hyperparameters {
    pub optimizer: String,
    pub own: BTreeMap<String, String>,
    pub taken: BTreeMap<String, String>,
}

/// The state that entered a step. What the last step left is that of one more, which has no parts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// If the leading run stored the step.
    pub measures: Option<Measures>,
    pub is_sharded: bool,
    /// The trained parameters that only one run has. In the first step they end the lockstep.
    pub unpaired: Vec<Unpaired>,
    /// That may be because the ranks hold parts that the probe cannot join.
    pub has_parts: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Unpaired {
    pub name: String,
    /// The following run has it.
    pub is_own: bool,
}

/// Tensors, or this rank's shards of them, against those of the leading run.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Measures {
    pub compared: usize,
    /// The largest root mean square of the leading run's gradients.
    pub largest_rms: f64,
    /// In the order of the model.
    pub different: Vec<Measure>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Measure {
    pub role: Role,
    pub name: String,
    pub elements: usize,
    pub differing: usize,
    pub is_float: bool,
    pub half: Option<Half>,
    /// A NaN or an infinity has no match. The sums below are then missing.
    pub is_invalid: bool,
    /// The sum of squares of the leading run's tensor.
    pub size: f64,
    /// That of its change in the last step, where that is known. Otherwise it is `size`.
    pub change: f64,
    /// That of the difference.
    pub gap: f64,
    /// The product of the difference and the leading run's tensor.
    pub along: f64,
    /// The sum of squares of the part of the difference that no factor explains.
    pub across: f64,
    /// The largest difference, and the largest magnitude on either side.
    pub largest: f64,
    pub scale: f64,
    /// The difference, added up into a few bins. It shows whether two differences are alike.
    pub sketch: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Trained,
    Frozen,
    Buffer,
    Average,
    Gradient,
}

/// The coarser type is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Half {
    F16,
    BF16,
}

impl Half {
    pub fn dtype(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::BF16 => DType::BF16,
        }
    }
}

/// One pass, as a part of the step's batch.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct BatchPart {
    pub pass_index: usize,
    /// The calls of outermost modules that its backward reached.
    pub calls: Vec<Call>,
    /// The first that used the statistics of its batch.
    pub batch_norm: Option<BatchNorm>,
    /// What a sum was divided by to make the loss.
    pub divisor: Option<f64>,
    /// The generators that the backward drew from.
    pub drawn_in_backward: Vec<String>,
    /// `torch.compile` has made a graph by now.
    pub is_compiled: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    /// A checksum of each sample of the first input.
    pub rows: Vec<u32>,
    /// Of all its elements, in any order.
    pub checksum: u64,
    pub inputs: Option<Totals>,
    pub outputs: Totals,
    /// For each sample, the size of the gradient at the first output.
    pub weights: Vec<f64>,
    pub half: Option<Half>,
    /// The line of an evaluation.
    pub site: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct BatchNorm {
    pub layer: String,
    pub is_synchronized: bool,
}

/// They add up over the parts of a batch, however it is split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Totals {
    pub elements: usize,
    pub sum: f64,
    /// The sum of the magnitudes.
    pub size: f64,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            elements: a.elements + b.elements,
            sum: a.sum + b.sum,
            size: a.size + b.size,
        })
    }
}

/// What entered or left a layer, or the gradient of that.
#[derive(Clone, Debug, Deserialize)]
pub struct Point {
    pub layer: String,
    pub is_output: bool,
    pub is_backward: bool,
    pub totals: Totals,
}

//! A model: its layers, the tensors that they declare, and a batch's way through them.

mod builder;
mod chain;
mod layers;
mod outline;
mod pass;

pub use builder::Builder;
pub use chain::Chain;
pub use layers::LayerKeys;
pub use outline::Outline;
pub use pass::{Held, Layout, Mode, Pass};

use replicheck_kernels::collective::Batch;

use crate::Result;
use crate::state::Name;

/// A checked model.
pub struct Model {
    /// One sample's shape.
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    pub layers: Chain,
    /// Every layer, each before those inside it.
    pub outline: Vec<Outline>,
    /// In the order of PyTorch's `state_dict()`.
    pub tensors: Vec<Declared>,
    pub normalizers: Vec<Normalizer>,
    /// How many layers draw dropout masks.
    pub dropouts: usize,
    /// Elements that all the layers make of one sample.
    pub activations: usize,
    /// Elements that the widest layer makes of one sample.
    pub widest: usize,
    /// Those of all the convolutions and linear layers, in one sample's forward.
    pub multiply_adds: f64,
}

/// A tensor's place in [`Model::tensors`].
pub type Slot = usize;

/// A tensor of the model.
pub struct Declared {
    /// As in PyTorch: `bn.weight`.
    pub name: String,
    /// As in a state: `model.bn.weight`, `ema.bn.weight` and `grad.bn.weight`.
    pub model_key: Name,
    pub ema_key: Name,
    pub grad_key: Name,
    pub shape: Vec<usize>,
    pub role: Role,
    pub start: Start,
}

impl Declared {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Parameter,
    /// A running mean or variance that only evaluation reads.
    Statistic,
    /// One that training reads too, and never moves.
    FixedStatistic,
    Counter,
}

/// What a tensor holds in a fresh model.
#[derive(Clone, Copy)]
pub enum Start {
    Constant(f32),
    /// Uniform within ±1/√fan-in, as PyTorch draws weights and biases.
    Uniform {
        fan_in: usize,
    },
    /// The length of each row of the tensor declared next: weight norm's `g`.
    NormsOfNext,
}

/// What a job's settings must allow for in a BatchNorm layer.
pub struct Normalizer {
    pub name: String,
    /// Elements in a plane.
    pub size: usize,
    pub cumulative: bool,
    pub batch_statistics_in_training: bool,
    pub batch_statistics_in_evaluation: bool,
}

/// Turns the gradient of a layer's output into its input's, if that is wanted, and leaves the
/// parameters' gradients in the pass.
pub type Backward = Box<dyn FnOnce(&mut Pass, Batch) -> Result<Option<Batch>>>;

/// A layer's arithmetic.
pub trait Layer: Send + Sync {
    /// The output, and the way back, which holds what it needs of the forward. `tracked` says
    /// whether anything before this layer wants a gradient.
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)>;

    fn is_relu(&self) -> bool {
        false
    }

    /// This layer and a ReLU after it as one, where that saves a pass over memory.
    fn with_relu(&self, _pass: &Pass) -> Option<Box<dyn Layer>> {
        None
    }
}

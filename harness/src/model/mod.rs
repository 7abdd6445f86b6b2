//! A model: its layers, the tensors that they declare, and their forward and backward.

mod builder;
mod chain;
mod layer;
mod layers;
mod outline;
mod pass;
mod tensor;

pub use builder::Builder;
pub use chain::Chain;
pub use layer::{Backward, Layer};
pub use layers::LayerKeys;
pub use outline::Outline;
pub use pass::{Held, Layout, Mode, Pass};
pub use tensor::{Declared, Slot, Start};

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
    pub batch_norms: Vec<BatchNormInfo>,
    /// How many layers draw dropout masks.
    pub dropouts: usize,
    /// Elements that all the layers make of one sample.
    pub activations: usize,
    /// Elements that the widest layer makes of one sample.
    pub widest: usize,
    /// Those of all the convolutions and linear layers, in one sample's forward.
    pub multiply_adds: f64,
}

/// What a job must know about a BatchNorm layer.
pub struct BatchNormInfo {
    pub name: String,
    /// Elements in a plane.
    pub size: usize,
    pub cumulative: bool,
    pub batch_statistics_in_training: bool,
    pub batch_statistics_in_evaluation: bool,
}

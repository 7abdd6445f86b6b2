//! The tensors that layers declare.

use crate::state::{Component, Name};

/// A tensor's index in the model.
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
    /// A running mean or variance that training reads and never updates.
    pub fixed: bool,
    pub start: Start,
}

impl Declared {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_parameter(&self) -> bool {
        self.model_key.component() == Component::Parameters
    }

    pub fn is_counter(&self) -> bool {
        self.model_key.role().is_counter()
    }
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

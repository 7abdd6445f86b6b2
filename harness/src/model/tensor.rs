//! The tensors that a model declares.

use crate::state::{Array, Component, DType, Name, Role, TensorInfo};
use crate::support::keys::{Checked, MAX_ELEMENTS, MAX_EXACT, Problem};
use crate::{Error, Result};

/// A tensor's index in the model.
pub type Slot = usize;

/// A tensor of the model.
pub struct Declared {
    /// As in PyTorch: `bn.weight`.
    pub name: String,
    /// Its other names in the `state_dict()`, if it is tied.
    pub aliases: Vec<String>,
    /// As in a state: `model.bn.weight`, `ema.bn.weight` and `grad.bn.weight`.
    pub model_key: Name,
    pub ema_key: Name,
    pub grad_key: Name,
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// False for a buffer, and for a parameter that the module itself has frozen.
    pub requires_grad: bool,
    pub start: Start,
}

impl Declared {
    pub fn parameter(name: String, shape: &[usize], start: Start) -> Checked<Self> {
        Self::new(name, Component::Parameters, shape, DType::F32, start)
    }

    pub fn buffer(name: String, shape: &[usize], dtype: DType, start: Start) -> Checked<Self> {
        Self::new(name, Component::Statistics, shape, dtype, start)
    }

    fn new(
        name: String,
        component: Component,
        shape: &[usize],
        dtype: DType,
        start: Start,
    ) -> Checked<Self> {
        elements(&format!("`{name}`"), shape)?;
        let requires_grad = component == Component::Parameters;
        let role = if requires_grad { Role::Value } else { Role::of(&name) };
        let key = |first: &str, component| {
            let info = TensorInfo { role, ..TensorInfo::new(component, &name) };
            Name::new(format!("{first}.{name}"), info)
        };
        Ok(Self {
            model_key: key("model", component),
            ema_key: key("ema", Component::Ema),
            grad_key: key("grad", Component::Gradients),
            name,
            aliases: Vec::new(),
            shape: shape.to_vec(),
            dtype,
            requires_grad,
            start,
        })
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_parameter(&self) -> bool {
        self.model_key.component() == Component::Parameters
    }

    /// Whether it is a BatchNorm's count of batches.
    pub fn is_counter(&self) -> bool {
        self.model_key.role() == Role::BatchCount
            && self.dtype == DType::I64
            && self.shape.is_empty()
    }
}

/// What a tensor holds in a fresh model, unless a file gives it.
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

/// The number of elements in a shape, if that is within the limit.
pub fn elements(what: &str, shape: &[usize]) -> Checked<usize> {
    let product = shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size));
    let too_large = || {
        Problem::new(format!(
            "{what} would have the shape {shape:?}, past the limit of {MAX_ELEMENTS} elements"
        ))
    };
    product.filter(|&elements| elements <= MAX_ELEMENTS).ok_or_else(too_large)
}

/// The elements as the kernels take them. It refuses an integer that `f32` cannot hold exactly.
pub fn as_floats(array: &Array) -> Result<Vec<f32>> {
    if array.dtype().is_float() {
        return array.to_f32();
    }
    let values = array.values()?;
    match values.iter().find(|value| value.abs() > MAX_EXACT as f64) {
        None => Ok(values.iter().map(|&value| value as f32).collect()),
        Some(value) => Err(Error::input(format!(
            "it holds the integer {value}, and a model's integers may be {MAX_EXACT} at most"
        ))),
    }
}

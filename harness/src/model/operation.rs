//! The interface of an operation on one sample at a time.

use std::ops::Range;

use replicheck_kernels::collective::Batch;
use replicheck_kernels::{Result, Tensor};

/// An operation's arithmetic. A per-sample value has a row for each sample. A shared value has one
/// row in each piece.
pub trait Operation: Send + Sync {
    /// The output, and how each input gets its gradient. Each [`Gradient`] keeps what it needs.
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)>;

    /// Whether it takes this input as a shared value. Any other is given to it for each sample.
    fn takes_shared(&self, _input: usize) -> bool {
        false
    }

    /// Whether this input can get a gradient.
    fn is_differentiable(&self, _input: usize) -> bool {
        true
    }

    /// Whether autocast rounds its inputs, its output and their per-sample gradients.
    fn autocasts(&self) -> bool {
        false
    }

    fn is_relu(&self) -> bool {
        false
    }

    /// Those of one sample's forward.
    fn multiply_adds(&self) -> f64 {
        0.0
    }
}

type OfEach = dyn FnOnce(&Batch) -> Result<Batch>;
type Summed = dyn FnOnce(&Batch, &[Range<usize>]) -> Result<Vec<Tensor>>;

/// Turns the gradient of an output into that of one input.
pub enum Gradient {
    None,
    /// A row for each sample.
    OfEach(Box<OfEach>),
    /// For a shared input: the sum over each of some ranges of samples.
    Summed(Box<Summed>),
}

impl Gradient {
    pub fn of_each(gradient: impl FnOnce(&Batch) -> Result<Batch> + 'static) -> Self {
        Self::OfEach(Box::new(gradient))
    }

    /// From the output's gradient in one piece, that piece's index and its number of samples.
    pub fn by_piece(gradient: impl Fn(usize, &Tensor, usize) -> Result<Tensor> + 'static) -> Self {
        Self::of_each(move |dy| dy.transform(gradient))
    }

    /// From the output's gradient and one range of samples.
    pub fn by_range(sum: impl Fn(&Batch, Range<usize>) -> Result<Tensor> + 'static) -> Self {
        Self::Summed(Box::new(move |dy, ranges| {
            ranges.iter().map(|samples| sum(dy, samples.clone())).collect()
        }))
    }
}

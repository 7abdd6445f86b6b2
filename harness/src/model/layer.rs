//! The interface of a layer.

use replicheck_kernels::collective::Batch;

use super::Pass;
use crate::Result;

/// Turns the gradient of a layer's output into its input's, if that is wanted, and leaves the
/// parameters' gradients in the pass.
pub type Backward = Box<dyn FnOnce(&mut Pass, Batch) -> Result<Option<Batch>>>;

/// A layer's arithmetic.
pub trait Layer: Send + Sync {
    /// The output and the backward, which keeps what it needs from the forward. `tracked` says
    /// whether anything before this layer requires a gradient.
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)>;

    fn is_relu(&self) -> bool {
        false
    }

    /// This layer and a ReLU after it as one, where that saves a pass over memory.
    fn with_relu(&self, _pass: &Pass) -> Option<Box<dyn Layer>> {
        None
    }
}

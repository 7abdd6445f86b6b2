//! The parts of an object's state, and their digests.

use serde::Deserialize;

/// A hash of a sample of each tensor, or else a short value's own text.
pub type Digest = String;

/// A part of an object's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Parameters,
    Buffers,
    /// The buffers that `state_dict()` leaves out.
    UnsavedBuffers,
    Mode,
    OptimizerState,
    /// The device of any optimizer state that is not on its parameter's device.
    Devices,
    /// Gradients that earlier passes have left.
    PendingGradients,
    Gradients,
    /// A scheduler's or a scaler's.
    State,
    Generator,
}

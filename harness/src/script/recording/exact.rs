//! Digests of every element of one step. Only a run for a snapshot has them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::part::Digest;

/// A step's batch, outputs and losses, and the state after it. Step 0 is the start.
///
/// A root mean square is text, since it may be NaN. A value with no elements has none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExactStep {
    pub step: u64,
    /// The calls of trained modules that a backward has reached.
    pub calls: Vec<ExactCall>,
    /// What each backward started from.
    pub losses: Vec<Vec<Digest>>,
    /// The learning rate of the first group of the first optimizer that stepped.
    pub rate: Option<String>,
    /// Left out if they are those of the step before.
    pub tensors: Option<Vec<StateTensor>>,
    /// One for each of the tensors.
    pub state: Vec<Digest>,
    /// Of each of the tensors, in the first and the last step.
    pub rms: Vec<Option<String>>,

    // Only the first step has the rest.
    pub gradients_rms: Vec<Option<String>>,
    pub environment: BTreeMap<String, String>,
    /// `f32`, or the half type of a parameter or an output.
    pub precision: String,
    /// Each optimizer's hyperparameters.
    pub settings: Vec<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ExactCall {
    pub batch: Vec<Digest>,
    pub outputs: Vec<Digest>,
    pub batch_rms: Option<String>,
    pub outputs_rms: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct StateTensor {
    /// `parameters`, `buffers`, `optimizer` or `averages`.
    pub part: String,
    /// Such as `model.fc.weight`, whatever the script calls its model.
    pub name: String,
    pub shape: Vec<usize>,
}

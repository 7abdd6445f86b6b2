//! The events that the `ranks` and `training` checks read. `before` is the pass that followed.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::part::{Digest, Part};

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Sign {
    /// The buffers, other than running statistics, of the models whose buffers DDP does not send.
    Buffers {
        before: usize,
        buffers: Vec<Buffer>,
    },
    /// A collective in or after an evaluation. A sum of a few numbers has this rank's `figures`.
    EvaluationMessage {
        before: usize,
        figures: Option<Vec<f64>>,
    },
    /// The script sends more than a few numbers to other ranks as it trains.
    TensorsSent,
    /// The first few of the tensors that hold NaN or infinity, if any do.
    NonFinite {
        before: usize,
        tensors: Vec<TensorName>,
    },
    /// A model's float32 weights have come to fit a narrower type. `site` cast a module to it.
    Rounded {
        before: usize,
        model: String,
        dtype: String,
        site: Option<String>,
    },
    Movement(Movement),
    /// The forward and the backward of a pass both changed these layers' statistics.
    StatisticsRecomputed {
        index: usize,
        layers: Vec<String>,
    },
    StatisticsChanged(StatisticsChange),
    /// A step with no new gradients changed the state, and the change was kept.
    ExtraStep {
        before: usize,
        optimizer: String,
        site: String,
    },
    /// From here on, these parameters have had gradients, no optimizer and no change.
    Unoptimized {
        before: usize,
        tensors: Vec<TensorName>,
    },
    /// The last line before a pass that seeded a global generator or set its state.
    Seeded {
        before: usize,
        generator: String,
        site: String,
    },
    /// How the optimizers list their parameters as the run begins, and a `set` that has that order.
    ParameterOrder {
        order: Digest,
        set: Option<String>,
    },
    WorkerDraws(WorkerDraws),
    /// Some samples of the training set, each read with every generator in one fixed state.
    PlainSamples {
        digests: Vec<Digest>,
    },
    /// The outputs that the plan named were changed.
    OutputsAltered,
    /// One that a later release added.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TensorName {
    pub part: Part,
    pub object: String,
    pub key: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Buffer {
    pub tensor: TensorName,
    pub digest: Digest,
    /// Its values were seen to reach the output or the graph of a training forward.
    pub is_read: bool,
}

/// A model or an averaged copy at an inspected pass, in a script that has such a copy.
#[derive(Clone, Debug, Deserialize)]
pub struct Movement {
    pub before: usize,
    pub object: String,
    /// The share of its weights that are not as they were at first.
    pub moved: f64,
    /// The type of its weights, if they are in half precision.
    pub half_type: Option<String>,
    /// As an `Evaluation` of the whole model has it.
    pub statistics: Option<Digest>,
}

/// A forward in training mode that no backward followed. The statistics were not put back.
#[derive(Clone, Debug, Deserialize)]
pub struct StatisticsChange {
    pub before: usize,
    pub model: String,
    /// The first of the layers.
    pub layer: String,
    pub site: String,
    /// How many such calls that line has made by now. Only the first few are all recorded.
    pub times: usize,
    pub batch: Digest,
    pub samples: usize,
    /// How many of them the module had trained on.
    pub trained_samples: usize,
    /// The batch came from a dataset that the module does not train on.
    pub from_other_dataset: bool,
    /// The statistics were fresh, or had another momentum than in training, as in `update_bn`.
    pub after_reset: bool,
}

/// The first batch of one of a loader's workers, if a generator was used to make it.
#[derive(Clone, Debug, Deserialize)]
pub struct WorkerDraws {
    pub before: usize,
    pub worker: usize,
    /// As a pass's `Fetch` has them.
    pub indices: Digest,
    pub last_index: String,
    /// For each such generator, the digests of its state before and after.
    pub draws: BTreeMap<String, String>,
}

/// The value for each of a rank's signs that fits a pattern.
macro_rules! signs {
    ($rank:expr, $pattern:pat $(if $guard:expr)? => $value:expr) => {
        $rank.signs.iter().filter_map(|sign| match sign {
            $pattern $(if $guard)? => Some($value),
            _ => None,
        })
    };
}
pub(in crate::script) use signs;

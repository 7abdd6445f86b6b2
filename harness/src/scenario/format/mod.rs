//! The keys of a scenario file. Their comments are what editors show, by way of the schema.

mod entries;
mod one_cycle;
mod optimizer;
mod scheduler;
mod training;

pub use entries::*;
pub use one_cycle::OneCycle;
pub use optimizer::{Optimizer, Rule};
pub use scheduler::Scheduler;
pub use training::*;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Table;

use crate::model::layers::LayerKeys;
use crate::support::keys::{self, Numbers};

/// The newest version of the format.
pub const VERSION: i64 = 1;

/// A replicheck scenario: a model, data, one or more jobs, and a sequence of things done to them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// What the scenario shows, in a sentence.
    #[serde(default)]
    pub description: String,
    /// What weights, data, shuffling and dropout are drawn from.
    #[serde(default)]
    pub seed: u64,
    /// Whether its results are compared with a snapshot.
    #[serde(default = "keys::yes")]
    pub snapshot: bool,
    /// The version of the format: 1.
    #[serde(rename = "format")]
    _format: Option<i64>,
    pub model: ModelKeys,
    /// The training data.
    pub data: DataKeys,
    /// The evaluation data. Default: the training data.
    pub eval_data: Option<DataKeys>,
    /// Every job's settings.
    #[serde(default)]
    #[schemars(with = "Training", skip_serializing)]
    pub training: Table,
    /// Settings that replace whole keys of `[training]` for one job.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Training>", skip_serializing)]
    pub jobs: BTreeMap<String, Table>,
    /// `seed` or keys of `[training]`, each with an array of values. Every combination is run.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Vec<serde_json::Value>>", skip_serializing)]
    pub matrix: Table,
    /// What is done, in order.
    pub sequence: Vec<Entry>,
}

/// The model that every job trains a copy of.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelKeys {
    /// One sample's shape: [features], [channels, length] or [channels, height, width].
    pub input: Option<Vec<usize>>,
    /// The layers, in order. Their input sizes are inferred.
    pub layers: Option<Vec<LayerKeys>>,
    /// In place of `input` and `layers`, the graph file that `replicheck import` wrote. It needs `weights`.
    pub graph: Option<String>,
    /// A checkpoint that holds the starting tensors. Default: they are drawn from the seed.
    pub weights: Option<String>,
    /// Tensors that start as a constant, such as { "fc.weight" = 1.0 }.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, f64>", skip_serializing)]
    pub fill: Table,
}

/// Samples: drawn from the seed, read from a file, or written here.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataKeys {
    /// How many to draw from the seed.
    pub samples: Option<usize>,
    /// A file of any readable format, with tensors `x` and `y`. For an imported model it has a tensor for each argument, by its name.
    pub file: Option<String>,
    /// The inputs, one for each sample.
    pub x: Option<Numbers>,
    /// The class labels, or the targets of `mse`, which are zero without it.
    pub y: Option<Numbers>,
}

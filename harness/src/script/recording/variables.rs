//! The script's variables at a few moments around a save or a load.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

/// When variables were read. The plan names the pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// Before the first training forward of a fresh run.
    Start,
    /// Before the first call of a module after the save or the load, with or without gradients.
    FirstCall,
    /// Before the pass's forward.
    Forward,
    /// After the backward that the plan names.
    Backward,
    /// Before the forward that follows it.
    NextForward,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Variables {
    pub moments: Vec<Moment>,
    /// How many calls of outermost modules the process had begun.
    pub call: usize,
    pub site: String,
    /// The module's inputs.
    pub inputs: Option<String>,
    pub generators: BTreeMap<String, String>,
    /// The names of the frames and objects that were searched.
    pub scopes: HashSet<String>,
    pub variables: Vec<Variable>,
    /// The store's file with the whole state of the watched objects.
    pub objects: Option<String>,
    /// The lines that have evaluated since the last pass.
    pub evaluations: Vec<EvaluatingLine>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Variable {
    pub scope: String,
    pub key: String,
    /// It is the copy that a DataLoader's workers took as they started.
    #[serde(default)]
    pub in_workers: bool,
    /// It is a function's or a file's variable, and not an attribute or a key.
    pub in_code: bool,
    /// It belongs to one of the user's own module classes.
    pub in_model: bool,
    pub kind: ValueKind,
    pub digest: String,
    /// Such as `0.25` or `a list of length 60`.
    pub text: String,
    /// The store's file with its value.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    /// A flag, a text or `None`.
    Setting,
    Integer,
    Other,
}

#[derive(Clone, Debug, Deserialize)]
pub struct EvaluatingLine {
    pub site: String,
    pub is_after_save: bool,
    /// The generators that moved between its first and its last call.
    pub generators_used: Vec<String>,
}

/// Digests of a model's outputs in evaluation mode, around a repair.
#[derive(Clone, Debug, Deserialize)]
pub struct TrialOutputs {
    /// Twice, to show that the evaluation repeats itself.
    pub before: [String; 2],
    pub after: String,
}

/// What identifies a variable in all runs: its scope, its key, and whether it is the workers' copy.
pub type Place<'a> = (&'a str, &'a str, bool);

impl Variable {
    pub fn place(&self) -> Place<'_> {
        (&self.scope, &self.key, self.in_workers)
    }

    /// Such as `kl_weight`, `trainer.memory` or `main().step`.
    pub fn name(&self) -> String {
        match self.scope.as_str() {
            "" => self.key.clone(),
            scope => format!("{scope}.{}", self.key),
        }
    }
}

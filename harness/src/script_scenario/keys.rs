//! The keys of a script's scenario. Their comments are what editors show, by way of the schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Table;

use crate::scenario::format::Expectation;
use crate::support::keys;

#[derive(Deserialize)]
pub struct Scenario {
    #[serde(default)]
    pub description: String,
    pub seed: Option<u64>,
    #[serde(default = "keys::yes")]
    pub snapshot: bool,
    #[serde(rename = "format")]
    _format: Option<i64>,
    pub script: Script,
    #[serde(default)]
    pub matrix: Table,
    #[serde(default)]
    pub sequence: Vec<ScriptEntry>,
}

/// Your own training command, in place of [model]. Any other key is the value of a placeholder.
#[derive(Deserialize, JsonSchema)]
pub struct Script {
    /// It is split into words as by a shell, and runs in this file's folder, with no shell.
    /// {out} is a new folder for each run, {python} is --python, and {seed} is the seed.
    pub command: String,
    /// The file or folder that a save writes, under {out}. `*` stands for a step or a rank.
    pub checkpoint: Option<String>,
    /// What makes the command resume from {checkpoint}. It goes at the end, or at {resume}.
    pub resume_args: Option<String>,
    /// The value of {gpus}. Default: 1.
    pub gpus: Option<u32>,
    /// Each run is ended after this many training steps. Default: it runs to its end.
    pub steps: Option<u64>,
    /// The longest that one run may take, in seconds.
    pub timeout: Option<f64>,
    /// Whether a difference by rounding alone fails `check` and the snapshot.
    #[serde(default)]
    pub exact: bool,
    #[serde(rename = "*")]
    #[schemars(flatten, with = "BTreeMap<String, Word>")]
    pub values: Table,
}

/// The value of a placeholder.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes the schema")]
enum Word {
    Text(String),
    Number(f64),
    Truth(bool),
}

/// One check of the script.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ScriptEntry {
    /// The verdict required. Default: "equal" for `compare`; for `check`, that it passes.
    pub expect: Option<Expectation>,
    /// A cause that must be among those found. `replicheck explain` lists them.
    pub cause: Option<String>,
    /// Causes that are reported without failing.
    #[serde(default)]
    pub allow: Vec<String>,
    /// Placeholders with a value for each run, such as { gpus = [1, 2] }. They move together.
    /// In `check`, the first value saves and the second resumes.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Vec<Word>>", skip_serializing)]
    pub vary: Table,
    #[serde(rename = "do")]
    #[schemars(flatten)]
    pub kind: ScriptEntryKind,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(tag = "do")]
pub enum ScriptEntryKind {
    Check(CheckKeys),
    /// Runs the command for each value in `vary`, and compares each run with the first.
    Compare,
}

/// Audits the command: ranks, training, save, repeat, resume and crash.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct CheckKeys {
    /// Only these checks run.
    #[serde(default)]
    pub only: Vec<String>,
    /// These checks do not run.
    #[serde(default)]
    pub skip: Vec<String>,
}

//! The lines that the probe writes. docs/recording.md describes the format, and how it grows.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::exact::ExactStep;
use super::layers::Layers;
use super::lockstep::Lockstep;
pub use super::part::{Digest, Part};
use super::signs::Sign;
use super::variables::{TrialOutputs, Variables};

pub const VERSION: u32 = 1;

/// The first line of a journal.
#[derive(Deserialize)]
pub struct Header {
    pub version: u32,
}

/// Each later line. Those from `Update` on belong to the last `Pass` before them.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Start {
        rank: usize,
        ranks: usize,
        versions: String,
    },
    Objects {
        objects: Vec<Object>,
    },
    Load(Load),
    Save(Box<SaveCall>),
    BackgroundSave(BackgroundSave),
    Samples {
        live: Vec<Sample>,
    },
    Variables(Box<Variables>),
    StoredBatch {
        file: String,
    },
    Repaired,
    TrialOutputs(TrialOutputs),
    ExactStep(Box<ExactStep>),
    Evaluation(Evaluation),
    Epoch(Epoch),
    Sign(Sign),
    Lockstep(Box<Lockstep>),
    FinalParameters {
        values: Vec<Value>,
    },
    Failure {
        text: String,
        in_pass: bool,
    },
    Pass(Box<Pass>),
    Update(Update),
    ChangedAfterLoad {
        parameters: Vec<String>,
    },
    GeneratorsSet {
        sites: BTreeMap<String, String>,
    },
    Layers(Layers),
    GeneratorsDrawn {
        names: Vec<String>,
    },
    Counters {
        changed: BTreeMap<String, i64>,
    },
    Files {
        changed: Vec<File>,
    },
    /// One that a later release added.
    #[serde(other)]
    Unknown,
}

/// Something in the script that holds state.
#[derive(Clone, Debug, Deserialize)]
pub struct Object {
    /// What the script calls it.
    pub name: String,
    pub kind: Kind,
    pub class: String,
    pub traits: Vec<Trait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Model,
    /// One that belongs to no module.
    Parameter,
    /// An untrained copy of a model.
    Average,
    /// An average that is kept in a plain dictionary or list.
    Shadow,
    Optimizer,
    Scheduler,
    Scaler,
    Sampler,
    Generator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    Trained,
    /// DDP overwrites its buffers with rank 0's.
    Broadcast,
    /// DDP keeps its parameters equal on all ranks.
    Replicated,
    /// Each rank holds a part of it.
    Sharded,
    /// FSDP or ZeRO splits it, so each rank should have its own batch.
    FullySharded,
    /// An optimizer with parameters that nothing else in the script holds.
    Unattached,
    /// A generator that belongs to a sampler or a loader.
    Shuffles,
    /// The default generator of Python, NumPy, torch or CUDA.
    Global,
}

/// A call of `load_state_dict`.
#[derive(Clone, Debug, Deserialize)]
pub struct Load {
    pub object: String,
    /// The pass that followed.
    pub before: usize,
    /// Such as `train.py:148`.
    pub site: String,
    /// The checkpoint's keys that the module does not have.
    pub unexpected: Vec<String>,
    /// The module's keys that the checkpoint lacked.
    pub missing: Vec<String>,
}

/// A call of a module that no backward followed: an evaluation, a teacher's forward, a rollout.
/// Only the first few between two passes are recorded.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Evaluation {
    /// The pass that followed.
    pub before: usize,
    /// The object that the module is or belongs to. None is known before the first pass.
    pub model: Option<String>,
    pub site: String,
    pub batch: Option<Digest>,
    pub outputs: Option<Digest>,
    /// The running statistics that its layers in evaluation mode read.
    pub statistics: Option<Digest>,
    /// The model's statistics in full, in the first evaluations of a run with several ranks.
    pub values: Vec<Value>,
}

/// A DataLoader's iterator, from its first batch to the last that was fetched.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Epoch {
    /// The pass that followed its first batch.
    pub start: usize,
    /// The pass that followed its last batch. In an evaluation, the two are the same.
    pub before: usize,
    pub samples: usize,
    pub batches: usize,
    /// Of the samples' indices.
    pub order: Digest,
    /// The class of its sampler, if that should shuffle.
    pub shuffled_by: Option<String>,
    /// The indices themselves, in the first evaluations of a run with several ranks.
    pub indices: Vec<u64>,
}

/// One backward with the forward that led to it, and the state that entered them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pass {
    pub index: usize,
    /// Training steps done before it.
    pub steps: u64,
    /// The model's input.
    pub batch: Option<Digest>,
    pub fetch: Option<Fetch>,
    pub loss: Option<f64>,
    pub loss_digest: Digest,
    /// For each part, each object's digest.
    pub digests: BTreeMap<Part, BTreeMap<String, Digest>>,
    /// The generators that the forward drew from.
    pub generators_used: Vec<String>,
    /// The untrained copies of a model that were called.
    pub copies_called: Vec<String>,
    /// The full state, if the plan asked for it.
    pub values: Option<Vec<Value>>,

    // The rest comes from the events that follow.
    pub updates: Vec<Update>,
    /// Empty unless the plan asked for them.
    pub layers: Layers,
    /// Parameters that have changed since they were loaded.
    pub changed_after_load: Vec<String>,
    /// Where the script set a global generator's state, since the pass before.
    pub generators_set: BTreeMap<String, String>,
    /// The script's integers that have changed since the pass before.
    pub counters: BTreeMap<String, i64>,
    /// The checkpoint's files that have changed since the pass before.
    pub files: Vec<File>,
}

/// The batch that a DataLoader last returned.
#[derive(Clone, Debug, Deserialize)]
pub struct Fetch {
    pub batch: Option<Digest>,
    /// How many its iterator had returned before.
    pub position: i64,
    pub persistent_workers: bool,
    /// What the sampler was told by `set_epoch`.
    pub epoch: Option<i64>,
    pub indices: Option<Digest>,
    pub first_indices: String,
    /// Of the indices' checksums. It adds up over the parts of a batch.
    #[serde(default)]
    pub index_sum: u64,
    #[serde(default)]
    pub has_workers: bool,
    /// The model got this batch, perhaps with noise: not a part of it, and not one of several.
    #[serde(default)]
    pub is_whole: bool,
}

/// An optimizer's step; or, where there is no optimizer, a model's gradients after a backward.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Update {
    pub optimizer: String,
    pub hyperparameters: BTreeMap<String, String>,
    pub gradients: Digest,
    /// After the step.
    pub parameters: Digest,
    pub values: Option<Vec<Value>>,
}

/// A full tensor. Its bytes are here, or in the store's file of this name.
#[derive(Clone, Debug, Deserialize)]
pub struct Value {
    pub part: Part,
    pub object: String,
    pub key: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    #[serde(default)]
    pub bytes: Vec<u8>,
    pub file: Option<String>,
}

/// A call of `torch.save` or its like, in the training's own thread.
#[derive(Clone, Debug, Deserialize)]
pub struct SaveCall {
    /// The pass that followed.
    pub before: usize,
    /// Such as `train.py:148`.
    pub site: String,
    pub path: Option<String>,
    /// Whether it has the keys of an optimizer's, a scheduler's or a scaler's state.
    pub holds: Vec<Kind>,
    /// Of the live objects, as in a pass.
    pub digests: BTreeMap<Part, BTreeMap<String, Digest>>,
    /// The schedulers that had stepped before the first pass, and so step at the start of a step.
    pub stepped_early: Vec<String>,
    /// The line and the step of an earlier `state_dict()`, whose live tensors it was given.
    pub kept: Option<(String, u64)>,
    /// These two are empty after a line's first few saves.
    pub saved: Vec<Sample>,
    pub live: Vec<Sample>,
}

/// A few evenly spaced elements of a tensor.
#[derive(Clone, Debug, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub value: Value,
    /// The tensor's own shape.
    pub whole: Vec<usize>,
}

/// A save in another thread, as the training found it at a pass.
#[derive(Clone, Debug, Deserialize)]
pub struct BackgroundSave {
    pub before: usize,
    pub site: String,
    /// How many live tensors it was given, and not copies of them.
    pub shared: usize,
    /// The objects that hold those.
    pub objects: Vec<String>,
    /// They have changed, and the call has not returned yet.
    pub has_changed: bool,
}

/// One version of one of the checkpoint's files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct File {
    pub path: String,
    /// What the pattern matched: the file itself, or a folder above it.
    pub root: String,
    pub size: u64,
    /// In nanoseconds since 1970.
    pub written: i64,
}

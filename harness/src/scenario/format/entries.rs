//! The keys of `[[sequence]]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::HalfType;
use crate::compare::{Criteria, tolerance};
use crate::state::Name;
use crate::support::keys::{self, Checked, Numbers, Patterns};

/// One thing done to a job.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Entry {
    /// The job. It is built, fresh, where it is first named. Default: "main".
    pub job: Option<String>,
    /// The entry must fail with a message that holds this text. The sequence then goes on.
    pub fails: Option<String>,
    #[serde(rename = "do")]
    #[schemars(flatten)]
    pub kind: EntryKind,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(tag = "do")]
pub enum EntryKind {
    Train(Train),
    Forward(Forward),
    Eval(Eval),
    Save(Save),
    Load(Load),
    Copy(CopyModel),
    Repeat(Repeat),
    SyncBuffers(SyncBuffers),
    Perturb(Perturb),
    Assert(Assert),
    Compare(Compare),
    Sweep(Box<Sweep>),
}

/// Training steps.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Train {
    /// How many.
    #[serde(default = "keys::one")]
    pub steps: usize,
    /// A replica whose loss is multiplied by infinity in these steps.
    pub overflow_on: Option<usize>,
}

/// Training-mode forwards with no backward, each on the next batch.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Forward {
    /// How many.
    #[serde(default = "keys::one")]
    pub steps: usize,
}

/// Evaluation, in one call with no gradients.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Eval {
    /// False goes through `.module`, and so never broadcasts buffers.
    pub wrapped: bool,
    /// Whether the averaged copy is evaluated.
    pub ema: bool,
    /// Whether replica r takes the samples r, r + gpus, … and not all of them.
    pub shard: bool,
    /// Whether shards are filled to one length, as DistributedSampler fills them.
    pub pad: bool,
}

impl Default for Eval {
    fn default() -> Self {
        Self { wrapped: true, ema: false, shard: false, pad: true }
    }
}

impl Eval {
    /// The samples that each replica takes under `shard`.
    pub fn shards(self, samples: usize, replicas: usize) -> Vec<Vec<u32>> {
        let places = if self.pad { samples.next_multiple_of(replicas) } else { samples };
        (0..replicas)
            .map(|replica| {
                (replica..places).step_by(replicas).map(|place| (place % samples) as u32).collect()
            })
            .collect()
    }
}

/// Writes a checkpoint.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Save {
    /// The name by which later entries know it.
    pub to: String,
    #[serde(rename = "*")]
    #[schemars(flatten)]
    pub how: SaveKeys,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SaveKeys {
    pub replicas: SavedReplicas,
    /// Tensors that are left out.
    pub omit: Patterns,
    /// The type in which the model, the optimizer and the averaged copy are stored.
    pub dtype: Option<HalfType>,
    /// Text put before each model key, such as "module.".
    pub prefix: String,
}

impl SaveKeys {
    /// A tensor's name in the checkpoint.
    pub fn stored_name(&self, name: &Name) -> Name {
        let key = name.strip_prefix("model.").filter(|_| !self.prefix.is_empty());
        key.map_or_else(|| name.clone(), |key| format!("model.{}{key}", self.prefix).into())
    }
}

/// What a checkpoint keeps of several replicas.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SavedReplicas {
    /// Each one. The default.
    #[default]
    All,
    /// Replica 0.
    First,
    /// The mean of each floating tensor of the model, and the rest from replica 0.
    Mean,
    /// The model's tensors from the replicas in turn, and the rest from replica 0.
    Mixed,
}

/// Reads a checkpoint into the job.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Load {
    /// A saved name, or a file.
    pub from: String,
    #[serde(rename = "*")]
    #[schemars(flatten)]
    pub how: LoadKeys,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoadKeys {
    /// Whether missing or unexpected tensors are errors. Otherwise they are skipped.
    pub strict: bool,
    /// Tensors that are not loaded.
    pub omit: Patterns,
    /// Prefixes of model keys, and what replaces each, such as { "module." = "" }.
    pub rename: BTreeMap<String, String>,
    pub match_optimizer: Matching,
    /// How several copies become one.
    pub replicas: Option<Reduction>,
    /// The replicas that load. Default: all.
    pub on: Option<Vec<usize>>,
}

impl Default for LoadKeys {
    fn default() -> Self {
        Self {
            strict: true,
            omit: Patterns::default(),
            rename: BTreeMap::new(),
            match_optimizer: Matching::Name,
            replicas: None,
            on: None,
        }
    }
}

/// How optimizer state finds its parameter.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    /// By the parameter's name. The default.
    Name,
    /// By its place in the optimizer's list, as in PyTorch.
    Position,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    First,
    Mean,
}

/// Copies another job's model, in memory.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct CopyModel {
    /// The job.
    pub from: String,
    /// Which of its replicas.
    #[serde(default)]
    pub replicas: Copied,
    /// Whether its averaged copy is taken.
    #[serde(default)]
    pub ema: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Copied {
    #[default]
    All,
    First,
}

/// Runs a sequence several times. Its `job` is the default of the entries inside.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Repeat {
    /// How often.
    pub times: usize,
    /// The entries.
    pub sequence: Vec<Entry>,
}

/// Gives all replicas the same running means and variances.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub struct SyncBuffers {
    #[serde(default)]
    pub how: Merging,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Merging {
    /// Replica 0's. The default.
    #[default]
    Broadcast,
    /// The mean over replicas.
    Mean,
    /// The mean, with the spread of the means added to the variance.
    Pooled,
}

/// Changes one element of one tensor.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Perturb {
    /// Its name, such as "model.bn.running_mean".
    pub tensor: String,
    /// The replica.
    #[serde(default)]
    pub replica: usize,
    /// The element's flat index.
    #[serde(default)]
    pub index: usize,
    /// How many representable numbers up, or down, it moves.
    pub ulps: Option<i64>,
    /// What it becomes.
    pub value: Option<f64>,
}

/// Checks a tensor's values.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Assert {
    /// Its name, such as "model.bn.running_mean".
    pub tensor: String,
    /// The replica.
    #[serde(default)]
    pub replica: usize,
    /// Its elements, flat.
    pub values: Numbers,
    /// The absolute tolerance.
    #[serde(default)]
    pub atol: f64,
    /// The tolerance, as a fraction of each value.
    #[serde(default)]
    pub rtol: f64,
}

impl Assert {
    pub fn check_count(&self, elements: usize) -> Checked<()> {
        let given = self.values.flat().len();
        keys::require(
            given == elements,
            "values",
            format_args!("hold the {elements} elements of `{}`, and holds {given}", self.tensor),
        )
    }
}

/// Compares the job with something, and names the cause of any difference.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Compare {
    /// A job, a saved name, a file, or "replicas" for each replica against replica 0.
    pub with: String,
    #[serde(rename = "*")]
    #[schemars(flatten)]
    pub keys: CompareKeys,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CompareKeys {
    /// The tensors compared. Default: all but results (`output`, `loss`, `accuracy`, `grad.*`).
    pub only: Patterns,
    /// Tensors that are not compared.
    pub except: Patterns,
    /// Just this replica.
    pub replica: Option<usize>,
    pub expect: Expectation,
    /// A cause that must be among those found. `replicheck explain` lists them.
    pub cause: Option<String>,
    /// What is close, as a fraction of a tensor's largest magnitude.
    pub rtol: f64,
    /// What is close, absolutely.
    pub atol: f64,
}

impl Default for CompareKeys {
    fn default() -> Self {
        let (only, except) = Default::default();
        Self {
            only,
            except,
            replica: None,
            expect: Expectation::Equal,
            cause: None,
            rtol: tolerance::RTOL,
            atol: 0.0,
        }
    }
}

impl CompareKeys {
    pub fn criteria(&self) -> Criteria {
        let Self { only, except, replica, rtol, atol, .. } = self.clone();
        Criteria { only: only.0, except: except.0, replica, rtol, atol, ..Criteria::default() }
    }
}

/// The verdict required.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Expectation {
    /// The same bits. The default.
    Equal,
    /// The same bits, or within the tolerance.
    Close,
    /// Beyond the tolerance.
    Different,
}

/// Saves and resumes at every step of a fresh run, and compares each with a run that never stopped.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Sweep {
    /// The length of the run.
    pub steps: usize,
    /// The keys of each `save`.
    #[serde(default)]
    pub save: SaveKeys,
    /// The keys of each `load`.
    #[serde(default)]
    pub load: LoadKeys,
    /// The job whose settings the resumed one takes. Default: the entry's job.
    pub resume_as: Option<String>,
    #[serde(rename = "*")]
    #[schemars(flatten)]
    pub keys: CompareKeys,
}

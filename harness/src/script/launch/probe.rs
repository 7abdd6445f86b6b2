//! What the probe is told to do.

use std::fs::{self, File};
use std::path::Path;

use serde::Serialize;

use super::kill::Kill;
use crate::script::recording::variables::Variable;

/// Names the folder that holds `plan.json`, and into which the probe writes.
pub const FOLDER_VARIABLE: &str = "REPLICHECK_RECORDS";

/// While the result lives, the probe knows that replicheck does. The system releases the lock however
/// this process ends, and the probe then ends the script. `None` on a file system with no locks.
pub fn lifeline(records: &Path) -> Option<File> {
    let path = records.join("alive");
    let written = fs::write(&path, sysinfo::System::host_name().unwrap_or_default());
    let opened = written.and_then(|()| File::options().write(true).open(&path));
    let locked = opened.ok().filter(|file| file.try_lock().is_ok());
    if locked.is_none() {
        let _ = fs::remove_file(path);
    }
    locked
}

/// What to record beyond digests, and where to stop. `journal.py` has the same fields.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// The passes whose full state is stored, with the gradients of the next two steps.
    pub full_state_at: Vec<usize>,
    /// The passes in which every layer is recorded.
    pub layers_at: Vec<usize>,
    /// Whether every element of each step goes into a digest, and nothing else is recorded.
    pub exact_steps: bool,
    /// For `PYTHONHASHSEED`.
    #[serde(skip)]
    pub hash_seed: Option<u32>,
    /// The pass before which every rank samples its tensors.
    pub sample_at: Option<usize>,
    /// Whether a save in another thread is made to wait for a step.
    pub delay_background_save: bool,
    pub alteration: Option<Alteration>,
    /// Whether the training set's samples are read without their noise. That spoils the run.
    pub plain_samples: bool,
    pub kill: Option<Kill>,
    /// Whether the full state is also stored soon after a load.
    pub full_state_after_load: bool,
    pub stop_at_pass: Option<usize>,
    pub stop_at_step: Option<u64>,
    /// Whether the parameters are stored where the run is stopped.
    pub final_parameters: bool,
    pub variables: Option<VariablesPlan>,
    /// For each rank, the state to put back. It is empty in a run that only records.
    pub repairs: Vec<Repair>,
    /// Which of the varied values the command gets.
    #[serde(skip)]
    pub setting: usize,
    pub lockstep: Option<Lockstep>,
}

/// How a run leads or follows others. Steps are counted from 0, as the leading run counts them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Lockstep {
    /// The store's folder for this run's state and gradients.
    pub lead: Option<String>,
    /// The first step to store.
    pub first: u64,
    /// Once it has stored this much, it stores ever fewer steps.
    pub bytes: u64,
    /// If there are any, it stores just these steps.
    pub only: Vec<u64>,
    /// In those steps it first moves each weight by up to this share of itself.
    pub nudge: f64,
    /// The folders of other runs. It takes each step from the first that has it.
    pub follow: Vec<String>,
    /// It takes their hyperparameters too, where those differ by more than this share.
    pub rtol: f64,
    /// Steps of a warm-up, which are not compared.
    pub skip: u64,
    /// What is added to its own count of steps.
    pub offset: i64,
    /// The step in which every layer's totals are recorded.
    pub layers_at: Option<u64>,
    /// Whether dropout and the statistics of the batch are turned off.
    pub without_split_effects: bool,
}

/// The samples of an evaluation for which the model's outputs are changed.
#[derive(Clone, Debug, Serialize)]
pub struct Alteration {
    /// The pass that follows it.
    pub before: usize,
    /// The length of its loader.
    pub batches: usize,
    /// For each rank, their places in its share.
    pub positions: Vec<Vec<usize>>,
}

/// Around which pass the script's variables are read.
#[derive(Clone, Debug, Serialize)]
pub struct VariablesPlan {
    pub pass: usize,
    /// The pass after whose backward they are read again.
    pub backward: usize,
    /// Whether this is the run that saves. It stores the values too.
    pub saves: bool,
}

/// State that another run stored, and when to put it back.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Repair {
    /// Before this call of an outermost module, counted from 1.
    pub call: Option<usize>,
    /// Or after the backward of this pass.
    pub backward: Option<usize>,
    /// The store's file with the whole state of the watched objects.
    pub objects: Option<String>,
    /// Whether that includes the generators.
    pub generators: bool,
    pub variables: Vec<Variable>,
    /// The store's files with the batches that loaders are to return next.
    pub batches: Vec<String>,
    /// Whether the module is run in evaluation mode before and after the repair.
    pub evaluates: bool,
}

impl Plan {
    /// For a resumed run of which only the first pass counts. A few may come before the load.
    pub fn start_only() -> Self {
        Self { stop_at_pass: Some(3), ..Self::default() }
    }
}

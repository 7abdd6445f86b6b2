//! What a script records beside its model: its progress, its settings and its best weights.

use super::words::has_word;
use crate::state::{Component, Name, Role};

const STEPS: [&str; 17] = [
    "completed_steps",
    "cur_iter",
    "cur_step",
    "current_iter",
    "current_step",
    "global_step",
    "global_steps",
    "it",
    "iter",
    "iter_num",
    "iteration",
    "itr",
    "num_updates",
    "step",
    "steps",
    "train_step",
    "train_steps",
];
const EPOCHS: [&str; 3] = ["cur_epoch", "current_epoch", "epoch"];
const SETTINGS: &[&str] = &["args", "cfg", "config", "hparams", "hyper", "options"];

/// What a number counts, if it says how far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Steps,
    OptimizerSteps,
    Epochs,
    SchedulerSteps,
    Batches,
}

impl Count {
    /// The most reliable measure of progress comes first.
    pub const ALL: [Self; 5] =
        [Self::Steps, Self::OptimizerSteps, Self::Epochs, Self::SchedulerSteps, Self::Batches];

    pub fn of(name: &Name) -> Option<Self> {
        let (path, key) = name.rsplit_once('.').unwrap_or(("", name));
        // A log has a `step` in each entry of a list.
        let is_current = || {
            !is_setting(name)
                && !has_word(path, &["best", "callbacks"])
                && path.split('.').all(|key| key.parse::<usize>().is_err())
        };
        match name.component() {
            Component::Optimizer if key == "step" => Some(Self::OptimizerSteps),
            Component::Scheduler if key == "last_epoch" => Some(Self::SchedulerSteps),
            Component::Statistics if name.role() == Role::BatchCount => Some(Self::Batches),
            Component::Other | Component::Data if STEPS.contains(&key) && is_current() => {
                Some(Self::Steps)
            }
            Component::Other | Component::Data if EPOCHS.contains(&key) && is_current() => {
                Some(Self::Epochs)
            }
            _ => None,
        }
    }
}

/// Whether a leaf is a choice of the user, which training does not change.
pub fn is_setting(name: &Name) -> bool {
    let mut keys = name.split('.');
    match name.component() {
        Component::Other => keys.take(2).any(|key| has_word(key, SETTINGS)),
        // Schedulers change these three.
        Component::Optimizer => {
            keys.any(|key| key == "param_groups")
                && !matches!(keys.nth(1), Some("lr" | "momentum" | "betas"))
        }
        _ => false,
    }
}

/// The path of the copy of a model that a leaf belongs to: the best one so far, or an average.
pub fn copy_path(name: &Name) -> Option<&str> {
    let mut paths = name.match_indices('.').take(2).map(|(end, _)| &name[..end]);
    paths.find(|path| {
        has_word(path, &["best"])
            || name.component() == Component::Ema && has_word(path, &["ema", "swa", "averaged"])
    })
}

/// Whether Lightning or Hugging Face's `Trainer` finds its place in the epoch from this leaf.
pub fn is_place_in_epoch(name: &str) -> bool {
    name.ends_with("fit_loop.epoch_loop.batch_progress.current.completed")
        || name.ends_with("trainer_state.global_step")
}

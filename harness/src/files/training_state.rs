//! What a checkpoint has, and lacks, of the state that a run needs to resume.

use super::listings::Leaf;
use crate::checkpoint::roles::is_place_in_epoch;
use crate::state::Component::{self, *};
use crate::state::{Literal, Tensors};

/// What a run needs beside its model to resume exactly, if it uses them.
pub const TRAINING_STATE: [(Component, &str); 6] = [
    (Optimizer, "optimizer"),
    (Scheduler, "scheduler"),
    (Scaler, "gradient scaler"),
    (Ema, "averaged model (EMA)"),
    (Rng, "random number generators (RNG)"),
    (Data, "position within an epoch"),
];

pub fn notes(leaves: &[Leaf], settings: &Tensors) -> Vec<String> {
    let mut names = leaves.iter().map(|(name, ..)| *name).chain(settings.keys());
    let place = names.find(|name| is_place_in_epoch(name));
    // `"lr_scheduler": None` is not a scheduler.
    let held = leaves.iter().filter(|(_, array, _)| Literal::of(array) != Some(b"<None>"));
    let has = |part| held.clone().any(|leaf| leaf.2 == part) || part == Data && place.is_some();
    let missing = TRAINING_STATE.iter().filter(|(part, _)| !has(*part));
    let missing = Vec::from_iter(missing.map(|(_, name)| *name)).join(", ");
    let missing = (!missing.is_empty()).then(|| {
        format!("It lacks the state of: {missing}. A run that uses one will not resume exactly.")
    });
    let place = place.map(|name| format!("Its place in the epoch follows from `{name}`."));
    missing.into_iter().chain(place).collect()
}

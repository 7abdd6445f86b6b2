//! How two runs end: after how many steps, and with which checkpoint. State that the probe cannot
//! recognise shows only here.

use std::path::PathBuf;

use crate::Result;
use crate::checkpoint::roles::has_word;
use crate::checkpoint::{Input, align};
use crate::compare::{Criteria, Difference, Gap, Pairing};
use crate::diagnose::observations::{At, Evidence, Fact};
use crate::script::alignment::Alignment;
use crate::script::launch::Run;
use crate::script::recording::Recording;
use crate::script::recording::saves::unnumbered;
use crate::script::recording::states::Store;
use crate::state::{Component, State, Tensors};
use crate::support::text::list;

/// Words in the names of what a checkpoint says about the run that wrote it.
const METADATA: [&str; 14] = [
    "time",
    "times",
    "timestamp",
    "date",
    "elapsed",
    "duration",
    "seconds",
    "args",
    "config",
    "cfg",
    "hparams",
    "hyper",
    "loops",
    "history",
];
const PROGRESS: [&str; 12] = [
    "step",
    "steps",
    "epoch",
    "epochs",
    "iter",
    "it",
    "iteration",
    "updates",
    "seen",
    "tokens",
    "samples",
    "best",
];

/// `runs` are the actual and the expected one.
pub fn add_to(evidence: &mut Evidence, alignment: Alignment, runs: [&Run; 2]) -> Result<()> {
    let end =
        At { steps_done: alignment.expected.steps_before(usize::MAX), ..alignment.at_start() };
    let training_agrees = alignment.divergence().is_none();
    let [own, right] = alignment.lengths();
    if !runs[0].halted && own != right && !(runs[1].halted && own > right) {
        let made = |run: &Recording, from| run.steps_before(usize::MAX) - run.steps_before(from);
        let steps =
            [made(alignment.actual, alignment.start), made(alignment.expected, alignment.from)];
        let at = At { steps_done: alignment.at_start().steps_done + steps[0].min(steps[1]), ..end };
        evidence.later.push(vec![at.observe(Fact::StepsMade(steps))]);
    }
    match final_states(alignment, runs) {
        Ok([actual, expected]) => {
            let comparison = Pairing::between(&actual, &expected).compare_names(
                |_| true,
                &Criteria::default(),
                &(),
            )?;
            let different = comparison.differences.into_iter().filter(has_different_values);
            let (mut tensors, others): (Vec<_>, Vec<_>) = different.partition(is_training_state);
            for tensor in &mut tensors {
                guess_component(tensor, &expected.replicas[0], training_agrees);
            }
            let fact = Fact::FinalState { compared: comparison.compared, tensors };
            evidence.later.push(vec![end.observe(fact)]);
            if training_agrees && !others.is_empty() {
                evidence.notes.push(format!(
                    "The final checkpoints differ in {}, on which this run's training did not depend.",
                    list(others.iter().map(|tensor| &tensor.name), 4)
                ));
            }
        }
        Err(reason) => {
            evidence.notes.push(format!("The final checkpoints were not compared: {reason}."))
        }
    }
    if training_agrees && own == right {
        let tensors = final_parameters(alignment)?;
        if !tensors.is_empty() {
            evidence.later.push(vec![end.observe(Fact::FinalState { compared: 0, tensors })]);
        }
    }
    Ok(())
}

/// Where both runs were stopped, their parameters there take the place of a final checkpoint.
fn final_parameters(alignment: Alignment) -> Result<Vec<Difference>> {
    let ranks = [alignment.actual, alignment.expected].map(|run| &run.ranks[0]);
    if ranks.iter().any(|rank| rank.final_parameters.is_empty()) {
        return Ok(Vec::new());
    }
    let mut store = Store::new(&alignment.expected.store);
    let [actual, expected] =
        ranks.map(|rank| State::single(ranks[1].tensors(&rank.final_parameters, &mut store)));
    Ok(Pairing::between(&actual, &expected).compare(&Criteria::default(), &())?.differences)
}

/// A saved count goes with the data, since rounding cannot change it. If the model's own parameters agree, different tensors of
/// their shapes are its averaged copy.
fn guess_component(tensor: &mut Difference, saved: &Tensors, training_agrees: bool) {
    tensor.name.info.component = match tensor.component() {
        Component::Other if !has_word(&tensor.name, &["best"]) => Component::Data,
        Component::Parameters if training_agrees && mirrors_another(&tensor.name, saved) => {
            Component::Ema
        }
        _ => return,
    };
    tensor.name.info.guessed = true;
}

/// The runs' last saves, or why they cannot be compared.
fn final_states(alignment: Alignment, runs: [&Run; 2]) -> std::result::Result<[State; 2], String> {
    let [own, right] = runs.map(|run| run.saves.last().map_or(0, |save| save.completed_at));
    if own <= alignment.start {
        return Err("the resumed run saved nothing".into());
    }
    if runs.iter().any(|run| run.halted) && own - alignment.start + alignment.from != right {
        return Err("the runs were stopped, and had last saved at different steps".into());
    }
    let (mut states, mut problem) = ([Vec::new(), Vec::new()], None);
    let mut others: Vec<_> = runs[0].last_files.iter().collect();
    // A distributed checkpoint's shards are read through its `.metadata`.
    let is_shard = |name: &PathBuf| name.extension().is_some_and(|end| end == "distcp");
    for (name, right) in runs[1].last_files.iter().filter(|(name, _)| !is_shard(name)) {
        let text = |name: &PathBuf| unnumbered(&name.to_string_lossy());
        let place = others
            .iter()
            .position(|other| other.0 == *name)
            .or_else(|| others.iter().position(|other| text(&other.0) == text(name)));
        let Some((_, own)) = place.map(|place| others.remove(place)) else { continue };
        match (Input::open(own), Input::open(right)) {
            (Ok(own), Ok(right)) => {
                // In a folder, a file's name says what it holds.
                let stem = name
                    .file_stem()
                    .filter(|&stem| runs[1].last_files.len() > 1 && stem != ".metadata")
                    .unwrap_or_default()
                    .to_string_lossy();
                states[0].push((stem.to_string(), own));
                states[1].push((stem.to_string(), right));
            }
            (Err(error), _) | (_, Err(error)) => problem = problem.or(Some(error.to_string())),
        }
    }
    if states[1].is_empty() {
        return Err(problem.unwrap_or("they have no file in common".into()));
    }
    Ok(align(states.map(|parts| Input::from_parts("", parts)).each_ref()).states)
}

/// A number may come back as a float where it was an integer.
fn has_different_values(tensor: &Difference) -> bool {
    !matches!(&tensor.gap, Gap::Values { distance, .. } if distance.differing == 0 && distance.elements == 1)
}

/// A generator or a loader that mattered would have shown in the training.
fn is_training_state(tensor: &Difference) -> bool {
    let name = &*tensor.name;
    let is_number = matches!(&tensor.gap, Gap::Values { distance, .. } if distance.elements == 1);
    let is_tensor = matches!(&tensor.gap, Gap::Values { .. }) && !is_number;
    let outer = name.split('.').next().unwrap_or(name);
    match tensor.component() {
        Component::Rng | Component::Data => false,
        // The probe compares a scheduler's state, and leaves out its private counts.
        Component::Scheduler => false,
        Component::Optimizer if name.contains("param_groups") => false,
        Component::Other => {
            let last = name.rsplit('.').next().unwrap_or(name);
            // A scheduler that is saved under another name has a `_step_count`.
            is_number
                && !last.starts_with('_')
                && name.matches('.').count() < 2
                && has_word(last, &PROGRESS)
                && !has_word(name, &METADATA)
        }
        Component::Parameters => (is_tensor || is_number) && !has_word(outer, &METADATA),
        _ => true,
    }
}

/// Whether the checkpoint has a tensor of this one's shape under another outer key, as a model and
/// its average do.
fn mirrors_another(name: &str, tensors: &Tensors) -> bool {
    let outer = |name: &'_ str| name.split('.').next().map(String::from);
    let Some(own) = tensors.get(name) else { return false };
    tensors.iter().any(|(other, array)| {
        outer(other) != outer(name) && array.shape() == own.shape() && other.component().is_model()
    })
}

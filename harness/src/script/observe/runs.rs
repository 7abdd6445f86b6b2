//! The evidence for each way in which runs are compared.

use super::entry::{self, Scope};
use super::{counters, drift, ending, inputs, loads, ranks, updates, variables};
use crate::Result;
use crate::diagnose::observations::{Evidence, Fact, Observation, Relation, Stage};
use crate::script::alignment::Alignment;
use crate::script::launch::Run;
use crate::script::recording::{Recording, Trait};
use crate::support::text::count;

/// The ranks of one run, in the models that DDP should keep equal. `None` if they agree.
pub fn of_ranks(recording: &Recording) -> Option<Evidence> {
    let observation =
        ranks::divergence(recording, |object| recording.ranks[0].has(object, Trait::Replicated))?;
    let mut evidence = Evidence::new(Relation::Rank(observation.at.rank), recording.ranks.len());
    evidence.observations.push(observation);
    Some(evidence)
}

/// Only the state that entered a resumed run's first step. `full` is a fresh run that stored it too.
fn of_restored_state(alignment: Alignment, full: &Recording, scope: Scope) -> Result<Evidence> {
    let mut evidence = entry::evidence(alignment, full, scope)?;
    evidence.observations.extend(loads::observations(alignment));
    evidence.observations.extend(counters::resets(alignment));
    evidence.observations.extend(variables::misplaced_evaluation(alignment, full));
    if let Some(pair) = alignment.first_step() {
        evidence.observations.extend(updates::hyperparameters(alignment, pair));
    }
    Ok(evidence)
}

/// The same, and the batch and the generators of the first forward. That is all that can be compared
/// with the run that saved, where fresh runs differ.
pub fn of_first_forward(alignment: Alignment, saver: &Recording) -> Result<Evidence> {
    let mut evidence = of_restored_state(alignment, saver, Scope::Persistent)?;
    if let Some((pair, Stage::Forward)) = alignment.divergence().filter(|(at, _)| at.offset == 0) {
        evidence.observations.push(pair.observe(Fact::Diverged(Stage::Forward)));
        let ranks = alignment.across_ranks(0);
        evidence.observations.extend(ranks.filter_map(|pair| inputs::differences(alignment, pair)));
    }
    Ok(evidence)
}

/// Whether the resumed run went straight on from a checkpoint, with an optimizer that trains its model.
pub fn can_be_repaired(alignment: Alignment) -> bool {
    alignment.start == 0
        && loads::nothing_loaded(alignment).is_none()
        && !loads::is_optimizer_unattached(alignment)
}

/// A resumed run from its repair on. With `runs`, the repaired and the straight one, its end too.
pub fn of_repaired(
    alignment: Alignment,
    full: &Recording,
    runs: Option<[&Run; 2]>,
) -> Result<Evidence> {
    let mut evidence = if alignment.actual.has_full_state(alignment.start) {
        entry::evidence(alignment, full, Scope::Persistent)?
    } else {
        Evidence::new(Relation::Resumed, full.ranks.len())
    };
    evidence.observations.extend(training(alignment, full)?);
    if let Some(pair) = alignment.first_step() {
        evidence.observations.extend(updates::hyperparameters(alignment, pair));
    }
    evidence.later.push(match alignment.divergence() {
        Some(_) => apart_from_weights(alignment),
        None => drift::first(alignment).into_iter().collect(),
    });
    if let Some(runs) = runs.filter(|runs| runs[0].failure.is_none()) {
        ending::add_to(&mut evidence, alignment, runs)?;
    }
    Ok(evidence)
}

/// All of a resumed run. `runs` are the resumed and the straight one.
pub fn of_resume(
    alignment: Alignment,
    full: &Recording,
    scope: Scope,
    runs: [&Run; 2],
    saved_at: usize,
) -> Result<Evidence> {
    // A run that did not resume at all would have every cause at once.
    if let Some(observation) = loads::nothing_loaded(alignment) {
        let mut evidence = Evidence::new(Relation::Resumed, full.ranks.len());
        evidence.observations.push(observation);
        return Ok(evidence);
    }
    let mut evidence = of_restored_state(alignment, full, scope)?;
    evidence.observations.extend(training(alignment, full)?);
    let is_whole_model = |object: &str| !full.ranks[0].has(object, Trait::Sharded);
    evidence.observations.extend(ranks::divergence(alignment.expected, is_whole_model));
    evidence.observations.extend(ranks::after_resume(alignment));
    evidence.later.push(match alignment.divergence() {
        Some(_) => apart_from_weights(alignment),
        None => drift::first(alignment).into_iter().collect(),
    });
    if runs[0].failure.is_none() {
        ending::add_to(&mut evidence, alignment, runs)?;
    }
    let [from, saved] =
        [alignment.from, saved_at].map(|pass| alignment.expected.steps_before(pass));
    if from < saved {
        evidence.notes.push(format!(
            "The resumed run continued from step {from}, and so repeated {}: \
             the save finished late, or an older one was loaded.",
            count((saved - from) as usize, "step")
        ));
    }
    Ok(evidence)
}

/// Where the training diverges, and what else differs in that pass.
fn training(alignment: Alignment, full: &Recording) -> Result<Vec<Observation>> {
    let divergence = alignment.divergence();
    let mut found = Vec::new();
    if let Some((pair, stage)) = divergence {
        found.push(pair.observe(Fact::Diverged(stage)));
        if alignment.first_step().is_some_and(|first| first.offset < pair.offset) {
            found.extend(updates::hyperparameters(alignment, pair));
        }
        if stage == Stage::Gradients {
            found.extend(updates::gradients(alignment, full, pair)?);
        }
    }
    let offset = divergence.map_or(0, |(pair, _)| pair.offset);
    found.extend(
        alignment.across_ranks(offset).filter_map(|pair| inputs::differences(alignment, pair)),
    );
    found.extend(alignment.pairs().find_map(|pair| {
        let losses = [pair.actual.loss?, pair.expected.loss?];
        (losses[0] != losses[1]).then(|| pair.observe(Fact::Losses(losses)))
    }));
    Ok(found)
}

/// The first difference that different weights cannot cause. Rounding must not hide it.
fn apart_from_weights(alignment: Alignment) -> Vec<Observation> {
    let mut objects = alignment.expected.ranks[0].objects.values();
    let rate_follows_loss = objects.any(|object| object.class == "ReduceLROnPlateau");
    for pair in alignment.pairs() {
        let mut found = Vec::new();
        if inputs::differ_whatever_the_weights(pair) {
            found.push(pair.observe(Fact::Diverged(Stage::Forward)));
            let ranks = alignment.across_ranks(pair.offset);
            found.extend(ranks.filter_map(|pair| inputs::differences(alignment, pair)));
        } else if !rate_follows_loss {
            found.extend(updates::hyperparameters(alignment, pair));
        }
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}

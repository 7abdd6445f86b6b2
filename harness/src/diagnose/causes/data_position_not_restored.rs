//! The data did not go on from where it stopped.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::{inputs_of_different_loss, reset_counters};
use crate::diagnose::observations::{At, Batch, Fact, Inputs};
use crate::diagnose::restoration::{after_load, not_restored};
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const DATA_POSITION_NOT_RESTORED: Self = Self::new(&Description {
        id: "data-position-not-restored",
        title: "the data did not go on from where it stopped",
        signature: "The epoch or the position in it is absent, as in a fresh start, or otherwise \
            not what was saved.",
        meaning: "The resumed run repeats or skips samples, or shuffles as in an earlier epoch. \
            The usual slips are an epoch counter that is off by one, a `set_epoch` that is not \
            called, and a checkpoint in mid-epoch that resumes from the epoch's start.",
        fix: Fix::ByFramework {
            torch: "Resume at the epoch after the saved one, and call \
                `sampler.set_epoch(epoch)` in every epoch. In mid-epoch, skip the batches done or \
                use `StatefulDataLoader`.",
            mxnet: "Save the epoch and the batch index, shuffle from a seed made from the \
                epoch, and skip the batches done.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let observations = after_load(case);
    // In a script's final checkpoint, a count that differs may count anything.
    let state = if observations.is_empty() { not_restored(case, Component::Data)? } else { None };
    let samples = inputs_of_different_loss(observations).find_map(|(at, inputs)| {
        let batch = inputs.batch.as_ref()?;
        if !has_other_samples(batch, inputs) || is_due_to_generators(batch, inputs) {
            return None;
        }
        let counters = reset_counters(observations).filter(|_| !batch.has_loader);
        Some(Claim::observed(at, "data.batch", describe(case, at, batch)).and(counters))
    });
    let length = observations.iter().find(|one| matches!(one.fact, Fact::StepsMade(_)));
    let length =
        length.and_then(|one| Some(one.difference(case)?.and(reset_counters(observations))));
    Ok(Claim::joined([state, samples, length]))
}

/// A batch may also differ because its samples were changed, or were made from other state.
fn has_other_samples(batch: &Batch, inputs: &Inputs) -> bool {
    // A stream has no indices. Its position is the state of its own generator.
    let is_stream = batch.has_loader && inputs.generators.iter().any(|one| !one.is_global);
    let is_elsewhere = batch.is_misplaced() || batch.expected_in_step.is_some() || is_stream;
    batch.same_samples.map_or(is_elsewhere, |same| !same)
}

/// Whether restoring the generators would restore the order of the samples. It would not inside an
/// epoch, whose order was drawn long before the save. A generator of the data's own is a part of the
/// data's position.
fn is_due_to_generators(batch: &Batch, inputs: &Inputs) -> bool {
    let generators = inputs.relevant_generators();
    if generators.is_empty() || !generators.iter().all(|one| one.is_global) || batch.is_misplaced()
    {
        return false;
    }
    match batch.same_samples {
        Some(_) => !batch.is_inside_epoch && !generators.iter().any(|one| one.shuffles),
        None => generators.iter().any(|one| one.set_at.is_none()),
    }
}

fn describe(case: &Case, at: At, batch: &Batch) -> String {
    let [subject, reference] = case.labels;
    let mut evidence = format!("In {at}, {subject} took different samples");
    if let Some([own, right]) = &batch.first_indices {
        evidence += &format!(": {own}… instead of {right}…");
    }
    if let Some([own, right]) = batch.epochs {
        evidence += &format!(". Its sampler's epoch is {own}, and should be {right}");
    } else if let Some([own, right]) = batch.positions.map(|pair| pair.map(|position| position + 1))
    {
        evidence +=
            &format!(". It is at batch {own} of its loader, and {reference} at batch {right}");
    }
    if let Some(step) = batch.expected_in_step {
        evidence += &format!(". They are the samples of step {step} in {reference}");
    }
    evidence + "."
}

//! No known cause fits.

use crate::Result;
use crate::compare::{Difference, Gap, Side};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::counters::doubled_hint;
use crate::diagnose::observations::claims::{final_state, reset_counters};
use crate::diagnose::observations::{At, How, Place, RunDifference};
use crate::diagnose::passes::Passes;
use crate::diagnose::replicas::side_without_all_reduce;
use crate::finding::Explanation;
use crate::finding::wording;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;
use crate::support::text::count;

impl Cause {
    pub(crate) const UNEXPLAINED: Self = Self::new(&Description {
        id: "unexplained",
        title: "no known cause fits",
        signature: "None of the other signatures holds.",
        meaning: "The difference is real, and the report says where it first showed. A guess \
            would send you the wrong way, so none is made. Most often the two were never meant to \
            be equal: another seed, learning rate, optimizer or number of steps.",
        fix: Fix::Anywhere(
            "Start from the first difference: whatever set that tensor is what differs. \
                `-v` lists every tensor, and `--html` shows how far each is off.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let tensors = case.take(|_| true);
    if tensors.is_empty() {
        return Ok(from_observations(case));
    }
    let setting = match case.occasion {
        Occasion::Start => "They were built differently. ".into(),
        Occasion::Edit { by_pass: true } => {
            "One of them ran a pass that the other did not. ".into()
        }
        Occasion::Edit { .. } => "The state was changed outside a training step. ".into(),
        Occasion::Pass(passes) => in_pass(case, passes)?,
        _ => String::new(),
    };
    let mut evidence = match tensors.len() {
        1 => format!("{setting}{}.", case.describe_worst(&tensors)),
        _ => format!(
            "{setting}They differ in {}; {}.",
            wording::tensors(&tensors),
            case.describe_worst(&tensors)
        ),
    };
    if let (Occasion::Unknown, Some(hint)) = (case.occasion, doubled_hint(case, &tensors)) {
        evidence += &format!(" {hint}");
    }
    if matches!(case.occasion, Occasion::Unknown) && case.all.iter().all(is_record) {
        evidence += " Only such records differ, and no part of the training state; `--except` leaves them out.";
    }
    Ok(Some(Claim { evidence, tensors }))
}

fn from_observations(case: &Case) -> Option<Claim> {
    // After a fault that has a cause, the training is bound to differ.
    if !case.named.is_empty() {
        return final_state(case, |component| {
            matches!(component, Component::Parameters | Component::Other)
        });
    }
    if let Some(claim) = case.varied(|at, found| between_runs(case, at, found)) {
        return Some(claim);
    }
    let claim = case.observations.iter().find_map(|observation| observation.difference(case))?;
    Some(claim.and(reset_counters(case.observations)))
}

fn between_runs(case: &Case, at: At, found: &RunDifference) -> Option<String> {
    let pass = |backward: &bool| if *backward { "backward" } else { "forward" };
    let what = match &found.how {
        How::Pass(place) => {
            let place = match place {
                Place::In { layer, backward } => {
                    format!("the {} pass first differs in `{layer}`", pass(backward))
                }
                Place::Before { layer, backward } => {
                    format!("the {} pass first differs in what reaches `{layer}`", pass(backward))
                }
                Place::Forward => "the model's outputs differ".into(),
                Place::Loss => "the outputs match, but the loss or its targets differ".into(),
                Place::Backward => "the outputs match, but the gradients differ".into(),
                Place::Unknown => "the gradients differ".into(),
            };
            format!("both runs have the same weights and samples. From there, {place}")
        }
        How::Update => "the gradients match, but the update of the weights differs".into(),
        How::UpdateByHand => "the weights and the samples match, but the update differs".into(),
        How::Trained => "the runs train different parameters".into(),
        How::Buffers => "the gradients match, but the buffers change differently".into(),
        How::Average => "the training matches, but a copy of the model changes differently".into(),
        How::Evaluation => {
            let site = &found.sources[0];
            return Some(format!(
                "After {at}, the weights match, but the evaluation at {site} gives different outputs for the same batch."
            ));
        }
        _ => return None,
    };
    Some(format!("In {at}, {what}; {}.", case.describe_worst(&found.tensors)))
}

/// A path, a setting or a note that a script saved beside its state.
fn is_record(tensor: &Difference) -> bool {
    tensor.component() == Component::Other && matches!(tensor.gap, Gap::Texts(_))
}

/// How far into the step the two still agreed.
fn in_pass(case: &mut Case, passes: &Passes) -> Result<String> {
    let [subject, reference] = case.labels;
    let differ = |component| case.all.iter().any(|tensor| tensor.component() == component);
    Ok(if let Some(side) = side_without_all_reduce(case)? {
        let job = case.labels[side];
        let advice = format!("Compare the replicas of {job} with each other.");
        case.remarks.push(Explanation::new(Cause::REPLICA_WEIGHTS_DIFFER, advice));
        format!("Nothing averaged the gradients of {job}: each replica has its own. ")
    } else if passes.same_samples() == Some(false) {
        let [ours, theirs] = Side::BOTH.map(|side| count(passes.samples(side).len(), "sample"));
        format!("They took different samples: {ours} in {subject}, and {theirs} in {reference}. ")
    } else if let Some(layer) = passes.first_layer() {
        format!("The same input went into {layer}, but the output differs. ")
    } else if passes.same_forward() && differ(Component::Gradients) {
        "The forward passes match, but the gradients differ. ".into()
    } else if differ(Component::Parameters) && !differ(Component::Gradients) {
        "The gradients match, but the optimizer's update differs. ".into()
    } else if passes.parts(Side::Subject) != passes.parts(Side::Reference)
        && case.all.iter().all(|tensor| tensor.component() == Component::Outputs)
    {
        "Their replicas hold different parts of the batch. ".into()
    } else {
        String::new()
    })
}

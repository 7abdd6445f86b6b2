//! The state holds NaN, infinity or a negative variance.
//!
//! In a script, the value must stay so. A step that a scaler skips passes, and so do damage that
//! the script undoes and a mask of `-inf`. Running statistics are read before every pass.

use crate::Result;
use crate::compare::{Difference, Gap, InvalidValues, Side};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::claims::{observed, quoted};
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Explanation, Fix};
use crate::state::Component;
use crate::support::text::{self, count};

impl Cause {
    pub(crate) const NON_FINITE: Self = Self::new(&Description {
        id: "non-finite",
        title: "the state holds NaN, infinity or a negative variance",
        signature: "Only one side has a negative variance, or NaN or infinity in a model, \
            optimizer or EMA tensor or in a step's gradient. If both sides have it, it is a \
            remark. In a script, such a tensor or the loss stays so to the end of the run.",
        meaning: "One overflow is enough, and it never goes away. It often goes unnoticed in \
            running statistics: a forward pass in training mode never reads them, and a step that \
            the gradient scaler skips still updates them. The training loss then looks normal, \
            while every evaluation gives NaN.",
        fix: Fix::ByFramework {
            torch: "Go back to a checkpoint that passes `replicheck inspect`. Use a `GradScaler` \
                with f16, or use bf16. If only statistics are affected, \
                `torch.optim.swa_utils.update_bn` recomputes them.",
            mxnet: "Go back to a checkpoint that passes `replicheck inspect`. Use \
                `amp.init_trainer` and `amp.scale_loss` with f16, and test the loss before \
                `trainer.step`.",
        },
    });
}

/// What a non-finite gradient affects in its own step, whether the step is taken or skipped.
const UPDATED: &[Component] = &[
    Component::Gradients,
    Component::Parameters,
    Component::Optimizer,
    Component::Scaler,
    Component::Ema,
];

/// A tensor that holds invalid values on one side only.
struct Found {
    difference: Difference,
    side: Side,
    replica: usize,
    values: InvalidValues,
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = in_script(case).or_else(|| in_loss(case)) {
        return Ok(Some(claim));
    }
    // With a different scale or different weights, an overflow is an effect and not a cause.
    let in_step = matches!(case.occasion, Occasion::Pass(passes) if passes.same_scaler && passes.same_weights);
    let gradients = case.all.iter().filter(|tensor| tensor.component() == Component::Gradients);
    let overflows = find_invalid(case, gradients.filter(|_| in_step))?.0;
    let stored = case.open.iter().filter(|tensor| !tensor.component().is_result());
    let (found, shared) = find_invalid(case, stored)?;
    if let Some(name) = shared.first().map(|difference| &difference.name) {
        let evidence = format!("Both sides hold invalid values, for example in `{name}`.");
        case.remarks.push(Explanation::new(Cause::NON_FINITE, evidence));
    }
    let Some(first) = overflows.first().or(found.first()) else { return Ok(None) };
    let mut evidence = describe(case, first);
    let mut tensors: Vec<_> = found.iter().map(|found| found.difference.clone()).collect();
    case.close(&tensors);
    if !overflows.is_empty() {
        tensors.retain(|tensor| !UPDATED.contains(&tensor.component()));
        tensors.extend(case.take_all(UPDATED));
        if found.is_empty() && tensors.iter().any(|tensor| tensor.component() == Component::Scaler)
        {
            evidence += " The gradient scaler skipped that step.";
        }
    } else if found.len() > 1 {
        evidence += &format!(" In total, {} hold such values.", count(found.len(), "tensor"));
    }
    Ok(Some(Claim { evidence, tensors }))
}

fn describe(case: &Case, Found { difference, side, replica, values }: &Found) -> String {
    let name = &difference.name;
    let place = match case.occasion {
        Occasion::Replicas => text::replicas(&[*replica]),
        _ if case.pairing.states[*side].replicas.len() == 1 => case.labels[*side].to_string(),
        _ => format!("replica {replica} of {}", case.labels[*side]),
    };
    let other = match case.occasion {
        Occasion::Replicas => text::replicas(&[difference.pairs[0][side.other()]]),
        _ => case.labels[side.other()].to_string(),
    };
    format!("`{name}` holds {values} in {place}, and none in {other}.")
}

/// The `differences` with invalid values on one side, and those with them on both.
fn find_invalid<'a>(
    case: &Case,
    differences: impl Iterator<Item = &'a Difference>,
) -> Result<(Vec<Found>, Vec<Difference>)> {
    let (mut found, mut shared) = (Vec::new(), Vec::new());
    for difference in differences {
        // With a finite distance only a variance can be invalid, so other tensors need not be read.
        let finite =
            matches!(&difference.gap, Gap::Values { distance, .. } if distance.largest.is_finite());
        if finite && !difference.name.role().is_variance() {
            continue;
        }
        for &pair in &difference.pairs {
            let mut values = [InvalidValues::default(); 2];
            for side in Side::BOTH {
                let Some(array) = case.pairing.arrays(&difference.name, pair)[side] else {
                    continue;
                };
                let component = difference.component();
                if component == Component::Gradients
                    || InvalidValues::apply_to(&difference.name, array)
                {
                    values[side] = InvalidValues::of(&difference.name, array)?;
                }
            }
            let Some(side) = Side::find(|side| values[side].any()) else { continue };
            let difference = difference.clone();
            if values[side.other()].any() {
                shared.push(difference);
            } else {
                found.push(Found { difference, side, replica: pair[side], values: values[side] });
            }
            break;
        }
    }
    Ok((found, shared))
}

fn in_script(case: &Case) -> Option<Claim> {
    let (at, (tensors, has_scaler, loss_recovers)) = observed!(case.observations,
        Fact::Training(TrainingFact::NonFinite { tensors, has_scaler, loss_recovers })
            => (tensors, *has_scaler, *loss_recovers))
    .next()?;
    let evidence = format!(
        "By {at}, NaN or infinity has entered the state, and it stays. It is in {}.",
        quoted(&tensors[..tensors.len().min(3)])
    );
    let by_forward = has_scaler && tensors.iter().all(|name| name.role().is_statistic());
    let claim = Claim::of_tensors(at, tensors, "holds NaN or infinity", evidence);
    Some(claim.and(loss_recovers.then_some("The training loss does not show it.")).and(by_forward.then_some(
        "A gradient scaler skips the update after an overflow, but the forward has already changed the statistics.",
    )))
}

fn in_loss(case: &Case) -> Option<Claim> {
    let (at, &passes) =
        observed!(case.observations, Fact::Training(TrainingFact::NonFiniteLoss { passes }) => passes).next()?;
    let evidence =
        format!("The loss is NaN or infinite from {at}, in all {passes} passes to the end.");
    Some(Claim::of_tensors(at, &["loss".into()], "is NaN or infinite", evidence))
}

//! The state holds NaN, infinity or a negative variance.

use crate::Result;
use crate::compare::{Difference, Gap, InvalidValues, Side};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::Explanation;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;
use crate::support::text;
use crate::support::text::count;

impl Cause {
    pub(crate) const NON_FINITE: Self = Self::new(&Description {
        id: "non-finite",
        title: "the state holds NaN, infinity or a negative variance",
        signature: "One side alone has NaN or infinity in a model, optimizer or EMA tensor or in a \
            step's gradient, or a negative variance. Where both sides have it, it is a remark.",
        meaning: "One overflow is enough, and it does not wash out. Running statistics are the \
            usual hiding place: a training-mode forward never reads them, and a step that the \
            gradient scaler skips still updates them, so the training loss looks normal while \
            every evaluation gives NaN.",
        fix: Fix::ByFramework {
            torch: "Go back to a checkpoint that passes `replicheck inspect`. Use a \
                `GradScaler` with f16, or bf16. If only statistics are hit, \
                `torch.optim.swa_utils.update_bn` recomputes them.",
            mxnet: "Go back to a checkpoint that passes `replicheck inspect`. Use \
                `amp.init_trainer` and `amp.scale_loss` with f16, and test the loss before \
                `trainer.step`.",
        },
    });
}

/// What a non-finite gradient reaches in its own step, whether the step is taken or skipped.
const UPDATED: &[Component] = &[
    Component::Gradients,
    Component::Parameters,
    Component::Optimizer,
    Component::Scaler,
    Component::Ema,
];

/// A tensor that one side alone holds damaged.
struct Found {
    difference: Difference,
    side: Side,
    replica: usize,
    damage: InvalidValues,
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // Under another scale, or with other weights, an overflow is a consequence.
    let in_step = matches!(case.occasion, Occasion::Pass(passes) if passes.same_scaler && passes.same_weights);
    let gradients = case.all.iter().filter(|tensor| tensor.component() == Component::Gradients);
    let overflows = damaged(case, gradients.filter(|_| in_step))?.0;
    let stored = case.open.iter().filter(|tensor| !tensor.component().is_result());
    let (found, shared) = damaged(case, stored)?;
    if let Some(name) = shared.first().map(|difference| &difference.name) {
        let evidence = format!("Both sides hold damaged values, in {name} for one.");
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
        evidence += &format!(" {} are damaged in all.", count(found.len(), "tensor"));
    }
    Ok(Some(Claim { evidence, tensors }))
}

fn describe(case: &Case, Found { difference, side, replica, damage }: &Found) -> String {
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
    format!("{name} holds {damage} in {place}, and none in {other}.")
}

/// Those of `differences` that one side holds damaged, and those that both do.
fn damaged<'a>(
    case: &Case,
    differences: impl Iterator<Item = &'a Difference>,
) -> Result<(Vec<Found>, Vec<Difference>)> {
    let (mut found, mut shared) = (Vec::new(), Vec::new());
    for difference in differences {
        // A finite distance rules out all but a negative variance, and saves reading the tensor.
        let finite =
            matches!(&difference.gap, Gap::Values { distance, .. } if distance.largest.is_finite());
        if finite && !difference.name.role().is_variance() {
            continue;
        }
        for &pair in &difference.pairs {
            let mut damage = [InvalidValues::default(); 2];
            for side in Side::BOTH {
                let Some(array) = case.pairing.arrays(&difference.name, pair)[side] else {
                    continue;
                };
                let component = difference.component();
                if component == Component::Gradients
                    || InvalidValues::shows_in(&difference.name, array)
                {
                    damage[side] = InvalidValues::of(&difference.name, array)?;
                }
            }
            let Some(side) = Side::find(|side| damage[side].any()) else { continue };
            let difference = difference.clone();
            if damage[side.other()].any() {
                shared.push(difference);
            } else {
                found.push(Found { difference, side, replica: pair[side], damage: damage[side] });
            }
            break;
        }
    }
    Ok((found, shared))
}

//! The same gradients were added up in another order.

use crate::Result;
use crate::compare::{Difference, Gap, Verdict, tolerance};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::Fact;
use crate::diagnose::observations::claims::observed;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;
use crate::support::text::{count, fraction};

impl Cause {
    pub(crate) const REDUCTION_ORDER: Self = Self::new(&Description {
        id: "reduction-order",
        title: "the same gradients were added up in another order",
        signature: "The same state and batch entered a step, and the averaged gradient differs by \
            rounding. It is judged at that step: what grows from it is its effect. On a real \
            framework the verdict stays `close`.",
        meaning: "Floating-point addition depends on its order. DDP lays out its gradient \
            buckets one way for its first step and another way after, so with three or more ranks \
            a correct resume differs in the last bits. Another number of GPUs or of accumulated \
            batches does the same. Training amplifies the difference, but neither run is the wrong \
            one.",
        fix: Fix::ByFramework {
            torch: "Nothing is broken. For an exact resume on 3 or more ranks, pass \
                `find_unused_parameters=True` to DDP, or run one throw-away forward and backward \
                before loading.",
            mxnet: "Nothing is broken. For the same bits, keep the number of contexts and the \
                kind of `kvstore`.",
        },
    });
}

/// An optimizer can turn a tiny gradient into a large update, so no tolerance applies to these.
const UPDATED: &[Component] = &[Component::Gradients, Component::Parameters, Component::Optimizer];

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = observed_rounding(case) {
        if case.named.is_empty() {
            return Ok(Some(claim));
        }
        case.remarks.push(claim.explanation(Cause::REDUCTION_ORDER));
    }
    let Occasion::Pass(passes) = case.occasion else { return Ok(None) };
    if !passes.same_state
        || passes.same_samples() == Some(false)
        || passes.different_forward()
        || case.named.contains(&Cause::LOSS_WEIGHTING)
    {
        return Ok(None);
    }
    let Some(evidence) = rounding_in_gradients(case.all) else { return Ok(None) };
    let mut tensors = case.take_all(UPDATED);
    tensors.extend(case.take(|tensor| {
        let averaged = tensor.component() == Component::Ema && !tensor.name.role().is_statistic();
        averaged || tensor.verdict == Verdict::Close
    }));
    Ok(Some(Claim { evidence, tensors }))
}

/// The claim, if two runs began with the same state and first diverged by rounding in a gradient.
pub(super) fn observed_rounding(case: &Case) -> Option<Claim> {
    let (_, tensors) = observed!(case.observations, Fact::Gradients(tensors) => tensors).next()?;
    let evidence = rounding_in_gradients(tensors).filter(|_| case.all.is_empty())?;
    Some(Claim { evidence, tensors: tensors.clone() })
}

/// The evidence, if gradients differ and rounding explains all of that.
fn rounding_in_gradients(differences: &[Difference]) -> Option<String> {
    let mut distances = Vec::new();
    for tensor in differences.iter().filter(|tensor| tensor.component() == Component::Gradients) {
        let Gap::Values { distance, .. } = &tensor.gap else { return None };
        distances.push((distance, tensor.verdict));
    }
    let scale = distances.iter().map(|(distance, _)| distance.scale).fold(0.0, f64::max);
    let largest = distances.iter().map(|(distance, _)| distance.largest).fold(0.0, f64::max);
    if distances.is_empty()
        || distances.iter().any(|(distance, verdict)| {
            *verdict != Verdict::Close && distance.largest > tolerance::ZERO_GRADIENT * scale
        })
    {
        return None;
    }
    Some(format!(
        "The same state and samples entered the step, and {} of the gradient differ by at most {} of its largest value.",
        count(distances.len(), "tensor"),
        fraction(largest / scale),
    ))
}

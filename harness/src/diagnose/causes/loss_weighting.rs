//! The samples have unequal weights in the gradient.

use crate::Result;
use crate::compare::{Side, tolerance};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::How;
use crate::diagnose::passes::Passes;
use crate::diagnose::replicas::side_without_all_reduce;
use crate::finding::{Cause, Description, Explanation, Fix, wording};
use crate::state::{Component, names};
use crate::support::text::{count, fraction, list, number};

impl Cause {
    pub(crate) const LOSS_WEIGHTING: Self = Self::new(&Description {
        id: "loss-weighting",
        title: "the samples have unequal weights in the gradient",
        signature: "The forward pass is the same, apart from what an earlier cause explains, but \
            the samples have different weights in the gradient. Beside `local-batch-statistics` \
            it is a remark.",
        meaning: "DDP averages the replicas' gradients, and each of those is a mean over the \
            replica's own samples. That equals the mean over the batch only if the parts have the \
            same size. With an uneven split, a short last batch or accumulation over unequal \
            batches, a sample in a small part has more weight.",
        fix: Fix::ByFramework {
            torch: "Use `reduction=\"sum\"` and multiply the loss by `world_size / \
                total_samples`, or keep the parts equal with `drop_last=True`.",
            mxnet: "Call `backward` on the per-sample losses, with no `mean()` per context, \
                and pass the whole batch's size to `trainer.step`.",
        },
    });
}

const REACHED: &[Component] =
    &[Component::Gradients, Component::Parameters, Component::Optimizer, Component::Ema];

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let Occasion::Pass(passes) = case.occasion else { return Ok(between_runs(case)) };
    let in_own_loss = by_sums(case, passes);
    let reaches_loss = in_own_loss.is_some();
    let Some(evidence) = by_weights(case, passes).or(in_own_loss) else { return Ok(None) };
    // Without an all-reduce the weights differ too, but they are not the cause.
    if side_without_all_reduce(case)?.is_some() {
        return Ok(None);
    }
    // An uneven split causes both, and affects BatchNorm first.
    if case.named.contains(&Cause::LOCAL_BATCH_STATISTICS) {
        case.remarks.push(Explanation::new(Cause::LOSS_WEIGHTING, evidence));
        return Ok(None);
    }
    let mut tensors = case.take_all(REACHED);
    tensors.extend(case.take(|tensor| reaches_loss && &*tensor.name == names::LOSS));
    Ok(Some(Claim { evidence, tensors }))
}

/// A loss that divides by its own number of tokens is no mean of the parts' losses.
fn by_sums(case: &Case, passes: &Passes) -> Option<String> {
    passes.sums().find_map(|(node, sums)| {
        let counts = sums.map(|sums| Vec::from_iter(sums.iter().flat_map(|sum| sum.counts.clone())));
        let is_uneven = counts.iter().any(|own| own.iter().any(|&count| count != own[0]));
        let shown = counts.each_ref().map(|own| list(own.iter().map(|&count| number(count)), 6));
        (is_uneven && counts[0] != counts[1] && !passes.different_forward()).then(|| {
            format!(
                "The model's own loss counts over each part of the batch, at `{node}`. It counts {} \
                 in {}, and {} in {}. A token in a part with a low count has more weight.",
                shown[0], case.labels[0], shown[1], case.labels[1],
            )
        })
    })
}

fn by_weights(case: &Case, passes: &Passes) -> Option<String> {
    let weights = passes.traces.each_ref().map(|passes| {
        passes.iter().flat_map(|pass| pass.weights.iter().copied()).collect::<Vec<_>>()
    });
    let different = |(a, b): (&f64, &f64)| (a - b).abs() > tolerance::SCALAR_RTOL * a.max(*b);
    let changed = weights[0].iter().zip(&weights[1]).filter(|&pair| different(pair)).count();
    if changed == 0 || weights[0].len() != weights[1].len() {
        return None;
    }
    let range = |side: Side| {
        let min = weights[side].iter().copied().fold(f64::INFINITY, f64::min);
        let max = weights[side].iter().copied().fold(0.0, f64::max);
        let [low, high] = [min, max].map(|weight| format!("1/{}", number(1.0 / weight)));
        if low == high { format!("{low} each") } else { format!("from {low} to {high}") }
    };
    Some(format!(
        "{}{changed} of the {} have a different weight in the gradient: {} in {}, and {} in {}.",
        if passes.same_forward() { "The forward passes match, but " } else { "" },
        count(weights[0].len(), "sample"),
        range(Side::Subject),
        case.labels[0],
        range(Side::Reference),
        case.labels[1],
    ))
}

fn between_runs(case: &Case) -> Option<Claim> {
    let [subject, reference] = case.labels;
    case.varied(|at, found| {
        let How::SampleWeights { parts, spread } = &found.how else { return None };
        let [own, right] = parts.each_ref().map(|sizes| wording::parts(sizes));
        Some(format!(
            "In {at}, the same samples run as {own} in {subject}, and as {right} in {reference}. \
             Those of one part count {} more than those of another, as when each part takes its \
             own mean over a different number of samples or tokens.",
            fraction(spread - 1.0)
        ))
    })
}

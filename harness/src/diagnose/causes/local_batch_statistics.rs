//! BatchNorm normalised over different parts of the batch.

use crate::Result;
use crate::compare::{Side, Verdict, tolerance};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::How;
use crate::diagnose::passes::Passes;
use crate::finding::wording::parts;
use crate::finding::{Cause, Description, Fix};
use crate::state::history::BatchStatistics;
use crate::state::{Component, Role};
use crate::support::text::{count, number};

impl Cause {
    pub(crate) const LOCAL_BATCH_STATISTICS: Self = Self::new(&Description {
        id: "local-batch-statistics",
        title: "BatchNorm normalised over different parts of the batch",
        signature: "A step began with the same weights and samples, apart from what another cause \
            explains, but a BatchNorm layer computed its statistics over different parts of the \
            batch.",
        meaning: "Plain BatchNorm normalises each replica's part of the batch with that part's own \
            mean and variance. The results then depend on the number of GPUs, the split and \
            gradient accumulation: change one, and the same samples give different outputs and \
            gradients. Small parts also make the statistics noisy.",
        fix: Fix::ByFramework {
            torch: "Use `SyncBatchNorm.convert_sync_batchnorm(model)` over all ranks, or keep \
                the batch size per GPU as it was.",
            mxnet: "Use `gluon.contrib.nn.SyncBatchNorm(num_devices=n)`, or keep the batch \
                size per context as it was.",
        },
    });
}

/// All that is computed from a forward pass.
const REACHED: &[Component] = &[
    Component::Statistics,
    Component::Outputs,
    Component::Gradients,
    Component::Parameters,
    Component::Optimizer,
    Component::Ema,
];

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let Occasion::Pass(passes) = case.occasion else { return Ok(between_runs(case)) };
    let traced = passes.traces.iter().flatten().all(|pass| !pass.layers.is_empty());
    let evidence = match passes.same_samples() {
        Some(_) if traced && passes.same_size() => {
            by_layers(case, passes).or_else(|| by_sums(case, passes))
        }
        Some(true) if passes.same_weights => by_running_means(case, passes),
        _ => None,
    };
    Ok(evidence.map(|evidence| {
        let mut tensors = case.take_all(REACHED);
        // Each batch draws from the generator.
        tensors.extend(
            case.take(|tensor| tensor.component() == Component::Rng && passes.different_batches()),
        );
        Claim { evidence, tensors }
    }))
}

fn between_runs(case: &Case) -> Option<Claim> {
    let [subject, reference] = case.labels;
    case.varied(|at, found| {
        let How::BatchStatistics { parts: sizes, only_running } = &found.how else { return None };
        let (layer, [own, right]) = (&found.sources[0], sizes.each_ref().map(|one| parts(one)));
        Some(if *only_running {
            format!(
                "In {at}, the gradients match. But the running statistics of `{layer}` follow only \
                 one rank's passes, and so differ; {}.",
                case.describe_worst(&found.tensors)
            )
        } else if own == right {
            format!("In {at}, `{layer}` normalises over {own} in both runs, with other samples in each part.")
        } else {
            format!(
                "In {at}, `{layer}` computes the mean and variance of the same samples over {own} \
                 in {subject}, and over {right} in {reference}."
            )
        })
    })
}

fn by_layers(case: &Case, passes: &Passes) -> Option<String> {
    let sizes =
        |taken: &[&BatchStatistics]| taken.iter().map(|one| one.samples).collect::<Vec<_>>();
    let (layer, taken) = passes.traces[0][0].layers.iter().find_map(|layer| {
        let taken = Side::BOTH.map(|side| passes.statistics(side, &layer.name));
        let both = !layer.statistics.is_empty() && !taken[1].is_empty();
        (both && sizes(&taken[0]) != sizes(&taken[1])).then_some((&layer.name, taken))
    })?;
    let offsets = taken.iter().flat_map(|taken| {
        let whole = pooled(taken);
        let offsets = taken.iter().flat_map(|part| part.mean.iter().zip(&whole));
        offsets
            .map(|(&mean, whole)| (f64::from(mean) - whole.0).abs() / whole.1.sqrt())
            .collect::<Vec<_>>()
    });
    Some(format!(
        "Of {}, `{layer}` computed its mean and variance over {} in {} and over {} in {}. \
         A part's mean is up to {} standard deviations from the mean of the whole batch.",
        count(passes.samples(Side::Subject).len(), "sample"),
        parts(&sizes(&taken[0])),
        case.labels[0],
        parts(&sizes(&taken[1])),
        case.labels[1],
        number(offsets.filter(|offset| offset.is_finite()).fold(0.0, f64::max)),
    ))
}

/// A mean over the batch in the model's own code is a BatchNorm that no setting synchronises.
fn by_sums(case: &Case, passes: &Passes) -> Option<String> {
    let (node, sizes) = passes
        .sums()
        .filter(|(_, sums)| sums[0].iter().all(|sum| !sum.in_loss))
        .find_map(|(node, sums)| {
            let sizes =
                sums.map(|sums| Vec::from_iter(sums.iter().flat_map(|sum| sum.parts.clone())));
            (sizes[0] != sizes[1]).then_some((node, sizes))
        })?;
    Some(format!(
        "The model's own code takes a sum over the batch at `{node}`, which `SyncBatchNorm` does not \
         replace. It went over {} in {} and over {} in {}.",
        parts(&sizes[0]),
        case.labels[0],
        parts(&sizes[1]),
        case.labels[1],
    ))
}

/// Without a trace of the layers, the running means show what the batch means were.
fn by_running_means(case: &Case, passes: &Passes) -> Option<String> {
    let moved = case.open.iter().find(|tensor| {
        tensor.component() == Component::Statistics
            && tensor.name.role() == Role::RunningMean
            && tensor.verdict == Verdict::Different
    })?;
    let gradients_differ = case.all.iter().any(|tensor| {
        tensor.component() == Component::Gradients
            && tensor.gap.relative() > tolerance::CLEAR_MARGIN * case.criteria.rtol
    });
    let local = case.pairing.states.map(|state| {
        let mut digests =
            state.replicas.iter().map(|tensors| tensors.get(&moved.name)?.digest().ok());
        let first = digests.next();
        digests.any(|digest| Some(digest) != first)
    });
    let split_differently =
        passes.parts(Side::Subject) != passes.parts(Side::Reference) || local[0] != local[1];
    let no_backward = passes.traces.iter().flatten().all(|pass| pass.weights.is_empty());
    ((no_backward || gradients_differ) && split_differently).then(|| {
        format!(
            "The weights and the {} match, but the batch means differ. The batch ran as {} in {} and as {} in {}, and {}.",
            count(passes.samples(Side::Subject).len(), "sample"),
            parts(&passes.parts(Side::Subject)),
            case.labels[0],
            parts(&passes.parts(Side::Reference)),
            case.labels[1],
            case.describe_worst(std::slice::from_ref(moved)),
        )
    })
}

/// Each channel's mean and variance over all the parts.
fn pooled(parts: &[&BatchStatistics]) -> Vec<(f64, f64)> {
    let total: usize = parts.iter().map(|part| part.samples).sum();
    let average = |term: &dyn Fn(&BatchStatistics) -> f64| {
        parts.iter().map(|part| term(part) * part.samples as f64).sum::<f64>() / total as f64
    };
    let channel = |at: usize| {
        let mean = average(&|part| part.mean[at].into());
        let spread = |part: &BatchStatistics| (f64::from(part.mean[at]) - mean).powi(2);
        (mean, average(&|part| f64::from(part.variance[at]) + spread(part)))
    };
    (0..parts[0].mean.len()).map(channel).collect()
}

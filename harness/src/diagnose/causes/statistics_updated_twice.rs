//! BatchNorm's statistics were updated twice for each batch.

use crate::Result;
use crate::compare::{Difference, Verdict};
use crate::diagnose::case::{Case, Claim, Occasion, owner};
use crate::diagnose::counters::doubled_side;
use crate::diagnose::observations::claims::{observed, quoted};
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix, wording};
use crate::state::{Component, Role};

impl Cause {
    pub(crate) const STATISTICS_UPDATED_TWICE: Self = Self::new(&Description {
        id: "statistics-updated-twice",
        title: "the BatchNorm statistics were updated twice for each batch",
        signature: "The weights agree, and `num_batches_tracked` on one side is exactly twice \
            that on the other. In a script, the statistics change in a forward pass and again in \
            its backward pass, and are not put back.",
        meaning: "Activation checkpointing runs the forward pass again during the backward pass, \
            and BatchNorm updates its statistics both times. So does any second forward pass in \
            training mode. The weights are not affected, but the statistics forget old batches \
            about twice as fast, and the model evaluates differently.",
        fix: Fix::ByFramework {
            torch: "Keep BatchNorm outside `checkpoint()`, or set its `momentum` to 0 during the \
                second forward pass.",
            mxnet: "Run each batch through the block only once inside `autograd.record()`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = in_script(case) {
        return Ok(Some(claim));
    }
    let is_count = |tensor: &&Difference| {
        tensor.component() == Component::Statistics && tensor.name.role() == Role::BatchCount
    };
    let counts: Vec<_> = case.open.iter().filter(is_count).cloned().collect();
    let Some(side) = counts.first().and_then(doubled_side) else { return Ok(None) };
    let mut names = case.pairing.states[0].replicas[0].keys();
    let weights_agree = names
        .any(|name| name.component() == Component::Parameters && case.criteria.selects(name))
        && !case.open.iter().any(|tensor| {
            tensor.component() == Component::Parameters && tensor.verdict == Verdict::Different
        });
    if !matches!(case.occasion, Occasion::Unknown)
        || !weights_agree
        || counts.iter().any(|count| doubled_side(count) != Some(side))
    {
        return Ok(None);
    }
    let evidence = format!(
        "The weights agree, but {} counted exactly twice as many batches: {}.",
        case.labels[side],
        wording::clause(&counts[0], case.labels)
    );
    let layers: std::collections::HashSet<_> = counts.iter().map(|one| owner(&one.name)).collect();
    let tensors = case
        .take(|tensor| tensor.name.role().is_statistic() && layers.contains(owner(&tensor.name)));
    Ok(Some(Claim { evidence, tensors }))
}

fn in_script(case: &Case) -> Option<Claim> {
    let (at, layers) =
        observed!(case.observations, Fact::Training(TrainingFact::StatisticsRecomputed { layers }) => layers).next()?;
    let evidence = format!(
        "In {at}, the running statistics of {} change in the forward pass, and again in the backward pass.",
        quoted(layers)
    );
    let names: Vec<_> = layers.iter().map(|layer| layer.as_str().into()).collect();
    Some(Claim::of_tensors(at, &names, "is updated twice", evidence))
}

//! Data-parallel ranks train on the same samples.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, RankFact, SameBatches};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::grouped;

impl Cause {
    pub(crate) const SAME_BATCH_ON_RANKS: Self = Self::new(&Description {
        id: "same-batch-on-ranks",
        title: "the ranks train on the same samples",
        signature: "Two ranks that hold the same model have the same batch in most passes. Ranks \
            that hold different parts of a model, as in tensor or pipeline parallelism, may.",
        meaning: "The average of equal gradients is that gradient, so more GPUs add nothing. The \
            real batch is smaller than the one that the learning rate was chosen for, and the loss \
            still goes down, so nothing looks wrong.",
        fix: Fix::Anywhere(
            "Give each rank its own share of the data, by `dist.get_rank()` and \
                `dist.get_world_size()`.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = observed!(case.observations, Fact::Ranks(RankFact::SameBatches(one)) => one);
    let Some((at, found)) = found.next() else { return Ok(None) };
    let SameBatches { other_rank, passes, has_own_noise, first_indices, sampler, has_loader } =
        found;
    let [same, all] = passes.map(grouped);
    let noise = if *has_own_noise { ", apart from its own random noise" } else { "" };
    let evidence = format!(
        "Rank {} has the batch of rank {other_rank} in {same} of {all} passes{noise}.",
        at.rank
    );
    let samples =
        first_indices.as_ref().map(|indices| format!("The first begins with samples {indices}."));
    let advice = match sampler {
        Some((name, class)) => {
            format!("If they come from the {class} `{name}`, check its `rank` and `num_replicas`.")
        }
        None if *has_loader => "No `DistributedSampler` was found.".into(),
        None => "If they are drawn at random, add the rank to the seed.".into(),
    };
    let how = format!("is that of rank {other_rank}");
    let claim = Claim::of_tensors(at, &["data.batch".into()], &how, evidence);
    Ok(Some(claim.and(samples).and(Some(advice))))
}

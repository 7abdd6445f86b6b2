//! Each replica keeps its own BatchNorm statistics.
//!
//! In a script, it is a fault if a rank evaluates with other statistics than rank 0. Statistics
//! that are broadcast first pass, and so does an evaluation on rank 0 alone.

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, RankFact};
use crate::diagnose::replicas::disagreement;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const REPLICA_STATISTICS_DIFFER: Self = Self::new(&Description {
        id: "replica-statistics-differ",
        title: "each replica keeps its own BatchNorm statistics",
        signature: "Replicas are compared with each other, and their models differ only in running \
            statistics. In a script, the ranks evaluate with different ones; those that are \
            broadcast before any use are no fault.",
        meaning: "Plain BatchNorm updates its running mean and variance from the replica's own \
            part of each batch. Training is not affected, but each replica evaluates differently, \
            and a checkpoint with one copy cannot restore them all. DDP broadcasts buffers before \
            a forward pass, so even then the replicas differ by one update after every step.",
        fix: Fix::ByFramework {
            torch: "Use `SyncBatchNorm.convert_sync_batchnorm(model)`, or broadcast or average \
                the buffers before you evaluate or save.",
            mxnet: "Use `gluon.contrib.nn.SyncBatchNorm`, or give all contexts one value with \
                `set_data` before you evaluate or save.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = in_evaluation(case) {
        return Ok(Some(claim));
    }
    if !matches!(case.occasion, Occasion::Replicas) {
        return Ok(None);
    }
    // The EMA's statistics are a copy of the model's.
    let evidence = disagreement(case, &case.open, Component::Statistics).or_else(|| {
        let copies = case.open.iter().filter(|tensor| tensor.name.role().is_statistic());
        disagreement(case, &copies.cloned().collect::<Vec<_>>(), Component::Ema)
    });
    Ok(evidence.map(|evidence| {
        let tensors = case.take(|tensor| {
            tensor.name.role().is_statistic() || tensor.component() == Component::Outputs
        });
        Claim { evidence, tensors }
    }))
}

fn in_evaluation(case: &Case) -> Option<Claim> {
    let (at, (model, site, tensors)) = observed!(case.observations,
        Fact::Ranks(RankFact::OwnStatistics { model, site, tensors }) => (model, site, tensors))
    .next()?;
    let evidence = format!(
        "{}, rank {} evaluates `{model}` at {site} with other running statistics than rank 0 has. \
         Its score does not belong to the model that rank 0 saves.",
        at.after(),
        at.rank
    );
    if tensors.is_empty() {
        return Some(Claim::observed(at, format!("model.{model}"), evidence));
    }
    let worst = format!("Among them, {}.", case.describe_worst(tensors));
    Some(Claim { evidence, tensors: tensors.clone() }.and(Some(worst)))
}

//! Each replica keeps its own BatchNorm statistics.

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::replicas::disagreement;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const REPLICA_STATISTICS_DIFFER: Self = Self::new(&Description {
        id: "replica-statistics-differ",
        title: "each replica keeps its own BatchNorm statistics",
        signature: "Replicas are compared with each other, and their models differ in running \
            statistics alone.",
        meaning: "Plain BatchNorm updates its running mean and variance from the replica's own \
            part of each batch. Training is not affected, but each replica evaluates differently, \
            and a checkpoint with one copy cannot bring them all back. DDP's buffer broadcast \
            comes before a forward, so even with it the replicas are one update apart after every \
            step.",
        fix: Fix::ByFramework {
            torch: "Use `SyncBatchNorm.convert_sync_batchnorm(model)`, or broadcast or average \
                the buffers before you evaluate or save.",
            mxnet: "Use `gluon.contrib.nn.SyncBatchNorm`, or give all contexts one value with \
                `set_data` before you evaluate or save.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if !matches!(case.occasion, Occasion::Replicas) {
        return Ok(None);
    }
    // An averaged copy's statistics are the model's, copied.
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

//! One replica's state stands in for all.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::copies::Copies;
use crate::finding::wording::tensors;
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const ONE_REPLICA_KEPT: Self = Self::new(&Description {
        id: "one-replica-kept",
        title: "one replica's state stands in for all",
        signature: "One side's replicas differ, and the other side holds one of them throughout.",
        meaning: "Rank 0 writes the checkpoint and every rank reads it. That is right for \
            weights, which all share, and loses whatever each kept for itself: plain BatchNorm's \
            running statistics, and per-rank random streams. The other replicas then evaluate, or \
            draw dropout masks, as they never did before. DDP's buffer broadcast and a Gluon \
            Trainer's first step do the same to a running job.",
        fix: Fix::ByFramework {
            torch: "Save each rank's buffers and RNG state (`all_gather_object`, or a file per \
                rank) and load each its own. `SyncBatchNorm` leaves one set of statistics to save.",
            mxnet: "`set_data` and a new Trainer's first step give all contexts one copy. Use \
                `gluon.contrib.nn.SyncBatchNorm`, or restore each `data(ctx)` once the Trainer is \
                initialised.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let Some(copies) = Copies::held(case)? else { return Ok(None) };
    let Some(kept) = copies.common_replica() else { return Ok(None) };
    let evidence = format!(
        "{} replica {kept} of {} in {}, bit for bit. {}",
        copies.holder(case),
        case.labels[copies.side.other()],
        tensors(&copies.differences()),
        copies.spread(case),
    );
    Ok(Some(copies.claim(case, evidence)))
}

//! The state is a mix of several replicas.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::copies::{Copies, Source};
use crate::finding::{Cause, Description, Fix, wording};
use crate::support::text::list;

impl Cause {
    pub(crate) const REPLICAS_MIXED: Self = Self::new(&Description {
        id: "replicas-mixed",
        title: "the state is a mix of several replicas",
        signature: "One side's replicas differ, and the other side holds some tensors from one \
            replica and some from another.",
        meaning: "`torch.distributed.checkpoint` assumes that a tensor that is not sharded is the \
            same on all ranks, and lets any rank write it. With plain BatchNorm that is not true, \
            so the checkpoint can hold one rank's mean and another rank's variance. No rank ever \
            had that model.",
        fix: Fix::ByFramework {
            torch: "Broadcast the buffers from rank 0 before `dcp.save`, or put the rank in \
                their keys. `SyncBatchNorm` keeps them equal to begin with.",
            mxnet: "Take every parameter's `data(ctx)` from one context, or save each \
                context's under its own name.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // If they all come from one replica, `one-replica-kept` has already taken them.
    let Some(copies) = Copies::held(case)? else { return Ok(None) };
    let differences = copies.differences();
    let mut examples = std::collections::BTreeMap::new();
    for (difference, source) in differences.iter().zip(copies.sources()) {
        if let Source::Replicas(replicas) = source {
            examples.entry(replicas[0]).or_insert(&difference.name);
        }
    }
    let examples =
        examples.iter().map(|(replica, name)| format!("`{name}` is from replica {replica}"));
    let evidence = format!(
        "{} values from several replicas of {} in {}, bit for bit: {}. {}",
        copies.holder(case),
        case.labels[copies.side.other()],
        wording::tensors(&differences),
        list(examples.take(2), 2),
        copies.spread(case),
    );
    Ok(Some(copies.claim(case, evidence)))
}

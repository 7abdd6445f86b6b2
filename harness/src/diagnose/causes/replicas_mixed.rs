//! The state is pieced together from several replicas.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::copies::{Copies, Source};
use crate::finding::wording::tensors;
use crate::finding::{Cause, Description, Fix};
use crate::support::text::list;

impl Cause {
    pub(crate) const REPLICAS_MIXED: Self = Self::new(&Description {
        id: "replicas-mixed",
        title: "the state is pieced together from several replicas",
        signature: "One side's replicas differ, and the other side holds some tensors of one and \
            some of another.",
        meaning: "`torch.distributed.checkpoint` takes a tensor that is not sharded to be the \
            same on all ranks, and shares out the writing. Where that is not so, as with plain \
            BatchNorm, the checkpoint has one rank's mean beside another's variance: a model that \
            never existed.",
        fix: Fix::ByFramework {
            torch: "Broadcast the buffers from rank 0 before `dcp.save`, or put the rank in \
                their keys. `SyncBatchNorm` keeps them equal to begin with.",
            mxnet: "Take every parameter's `data(ctx)` from one context, or save each \
                context's under its own name.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // Where one replica accounts for them all, `one-replica-kept` has taken them.
    let Some(copies) = Copies::held(case)? else { return Ok(None) };
    let differences = copies.differences();
    let mut examples = std::collections::BTreeMap::new();
    for (difference, source) in differences.iter().zip(copies.sources()) {
        if let Source::Replicas(replicas) = source {
            examples.entry(replicas[0]).or_insert(&difference.name);
        }
    }
    let examples = examples.iter().map(|(replica, name)| format!("{name} is replica {replica}'s"));
    let evidence = format!(
        "{} pieces of several replicas of {} in {}, bit for bit: {}. {}",
        copies.holder(case),
        case.labels[copies.side.other()],
        tensors(&differences),
        list(examples.take(2), 2),
        copies.spread(case),
    );
    Ok(Some(copies.claim(case, evidence)))
}

//! The replicas are no longer one model.

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::replicas::disagreement;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const REPLICA_WEIGHTS_DIFFER: Self = Self::new(&Description {
        id: "replica-weights-differ",
        title: "the replicas are no longer one model",
        signature: "Replicas are compared with each other, and differ in parameters. It covers all \
            their other differences.",
        meaning: "Data parallelism keeps replicas equal only by giving them the same start and \
            the same averaged gradient; parameters are never sent again. Replicas that start \
            apart, load apart or skip the averaging train separate models, each on a share of the \
            data, and a checkpoint keeps one of them. SyncBatchNorm can hide it, since the \
            statistics still agree.",
        fix: Fix::ByFramework {
            torch: "Call the DDP wrapper in training, never `.module`. Load the checkpoint on \
                every rank, or before wrapping, and leave `init_sync` on.",
            mxnet: "Give one `Trainer` the parameters of all contexts, with a `kvstore` other \
                than `None`, and load with `load_parameters(file, ctx=contexts)`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if !matches!(case.occasion, Occasion::Replicas) {
        return Ok(None);
    }
    let evidence = disagreement(case, case.all, Component::Parameters);
    Ok(evidence.map(|evidence| {
        case.open.clear();
        Claim { evidence, tensors: case.all.to_vec() }
    }))
}

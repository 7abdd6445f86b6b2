//! The replicas were replaced by their mean.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::copies::{Copies, Source};
use crate::finding::{Cause, Description, Fix, wording};
use crate::support::text::count;

impl Cause {
    pub(crate) const REPLICAS_AVERAGED: Self = Self::new(&Description {
        id: "replicas-averaged",
        title: "the replicas were replaced by their mean",
        signature: "One side's replicas differ, and the other side holds their mean, within a few \
            ULP. This includes equal weights that the averaging changed.",
        meaning: "Gluon's `save_parameters` writes the mean over contexts, and some training \
            scripts average buffers before they save. If the replicas' statistics differ, the \
            result matches none of them. Even a mean of equal values can differ from them: over \
            3, 5, 6, 7 or 8 replicas it changes some weights by one or two ULP.",
        fix: Fix::ByFramework {
            torch: "Average the buffers in the live model too, before you evaluate and save, \
                or save each rank's own. `SyncBatchNorm` leaves nothing to average.",
            mxnet: "`save_parameters` and `export` write the mean over contexts. Save each \
                `param.data(ctx)` with `nd.save`, or use `gluon.contrib.nn.SyncBatchNorm` and save \
                one context's.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let Some(copies) = Copies::averaged(case)? else { return Ok(None) };
    let ulps = copies.sources().map(|source| match source {
        Source::Mean { ulps, .. } => *ulps,
        Source::Replicas(_) => 0.0,
    });
    let pooled = copies.sources().any(|source| matches!(source, Source::Mean { pooled: true, .. }));
    let original = copies.side.other();
    let evidence = format!(
        "{} the mean of the {} of {} in {}, within {} ULP{}. {}",
        copies.holder(case),
        count(case.pairing.states[original].replicas.len(), "replica"),
        case.labels[original],
        wording::tensors(&copies.differences()),
        ulps.fold(1.0, f64::max).ceil(),
        if pooled { ", with the variance of the means added to the variances" } else { "" },
        copies.spread(case),
    );
    Ok(Some(copies.claim(case, evidence)))
}

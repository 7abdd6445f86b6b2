//! Each rank trains with its own value of a buffer.
//!
//! The buffer must be saved, and its values must reach the output or the graph of a training
//! forward. One that is only written is a remark, and one that DDP broadcasts passes.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::{observed, quoted};
use crate::diagnose::observations::{Fact, RankFact};
use crate::finding::{Cause, Description, Explanation, Fix};

impl Cause {
    pub(crate) const REPLICA_BUFFERS_DIFFER: Self = Self::new(&Description {
        id: "replica-buffers-differ",
        title: "each rank trains with its own value of a buffer",
        signature: "A saved buffer that the training forward reads differs between ranks that \
            have the same parameters, and no broadcast replaces it first.",
        meaning: "Averaging the gradients keeps only the parameters equal. A buffer that a rank \
            draws at random or updates from its own batch, such as a codebook or a running centre, \
            makes each rank compute another function, and a checkpoint keeps one of them.",
        fix: Fix::Anywhere(
            "All-reduce what updates the buffer, and broadcast its first value from rank 0. \
                Or let DDP broadcast the buffers, which is its default.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = observed!(case.observations,
        Fact::Ranks(RankFact::OwnBuffers { tensors, are_read }) => (tensors, are_read));
    let Some((at, (tensors, &are_read))) = found.next() else { return Ok(None) };
    let evidence =
        format!("Entering {at}, the values of {} are not those on rank 0", quoted(tensors));
    if !are_read {
        let evidence = format!("{evidence}. The training forward was not seen to read them.");
        case.remarks.push(Explanation::new(Cause::REPLICA_BUFFERS_DIFFER, evidence));
        return Ok(None);
    }
    let evidence = format!("{evidence}, and the training forward reads them.");
    Ok(Some(Claim::of_tensors(at, tensors, "is not as on rank 0", evidence)))
}

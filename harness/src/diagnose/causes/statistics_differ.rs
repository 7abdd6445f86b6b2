//! The weights agree and the BatchNorm statistics do not.

use crate::Result;
use crate::compare::Difference;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::wording::tensors;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const STATISTICS_DIFFER: Self = Self::new(&Description {
        id: "statistics-differ",
        title: "the weights agree and the BatchNorm statistics do not",
        signature: "Two states differ in running statistics alone, and no closer signature holds.",
        meaning: "The two train alike and evaluate differently. They may be two ranks of one \
            run. Or one of them ran forwards in training mode that the other did not, as a \
            validation without `eval()` or activation checkpointing does. Or they keep the \
            variance differently: MXNet on CPUs stores the biased one, and PyTorch the unbiased.",
        fix: Fix::ByFramework {
            torch: "Compare the same rank, or use `SyncBatchNorm`. Call `model.eval()` before \
                any forward that is not training: `no_grad` does not stop the update.",
            mxnet: "Compare the same context, or use `gluon.contrib.nn.SyncBatchNorm`. Keep \
                forwards that are not training outside `autograd.record()`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if matches!(case.occasion, Occasion::Pass(passes) if passes.other_forward()) {
        return Ok(None);
    }
    let statistic = |tensor: &Difference| tensor.name.role().is_statistic();
    // Checkpoints of two ranks also differ in their generators and their records of the loss.
    let beside_the_point = |tensor: &Difference| {
        matches!(tensor.component(), Component::Rng | Component::Outputs | Component::Other)
    };
    // A forward that only one side ran also takes a batch of the data.
    let alone = matches!(case.occasion, Occasion::Edit { by_pass: true })
        || case.open.iter().all(|tensor| statistic(tensor) || beside_the_point(tensor));
    let found = case.take(|tensor| alone && statistic(tensor));
    if found.is_empty() {
        return Ok(None);
    }
    let evidence = match found.len() {
        1 => format!("{}.", case.describe_worst(&found)),
        _ => format!(
            "They differ in {}. At worst, {}.",
            tensors(&found),
            case.describe_worst(&found)
        ),
    };
    let of_ranks = matches!(case.occasion, Occasion::Unknown);
    case.take(|tensor| of_ranks || tensor.component() == Component::Outputs);
    Ok(Some(Claim { evidence, tensors: found }))
}

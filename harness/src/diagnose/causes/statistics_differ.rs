//! The weights match, but the BatchNorm statistics differ.

use crate::Result;
use crate::compare::Difference;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::{Cause, Description, Fix, wording};
use crate::state::Component;

impl Cause {
    pub(crate) const STATISTICS_DIFFER: Self = Self::new(&Description {
        id: "statistics-differ",
        title: "the weights match, but the BatchNorm statistics differ",
        signature: "Two states differ only in running statistics, and no more specific rule \
            matches.",
        meaning: "The two train the same way, but evaluate differently. They may be two ranks of \
            one run. Or one of them ran extra forward passes in training mode, as in a validation \
            without `eval()` or with activation checkpointing. Or they compute the variance \
            differently: MXNet on CPUs stores the biased one, and PyTorch the unbiased one.",
        fix: Fix::ByFramework {
            torch: "Compare the same rank, or use `SyncBatchNorm`. Call `model.eval()` before \
                any forward that is not training: `no_grad` does not stop the update.",
            mxnet: "Compare the same context, or use `gluon.contrib.nn.SyncBatchNorm`. Keep \
                forwards that are not training outside `autograd.record()`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if matches!(case.occasion, Occasion::Pass(passes) if passes.different_forward()) {
        return Ok(None);
    }
    let statistic = |tensor: &Difference| tensor.name.role().is_statistic();
    // Checkpoints of two ranks also differ in their generators and their records of the loss.
    let differs_between_ranks = |tensor: &Difference| {
        matches!(tensor.component(), Component::Rng | Component::Outputs | Component::Other)
    };
    // A forward that only one side ran also takes a batch of the data.
    let only_statistics = matches!(case.occasion, Occasion::Edit { by_pass: true })
        || case.open.iter().all(|tensor| statistic(tensor) || differs_between_ranks(tensor));
    let found = case.take(|tensor| only_statistics && statistic(tensor));
    if found.is_empty() {
        return Ok(None);
    }
    let evidence = match found.len() {
        1 => format!("{}.", case.describe_worst(&found)),
        _ => format!(
            "They differ in {}. In the worst case, {}.",
            wording::tensors(&found),
            case.describe_worst(&found)
        ),
    };
    let of_ranks = matches!(case.occasion, Occasion::Unknown);
    case.take(|tensor| of_ranks || tensor.component() == Component::Outputs);
    Ok(Some(Claim { evidence, tensors: found }))
}

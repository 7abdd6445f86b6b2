//! An evaluation changed the running statistics.
//!
//! The samples must be ones that the model does not train on: from another loader, or from a batch
//! that comes again. So a forward under `no_grad` in a GAN or an RL loop passes, and so do
//! pseudo-labels and `update_bn`.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const STATISTICS_UPDATED_BY_EVALUATION: Self = Self::new(&Description {
        id: "statistics-updated-by-evaluation",
        title: "an evaluation changed the BatchNorm statistics",
        signature: "Running statistics change in a forward that no backward follows, on samples \
            that the model never trains on, and they are not put back.",
        meaning: "`torch.no_grad()` does not stop BatchNorm: only evaluation mode does. The \
            validation samples then leak into the saved model, the score depends on the batch \
            size, and evaluating more often changes the result.",
        fix: Fix::Anywhere("Call `model.eval()` before you evaluate, and `model.train()` after."),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = observed!(case.observations,
        Fact::Training(TrainingFact::StatisticsFromHeldOut { model, layer, site }) => (model, layer, site));
    Ok(found.next().map(|(at, (model, layer, site))| {
        let evidence = format!(
            "{}, {site} calls `{model}` in training mode, on samples that it does not train on. That \
             changes the running statistics, beginning with those of `{layer}`.", at.after()
        );
        Claim::of_tensors(at, &[layer.as_str().into()], "changes in an evaluation", evidence)
    }))
}

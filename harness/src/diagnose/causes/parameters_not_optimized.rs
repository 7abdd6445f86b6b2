//! Some parameters are in no optimizer.
//!
//! They need not belong to a module. Parameters with `requires_grad_(False)`, layers in evaluation
//! mode and weights that have a master copy pass.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::{observed, quoted};
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const PARAMETERS_NOT_OPTIMIZED: Self = Self::new(&Description {
        id: "parameters-not-optimized",
        title: "some parameters are in no optimizer",
        signature: "Parameters of a layer in training mode get gradients, no optimizer holds \
            them, and they never change.",
        meaning: "An optimizer keeps the parameters that it was given. A layer that is added or \
            replaced later, or that a filter leaves out, stays as it was initialised. The other \
            layers make up for it in part, so the loss still goes down.",
        fix: Fix::Anywhere(
            "Build the optimizer after the model is complete, or use `add_param_group`. If they \
                are meant to be frozen, call `requires_grad_(False)` on them.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = observed!(case.observations, Fact::Training(TrainingFact::Unoptimized { tensors }) => tensors);
    Ok(found.next().map(|(at, tensors)| {
        let evidence = format!(
            "Gradients are computed for {}, which no optimizer holds and no step changes.",
            quoted(tensors)
        );
        Claim::of_tensors(at, tensors, "never changes", evidence)
    }))
}

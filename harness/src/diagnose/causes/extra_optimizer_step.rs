//! The optimizer stepped with no backward pass.
//!
//! It passes if the state changes again before the next pass, as by a load or a cast.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const EXTRA_OPTIMIZER_STEP: Self = Self::new(&Description {
        id: "extra-optimizer-step",
        title: "the optimizer stepped with no backward pass",
        signature: "An optimizer steps with gradients that are zero or that it has already used. \
            Its state or its parameters change, and no load undoes that.",
        meaning: "A step is not harmless without gradients: Adam counts it in its bias \
            correction, and momentum and weight decay still move the weights. The run then depends \
            on whatever caused the step, such as an early save.",
        fix: Fix::Anywhere(
            "Step once for each backward pass. `get_optimizer_state_dict` steps an optimizer \
                that has no state yet, so call it only after the first real step.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = observed!(case.observations,
        Fact::Training(TrainingFact::ExtraStep { optimizer, site, times }) => (optimizer, site, times));
    Ok(found.next().map(|(at, (optimizer, site, &times))| {
        let evidence = format!(
            "Before {at}, {site} makes `{optimizer}` step with no new gradients, and the training \
             continues from the state that this leaves."
        );
        Claim::of_tensors(at, &["optimizer".into()], "steps with no gradients", evidence)
            .and((times > 1).then(|| format!("It happens {times} times.")))
    }))
}

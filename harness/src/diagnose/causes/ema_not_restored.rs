//! The averaged copy of the model was lost.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const EMA_NOT_RESTORED: Self = Self::new(&Description {
        id: "ema-not-restored",
        title: "the averaged copy of the model was lost",
        signature: "The averaged copy is absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "The average starts again from the current weights, or from fresh ones. \
            Training never reads it, so the loss and the weights stay exact, while the model that \
            is evaluated and shipped is off for about 1 / (1 - decay) steps.",
        fix: Fix::ByFramework {
            torch: "Save the averaged model's own `state_dict()`, `n_averaged` included, and \
                load it instead of copying the model again.",
            mxnet: "Save the averaged parameters in a file of their own, and load it instead \
                of copying the model again.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Ema)
}

//! The model resumed in the wrong mode.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const MODE_NOT_RESTORED: Self = Self::new(&Description {
        id: "mode-not-restored",
        title: "the model resumed in the wrong mode",
        signature: "A module's training or evaluation mode is absent, as in a fresh start, or \
            otherwise not what was saved.",
        meaning: "The mode is in no `state_dict()`. A validation straight after loading leaves \
            the model in evaluation mode, and training goes on with dropout off and BatchNorm \
            frozen. The loss often looks better for it.",
        fix: Fix::ByFramework {
            torch: "Call `model.train()` at the start of every epoch, then `eval()` again on \
                any layers that you keep frozen.",
            mxnet: "Run the forward pass under `autograd.record()`, outside any \
                `autograd.predict_mode()`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Mode)
}

//! The optimizer started afresh.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const OPTIMIZER_NOT_RESTORED: Self = Self::new(&Description {
        id: "optimizer-not-restored",
        title: "the optimizer started afresh",
        signature: "Optimizer state is absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "Momentum and Adam's moments start again from zero, and Adam's bias correction \
            from its first step, which moves every weight by about the full learning rate. The \
            weights are right on loading and wrong one step later, often with a bump in the loss.",
        fix: Fix::ByFramework {
            torch: "Save `optimizer.state_dict()`, and call `optimizer.load_state_dict` once \
                the model is on its device and the scheduler is built.",
            mxnet: "Use `trainer.save_states` and `trainer.load_states`. Load the parameters \
                first: `load_parameters` on a running Trainer discards its momentum.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Optimizer)
}

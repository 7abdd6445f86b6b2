//! The gradient scaler started afresh.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const SCALER_NOT_RESTORED: Self = Self::new(&Description {
        id: "scaler-not-restored",
        title: "the gradient scaler started afresh",
        signature: "The gradient scaler's state is absent, as in a fresh start, or otherwise not \
            what was saved.",
        meaning: "The scale goes back to its starting value. If that is too large, the first \
            steps overflow and are skipped. If not, it grows and backs off at other steps than it \
            would have, and the runs part at the first step that only one of them skips.",
        fix: Fix::ByFramework {
            torch: "Save `scaler.state_dict()` and call `scaler.load_state_dict`. A disabled \
                scaler saves an empty dictionary.",
            mxnet: "`save_states` leaves out AMP's loss scale. Save it yourself, and set it \
                again after `amp.init_trainer`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Scaler)
}

//! The data did not go on from where it stopped.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const DATA_POSITION_NOT_RESTORED: Self = Self::new(&Description {
        id: "data-position-not-restored",
        title: "the data did not go on from where it stopped",
        signature: "The epoch or the position in it is absent, as in a fresh start, or otherwise \
            not what was saved.",
        meaning: "The resumed run repeats or skips samples, or shuffles as in an earlier epoch. \
            The usual slips are an epoch counter that is off by one, a `set_epoch` that is not \
            called, and a checkpoint in mid-epoch that resumes from the epoch's start.",
        fix: Fix::ByFramework {
            torch: "Resume at the epoch after the saved one, and call \
                `sampler.set_epoch(epoch)` in every epoch. In mid-epoch, skip the batches done or \
                use `StatefulDataLoader`.",
            mxnet: "Save the epoch and the batch index, shuffle from a seed made from the \
                epoch, and skip the batches done.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    not_restored(case, Component::Data)
}

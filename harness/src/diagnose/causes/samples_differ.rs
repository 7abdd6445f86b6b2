//! Two runs train on different batches.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::How;
use crate::finding::{Cause, Description, Fix};
use crate::support::text::{count, grouped};

impl Cause {
    pub(crate) const SAMPLES_DIFFER: Self = Self::new(&Description {
        id: "samples-differ",
        title: "the runs train on different batches",
        signature: "The samples of all ranks and accumulated passes of a step, taken together, \
            differ between two runs, and no generator explains that.",
        meaning: "A batch size that is given for each GPU makes the whole batch grow with the \
            number of GPUs. A sampler pads or drops the end of an epoch to fit that number, and \
            data that is split before it is shuffled comes in another order. The gradients of such \
            a step cannot be compared.",
        fix: Fix::Anywhere(
            "Fix the size of the whole batch, and divide it by ranks and accumulated passes. \
                Shuffle with one seed on all ranks, and split after that.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let [subject, reference] = case.labels;
    Ok(case.varied(|at, found| {
        let How::Samples { sizes: [own, right], shared, same_indices } = found.how else {
            return None;
        };
        let (samples, shared) = (count(own, "sample"), grouped(shared));
        Some(if same_indices {
            format!("In {at}, the loaders take the same indices, but the model gets different values.")
        } else if own == right {
            format!("In {at}, both runs take {samples}, and have {shared} of them in common.")
        } else {
            format!(
                "In {at}, {subject} takes {samples} and {reference} takes {}. They have {shared} in common.",
                grouped(right)
            )
        })
    }))
}

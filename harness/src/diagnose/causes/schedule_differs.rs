//! Two runs step with different hyperparameters, or for a different time.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::How;
use crate::diagnose::observations::claims::instead_of;
use crate::finding::{Cause, Description, Fix};
use crate::support::text::count;

impl Cause {
    pub(crate) const SCHEDULE_DIFFERS: Self = Self::new(&Description {
        id: "schedule-differs",
        title: "the runs follow different schedules",
        signature: "The optimizers of two runs make a step with different hyperparameters, or the \
            runs take the same batches and end after different numbers of steps.",
        meaning: "A scheduler that is stepped for each pass or each rank, or whose length comes \
            from `len(loader)`, depends on how the batch is split. Warm-up and decay then come \
            early or late, and nothing reports it.",
        fix: Fix::Anywhere(
            "Step the scheduler once for each optimizer step, and count its length in those. If \
                the rate is scaled on purpose, pass `--allow schedule-differs`.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let [subject, reference] = case.labels;
    Ok(case.varied(|at, found| match &found.how {
        How::Hyperparameters(values) => {
            Some(format!("In {at}, {subject} uses {}.", instead_of(values)))
        }
        How::Steps([own, right]) => Some(format!(
            "The training ends after {} in {subject}, and after {right} in {reference}.",
            count(*own as usize, "step")
        )),
        _ => None,
    }))
}

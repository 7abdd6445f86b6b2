//! The learning-rate schedule lost its place.

use super::optimizer_not_restored::belong_to_optimizer;
use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::Fact;
use crate::diagnose::observations::claims::reset_counters;
use crate::diagnose::restoration::{after_load, not_restored};
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const SCHEDULER_NOT_RESTORED: Self = Self::new(&Description {
        id: "scheduler-not-restored",
        title: "the learning-rate schedule lost its place",
        signature: "The scheduler's state or the learning rate is absent, as in a fresh start, or \
            otherwise not what was saved.",
        meaning: "PyTorch's schedulers compute each rate from the optimizer's current one, and \
            loading a scheduler does not write that rate. So both must be restored, and in order. \
            Otherwise warm-up runs again or decay comes late, while `get_last_lr()` may still \
            print the right value.",
        fix: Fix::ByFramework {
            torch: "Build the optimizer and the scheduler, then call `load_state_dict` on \
                both. Do not rely on `last_epoch=`.",
            mxnet: "The schedule follows the optimizer's update count: restore it with \
                `trainer.load_states`, or pass `begin_num_update`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let state = not_restored(case, Component::Scheduler)?;
    let optimizer_differs = case.named.contains(&Cause::OPTIMIZER_NOT_RESTORED);
    let rate = after_load(case).iter().find_map(|observation| match &observation.fact {
        Fact::Hyperparameters(found) if !belong_to_optimizer(found, optimizer_differs) => {
            let hint = if found.has_scheduler && found.is_first_step && found.scheduler_matches {
                Some(
                    "The scheduler's own state was restored. Building a scheduler resets the \
                    rate, so load the optimizer after that."
                        .into(),
                )
            } else {
                reset_counters(case.observations)
            };
            Some(observation.difference(case)?.and(hint))
        }
        _ => None,
    });
    Ok(Claim::joined([state, rate]))
}

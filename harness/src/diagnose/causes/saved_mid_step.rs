//! The save came before its step was over.
//!
//! A short resumed run shows whether the rest of the step is lost. With no `--checkpoint` there is
//! no such run, so only a scheduler or a scaler in the file is reported.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, Saving};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::list;

impl Cause {
    pub(crate) const SAVED_MID_STEP: Self = Self::new(&Description {
        id: "saved-mid-step",
        title: "the save came before its step was over",
        signature: "An optimizer, scheduler, scaler or average is updated between a save and the \
            next batch, or the save is inside an accumulation. A resumed run goes on without that \
            update, or without those gradients.",
        meaning: "A callback often runs right after `optimizer.step()`. The file then holds one \
            part from after the step, and another from before it. Each load is correct, and yet \
            every resume leaves that part one more step behind.",
        fix: Fix::Anywhere(
            "Save as the last thing in a step: after the optimizer, the scaler, the scheduler and \
                the average are all updated, and never between the passes of an accumulation.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut savings = observed!(case.observations, Fact::Saving(saving) => saving);
    Ok(savings.find_map(|(at, saving)| {
        let evidence = match saving {
            Saving::BeforeUpdate { site, objects, was_resumed } => format!(
                "In {at}, {site} saves before the update of {}. {}",
                list(objects.iter().map(|name| format!("`{name}`")), 4),
                if *was_resumed {
                    "A resumed run loads what was saved, and goes on without that update."
                } else {
                    "A resumed run has to make up for it; with --checkpoint, that is tested."
                }
            ),
            Saving::InsideAccumulation { site, passes } => format!(
                "In {at}, {site} saves after backward pass {passes} of an accumulation. A resumed run \
                 goes on with a later batch, and those gradients are lost."
            ),
            _ => return None,
        };
        Some(Claim::observed(at, "checkpoint", evidence))
    }))
}

//! A variable that no `state_dict` holds was lost.
//!
//! The variables are numbers, flags, tensors, arrays and containers: in the user's frames and
//! modules, on the objects that those reach, and in the copy of the dataset that a loader's workers
//! took. A model's `requires_grad` flags count as one. Many differ after any resume and do no harm,
//! so the script is resumed again with state put back from the run that saved:
//!
//! - First the watched objects and generators. If the runs now agree, no cause is left to find.
//! - Then also every variable that differed. Halving finds the ones that are needed, in about `2
//!   log2 N + 3` runs for one among N. One that is part of a hand-written schedule, optimizer,
//!   average or sampler is the source of that cause instead.
//! - Then the same without the generators, to see whether a generator that differs is a fault too.
//!
//! A freshly loaded model must also evaluate as the live one did. If training changes an attribute
//! of one of the user's module classes, and putting it back changes the outputs in evaluation mode,
//! it is this cause, even if the next step would have set the attribute again.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, LostVariable};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::list;

impl Cause {
    pub(crate) const STATE_NOT_RESTORED: Self = Self::new(&Description {
        id: "state-not-restored",
        title: "a variable of the script was lost",
        signature: "A number, flag, tensor or container differs after the resume, and the \
            difference between the runs goes when it is put back from the straight run.",
        meaning: "A `state_dict()` holds parameters and buffers, and no other attribute or \
            variable. An annealed weight, a replay memory, a batch that was fetched ahead or a \
            counter that names the saves starts again. A DataLoader's workers keep the copy of the \
            data set that they took as they started.",
        fix: Fix::Anywhere(
            "Save the variable with the checkpoint and load it, or compute it from the step. In a \
            module, make it a buffer. Change a data set before its loader's workers start.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let lost = observed!(case.observations, Fact::Lost { variable, in_evaluation, symptom }
        => (variable, *in_evaluation, symptom));
    let (evaluated, trained): (Vec<_>, Vec<_>) = lost.partition(|(_, lost)| lost.1);
    let claim = |lost: &[(_, (&LostVariable, bool, &Option<String>))]| {
        let &(at, (first, in_evaluation, symptom)) = lost.first()?;
        let variables: Vec<_> = lost.iter().map(|(_, lost)| lost.0).collect();
        let evidence = if in_evaluation {
            format!(
                "The freshly loaded model does not evaluate as the live one did at the save. {} \
                 Its outputs in evaluation mode change when that is put back.",
                values(&variables)
            )
        } else {
            proof(&variables)
        };
        let symptom = symptom.as_ref().map(|text| format!("Without `{}`: {text}", first.name));
        Some(Claim::observed(at, format!("variable.{}", first.name), evidence).and(symptom))
    };
    Ok(Claim::joined([claim(&trained), claim(&evaluated)]))
}

/// Says that putting these variables back removed a difference.
pub(in crate::diagnose) fn proof(variables: &[&LostVariable]) -> String {
    format!("{} The difference goes when that is put back.", values(variables))
}

fn values(variables: &[&LostVariable]) -> String {
    let clause = |variable: &&LostVariable| {
        let LostVariable { name, actual, expected, .. } = variable;
        let whose = if variable.in_workers { "the loader workers' copy of " } else { "" };
        match actual {
            None => format!("{whose}`{name}` is missing instead of {expected}"),
            Some(actual) if actual == expected => {
                format!("{whose}`{name}` ({actual}) has different values")
            }
            Some(actual) => format!("{whose}`{name}` is {actual} instead of {expected}"),
        }
    };
    format!("At the resume, {}.", list(variables.iter().map(clause), 6))
}

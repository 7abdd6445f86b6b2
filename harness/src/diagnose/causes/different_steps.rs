//! The two were saved at different steps.

use indexmap::IndexMap;

use crate::Result;
use crate::checkpoint::roles::{Count, is_setting};
use crate::compare::{Difference, Gap};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::clue::Clue;
use crate::diagnose::counters::{counters, different_steps};
use crate::finding::{Cause, Description, Fix};
use crate::state::{Component, Name, Tensors};
use crate::support::text::told_apart;

impl Cause {
    pub(crate) const DIFFERENT_STEPS: Self = Self::new(&Description {
        id: "different-steps",
        title: "the two were saved at different steps",
        signature: "The weights of two checkpoints differ, and so does the count of steps. In \
            `inspect` it is a remark: the slots of one optimizer are at different steps.",
        meaning: "Each step changes the weights, the optimizer state and the records, so the two \
            cannot be equal. The files do not show whether they come from the same run, or \
            whether they would agree at the same step.",
        fix: Fix::Anywhere(
            "Compare two checkpoints of the same step. If these should be such a pair, check \
            whether a resume repeats or skips steps, and when each run saves.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let has_moved = |component| {
        case.open.iter().any(|tensor| {
            tensor.component() == component
                && matches!(&tensor.gap, Gap::Values { distance, dtypes }
                    if distance.differing > 0 && dtypes[0].is_float())
        })
    };
    if !matches!(case.occasion, Occasion::Unknown) || !has_moved(Component::Parameters) {
        return Ok(None);
    }
    let counter = different_steps(case)?
        .filter(|counter| counter.count != Count::Batches || has_moved(Component::Statistics));
    let Some(counter) = counter else { return Ok(None) };
    let later = usize::from(counter.values[1] > counter.values[0]);
    let earlier = &case.pairing.states[1 - later].replicas[0];
    let has_optimizer = earlier.keys().any(|name| name.component() == Component::Optimizer);
    let follows = |tensor: &Difference| match (&tensor.gap, tensor.component()) {
        _ if is_setting(&tensor.name) => false,
        (Gap::Values { dtypes, .. }, part) => dtypes[0] == dtypes[1] || part == Component::Other,
        (Gap::Texts(_), _) | (Gap::Shapes(_), Component::Other | Component::Data) => true,
        // Logs and lists of files grow, and a parameter's first step creates its slots.
        (Gap::OnlyInSubject | Gap::OnlyInReference, Component::Other) => {
            case.arrays(tensor).iter().flatten().all(|array| !array.may_be_weight())
        }
        (Gap::OnlyInSubject | Gap::OnlyInReference, Component::Optimizer) => {
            has_optimizer && case.arrays(tensor)[later].is_some()
        }
        _ => false,
    };
    let tensors: Vec<_> = case.open.iter().filter(|tensor| follows(tensor)).cloned().collect();
    if tensors.is_empty() {
        return Ok(None);
    }
    case.close(&tensors);
    let ([subject, reference], [ours, theirs]) = (case.labels, told_apart(counter.values));
    let evidence = format!(
        "`{}` is {ours} in {subject} and {theirs} in {reference}. Of the rest, {}.",
        counter.name,
        case.describe_worst(&tensors)
    );
    Ok(Some(Claim { evidence, tensors }))
}

pub fn clue(tensors: &Tensors) -> Result<Option<Clue>> {
    Ok(uneven_slots(tensors)?.map(|[(first, min), (last, max)]| {
        let evidence = format!(
            "The slots of one optimizer are at different steps: `{first}` is {min}, and `{last}` \
             is {max}. That is normal if a parameter was frozen or unused for a while. If none \
             was, the state was saved or loaded only in part."
        );
        Clue::remark(evidence, [first.clone(), last.clone()])
    }))
}

/// The lowest and the highest `step` of an optimizer in which they differ.
pub(super) fn uneven_slots(tensors: &Tensors) -> Result<Option<[(&Name, f64); 2]>> {
    let mut optimizers: IndexMap<&str, [(&Name, f64); 2]> = IndexMap::new();
    for slot @ (name, step) in counters(tensors, Count::OptimizerSteps)? {
        let path = name.split_once(".state.").map(|(path, _)| path);
        let Some(path) = path.or(name.starts_with("state.").then_some("")) else { continue };
        let [min, max] = optimizers.entry(path).or_insert([slot; 2]);
        if step < min.1 {
            *min = slot;
        } else if step > max.1 {
            *max = slot;
        }
    }
    Ok(optimizers.into_values().find(|[min, max]| min.1 < max.1))
}

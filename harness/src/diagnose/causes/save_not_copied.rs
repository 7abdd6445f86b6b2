//! What was saved still shared memory with the live tensors.
//!
//! In a script, another thread is given live tensors, and the training changes them before it
//! returns. Or a save is given the `state_dict()` of an earlier step, such as the best one, with no
//! copy. Whatever `resume` then finds lost is a remark, since it may be an effect.

use indexmap::IndexMap;

use super::different_steps::uneven_slots;
use crate::Result;
use crate::checkpoint::is_tied;
use crate::checkpoint::roles::{Count, copy_path};
use crate::compare::Side;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::clue::Clue;
use crate::diagnose::counters::counters;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, Saving};
use crate::finding::{Cause, Description, Fix};
use crate::state::{Name, Tensors};
use crate::support::text::{count, list};

/// How many copies of a model are looked at.
const MAX_COPIES: usize = 16;

impl Cause {
    pub(crate) const SAVE_NOT_COPIED: Self = Self::new(&Description {
        id: "save-not-copied",
        title: "what was saved still shared memory with the live tensors",
        signature: "The training changes tensors that another thread is saving, or that a script keeps to save later. \
            In a file, a copy of the model, such as the best one so far, shares its storage with the \
            live model, or some optimizer slots are ahead of the saved step. In `inspect` it is a \
            remark, since the best model can be the latest.",
        meaning: "`state_dict()` returns the live tensors, and not copies. If it is kept for \
            later, or written while training goes on, it holds a later step than intended, or a \
            mixture of several.",
        fix: Fix::ByFramework {
            torch: "Keep `copy.deepcopy(model.state_dict())`, and do the same for the optimizer. \
                `.detach()` does not copy, and neither does `.cpu()` on a CPU tensor.",
            mxnet: "Keep `parameter.data().copy()` of each parameter, or save to a file at once.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    Ok(in_script(case).or(in_files(case)?))
}

fn in_script(case: &Case) -> Option<Claim> {
    let mut savings = observed!(case.observations, Fact::Saving(saving) => saving);
    let (at, saving) = savings.next()?;
    if let Saving::KeptWithoutCopy { site, taken_at, steps_then } = saving {
        let evidence = format!(
            "After {at}, {site} saves what `state_dict()` returned at {taken_at}, after step {steps_then}. \
             It was not copied, so the file holds the later weights."
        );
        return Some(Claim::observed(at, "checkpoint", evidence));
    }
    let Saving::ChangedWhileWritten { site, objects, tensors, was_delayed } = saving else {
        return None;
    };
    let evidence = format!(
        "{site} saves in another thread, and is given {} of {}, not copies. {} the training changed them in {at}, before the save was over.",
        count(*tensors, "live tensor"),
        list(objects.iter().map(|name| format!("`{name}`")), 4),
        if *was_delayed {
            "When the save was delayed, as by a slow disk,"
        } else {
            "Nothing waited for it:"
        },
    );
    Some(Claim::observed(at, "checkpoint", evidence))
}

/// Two checkpoints that differ in a copy of the model, which on one side is not a copy.
fn in_files(case: &mut Case) -> Result<Option<Claim>> {
    if !matches!(case.occasion, Occasion::Unknown) {
        return Ok(None);
    }
    let shared = case.pairing.states.map(|state| shared_copy(&state.replicas[0]));
    let side = Side::find(|side| shared[side].is_some() && shared[side.other()].is_none());
    let Some((side, (path, clue))) = side.and_then(|side| Some((side, shared[side].as_ref()?)))
    else {
        return Ok(None);
    };
    // If the live models differ, so would true copies of them.
    let is_in_copy = |name: &Name| copy_path(name) == Some(*path);
    if case.open.iter().any(|tensor| tensor.component().is_model() && !is_in_copy(&tensor.name)) {
        return Ok(None);
    }
    let evidence = format!("{}: {}", case.labels[side], clue.evidence);
    let tensors = case.take(|tensor| is_in_copy(&tensor.name));
    Ok((!tensors.is_empty()).then_some(Claim { evidence, tensors }))
}

pub fn clue(tensors: &Tensors) -> Result<Option<Clue>> {
    Ok(shared_copy(tensors).map(|(_, clue)| clue).or(slots_ahead(tensors)?))
}

/// A copy of the model in which every weight shares its storage with the model's, and its path.
fn shared_copy(tensors: &Tensors) -> Option<(&str, Clue)> {
    let mut copies: IndexMap<&str, Vec<&Name>> = IndexMap::new();
    for (name, _) in tensors.iter().filter(|(_, array)| array.may_be_weight()) {
        copy_path(name).into_iter().for_each(|path| copies.entry(path).or_default().push(name));
    }
    copies.into_iter().take(MAX_COPIES).find_map(|(path, names)| {
        let first = names[0];
        let mut live = tensors.iter().filter(|(name, _)| copy_path(name).is_none());
        let (twin, _) = live.find(|(_, array)| is_tied(array, &tensors[first]))?;
        // The two names end alike, and what comes before that is the path of each model.
        let same = first.rsplit('.').zip(twin.rsplit('.')).take_while(|(a, b)| a == b);
        let len = same.map(|(key, _)| key.len() + 1).sum::<usize>().checked_sub(1)?;
        let [copy, model] = [first, twin].map(|name| &name[..name.len() - len]);
        let is_shared = |name: &&Name| {
            let twin = name.strip_prefix(copy).map(|rest| format!("{model}{rest}"));
            let twin = twin.and_then(|twin| tensors.get(twin.as_str()));
            twin.is_some_and(|twin| is_tied(twin, &tensors[*name]))
        };
        let evidence = format!(
            "`{path}` is not a copy: all its weights share their storage with the live model, as \
             `{first}` does with `{twin}`. So it holds the latest weights, whenever it was taken."
        );
        let is_all_shared = names.iter().all(is_shared);
        is_all_shared.then(|| (path, Clue::remark(evidence, names.into_iter().cloned())))
    })
}

/// A frozen parameter's slot is behind the saved step. One that is ahead moved during the save.
fn slots_ahead(tensors: &Tensors) -> Result<Option<Clue>> {
    let Some([(_, min), (slot, max)]) = uneven_slots(tensors)? else { return Ok(None) };
    let saved = counters(tensors, Count::Steps)?.into_iter().find(|&(_, step)| step == min);
    Ok(saved.map(|(name, step)| {
        let evidence = format!(
            "`{name}` is {step}, but `{slot}` is already {max}. Training may have continued while \
             the file was written."
        );
        Clue::remark(evidence, [slot.clone()])
    }))
}

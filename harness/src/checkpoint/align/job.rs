//! A user's checkpoint under the names that scenarios give a job's tensors.

use crate::Result;
use crate::checkpoint::contents::{self, Contents, join};
use crate::checkpoint::roles::{Parts, Renaming, Slots, normalize};
use crate::state::Component::{self, *};
use crate::state::{Array, DType, Tensors, names};

/// A wrapper's prefix stays: to load it into a bare model is a fault that scenarios show.
const RENAMINGS: [Renaming; 3] = [Renaming::Exported, Renaming::Gluon, Renaming::WeightNorm];

/// The name that [`as_job`] gives a tensor of a `state_dict()`.
pub fn name_in_job(name: &str) -> String {
    normalize(name, RENAMINGS)
}

/// What a job can hold of a checkpoint. The rest, such as another generator's state, is left out.
pub fn as_job(contents: &Contents) -> Result<Tensors> {
    let parts = Parts::of(contents);
    let slots = Slots::of(contents, &parts);
    let mut job = Tensors::new();
    for (name, array) in &contents.leaves {
        let labelled = slots.label(name);
        if let Some((part, rest)) =
            place(labelled.as_deref().unwrap_or(name), name.component(), array, &parts)
        {
            // Before PyTorch 1.12 an optimizer's `step` was a Python integer.
            let array = if array.is_tensor() { array.clone() } else { array.cast(DType::F32)? };
            contents::insert(&mut job, join(part, &normalize(rest, RENAMINGS)).into(), array);
        }
    }
    let leaf = |part, key: &str| {
        let found = contents.leaves.get(join(parts.path(part)?, key).as_str());
        found.filter(|leaf| leaf.shape().is_empty())
    };
    for group in 0.. {
        let own = if group == 0 { "lr".into() } else { format!("lr.{group}") };
        let found = leaf(Optimizer, &format!("param_groups.{group}.lr"))
            .or_else(|| leaf(Scheduler, &own))
            .or_else(|| leaf(Scheduler, &format!("_last_lr.{group}")));
        let Some(rate) = found else { break };
        job.insert(names::rate(group).into(), rate.cast(DType::F64)?);
    }
    let cycled = leaf(Optimizer, "param_groups.0.max_momentum").is_some();
    let momentum = ["param_groups.0.betas.0", "param_groups.0.momentum"];
    for (name, dtype, part, keys) in [
        (names::MOMENTUM, DType::F64, Optimizer, if cycled { &momentum[..] } else { &[] }),
        (names::MOMENTUM, DType::F64, Scheduler, &["momentum"]),
        (names::SCHEDULED, DType::I64, Scheduler, &["last_epoch"]),
        (names::SCALE, DType::F32, Scaler, &["scale"]),
        (names::GROWTH, DType::I64, Scaler, &["_growth_tracker", "growth_tracker"]),
    ] {
        let found = keys.iter().find_map(|key| leaf(part, key));
        if let Some(number) = found.filter(|_| !job.contains_key(name)) {
            job.insert(name.into(), number.cast(dtype)?);
        }
    }
    Ok(job)
}

/// The part of a job that a leaf belongs to, and its name there.
fn place<'a>(
    name: &'a str,
    component: Component,
    array: &Array,
    parts: &Parts,
) -> Option<(&'static str, &'a str)> {
    let in_model = || Some(("model", parts.name_in(Parameters, name)?));
    match component {
        _ if !parts.is_training => in_model(),
        Optimizer if array.dtype() != DType::Text => {
            let slot = parts.name_in(Optimizer, name)?;
            let is_state = array.is_tensor() || name.ends_with(&format!("state.{slot}"));
            (is_state && !slot.starts_with("param_groups.")).then_some(("optimizer", slot))
        }
        _ if !array.is_tensor() => None,
        Ema => {
            // `AveragedModel` keeps its copy as `module`. That is not a wrapper's prefix.
            let rest = parts.name_in(Ema, name)?;
            Some(("ema", rest.strip_prefix("module.").unwrap_or(rest)))
        }
        part if part.is_model() || !parts.model.is_empty() => in_model(),
        _ => None,
    }
}

//! A user's checkpoint under the names that scenarios give a job's tensors.

use super::{Parts, Respelling, Slots, below, is_tensor, respell};
use crate::Result;
use crate::checkpoint::contents::{self, Contents, join};
use crate::state::{Array, Component, DType, Tensors};

/// A wrapper's prefix stays: to load it into a bare model is a fault that scenarios show.
const RESPELLINGS: [Respelling; 3] =
    [Respelling::Exported, Respelling::Gluon, Respelling::WeightNorm];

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
            let array = if is_tensor(array) { array.clone() } else { array.cast(DType::F32)? };
            contents::insert(&mut job, &join(part, &respell(rest, RESPELLINGS)), array);
        }
    }
    let optimizer = parts.optimizers.first();
    for (name, dtype, part, keys) in [
        ("scheduler.lr", DType::F64, optimizer, &["param_groups.0.lr"][..]),
        ("scheduler.lr", DType::F64, parts.scheduler.as_ref(), &["lr", "_last_lr.0"]),
        ("scheduler.last_epoch", DType::I64, parts.scheduler.as_ref(), &["last_epoch"]),
        ("scaler.scale", DType::F32, parts.scaler.as_ref(), &["scale"]),
        (
            "scaler.growth_tracker",
            DType::I64,
            parts.scaler.as_ref(),
            &["_growth_tracker", "growth_tracker"],
        ),
    ] {
        let found = keys.iter().find_map(|key| contents.leaves.get(join(part?, key).as_str()));
        if let Some(number) =
            found.filter(|leaf| leaf.shape().is_empty() && !job.contains_key(name))
        {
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
    let below = |part: Option<&String>| below(name, part?);
    match component {
        _ if !parts.is_training => Some(("model", below(Some(&parts.model))?)),
        Component::Optimizer if array.dtype() != DType::Text => {
            let rest = below(parts.optimizers.first())?;
            let slot = rest.strip_prefix("state.").or(Some(rest).filter(|_| is_tensor(array)))?;
            (!slot.starts_with("param_groups.")).then_some(("optimizer", slot))
        }
        _ if !is_tensor(array) => None,
        // `AveragedModel` keeps its copy as `module`, which is no wrapper to be loaded by mistake.
        Component::Ema => below(parts.ema.as_ref())
            .map(|rest| ("ema", rest.strip_prefix("module.").unwrap_or(rest))),
        part if part.is_model() || !parts.model.is_empty() => {
            Some(("model", below(Some(&parts.model))?))
        }
        _ => None,
    }
}

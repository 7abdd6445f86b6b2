//! One side has tensors that the other lacks.

use std::collections::HashMap;

use crate::Result;
use crate::compare::{Difference, Gap, Side};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::clue::Clue;
use crate::finding::{Cause, Description, Fix, wording};
use crate::state::{Component, Tensors};
use crate::support::text::count;

impl Cause {
    pub(crate) const MISSING_TENSORS: Self = Self::new(&Description {
        id: "missing-tensors",
        title: "one side has tensors that the other lacks",
        signature: "A name is on one side only. In `inspect` it is a remark: an optimizer has state \
            for more parameters than were saved.",
        meaning: "The two were built differently: a head was replaced, a parameter frozen, a \
            layer renamed, or a part of the state left out. A frozen parameter has no optimizer \
            state, and Gluon's BatchNorm has no `num_batches_tracked`.",
        fix: Fix::ByFramework {
            torch: "Build the model and optimizer as the run that saved did, or map the names \
                before `load_state_dict`. With `strict=False`, check the keys that it returns.",
            mxnet: "Build the same block as the run that saved. Use `allow_missing` and \
                `ignore_extra` only for names that you have checked.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // The first step creates the optimizer state, so its absence later in a history is an effect.
    let late = matches!(case.occasion, Occasion::Downstream);
    let counts = |tensor: &Difference| !late || tensor.component().is_result();
    let (mut sentences, mut tensors) = (Vec::new(), Vec::new());
    for (side, gap) in
        [(Side::Subject, Gap::OnlyInReference), (Side::Reference, Gap::OnlyInSubject)]
    {
        let lacking = case.take(|tensor| tensor.gap == gap && counts(tensor));
        if !lacking.is_empty() {
            sentences.push(format!(
                "{} lacks {} of {}: {}.",
                case.labels[side],
                count(lacking.len(), "tensor"),
                case.labels[side.other()],
                wording::names(&lacking, 3)
            ));
        }
        tensors.extend(lacking);
    }
    Ok((!tensors.is_empty()).then(|| Claim { evidence: sentences.join(" "), tensors }))
}

/// Each first moment of an optimizer has the shape of a parameter, which should be in the file.
pub fn clue(tensors: &Tensors) -> Result<Option<Clue>> {
    let mut saved: HashMap<&[usize], usize> = HashMap::new();
    for (name, array) in tensors {
        let may_be_parameter = matches!(name.component(), Component::Parameters | Component::Other);
        if may_be_parameter && array.is_tensor() && array.dtype().is_float() {
            *saved.entry(array.shape()).or_default() += 1;
        }
    }
    // Two optimizers may hold the same parameter, so each is counted by itself.
    let mut seen: HashMap<(&str, &[usize]), usize> = HashMap::new();
    let (mut slots, mut unsaved) = (0, Vec::new());
    for (name, array) in tensors.iter().filter(|(_, array)| array.is_tensor()) {
        let Some((optimizer, _)) = name.split_once(".state.") else { continue };
        if name.ends_with(".exp_avg") || name.ends_with(".momentum_buffer") {
            let seen = seen.entry((optimizer, array.shape())).or_default();
            (*seen, slots) = (*seen + 1, slots + 1);
            if *seen > saved.get(array.shape()).copied().unwrap_or(0) {
                unsaved.push((name, array.shape()));
            }
        }
    }
    // If no shape fits, the state is flattened or sharded, or the model is in another file.
    let Some((name, shape)) = unsaved.first().filter(|_| unsaved.len() < slots) else {
        return Ok(None);
    };
    let evidence = format!(
        "The optimizer has state for {}, and the file lacks {} of them, such as one with the shape \
         of `{name}`, {shape:?}. Something that is trained, such as a head or a loss's own \
         parameters, may not be saved.",
        count(slots, "parameter"),
        unsaved.len()
    );
    Ok(Some(Clue::remark(evidence, unsaved.iter().map(|(name, _)| (*name).clone()))))
}

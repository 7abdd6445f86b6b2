//! Steps that have no gradients, and gradients that have no step.

use crate::diagnose::observations::TrainingFact;
use crate::script::recording::{Rank, Sign, TensorName, signs};
use crate::state::{Component, Name, TensorInfo};

pub fn extra_step(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let mut steps =
        signs!(rank, Sign::ExtraStep { before, optimizer, site } => (before, optimizer, site));
    let (&pass, optimizer, site) = steps.next()?;
    let (optimizer, site, times) = (optimizer.clone(), site.clone(), steps.count() + 1);
    Some((pass, TrainingFact::ExtraStep { optimizer, site, times }))
}

/// As it is at the end: a script may give them to an optimizer later.
pub fn unoptimized(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let (pass, tensors) =
        signs!(rank, Sign::Unoptimized { before, tensors } => (*before, tensors)).next_back()?;
    let name = |TensorName { object, key, .. }: &TensorName| {
        let text = format!("{object}.{key}");
        Name::new(text.trim_end_matches('.'), TensorInfo::new(Component::Parameters, &text))
    };
    let tensors: Vec<_> = tensors.iter().map(name).collect();
    (!tensors.is_empty()).then_some((pass.saturating_sub(1), TrainingFact::Unoptimized { tensors }))
}

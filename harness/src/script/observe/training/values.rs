//! Values that are damaged: not finite, or rounded.

use crate::diagnose::observations::TrainingFact;
use crate::script::recording::{Kind, Part, Rank, Sign, Trait, signs};

/// Damage that the script repairs does not count.
pub fn non_finite(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let changes: Vec<_> =
        signs!(rank, Sign::NonFinite { before, tensors } => (*before, tensors)).collect();
    let lasting = changes.iter().rev().take_while(|(_, tensors)| !tensors.is_empty()).last();
    let has_scaler = rank.has_any(Kind::Scaler);
    let last_finite = rank.passes.iter().rposition(|pass| pass.loss.is_some());
    let Some(&(seen, tensors)) = lasting else {
        // Parameters are read only now and then. A scaler needs a few steps to lower its scale.
        let from = last_finite? + 1;
        let passes = rank.passes.len() - from;
        let is_lasting = passes >= if has_scaler { 16 } else { 3 };
        return is_lasting.then_some((from, TrainingFact::NonFiniteLoss { passes }));
    };
    let tensors = tensors.iter().map(|tensor| rank.name_of(tensor)).collect();
    let loss_recovers = last_finite.is_some_and(|last| last >= seen);
    let pass = last_finite.map_or(seen, |last| seen.min(last + 1));
    Some((pass, TrainingFact::NonFinite { tensors, has_scaler, loss_recovers }))
}

/// A copy that is only filled to be evaluated or exported may be rounded.
pub fn rounded(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let is_in_use = |model: &str, pass: usize| {
        let mut digests =
            rank.passes.iter().take(pass).filter_map(|one| one.digest(Part::Parameters, model));
        let first = digests.next();
        rank.has(model, Trait::Trained) || digests.any(|digest| Some(digest) != first)
    };
    signs!(rank, Sign::Rounded { before, model, dtype, site } if is_in_use(model, *before) => {
        let (model, dtype, site) = (model.clone(), dtype.clone(), site.clone());
        (*before, TrainingFact::Rounded { model, dtype, site })
    })
    .next()
}

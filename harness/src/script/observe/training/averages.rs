//! Averaged copies that do not follow their model.

use crate::diagnose::observations::{StaleUse, TrainingFact};
use crate::script::recording::{Kind, Movement, Part, Rank, Sign, Trait, signs};

/// An average in half precision, most of whose weights never change while the model's do.
pub fn standing(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let last = signs!(rank, Sign::Movement(one) => one.before).max().filter(|&last| last >= 8)?;
    let now = || signs!(rank, Sign::Movement(one) if one.before == last => one);
    let trained = now().filter(|one| rank.has(&one.object, Trait::Trained));
    let model = trained.map(|one| one.moved).reduce(f64::min)?;
    let mut averages = now().filter(|one| rank.kind(&one.object) != Some(Kind::Model));
    averages.find_map(|one| {
        let (average, dtype) = (one.object.clone(), one.half_type.clone()?);
        let is_copy = rank.is_plain_copy(&average, rank.passes.get(last)?);
        // One that never changes at all is a frozen reference.
        let stands = 0.0 < one.moved && one.moved < model / 4.0 && !is_copy;
        stands.then_some((
            last,
            TrainingFact::AverageStands { average, dtype, moved: [one.moved, model] },
        ))
    })
}

/// `is_saved` if a checkpoint was written while the training went on, and the run was seen to its end.
pub fn stale_statistics(rank: &Rank, is_saved: bool) -> Option<(usize, TrainingFact)> {
    let of_kind = |kind| rank.objects.values().filter(move |one| one.kind == kind);
    let has_changed = |object: &str| {
        let mut all = movements(rank, object).map(|one| &one.statistics);
        all.next().is_some_and(|first| all.any(|later| later != first))
    };
    of_kind(Kind::Model).find(|model| has_changed(&model.name))?;
    of_kind(Kind::Average).filter(|one| !has_changed(&one.name)).find_map(|object| {
        let average = object.name.clone();
        let initial = movements(rank, &average).next()?.statistics.as_ref()?;
        let moved_at = first_change(rank, &average, Part::Parameters)?;
        let calls = rank.evaluations.iter().filter(|one| one.model.as_ref() == Some(&average));
        let calls: Vec<_> = calls.filter(|one| one.before >= moved_at).collect();
        let stale = calls.iter().find(|one| one.statistics.as_ref() == Some(initial));
        // The script recomputes or copies them at some time.
        let is_updated = calls.iter().any(|one| one.statistics.as_ref() != Some(initial))
            || first_change(rank, &average, Part::Buffers).is_some();
        let (pass, used) = match stale {
            _ if is_updated => return None,
            Some(call) => (call.before, StaleUse::Evaluated(call.site.clone())),
            None => (moved_at, if is_saved { StaleUse::Saved } else { StaleUse::Unknown }),
        };
        Some((pass, TrainingFact::StaleStatistics { average, used }))
    })
}

fn movements<'a>(rank: &'a Rank, object: &'a str) -> impl Iterator<Item = &'a Movement> {
    signs!(rank, Sign::Movement(one) => one).filter(move |one| one.object == object)
}

fn first_change(rank: &Rank, object: &str, part: Part) -> Option<usize> {
    let mut digests =
        rank.passes.iter().filter_map(|one| Some((one.index, one.digest(part, object)?)));
    let (_, first) = digests.next()?;
    digests.find(|(_, digest)| *digest != first).map(|(pass, _)| pass)
}

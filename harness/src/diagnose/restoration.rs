//! The rule that the `…-not-restored` causes share.

use super::case::{Case, Claim, Load, Occasion, constant, is_fresh};
use super::counters::doubled_hint;
use super::observations::claims::{final_state, observed, reset_counters};
use super::observations::{Fact, Observation};
use crate::Result;
use crate::compare::{Difference, Gap, Verdict, identical};
use crate::finding::{Cause, wording};
use crate::state::{Component, Name};
use crate::support::text::{self, list};

/// Takes the differences of a part of the state that mean that it was not restored: those just
/// after the load, or else those that show later although the training matches.
pub(super) fn not_restored(case: &mut Case, part: Component) -> Result<Option<Claim>> {
    if let Some(claim) = different_tensors(case, part)? {
        return Ok(Some(claim.and(missing_keys(case, part))));
    }
    let observations = after_load(case);
    let has_drifted =
        |one: &&Observation| matches!(one.fact, Fact::Drift { component, .. } if component == part);
    Ok(match observations.iter().find(has_drifted) {
        Some(drift) => drift.difference(case).map(|claim| claim.and(reset_counters(observations))),
        // The model's parameters were seen to match, so those in the file are something else.
        None if observations.is_empty() || part == Component::Parameters => None,
        None => final_state(case, |component| component == part),
    })
}

/// The observations, if the subject was restored from the reference.
pub(super) fn after_load<'a>(case: &Case<'a>) -> &'a [Observation] {
    if matches!(case.occasion, Occasion::Load(_)) { case.observations } else { &[] }
}

/// A sentence on a load that left out some of a module's keys, unless an earlier cause covers it.
fn missing_keys(case: &Case, part: Component) -> Option<String> {
    let is_covered = case.named.contains(&Cause::KEY_PREFIX)
        || case.named.contains(&Cause::WEIGHTS_NOT_RESTORED);
    if is_covered || !(part.is_model() || part == Component::Ema) {
        return None;
    }
    let (_, load) = observed!(case.observations, Fact::MissingKeys(load) => load).next()?;
    let (keys, some) = (text::count(load.missing.len(), "key"), list(&load.missing, 2));
    Some(format!("{} found no value for {keys} of `{}`: {some}.", load.site, load.object))
}

fn different_tensors(case: &mut Case, part: Component) -> Result<Option<Claim>> {
    let held = [0, 1].map(|side| names(case, side, part).count());
    // Where a model lacks only some of its tensors, or their shapes differ, it is a different model.
    let lost = |tensor: &Difference| match tensor.gap {
        Gap::Shapes(_) => !part.is_model() && part != Component::Ema,
        Gap::OnlyInSubject | Gap::OnlyInReference => !part.is_model() || held.contains(&0),
        _ => true,
    };
    let of_part = case.open.iter().filter(|tensor| tensor.component() == part && lost(tensor));
    let mut tensors: Vec<_> = of_part.cloned().collect();
    let (side, load) = match case.occasion {
        _ if tensors.is_empty() => return Ok(None),
        // What was never saved cannot have been lost.
        Occasion::Load(_) if held[1] == 0 && part != Component::Optimizer => return Ok(None),
        Occasion::Load(load) => (Some(0), Some(load)),
        Occasion::Unknown if looks_lost(case, part, &tensors)? => {
            (fresh_side(case, &tensors)?, None)
        }
        _ => return Ok(None),
    };
    let mut evidence = describe(case, part, &tensors, side, load)?;
    if let (None, Some(hint)) = (load, doubled_hint(case, &tensors)) {
        evidence += &format!(" {hint}");
    }
    let passed_over = load.map_or(&[][..], |load| &load.passed_over);
    let only_there = |tensor: &Difference| {
        tensor.pairs.iter().all(|pair| passed_over.binary_search(&pair[0]).is_ok())
    };
    if tensors.iter().all(only_there) {
        let (replicas, job) = (text::replicas(passed_over), case.labels[0]);
        evidence = format!(
            "The load changed nothing on {replicas} of {job}. There, {}.",
            case.describe_worst(&tensors)
        );
        case.close(&tensors);
        tensors.extend(case.take(only_there));
    }
    case.close(&tensors);
    if part == Component::Parameters {
        tensors.extend(case.take(|tensor| tensor.component() == Component::Statistics));
    }
    Ok(Some(Claim { evidence, tensors }))
}

/// The names of a part's tensors on one side.
fn names<'a>(case: &Case<'a>, side: usize, part: Component) -> impl Iterator<Item = &'a Name> {
    case.pairing.states[side].replicas[0].keys().filter(move |name| name.component() == part)
}

/// With no history, the rest of the state must show that the two are one run at one step.
fn looks_lost(case: &Case, part: Component, tensors: &[Difference]) -> Result<bool> {
    let agrees = |part| {
        let differing = case.open.iter().filter(|tensor| tensor.component() == part);
        let mut differing = differing.filter(|tensor| tensor.verdict == Verdict::Different);
        differing.all(|tensor| matches!(tensor.gap, Gap::OnlyInSubject | Gap::OnlyInReference))
    };
    let compared = |part| {
        let theirs = &case.pairing.states[1].replicas[0];
        names(case, 0, part)
            .filter(|name| case.criteria.selects(name) && theirs.contains_key(*name))
    };
    let same = |part| agrees(part) && compared(part).next().is_some();
    if tensors.iter().all(|tensor| tensor.verdict == Verdict::Close) {
        return Ok(false);
    }
    Ok(match part {
        // That rule found a prefix beside a freshly initialized model.
        Component::Parameters
            if case.dropped_prefix.is_some() && case.named.contains(&Cause::KEY_PREFIX) =>
        {
            true
        }
        Component::Parameters => {
            let ours = &case.pairing.states[0].replicas[0];
            let mut moments =
                compared(Component::Optimizer).filter(|name| ours[*name].elements() > 1);
            let trained = moments.try_fold(false, |any, name| {
                Ok::<_, crate::Error>(any || constant(&ours[name])?.is_none())
            })?;
            let mostly = |tensor: &Difference| matches!(&tensor.gap, Gap::Values { distance, .. } if distance.differing * 2 > distance.elements);
            trained && agrees(Component::Optimizer) && tensors.iter().all(mostly)
        }
        Component::Statistics => {
            same(Component::Parameters) && fresh_side(case, tensors)?.is_some()
        }
        // Two ranks differ in their generators and their statistics, and lost neither.
        Component::Rng | Component::Data | Component::Ema if !agrees(Component::Statistics) => {
            same(Component::Parameters) && fresh_side(case, tensors)?.is_some()
        }
        _ => same(Component::Parameters),
    })
}

/// The side on which all these tensors are absent, or the zeros and ones of a fresh start.
fn fresh_side(case: &Case, tensors: &[Difference]) -> Result<Option<usize>> {
    'sides: for side in [0, 1] {
        for tensor in tensors {
            if let Some(array) = case.arrays(tensor)[side]
                && !is_fresh(&tensor.name, array)?
            {
                continue 'sides;
            }
        }
        return Ok(Some(side));
    }
    Ok(None)
}

fn describe(
    case: &Case,
    part: Component,
    tensors: &[Difference],
    side: Option<usize>,
    load: Option<&Load>,
) -> Result<String> {
    let (lost, saved) = (side.unwrap_or(0), 1 - side.unwrap_or(0));
    let [lost_in, saved_in] = [lost, saved].map(|side| case.labels[side]);
    let share = match tensors {
        [tensor] => tensor.name.to_string(),
        _ => wording::share(tensors.len(), names(case, saved, part).count(), part),
    };
    let scalar = |tensor: &&Difference| match &tensor.gap {
        Gap::Values { distance, .. } => distance.elements == 1,
        gap => matches!(gap, Gap::Texts(_)),
    };
    let what = if tensors.iter().all(|tensor| case.arrays(tensor)[lost].is_none()) {
        format!("{lost_in} lacks {share} that {saved_in} has.")
    } else if tensors.len() <= 3 && tensors.iter().all(|tensor| scalar(&tensor)) {
        let clauses = tensors.iter().map(|tensor| wording::clause(tensor, case.labels));
        format!("{}.", clauses.collect::<Vec<_>>().join("; "))
    } else if fresh_side(case, tensors)? == Some(lost) {
        let start = if part == Component::Statistics { "mean 0 and variance 1" } else { "zeros" };
        format!(
            "In {share}, {lost_in} has the {start} of a fresh start; {}.",
            case.describe_worst(tensors)
        )
    } else if let Some(other_copy) = other_copy(case, part, tensors)? {
        format!(
            "In {share}, {lost_in} holds {other_copy} instead; {}.",
            case.describe_worst(tensors)
        )
    } else if load.is_some_and(|load| load.unchanged.contains(&part)) {
        format!("In {share}, {lost_in} kept what it had before; {}.", case.describe_worst(tensors))
    } else if tensors.len() == 1 {
        format!("{}.", case.describe_worst(tensors))
    } else {
        format!("They differ in {share}; {}.", case.describe_worst(tensors))
    };
    let parts = [Component::Parameters, Component::Statistics, Component::Optimizer];
    let same = parts.into_iter().filter(|&part| {
        let compared = |name: &Name| load.is_some() || case.criteria.selects(name);
        names(case, 0, part).any(compared)
            && case.all.iter().all(|tensor| tensor.component() != part)
    });
    Ok(match list(same.map(Component::noun), 3) {
        same if same.is_empty() => what,
        same if load.is_some() => format!("{what} The {same} came back intact."),
        same => format!("{what} They agree in the {same}."),
    })
}

/// Whether a model holds the averaged copy's values, or the copy the model's.
fn other_copy(
    case: &Case,
    part: Component,
    tensors: &[Difference],
) -> Result<Option<&'static str>> {
    let (own, other, words) = match part {
        Component::Parameters => ("model.", "ema.", "the averaged copy's values"),
        Component::Ema => ("ema.", "model.", "the model's own values"),
        _ => return Ok(None),
    };
    let mut matched = false;
    for tensor in tensors {
        let Some(name) = tensor.name.strip_prefix(own) else { continue };
        let other_copy = case.pairing.arrays(&format!("{other}{name}"), tensor.pairs[0])[1];
        if let (Some(array), Some(other_copy)) = (case.arrays(tensor)[0], other_copy) {
            if !identical(array, other_copy)? {
                return Ok(None);
            }
            matched = true;
        }
    }
    Ok(matched.then_some(words))
}

//! What a difference does to a model: to its outputs, its loss and its later steps.

use std::collections::BTreeMap;

use super::Label;
use super::attribution::timeline::{self, Kind};
use super::case::owner;
use crate::Result;
use crate::compare::{Difference, Gap, Pair, Pairing, same, tolerance};
use crate::state::history::{Event, Moment, MomentId};
use crate::state::{Array, Component};
use crate::support::text::{count, grouped, number, told_apart};

/// The largest difference in each part of the state.
pub(super) struct MaxDifferences(BTreeMap<Component, f64>);

impl MaxDifferences {
    pub fn of(differences: &[Difference]) -> Self {
        let mut max_differences = BTreeMap::new();
        for tensor in differences {
            if let Gap::Values { dtypes, distance } = &tensor.gap
                && dtypes[0].is_float()
                && distance.largest > 0.0
            {
                let max = max_differences.entry(tensor.component()).or_insert(0.0);
                *max = distance.largest.max(*max);
            }
        }
        Self(max_differences)
    }
}

/// How the difference grew or shrank between its first step and the last.
pub(super) fn growth(
    earlier: &[(u64, MaxDifferences)],
    step: u64,
    now: &MaxDifferences,
) -> Option<String> {
    let parts = [Component::Parameters, Component::Statistics, Component::Ema];
    let (part, &last) = parts.into_iter().find_map(|part| Some((part, now.0.get(&part)?)))?;
    let (since, &first) = earlier
        .iter()
        .find_map(|(step, max_differences)| Some((*step, max_differences.0.get(&part)?)))?;
    let trend = match last / first {
        _ if since >= step || !(first + last).is_finite() => return None,
        1.2.. => "grew",
        ..0.8 => "shrank",
        _ => "stayed about the same",
    };
    Some(format!(
        "The difference in the {} {trend}: {} at step {since}, {} at step {step}.",
        part.noun(),
        number(first),
        number(last)
    ))
}

/// How the training loss differs in the steps that both ran after `since`.
pub(super) fn training_loss(
    moments: &[Moment],
    ends: [MomentId; 2],
    since: u64,
    labels: [Label; 2],
) -> Option<String> {
    let stages = timeline::align(moments, ends);
    let steps = stages.iter().filter(|stage| stage.kind == Kind::Pass).filter_map(|stage| {
        let [a, b] = stage.after.map(|id| &moments[id]);
        (a.event == Event::Train && a.step > since).then_some((a.step, [a.loss?, b.loss?]))
    });
    let steps: Vec<_> = steps.collect();
    let &(step, last) = steps.last()?;
    let near = |[a, b]: [f64; 2]| {
        same(a, b) || (a - b).abs() <= tolerance::SCALAR_RTOL * a.abs().min(b.abs())
    };
    Some(match steps.iter().find(|(_, losses)| !near(*losses)) {
        None => {
            format!("The training loss does not show it: it matches to 6 digits up to step {step}.")
        }
        Some(&(first, _)) => {
            let ([ours, theirs], [subject, reference]) = (told_apart(last), labels);
            let since = if first < step {
                format!("diverges at step {first}, and ")
            } else {
                String::new()
            };
            format!(
                "The training loss {since}is {ours} in {subject} and {theirs} in {reference} at step {step}."
            )
        }
    })
}

/// The results of the latest evaluation, on the pair of replicas that differ most.
pub(super) fn evaluation(pairing: &Pairing, labels: [Label; 2]) -> Result<Option<String>> {
    let mut worst: Option<(f64, Pair, [&Array; 2])> = None;
    for &pair in &pairing.pairs {
        let [Some(a), Some(b)] = pairing.arrays("output", pair) else { return Ok(None) };
        let gap = match Gap::between(a, b)? {
            Gap::Values { distance, .. } => distance.largest,
            _ => -1.0,
        };
        if worst.is_none_or(|(largest, ..)| gap > largest) {
            worst = Some((gap, pair, [a, b]));
        }
    }
    let Some((gap, pair, outputs)) = worst else { return Ok(None) };
    let within = std::ptr::eq(pairing.states[0], pairing.states[1]);
    let labels = if within {
        pair.map(|replica| format!("replica {replica}"))
    } else {
        labels.map(|label| label.to_string())
    };
    let place = match pair[0].max(pair[1]) {
        replica @ 1.. if !within => format!(" on replica {replica}"),
        _ => String::new(),
    };
    let mut clauses = Vec::new();
    if gap.is_infinite() {
        clauses.push("outputs are not finite".to_owned());
    } else if gap > 0.0 {
        clauses.push(format!("outputs differ by up to {}", number(gap)));
    }
    if gap > 0.0 && pairing.arrays("accuracy", pair)[0].is_some() {
        let [ours, theirs] = [predictions(outputs[0])?, predictions(outputs[1])?];
        let changed = ours.iter().zip(&theirs).filter(|(a, b)| a != b).count();
        clauses.push(format!(
            "{} of {} changed",
            grouped(changed),
            count(ours.len(), "prediction")
        ));
    }
    for name in ["loss", "accuracy"] {
        if let [Some(a), Some(b)] = pairing.arrays(name, pair)
            && let ([a], [b]) = (&a.values()?[..], &b.values()?[..])
            && !same(*a, *b)
        {
            let [ours, theirs] = told_apart([*a, *b]);
            clauses.push(format!(
                "the {name} is {ours} in {} and {theirs} in {}",
                labels[0], labels[1]
            ));
        }
    }
    Ok(Some(if clauses.is_empty() {
        "The latest evaluation gave the same results.".into()
    } else {
        format!("In the latest evaluation{place}, {}.", clauses.join("; "))
    }))
}

/// Each sample's class.
fn predictions(output: &Array) -> Result<Vec<usize>> {
    let classes = output.shape().iter().skip(1).product::<usize>().max(1);
    let best = |row: &[f64]| {
        (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best })
    };
    Ok(output.values()?.chunks(classes).map(best).collect())
}

/// How far the different running means shift a layer's output in evaluation.
pub(super) fn normalized_shift(
    pairing: &Pairing,
    differences: &[Difference],
) -> Result<Option<String>> {
    /// PyTorch's and MXNet's default, which a checkpoint does not record.
    const EPSILON: f64 = 1e-5;
    // With different weights, the correct means are different too.
    if differences.iter().any(|tensor| tensor.component() == Component::Parameters) {
        return Ok(None);
    }
    let mut worst = (0.0, "");
    for tensor in differences.iter().filter(|tensor| tensor.component() == Component::Statistics) {
        let Some(stem) = tensor.name.strip_suffix("mean") else { continue };
        for &pair in tensor.pairs.iter().take(64) {
            let [Some(a), Some(b)] = pairing.arrays(&tensor.name, pair) else { continue };
            let Some(variance) = pairing.arrays(&format!("{stem}var"), pair)[1] else { continue };
            if a.shape() != b.shape() || a.shape().len() != 1 {
                continue;
            }
            for ((a, b), variance) in a.values()?.iter().zip(b.values()?).zip(variance.values()?) {
                let shift = (a - b).abs() / (variance + EPSILON).sqrt();
                if shift.is_finite() && shift > worst.0 {
                    worst =
                        (shift, owner(tensor.name.strip_prefix("model.").unwrap_or(&tensor.name)));
                }
            }
        }
    }
    let (shift, layer) = worst;
    Ok((shift > tolerance::NEGLIGIBLE_SHIFT).then(|| {
        format!(
            "In evaluation, the running means alone shift a channel of layer `{layer}` by {} standard deviations.",
            number(shift)
        )
    }))
}

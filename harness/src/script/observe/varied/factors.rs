//! Gradients that differ by a factor, or from rank to rank.

use indexmap::IndexMap;

use super::gaps::{self, Found, Gradients, factor};
use super::step::StepPair;
use crate::compare::tolerance;
use crate::diagnose::observations::{How, RunDifference, Scale};
use crate::script::recording::Trait;
use crate::script::recording::lockstep::Measure;

/// If one step's differences are nothing but factors.
pub fn scale(gradients: &Gradients) -> Option<RunDifference> {
    let found = gradients.beyond_rounding();
    let has_direction = |one: &Measure| {
        let (factor, norm) = (factor(one), one.size.sqrt());
        let rounding = (gradients.limit() * norm + gradients.noise(one)) * factor.max(1.0);
        let rest = one.across.sqrt();
        !one.is_invalid
            && factor > 0.0
            && rest <= rounding + 0.02 * (factor - 1.0).abs().min(factor) * norm
    };
    let is_noise =
        |one: &Measure| one.size.sqrt() < gradients.noise(one) && gradients.excess(one) < 10.0;
    let found: Found =
        found.into_iter().filter(|(_, one)| has_direction(one) || !is_noise(one)).collect();
    if !found.iter().all(|(_, one)| has_direction(one))
        || found.iter().all(|(_, one)| one.elements == 1)
    {
        return None;
    }
    let is_apart =
        |a: &Measure, b: &Measure| (factor(a) / factor(b) - 1.0).abs() > 10.0 * gradients.limit();
    let mut first_shards = IndexMap::new();
    let mut by_shard = false;
    for (_, one) in &found {
        by_shard |= is_apart(one, first_shards.entry(&one.name).or_insert(*one));
    }
    // A gradient that should be zero shows no factor.
    let noisy = gradients
        .different
        .iter()
        .filter(|(rank, one)| *rank == 0 && one.size.sqrt() < gradients.noise(one));
    let is_whole = first_shards.len() + noisy.count() >= gradients.compared;
    let factors = range(found.iter().map(|(_, one)| factor(one)));
    Some(described(&found, Scale { factors, is_whole, by_shard, steps: None }))
}

fn described(found: &Found, scale: Scale) -> RunDifference {
    let layers = if scale.is_whole { Vec::new() } else { gaps::layers(found) };
    RunDifference::new(How::Scale(scale), gaps::differences(found)).blaming(layers)
}

fn range(values: impl Iterator<Item = f64> + Clone) -> [f64; 2] {
    [values.clone().fold(f64::INFINITY, f64::min), values.fold(0.0, f64::max)]
}

/// The mean, if it stands out from the scatter of the values.
fn steady_mean(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|one| (one - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (values.len() >= 4 && mean.abs() > 6.0 * (variance / count).sqrt()).then_some(mean)
}

/// A factor that the rounding of a 16-bit type hides in each of these steps, and not in their mean.
pub fn below_rounding(steps: &[Gradients]) -> Option<RunDifference> {
    let mut by_tensor = IndexMap::<_, Vec<&Measure>>::new();
    for (rank, one) in steps.iter().flat_map(|step| &step.different) {
        by_tensor.entry((*rank, &one.name)).or_default().push(one);
    }
    let (mut found, mut factors) = (Found::new(), Vec::new());
    for ((rank, _), all) in by_tensor.into_iter().rev().filter(|(_, all)| all[0].elements > 1) {
        let changes = Vec::from_iter(all.iter().map(|one| factor(one) - 1.0));
        // Noise in the leading run's gradient makes the factor smaller, by its square.
        let noise = all.iter().map(|one| one.across / one.size).sum::<f64>() / all.len() as f64;
        let is_clear =
            |mean: &f64| mean.abs() > tolerance::GRADIENT_JUMP + 4.0 * noise && noise < 0.01;
        if let Some(mean) = steady_mean(&changes).filter(is_clear) {
            found.push((rank, all[0]));
            factors.push(1.0 + mean);
        }
    }
    let is_whole = gaps::differences(&found).len() >= steps.first()?.compared;
    let factors = range(factors.into_iter());
    let scale = Scale { factors, is_whole, by_shard: false, steps: Some(steps.len()) };
    (!found.is_empty()).then(|| described(&found, scale))
}

/// Where random numbers differ, only a large factor between the gradients' norms can be seen.
pub fn between_norms(steps: &[Gradients]) -> Option<RunDifference> {
    let ratio = |step: &Gradients| {
        let sum = |term: fn(&Measure) -> f64| {
            step.different.iter().map(|(_, one)| term(one)).sum::<f64>()
        };
        0.5 * (sum(|one| one.size + 2.0 * one.along + one.gap) / sum(|one| one.size)).ln()
    };
    let factor = steady_mean(&Vec::from_iter(steps.iter().map(ratio)))?.exp();
    let scale =
        Scale { factors: [factor; 2], is_whole: true, by_shard: false, steps: Some(steps.len()) };
    let found = steps[0].beyond_rounding();
    (factor.max(1.0 / factor) > 1.5 && !found.is_empty()).then(|| described(&found, scale))
}

/// Ranks that hold the whole model, and differ from the leading run each in its own way.
pub fn between_ranks(pair: &StepPair, gradients: &Gradients) -> Option<RunDifference> {
    let (rank, step) = pair.actual.ranks[0];
    if step.entry.is_sharded || !(rank.any_has(Trait::Replicated) || pair.expected.ranks.len() == 1)
    {
        return None;
    }
    let all = gradients.beyond_rounding();
    let on_rank_0 = all.iter().filter(|(rank, _)| *rank == 0);
    let on_rank_0 = IndexMap::<_, _>::from_iter(on_rank_0.map(|&(_, one)| (&one.name, one)));
    // Two ranks lie equally far from their mean, on opposite sides.
    let is_apart = |one: &Measure, other: &Measure| {
        (one.gap - other.gap).abs() > tolerance::RTOL * one.gap
            || (one.along - other.along).abs() > tolerance::RTOL * (one.gap * one.size).sqrt()
    };
    let is_own = |(_, one): &(usize, &Measure)| {
        gradients.is_large(one) && on_rank_0.get(&one.name).is_none_or(|other| is_apart(one, other))
    };
    let found: Found = all.iter().copied().filter(is_own).collect();
    (!found.is_empty()).then(|| RunDifference::new(How::RankGradients, gaps::differences(&found)))
}

//! What a step reads besides the weights: samples, random numbers, and the other samples of a part.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use super::step::{Joined, StepPair, totals_match};
use crate::compare::{Difference, tolerance};
use crate::diagnose::observations::{Draw, How, RunDifference};
use crate::script::recording::lockstep::{BatchPart, Totals};
use crate::script::recording::{Part, Rank, Trait};

fn rows(part: &BatchPart) -> impl Iterator<Item = u32> {
    part.calls.iter().flat_map(|call| call.rows.iter().copied())
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items
}

fn all_rows(step: &Joined) -> Vec<u32> {
    sorted(step.parts().flat_map(rows))
}

fn sizes(step: &Joined) -> Vec<usize> {
    step.parts().map(|part| rows(part).count()).collect()
}

/// Of the indices that the loaders took. Several passes may share one fetch.
fn index_sum(step: &Joined) -> Option<u64> {
    let fetches = step.passes().map(|pass| {
        let fetch = pass.fetch.as_ref()?;
        Some((fetch.indices.as_ref()?, fetch.index_sum))
    });
    Some(fetches.collect::<Option<BTreeMap<_, _>>>()?.values().sum())
}

/// How the whole batch differs, if it does.
pub fn batch(pair: &StepPair) -> Option<RunDifference> {
    let [own, right] = pair.both(all_rows);
    let [own_indices, right_indices] = pair.both(index_sum);
    let same_indices = own_indices.zip(right_indices).map(|(a, b)| a == b);
    if own == right || own.is_empty() || right.is_empty() || has_other_form(pair, same_indices) {
        return None;
    }
    let is_split_differently = pair.is_split_differently();
    let generators = match same_indices {
        _ if own.len() != right.len() => Vec::new(),
        Some(false) if is_split_differently => Vec::new(),
        // Each rank and each worker changes its own samples.
        Some(true) if is_split_differently => generators_in_use(pair),
        _ => different_generators(pair, false),
    };
    let tensors = pair.differs_in("data.batch");
    if !generators.is_empty() {
        let how = How::Random(Draw::Batch { is_split_differently });
        return Some(RunDifference::new(how, tensors).blaming(generators));
    }
    let sizes = [own.len(), right.len()];
    let in_right = |same: &[u32]| {
        right.partition_point(|row| *row <= same[0]) - right.partition_point(|row| *row < same[0])
    };
    let shared = own.chunk_by(|a, b| a == b).map(|same| same.len().min(in_right(same))).sum();
    let same_indices = same_indices == Some(true) && sizes[0] == sizes[1];
    Some(RunDifference::new(How::Samples { sizes, shared, same_indices }, tensors))
}

/// Whether the same samples are padded differently, rounded differently, or not along the first axis.
fn has_other_form(pair: &StepPair, same_indices: Option<bool>) -> bool {
    let totals: [Totals; 2] = pair.both(|step| step.calls().filter_map(|call| call.inputs).sum());
    let [own, right] =
        pair.both(|step| step.calls().fold(0, |sum: u64, call| sum.wrapping_add(call.checksum)));
    let [own_rows, right_rows] = pair.both(|step| sizes(step).iter().sum::<usize>());
    if own == right {
        own_rows != right_rows
    } else if totals[0].elements == totals[1].elements {
        totals[0] != totals[1]
            && same_indices != Some(false)
            && totals_match(totals, None) == Some(true)
    } else {
        same_indices == Some(true) && own_rows == right_rows && pair.is_split_differently()
    }
}

/// Whether a run draws from a generator at some time before or after a pass.
fn is_in_use(rank: &Rank, pass: usize, name: &str) -> bool {
    let state = |pass: usize| rank.passes.get(pass)?.digest(Part::Generator, name);
    let others = [0, pass.saturating_sub(1), pass + 1, rank.passes.len() - 1];
    others.into_iter().any(|other| state(other).is_some_and(|own| Some(own) != state(pass)))
}

fn generators_in_use(pair: &StepPair) -> Vec<String> {
    let (rank, Some(pass)) = (pair.expected.ranks[0].0, pair.expected.passes().next()) else {
        return Vec::new();
    };
    if pass.fetch.as_ref().is_some_and(|fetch| fetch.has_workers) {
        return vec!["DataLoader workers".into()];
    }
    // A loader draws once for each epoch, whether or not its samples use that.
    let next = rank.passes.get(pass.index + 1).or(rank.passes.get(pass.index.wrapping_sub(1)));
    let moved = next.into_iter().flat_map(|next| pass.differing(next, Part::Generator));
    moved.filter(|name| !rank.has(name, Trait::Shuffles)).map(String::from).collect()
}

/// Those that are drawn from, and whose state differs as the step's first forward begins, or the
/// next step's.
fn different_generators(pair: &StepPair, is_after: bool) -> Vec<String> {
    let mut names = IndexSet::new();
    for (own, right) in pair.actual.shares.iter().zip(&pair.expected.shares) {
        let [Some(own_pass), Some(right_pass)] = [own, right].map(|(rank, step)| {
            rank.passes
                .get(step.parts.first()?.pass_index + usize::from(is_after) * step.parts.len())
        }) else {
            continue;
        };
        let different = right_pass.differing(own_pass, Part::Generator);
        names.extend(different.filter(|name| is_in_use(right.0, right_pass.index, name)));
    }
    names.into_iter().map(String::from).collect()
}

/// Random numbers inside the pass, where the same samples gave other gradients.
pub fn random(pair: &StepPair) -> Option<RunDifference> {
    let found = |draw, names: Vec<&str>| {
        let tensors = pair.differs_in(format!("rng.{}", names.first()?));
        Some(RunDifference::new(How::Random(draw), tensors).blaming(names))
    };
    let [own, right] = pair.both(|step| {
        IndexSet::<&str>::from_iter(
            step.parts().flat_map(|part| &part.drawn_in_backward).map(|one| &**one),
        )
    });
    let in_backward = found(Draw::Backward, own.symmetric_difference(&right).copied().collect());
    let [own, right] = pair.both(|step| {
        IndexSet::<&str>::from_iter(
            step.passes().flat_map(|pass| &pass.generators_used).map(|one| &**one),
        )
    });
    let mut used = Vec::from_iter(own.intersection(&right).copied());
    // A script may draw a number that changes nothing.
    if pair.outputs_match() == Some(true) && sample_weights(pair) != Weights::Irregular {
        return in_backward;
    }
    let [own, right] = pair.both(|step| step.parts().any(|part| part.is_compiled));
    let orders = pair.both(|step| Vec::from_iter(step.parts().flat_map(rows)));
    let is_reordered = orders[0] != orders[1] && sorted(&orders[0]) == sorted(&orders[1]);
    let draw = if pair.is_split_differently() || is_reordered {
        Draw::Split
    } else if own != right {
        Draw::Compiled
    } else {
        // Code that draws once more in the forward leaves the generator elsewhere.
        let different = [false, true].map(|is_after| different_generators(pair, is_after)).concat();
        used.retain(|name| different.iter().any(|one| one == name));
        Draw::State
    };
    found(draw, used).or(in_backward)
}

/// BatchNorm, if it sees the same samples in other groups.
pub fn batch_statistics(pair: &StepPair) -> Option<RunDifference> {
    let layer = batch_norm(pair)?;
    let [own, right] = pair.both(groups);
    let is_regrouped = own != right && all_rows(&pair.actual) == all_rows(&pair.expected);
    if !is_regrouped && own.len() == right.len() || pair.outputs_match() == Some(true) {
        return None;
    }
    let parts = [own, right].map(|groups| groups.iter().map(Vec::len).collect());
    let how = How::BatchStatistics { parts, only_running: false };
    Some(RunDifference::new(how, pair.differs_in("output")).blaming([layer]))
}

/// Running statistics that differ with the split, though the gradients do not.
pub fn running_statistics(pair: &StepPair, tensors: &[Difference]) -> Option<RunDifference> {
    let are_statistics = tensors.iter().all(|one| one.name.role().is_statistic());
    let layer = batch_norm(pair).filter(|_| are_statistics && pair.is_split_differently())?;
    let how = How::BatchStatistics { parts: pair.both(sizes), only_running: true };
    Some(RunDifference::new(how, tensors.to_vec()).blaming([layer]))
}

fn batch_norm<'a>(pair: &StepPair<'a>) -> Option<&'a str> {
    let [own, right] = pair.both(|step| step.parts().find_map(|part| part.batch_norm.as_ref()));
    Some(&own.and(right)?.layer)
}

/// The samples that are normalised together.
fn groups(step: &Joined) -> Vec<Vec<u32>> {
    let mut groups = BTreeMap::<_, Vec<u32>>::new();
    for (rank, (_, own)) in step.shares.iter().enumerate() {
        for (pass, part) in own.parts.iter().enumerate() {
            let is_local = part.batch_norm.as_ref().is_some_and(|one| !one.is_synchronized);
            groups.entry((pass, is_local.then_some(rank))).or_default().extend(rows(part));
        }
    }
    sorted(groups.into_values().map(sorted))
}

/// How the gradient at each sample's output compares between the runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    /// By one factor for all.
    Same,
    /// By one factor for each part. The largest is this many times the smallest.
    ByPart(f64),
    Irregular,
    Unknown,
}

pub fn sample_weights(pair: &StepPair) -> Weights {
    let [own, right] = pair.both(|step| {
        let mut by_row = HashMap::new();
        for (index, part) in step.parts().enumerate() {
            for (row, weight) in
                part.calls.iter().flat_map(|call| call.rows.iter().zip(&call.weights))
            {
                // Equal inputs may have different targets.
                by_row
                    .entry(*row)
                    .and_modify(|known| *known = (0, 0.0))
                    .or_insert((index, *weight));
            }
        }
        // A sample that the model has learnt has mostly rounding for a gradient.
        let largest = by_row.values().fold(0.0, |most: f64, one| most.max(one.1));
        by_row.retain(|_, one| one.1 > 0.01 * largest);
        by_row
    });
    let mut by_parts = HashMap::<_, Vec<f64>>::new();
    for (row, (part, weight)) in &own {
        if let Some((other_part, other)) = right.get(row) {
            by_parts.entry((part, other_part)).or_default().push(weight / other);
        }
    }
    let limit =
        1.0 + tolerance::one_call(pair.half()).max(tolerance::CLEAR_MARGIN * tolerance::RTOL);
    match spread(by_parts.values().flatten().copied()) {
        _ if by_parts.is_empty() => Weights::Unknown,
        _ if by_parts.values().any(|ratios| spread(ratios.iter().copied()) > limit) => {
            Weights::Irregular
        }
        all if all > limit => Weights::ByPart(all),
        _ => Weights::Same,
    }
}

/// The largest over the smallest.
fn spread(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().fold(0.0, f64::max) / values.fold(f64::INFINITY, f64::min)
}

/// Parts whose samples count differently. If the model returns only its loss, the divisors tell.
pub fn weighting(pair: &StepPair, tensors: Vec<Difference>) -> Option<RunDifference> {
    if pair.actual.parts().count().max(pair.expected.parts().count()) < 2
        || pair.outputs_match() == Some(false)
    {
        return None;
    }
    let spread = match sample_weights(pair) {
        Weights::ByPart(spread) => spread,
        Weights::Unknown if pair.is_split_differently() => {
            let [own, right] =
                pair.both(|step| spread(step.parts().filter_map(|part| part.divisor)));
            Some(own.max(right)).filter(|most| *most > 1.0 + tolerance::SCALAR_RTOL)?
        }
        _ => return None,
    };
    Some(RunDifference::new(How::SampleWeights { parts: pair.both(sizes), spread }, tensors))
}

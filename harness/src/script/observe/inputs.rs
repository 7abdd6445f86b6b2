//! What a forward pass reads besides the model: its batch, and random numbers.

use crate::diagnose::observations::{Batch, Fact, Generator, Inputs, Observation};
use crate::script::alignment::{Alignment, PassPair};
use crate::script::recording::{Fetch, Part, Pass, Trait};

/// The batch and the generators that differ in a pass, if any do.
pub fn differences(alignment: Alignment, pair: PassPair) -> Option<Observation> {
    let differing = pair.expected.differing(pair.actual, Part::Generator);
    let generators: Vec<_> =
        differing.filter_map(|name| generator(alignment, pair, name)).collect();
    let batch = pair.batch_differs().then(|| batch(pair));
    if batch.is_none() && generators.is_empty() {
        return None;
    }
    let persistent_workers =
        pair.expected.fetch.as_ref().is_some_and(|fetch| fetch.persistent_workers);
    Some(pair.observe(Fact::Inputs(Inputs { batch, generators, persistent_workers })))
}

/// Whether a pass read different data or random numbers, for a reason other than the weights.
pub fn differ_whatever_the_weights(pair: PassPair) -> bool {
    let PassPair { actual, expected, rank, .. } = pair;
    let generators = || expected.differing(actual, Part::Generator);
    if generators().any(|name| expected.has_used(name) && actual.has_used(name)) {
        return true;
    }
    if actual.batch == expected.batch {
        return false;
    }
    if let (Some(actual), Some(expected)) = (&actual.fetch, &expected.fetch) {
        return actual.batch != expected.batch;
    }
    // With no loader, the model's input may come from another model.
    let before = &rank.passes[expected.index.saturating_sub(1)];
    rank.passes.iter().any(|pass| pass.batch == actual.batch)
        || generators().any(|name| !has_same_state(before, expected, name))
}

fn has_same_state(a: &Pass, b: &Pass, generator: &str) -> bool {
    a.digest(Part::Generator, generator) == b.digest(Part::Generator, generator)
}

/// `None` for one that the expected run does not draw from, just before the comparison or after.
fn generator(alignment: Alignment, pair: PassPair, name: &str) -> Option<Generator> {
    let PassPair { actual, expected, rank, .. } = pair;
    let has_moved = |pass: &Pass| !has_same_state(pass, expected, name);
    let mut passes = rank.passes[alignment.from.saturating_sub(1)..].iter();
    if !passes.any(|pass| has_moved(pass) || pass.has_used(name)) {
        return None;
    }
    let on_rank_0 = &alignment.expected.ranks[0].passes[expected.index];
    let first = &alignment.actual.ranks[pair.replica].passes[alignment.start];
    Some(Generator {
        name: name.into(),
        is_global: rank.has(name, Trait::Global),
        shuffles: rank.has(name, Trait::Shuffles),
        used_by_forward: expected.has_used(name),
        used_in_step: rank.passes.get(expected.index + 1).is_some_and(has_moved),
        is_as_on_rank_0: pair.replica > 0 && has_same_state(actual, on_rank_0, name),
        is_as_at_start: has_same_state(actual, &rank.passes[0], name),
        set_at: first.generators_set.get(name).cloned(),
    })
}

fn batch(pair: PassPair) -> Batch {
    let PassPair { actual, expected, rank, .. } = pair;
    fn indices(pass: &Pass) -> Option<&String> {
        pass.fetch.as_ref()?.indices.as_ref()
    }
    let is_same = |pass: &&Pass| {
        (pass.batch == actual.batch && pass.index != expected.index)
            || (indices(pass).is_some() && indices(pass) == indices(actual))
    };
    let same = rank.passes.iter().filter(is_same);
    let nearest = same.min_by_key(|pass| pass.index.abs_diff(expected.index));
    Batch {
        same_samples: indices(actual).zip(indices(expected)).map(|(a, b)| a == b),
        first_indices: if_different(pair, |fetch| Some(fetch.first_indices.clone())),
        epochs: if_different(pair, |fetch| fetch.epoch),
        positions: if_different(pair, |fetch| Some(fetch.position)),
        has_loader: expected.fetch.is_some(),
        is_inside_epoch: rank.is_inside_epoch(expected.index),
        expected_in_step: nearest.map(|pass| pass.steps + 1),
    }
}

/// Something about the loader in the actual and the expected run, if both are known and differ.
fn if_different<T: PartialEq>(
    pair: PassPair,
    read: impl Fn(&Fetch) -> Option<T>,
) -> Option<[T; 2]> {
    let values = [read(pair.actual.fetch.as_ref()?)?, read(pair.expected.fetch.as_ref()?)?];
    (values[0] != values[1]).then_some(values)
}

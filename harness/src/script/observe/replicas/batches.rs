//! Data-parallel ranks that have the same batches, or the same apart from each rank's own noise.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::diagnose::observations::{Fact, Observation, RankFact, SameBatches};
use crate::script::observe::place::at;
use crate::script::recording::{Fetch, Kind, Part, Pass, Rank, Recording, Sign, Trait, signs};

/// In the names of the samplers that give one sample to several ranks on purpose.
const REPEATED_AUGMENTATION: [&str; 3] = ["RASampler", "RepeatAug", "RepeatSampler"];

/// The models get the same inputs, or the loaders return the same batches.
pub fn same(recording: &Recording) -> Option<Observation> {
    let as_given = find(recording, |_, pass| pass.batch.as_ref(), is_same_work);
    as_given.or_else(|| {
        find(recording, |rank, pass| whole(rank, pass)?.batch.as_ref(), has_noise_after_loader)
    })
}

/// Whether only the indices are the same. Each rank may have its own data set, so that is no proof.
pub fn have_same_indices(recording: &Recording) -> bool {
    same(recording).is_none() && find(recording, indices, has_other_batch).is_some()
}

/// The same indices into the same data set. `plain` is a run that read it without noise.
pub fn same_samples(recording: &Recording, plain: &Recording) -> Option<Observation> {
    let samples = |rank: &Rank| {
        let rank = plain.ranks.iter().find(|one| one.number == rank.number)?;
        let digests = signs!(rank, Sign::PlainSamples { digests } => digests).next()?;
        // A data set may draw its samples at random, and take at most a class from the index.
        let distinct = HashSet::<&String>::from_iter(digests).len();
        (distinct > 1 && 10 * distinct >= 9 * digests.len()).then_some(digests)
    };
    let by_rank = HashMap::<_, _>::from_iter(
        recording.ranks.iter().filter_map(|rank| Some((rank.number, samples(rank)?))),
    );
    let key = |rank, pass| Some((indices(rank, pass)?, by_rank.get(&rank.number)?));
    find(recording, key, has_other_batch)
}

/// Two ranks with the same `key` in most passes, for which `fits` holds too.
fn find<'a, K: Eq + Hash>(
    recording: &'a Recording,
    key: impl Fn(&'a Rank, &'a Pass) -> Option<K>,
    fits: impl Fn(&Rank, &Pass, &Pass) -> bool,
) -> Option<Observation> {
    // Only ranks that share the batch in the middle of the run can share most of them.
    let mut groups = HashMap::<_, Vec<&Rank>>::new();
    let middle = recording.passes() / 2;
    recording.ranks.iter().find_map(|rank| {
        let mut near = rank.passes[middle..].iter().take(2);
        let earlier = groups.entry(near.find_map(|pass| key(rank, pass))?).or_default();
        let found = earlier.iter().find_map(|&other| {
            let same = rank.passes.iter().zip(&other.passes).filter(|&(a, b)| {
                key(rank, a).is_some_and(|own| Some(own) == key(other, b))
                    && is_data_parallel(rank, a, b)
                    && fits(rank, a, b)
            });
            observation(recording, rank, other, &Vec::from_iter(same))
        });
        earlier.push(rank);
        found
    })
}

fn observation(
    recording: &Recording,
    rank: &Rank,
    other: &Rank,
    same: &[(&Pass, &Pass)],
) -> Option<Observation> {
    let passes = [same.len(), recording.passes()];
    if passes[0] < 2 || 2 * passes[0] <= passes[1] {
        return None;
    }
    let samplers = rank.objects.values().filter(|one| one.kind == Kind::Sampler);
    let mut samplers = samplers.filter(|one| one.class.contains("Distributed"));
    let (first, _) = same[0];
    let fetch = first.fetch.as_ref();
    let found = SameBatches {
        other_rank: other.number,
        passes,
        has_own_noise: same.iter().any(|(own, other)| own.batch != other.batch),
        first_indices: fetch.map(|one| one.first_indices.clone()).filter(|text| !text.is_empty()),
        sampler: samplers.next().map(|one| (one.name.clone(), one.class.clone())),
        has_loader: fetch.is_some(),
    };
    Some(at(recording, rank, first.index).observe(Fact::Ranks(RankFact::SameBatches(found))))
}

/// The loader's batch, unless the script chooses this rank's samples from it.
fn whole<'a>(rank: &Rank, pass: &'a Pass) -> Option<&'a Fetch> {
    let mut samplers = rank.objects.values().filter(|one| one.kind == Kind::Sampler);
    let repeats = |class: &str| REPEATED_AUGMENTATION.iter().any(|name| class.contains(name));
    pass.fetch.as_ref().filter(|fetch| fetch.is_whole && !samplers.any(|one| repeats(&one.class)))
}

fn indices<'a>(rank: &Rank, pass: &'a Pass) -> Option<&'a String> {
    whole(rank, pass)?.indices.as_ref()
}

/// Tensor and pipeline parallelism give one batch to ranks with different parameters.
fn is_data_parallel(rank: &Rank, own: &Pass, other: &Pass) -> bool {
    own.differing(other, Part::Parameters)
        .all(|model| rank.has(model, Trait::FullySharded) || !rank.has(model, Trait::Trained))
        && rank
            .objects
            .keys()
            .all(|model| !rank.has(model, Trait::Sharded) || rank.has(model, Trait::FullySharded))
}

/// From the loader.
fn has_other_batch(_: &Rank, own: &Pass, other: &Pass) -> bool {
    let [own, other] = [own, other].map(|pass| pass.fetch.as_ref().map(|one| &one.batch));
    own != other
}

fn is_same_work(rank: &Rank, own: &Pass, other: &Pass) -> bool {
    // If dropout does not explain a different loss, the targets differ or the model splits the batch.
    let has_own_noise = own.differing(other, Part::Generator).any(|one| own.has_used(one));
    !has_other_batch(rank, own, other)
        && (own.loss_digest == other.loss_digest
            || has_own_noise && own.batch != rank.passes[0].batch)
}

/// The inputs differ, and so does a generator that is drawn from. A loader that always returns the
/// same batch only counts the steps.
fn has_noise_after_loader(rank: &Rank, own: &Pass, other: &Pass) -> bool {
    let neighbour = &rank.passes[own.index.checked_sub(1).unwrap_or(rank.passes.len() - 1)];
    let is_drawn = |name: &str| own.differing(neighbour, Part::Generator).any(|one| one == name);
    own.batch != other.batch
        && has_other_batch(rank, own, neighbour)
        && own.differing(other, Part::Generator).any(is_drawn)
}

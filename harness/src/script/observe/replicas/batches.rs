//! Data-parallel ranks that have the same batches.

use std::collections::HashMap;

use crate::diagnose::observations::{Fact, Observation, RankFact, SameBatches};
use crate::script::observe::place::at;
use crate::script::recording::{Kind, Part, Pass, Rank, Recording, Trait};

pub fn same(recording: &Recording) -> Option<Observation> {
    // Only ranks that share the batch in the middle of the run can share most of them.
    let mut groups = HashMap::<_, Vec<&Rank>>::new();
    let middle = recording.passes() / 2;
    recording.ranks.iter().find_map(|rank| {
        let earlier = groups.entry(rank.passes[middle].batch.as_ref()?).or_default();
        let found = earlier.iter().find_map(|other| between(recording, rank, other));
        earlier.push(rank);
        found
    })
}

fn between(recording: &Recording, rank: &Rank, other: &Rank) -> Option<Observation> {
    let pairs = rank.passes.iter().zip(&other.passes);
    let same: Vec<_> =
        pairs.filter(|&(a, b)| is_same_work(rank, a, b)).map(|pair| pair.0).collect();
    let passes = [same.len(), recording.passes()];
    if passes[0] < 2 || 2 * passes[0] <= passes[1] {
        return None;
    }
    let samplers = rank.objects.values().filter(|one| one.kind == Kind::Sampler);
    let mut samplers = samplers.filter(|one| one.class.contains("Distributed"));
    let fetch = same[0].fetch.as_ref();
    let found = SameBatches {
        other_rank: other.number,
        passes,
        first_indices: fetch.map(|one| one.first_indices.clone()).filter(|text| !text.is_empty()),
        sampler: samplers.next().map(|one| (one.name.clone(), one.class.clone())),
        has_loader: fetch.is_some(),
    };
    Some(at(recording, rank, same[0].index).observe(Fact::Ranks(RankFact::SameBatches(found))))
}

fn is_same_work(rank: &Rank, own: &Pass, other: &Pass) -> bool {
    let [fetched, others] = [own, other].map(|pass| pass.fetch.as_ref().map(|one| &one.batch));
    // Tensor and pipeline parallelism give one batch to ranks with different parameters.
    let is_data_parallel =
        own.differing(other, Part::Parameters)
            .all(|model| rank.has(model, Trait::FullySharded) || !rank.has(model, Trait::Trained))
            && rank.objects.keys().all(|model| {
                !rank.has(model, Trait::Sharded) || rank.has(model, Trait::FullySharded)
            });
    // If dropout does not explain a different loss, the targets differ or the model splits the batch.
    let has_own_noise = own.differing(other, Part::Generator).any(|one| own.has_used(one));
    own.batch.is_some()
        && own.batch == other.batch
        && fetched == others
        && is_data_parallel
        && (own.loss_digest == other.loss_digest
            || has_own_noise && own.batch != rank.passes[0].batch)
}

//! Buffers that differ between ranks at the time when they are used.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::compare::{Criteria, Difference, Pairing};
use crate::diagnose::observations::{Fact, Observation, RankFact};
use crate::script::observe::place::at;
use crate::script::recording::states::Store;
use crate::script::recording::{Buffer, Evaluation, Part, Rank, Recording, Sign, Trait, signs};
use crate::state::State;

/// The first evaluation whose statistics are not those of any that rank 0 made at that time.
pub fn statistics(recording: &Recording) -> Result<Option<Observation>> {
    let first = &recording.ranks[0];
    let mut on_first = HashMap::<_, Vec<&Evaluation>>::new();
    for one in first.evaluations.iter().filter(|one| one.statistics.is_some()) {
        on_first.entry((one.before, &one.model)).or_default().push(one);
    }
    for rank in &recording.ranks[1..] {
        for own in rank.evaluations.iter().filter(|own| own.statistics.is_some()) {
            let (Some(model), Some(others)) = (&own.model, on_first.get(&(own.before, &own.model)))
            else {
                continue;
            };
            // Another part of the model has other statistics, and is called from another line.
            let is_other = others.iter().all(|other| other.statistics != own.statistics)
                && others.iter().any(|other| other.site == own.site);
            if is_other && are_one_model([rank, first], model, own.before) {
                let tensors = differences(recording, rank, [own, others[0]])?;
                let (model, site) = (model.clone(), own.site.clone());
                let fact = Fact::Ranks(RankFact::OwnStatistics { model, site, tensors });
                return Ok(Some(at(recording, rank, own.before).observe(fact)));
            }
        }
    }
    Ok(None)
}

fn differences(
    recording: &Recording,
    rank: &Rank,
    pair: [&Evaluation; 2],
) -> Result<Vec<Difference>> {
    if pair.iter().any(|one| one.values.is_empty()) {
        return Ok(Vec::new());
    }
    let mut store = Store::new(&recording.store);
    let [own, other] = pair.map(|one| State::single(rank.tensors(&one.values, &mut store)));
    let found =
        Pairing::between(&own, &other).compare_names(|_| true, &Criteria::default(), &())?;
    let on_rank = |one: Difference| Difference::new(one.name, [rank.number], one.gap);
    Ok(found.differences.into_iter().map(on_rank).collect())
}

/// The buffers other than statistics that differ: those that the training reads, if any do.
pub fn others(recording: &Recording) -> Option<Observation> {
    fn inspections(rank: &Rank) -> impl Iterator<Item = (usize, &Vec<Buffer>)> {
        signs!(rank, Sign::Buffers { before, buffers } => (*before, buffers))
    }
    let first = &recording.ranks[0];
    let read = inspections(first).flat_map(|(_, buffers)| buffers).filter(|one| one.is_read);
    let read: HashSet<_> = read.map(|one| (&one.tensor.object, &one.tensor.key)).collect();
    let find = |rank: &Rank, are_read: bool| {
        inspections(rank).zip(inspections(first)).find_map(|((pass, own), (_, others))| {
            let differing = own.iter().zip(others).filter(|(own, other)| {
                own.tensor == other.tensor
                    && own.digest != other.digest
                    && read.contains(&(&own.tensor.object, &own.tensor.key)) == are_read
                    && are_one_model([rank, first], &own.tensor.object, pass)
            });
            let tensors: Vec<_> = differing
                .map(|(own, _)| format!("{}.{}", own.tensor.object, own.tensor.key).into())
                .collect();
            let is_any = !tensors.is_empty();
            let fact = Fact::Ranks(RankFact::OwnBuffers { tensors, are_read });
            is_any.then(|| at(recording, rank, pass).observe(fact))
        })
    };
    [true, false]
        .into_iter()
        .find_map(|are_read| recording.ranks[1..].iter().find_map(|rank| find(rank, are_read)))
}

/// The stages of a pipeline and the members of an ensemble are not.
fn are_one_model(ranks: [&Rank; 2], model: &str, pass: usize) -> bool {
    let [own, other] = ranks
        .map(|rank| rank.passes.get(pass).or(rank.passes.last())?.digest(Part::Parameters, model));
    own == other || ranks[0].has(model, Trait::FullySharded)
}

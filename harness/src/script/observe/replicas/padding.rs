//! An evaluation that the ranks split into shares which overlap.

use std::collections::BTreeSet;

use crate::diagnose::observations::{Fact, Observation, RankFact, RepeatedSamples};
use crate::script::observe::place::at;
use crate::script::recording::{Epoch, Rank, Recording, Sign, signs};

pub fn repeats(recording: &Recording) -> Option<Observation> {
    let first = &recording.ranks[0];
    let listed = first.epochs.iter().filter(|epoch| !epoch.indices.is_empty());
    let found = listed.filter_map(|epoch| Some((epoch.before, in_epoch(recording, epoch)?)));
    let (pass, found) = found.min_by_key(|(_, found)| !found.are_summed)?;
    let at = at(recording, first, pass);
    Some(at.observe(Fact::Ranks(RankFact::RepeatedSamples(found))))
}

fn in_epoch(recording: &Recording, epoch: &Epoch) -> Option<RepeatedSamples> {
    let mut evaluations = recording.ranks[0].evaluations.iter();
    let site = evaluations.find(|one| one.before == epoch.before)?.site.clone();
    let is_same = |one: &&Epoch| (one.before, one.indices.len()) == (epoch.before, epoch.samples);
    // Ranks that hold parts of one model have the same share.
    let shares =
        recording.ranks.iter().map(|rank| Some(&rank.epochs.iter().find(is_same)?.indices));
    let shares: BTreeSet<_> = shares.collect::<Option<_>>()?;
    let (distinct, repeated) = overlap(shares.iter().copied().flatten().copied())?;
    let one_round = shares.len() * epoch.samples.div_ceil(epoch.batches.max(1));
    if repeated.is_empty() || repeated.len() >= one_round || epoch.samples >= distinct {
        return None;
    }
    let totals = totals(&recording.ranks, epoch.before);
    let has_total = |count: usize| totals.iter().flatten().any(|&total| total == count as f64);
    // A script that masks the repeats counts the right number of samples.
    if has_total(distinct) && !has_total(distinct + repeated.len()) {
        return None;
    }
    let are_summed = totals.is_some_and(|totals| !totals.is_empty());
    Some(RepeatedSamples { ranks: shares.len(), distinct, repeated, site, are_summed })
}

/// The size of the dataset and the indices that come again, if the indices cover a whole dataset.
fn overlap(indices: impl Iterator<Item = u64>) -> Option<(usize, Vec<u64>)> {
    let mut seen = BTreeSet::new();
    let repeated = indices.filter(|&index| !seen.insert(index)).collect();
    (*seen.last()? + 1 == seen.len() as u64).then_some((seen.len(), repeated))
}

/// The figures that the ranks added up before a pass. `None` if they exchanged anything else.
fn totals(ranks: &[Rank], pass: usize) -> Option<Vec<f64>> {
    let mut totals = Vec::new();
    for rank in ranks {
        let messages = signs!(rank, Sign::EvaluationMessage { before, figures } if *before == pass => figures.clone());
        let figures = messages.collect::<Option<Vec<_>>>()?.concat();
        totals.resize(totals.len().max(figures.len()), 0.0);
        totals.iter_mut().zip(figures).for_each(|(total, figure)| *total += figure);
    }
    Some(totals)
}

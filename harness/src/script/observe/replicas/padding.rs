//! An evaluation that the ranks split into shares which overlap.

use std::collections::BTreeSet;

use crate::diagnose::observations::{Fact, Observation, RankFact, RepeatedSamples};
use crate::script::launch::Alteration;
use crate::script::observe::place::at;
use crate::script::recording::{Epoch, Rank, Recording, Sign, signs};

pub fn repeats(recording: &Recording) -> Option<Observation> {
    let (epoch, found) = worst(recording)?;
    let at = at(recording, &recording.ranks[0], epoch.before);
    Some(at.observe(Fact::Ranks(RankFact::RepeatedSamples(found))))
}

fn worst(recording: &Recording) -> Option<(&Epoch, RepeatedSamples)> {
    let listed = recording.ranks[0].epochs.iter().filter(|epoch| !epoch.indices.is_empty());
    let found = listed.filter_map(|epoch| Some((epoch, in_epoch(recording, epoch)?)));
    found.min_by_key(|(_, found)| !found.are_summed)
}

/// The repeats, if the ranks add up figures with no count among them. A script may have masked them.
pub fn doubtful_repeats(recording: &Recording) -> Option<Alteration> {
    let (epoch, found) = worst(recording).filter(|(_, found)| found.are_summed)?;
    let with_repeats = (found.distinct + found.repeated.len()) as f64;
    let shares = shares(recording, epoch)?;
    if totals(&recording.ranks, epoch.before)?.contains(&with_repeats) || shares.len() > found.ranks
    {
        return None;
    }
    let (mut seen, mut positions) = (BTreeSet::new(), vec![Vec::new(); shares.len()]);
    for position in 0..epoch.samples {
        for (share, own) in shares.iter().zip(&mut positions) {
            if !seen.insert(share[position]) {
                own.push(position);
            }
        }
    }
    Some(Alteration { before: epoch.before, batches: epoch.batches, positions })
}

/// Whether the ranks add up the same figures in a run that had other outputs for those repeats.
pub fn are_masked(repeats: &Alteration, straight: &Recording, altered: &Recording) -> bool {
    let is_unchanged = |((own, other), positions): ((&Rank, &Rank), &Vec<usize>)| {
        (positions.is_empty() || signs!(other, Sign::OutputsAltered => ()).next().is_some())
            && figures(own, repeats.before) == figures(other, repeats.before)
    };
    altered.ranks.len() == straight.ranks.len()
        && straight.ranks.iter().zip(&altered.ranks).zip(&repeats.positions).all(is_unchanged)
}

/// Each rank's indices in the evaluation that is `epoch` on the first.
fn shares<'a>(recording: &'a Recording, epoch: &Epoch) -> Option<Vec<&'a Vec<u64>>> {
    let is_same = |one: &&Epoch| (one.before, one.indices.len()) == (epoch.before, epoch.samples);
    recording.ranks.iter().map(|rank| Some(&rank.epochs.iter().find(is_same)?.indices)).collect()
}

fn in_epoch(recording: &Recording, epoch: &Epoch) -> Option<RepeatedSamples> {
    let mut evaluations = recording.ranks[0].evaluations.iter();
    let site = evaluations.find(|one| one.before == epoch.before)?.site.clone();
    // Ranks that hold parts of one model have the same share.
    let shares = BTreeSet::from_iter(shares(recording, epoch)?);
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
        let figures = figures(rank, pass)?;
        totals.resize(totals.len().max(figures.len()), 0.0);
        totals.iter_mut().zip(figures).for_each(|(total, figure)| *total += figure);
    }
    Some(totals)
}

fn figures(rank: &Rank, pass: usize) -> Option<Vec<f64>> {
    let messages = signs!(rank, Sign::EvaluationMessage { before, figures } if *before == pass => figures.clone());
    Some(messages.collect::<Option<Vec<_>>>()?.concat())
}

//! Compares two states, replica by replica.

use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Criteria, Difference, Gap, InvalidValues, Pair, Side, Verdict, distance};
use crate::state::{Array, Name, State};
use crate::{Error, Progress, Result};

/// What a comparison found.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// How many names were compared.
    pub compared: usize,
    /// In the subject's order, and then the reference's.
    pub differences: Vec<Difference>,
    /// Tensors that are the same on both sides, and hold invalid values.
    pub shared_invalid: Vec<(Name, InvalidValues)>,
}

/// Two states, and which of their replicas are compared with each other.
#[derive(Clone, Debug)]
pub struct Pairing<'a> {
    /// The subject and the reference.
    pub states: [&'a State; 2],
    pub pairs: Vec<Pair>,
}

impl<'a> Pairing<'a> {
    /// Equal numbers of replicas are paired one to one. Otherwise every replica is paired with
    /// replica 0 of the other side.
    pub fn between(subject: &'a State, reference: &'a State) -> Self {
        let pairs = pairs(subject.replicas.len(), reference.replicas.len());
        Self { states: [subject, reference], pairs }
    }

    /// Each replica against replica 0.
    pub fn within(state: &'a State) -> Self {
        let count = state.replicas.len();
        let pairs = (usize::from(count > 1)..count).map(|replica| [replica, 0]).collect();
        Self { states: [state, state], pairs }
    }

    /// Keeps the pairs of one replica, if one is named.
    pub fn of_replica(mut self, replica: Option<usize>) -> Self {
        self.pairs.retain(|&[a, b]| replica.is_none_or(|replica| replica == a.max(b)));
        self
    }

    /// The two arrays of a name, where they exist.
    pub fn arrays(&self, name: &str, pair: Pair) -> [Option<&'a Array>; 2] {
        Side::BOTH.map(|side| self.states[side].replicas[pair[side]].get(name))
    }

    /// Compares what `criteria` selects. It is an error if that is nothing.
    pub fn compare(&self, criteria: &Criteria, progress: &dyn Progress) -> Result<Comparison> {
        let comparison = self.compare_names(|name| criteria.selects(name), criteria, progress)?;
        match criteria.replica {
            _ if comparison.compared > 0 => Ok(comparison),
            Some(replica) if self.pairs.is_empty() => {
                Err(Error::input(format!("replica {replica} has no partner to compare with")))
            }
            _ => Err(Error::input(nothing_selected(criteria))),
        }
    }

    /// Compares the names that `wanted` accepts, even if there are none.
    pub fn compare_names(
        &self,
        wanted: impl Fn(&Name) -> bool,
        criteria: &Criteria,
        progress: &dyn Progress,
    ) -> Result<Comparison> {
        let mut names: IndexMap<&Name, &Array> = IndexMap::new();
        for side in Side::BOTH {
            for (name, array) in
                self.pairs.iter().flat_map(|pair| &self.states[side].replicas[pair[side]])
            {
                names.entry(name).or_insert(array);
            }
        }
        let names: Vec<_> = names.into_iter().filter(|(name, _)| wanted(name)).collect();
        let bytes: usize = names.iter().map(|(_, array)| array.byte_len()).sum();
        progress.expect((bytes * self.pairs.len()) as u64);
        // Nothing is kept for a sound and equal tensor, as most are.
        let compare = |&(name, array): &(&Name, &Array)| match self
            .compare_name(name, array, criteria, progress)
        {
            Ok((None, invalid)) if !invalid.any() => None,
            found => Some((name.clone(), found)),
        };
        let found: Vec<_> = names.par_iter().with_max_len(1).filter_map(compare).collect();
        let mut comparison = Comparison { compared: names.len(), ..Comparison::default() };
        for (name, found) in found {
            match found? {
                (Some(difference), _) => comparison.differences.push(difference),
                (None, invalid) if invalid.any() => {
                    comparison.shared_invalid.push((name.clone(), invalid))
                }
                _ => {}
            }
        }
        Ok(comparison)
    }

    /// How a tensor differs, and its invalid values if it does not. `sample` is one of its arrays.
    fn compare_name(
        &self,
        name: &Name,
        sample: &Array,
        criteria: &Criteria,
        progress: &dyn Progress,
    ) -> Result<(Option<Difference>, InvalidValues)> {
        let (mut pairs, mut invalid) = (Vec::new(), InvalidValues::default());
        let mut worst: Option<(Verdict, Gap)> = None;
        // Replicas often share their arrays, so the result of the previous pair can be reused.
        let mut recent: Option<(&Array, &Array, Option<Gap>)> = None;
        for &pair in &self.pairs {
            let mut unreported = sample.byte_len();
            let gap = match (self.arrays(name, pair), &recent) {
                ([None, None], _) => None,
                ([Some(_), None], _) => Some(Gap::OnlyInSubject),
                ([None, Some(_)], _) => Some(Gap::OnlyInReference),
                ([Some(a), Some(b)], Some((x, y, gap))) if a.is(x) && b.is(y) => gap.clone(),
                ([Some(a), Some(b)], _) => {
                    let scan = !invalid.any() && InvalidValues::apply_to(name, a);
                    let totals = Mutex::new((&mut invalid, &mut unreported));
                    let is_same = a.is(b) && !scan
                        || distance::identical_chunks(a, b, |chunk| {
                            let mut found = InvalidValues::default();
                            if scan {
                                found.add(name, a.dtype(), chunk);
                            }
                            let mut totals = totals.lock().unwrap_or_else(PoisonError::into_inner);
                            let (invalid, unreported) = &mut *totals;
                            invalid.nan += found.nan;
                            invalid.infinite += found.infinite;
                            invalid.negative += found.negative;
                            progress.advance(chunk.len().min(**unreported) as u64);
                            **unreported = unreported.saturating_sub(chunk.len());
                        })?;
                    let gap = if is_same { None } else { Some(Gap::between(a, b)?) };
                    recent = Some((a, b, gap.clone()));
                    gap
                }
            };
            progress.advance(unreported as u64);
            let Some(gap) = gap else { continue };
            pairs.push(pair);
            let verdict = gap.verdict(name, sample, criteria);
            worst = Some(match worst {
                Some((worst, known)) => (verdict.max(worst), known.or_larger(gap)),
                None => (verdict, gap),
            });
        }
        let difference =
            worst.map(|(verdict, gap)| Difference { name: name.clone(), pairs, gap, verdict });
        Ok((difference, invalid.without_mask(name, sample)?))
    }
}

/// The pairs to compare, given the number of replicas on each side.
fn pairs(subjects: usize, references: usize) -> Vec<Pair> {
    if subjects == references {
        return (0..subjects).map(|replica| [replica; 2]).collect();
    }
    (0..subjects)
        .map(|replica| [replica, 0])
        .chain((1..references).map(|replica| [0, replica]))
        .collect()
}

fn nothing_selected(criteria: &Criteria) -> String {
    let filters = [("only", &criteria.only), ("except", &criteria.except)];
    let given = filters.into_iter().flat_map(|(key, patterns)| {
        patterns.iter().map(move |pattern| format!("{key} `{}`", pattern.0))
    });
    match given.collect::<Vec<_>>().join(", ") {
        given if given.is_empty() => "there is no tensor to compare".into(),
        given => format!("no tensor is left to compare by {given}"),
    }
}

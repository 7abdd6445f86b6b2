//! A model that each checkpoint keeps under another path, or one of them under none.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{Aligner, Side};
use crate::checkpoint::first_few;
use crate::checkpoint::roles::{Renaming, below, is_model_key, normalize};
use crate::state::{Array, Component, Name};

const MAX_KEYS: usize = 4;
const MAX_CANDIDATES: usize = 16;

/// A path under which a model may be.
struct Candidate<'a> {
    path: &'a str,
    /// The start of the path whose keys are only containers. The rest may be the name of a layer.
    holder: &'a str,
    /// The unpaired tensors below it, with normalised names.
    tensors: HashSet<String>,
}

impl Aligner<'_> {
    pub(super) fn pair_nested(&mut self) {
        let Some(found) = self.best_candidates() else { return };
        let paths = [0, 1].map(|index| found[index].0.as_str());
        let pairs = self.pair_models(paths);
        let is_bare = [0, 1].map(|index| self.sides[index].is_bare(paths[index], pairs.len()));
        self.note("The models were matched", &pairs);
        for [index, other] in [[0, 1], [1, 0]] {
            if is_bare[other] {
                self.leave_out_training_state(index, &found[index].1);
            }
        }
    }

    /// For models that were paired by other means than their paths.
    pub(super) fn keep_only_models(&mut self) {
        for [index, other] in [[0, 1], [1, 0]] {
            if !self.sides[other].parts.is_training {
                self.leave_out_training_state(index, &self.sides[index].parts.model.clone());
            }
        }
    }

    /// Drops what one side has outside `holder`. Training state may be left out, but never a weight.
    fn leave_out_training_state(&mut self, index: usize, holder: &str) {
        let (other, side) = (self.sides[1 - index].label, &mut self.sides[index]);
        if !side.parts.is_training {
            return;
        }
        let leaves = &side.contents.leaves;
        let (inside, outside) = side.unpaired.drain(..).partition(|name| {
            below(name, holder).is_some() || is_other_weight(name, &leaves[name])
        });
        side.unpaired = inside;
        let keys: IndexSet<_> =
            outside.iter().map(|name| first_key_outside(name, holder)).collect();
        if !keys.is_empty() {
            self.notes.push(format!(
                "Only the model is compared, since {other} is a bare state dict. Left out of {}: {}.",
                side.label,
                first_few(keys)
            ));
        }
    }

    /// The paths, each with its holder, that pair more tensors than the names as they stand did.
    fn best_candidates(&self) -> Option<[(String, String); 2]> {
        let [first, second] = [0, 1].map(|index| self.sides[index].candidates());
        let mut best = None;
        let mut max = self.pairs.iter().filter(|[name, _]| self.sides[0].is_weight(name)).count();
        for (a, b) in first.iter().flat_map(|a| second.iter().map(move |b| (a, b))) {
            // If both paths may end in a layer, `fc1.weight` would be taken for `fc2.weight`.
            let count = a.tensors.intersection(&b.tensors).count();
            if count > max && (a.holder == a.path || b.holder == b.path) {
                (best, max) = (Some([a, b]), count);
            }
        }
        Some(best?.map(|candidate| (candidate.path.into(), candidate.holder.into())))
    }
}

impl Side<'_> {
    /// Whether it holds nothing but its model, which lies below `path` and gave so many pairs.
    fn is_bare(&self, path: &str, pairs: usize) -> bool {
        let mut names = self.contents.leaves.keys();
        !self.parts.is_training
            || names.len() == pairs
            || (!path.is_empty() && names.all(|name| below(name, path).is_some()))
    }

    fn is_weight(&self, name: &str) -> bool {
        let leaf = self.contents.leaves.get_key_value(name);
        leaf.is_some_and(|(name, array)| {
            array.is_tensor() && name.component() != Component::Optimizer
        })
    }

    /// The largest candidates, the most likely to be the model first.
    fn candidates(&self) -> Vec<Candidate<'_>> {
        let weights: Vec<&str> =
            self.unpaired.iter().map(|name| &**name).filter(|name| self.is_weight(name)).collect();
        let mut counts = IndexMap::from([("", weights.len())]);
        for name in &weights {
            for (end, _) in name.match_indices('.').take(MAX_KEYS) {
                *counts.entry(&name[..end]).or_default() += 1;
            }
        }
        // In a bare state dict, a backbone with a head beside it.
        let is_most = |count: usize| 2 * count > self.contents.leaves.len();
        counts.sort_by_key(|_, &count| Reverse(count));
        let candidates = counts.into_iter().take(MAX_CANDIDATES).filter_map(|(path, count)| {
            let holder = self.holder(path);
            let tensors = weights.iter().filter_map(|name| below(name, path));
            (holder == path || self.parts.is_training || is_most(count)).then(|| Candidate {
                path,
                holder,
                tensors: tensors.map(|name| normalize(name, Renaming::ALL)).collect(),
            })
        });
        let mut candidates: Vec<_> = candidates.collect();
        let is_ema = |path: &str| self.parts.ema.as_ref().is_some_and(|ema| path.starts_with(ema));
        let is_elsewhere = |path: &str| !self.parts.model.starts_with(path);
        candidates.sort_by_key(|candidate| {
            (
                is_ema(candidate.path),
                is_elsewhere(candidate.path),
                candidate.path.matches('.').count(),
                !candidate.path.is_empty(),
            )
        });
        candidates
    }

    /// The outermost key of a training checkpoint is a container, whatever its name.
    fn holder<'a>(&self, path: &'a str) -> &'a str {
        let keys = path.split('.').enumerate();
        let held = keys.take_while(|&(depth, key)| {
            is_model_key(key) || (depth == 0 && self.parts.is_training)
        });
        &path[..held.map(|(_, key)| key.len() + 1).sum::<usize>().saturating_sub(1)]
    }
}

/// Whether a leaf outside the matched model may belong to another model, such as a decoder.
fn is_other_weight(name: &Name, array: &Array) -> bool {
    match name.component() {
        Component::Optimizer | Component::Ema => false,
        component => component.is_model() && array.is_tensor() || array.may_be_weight(),
    }
}

/// `name` up to the first key in which it differs from `path`.
fn first_key_outside<'a>(name: &'a str, path: &str) -> &'a str {
    let shared = name.split('.').zip(path.split('.')).take_while(|(a, b)| a == b).count();
    name.match_indices('.').nth(shared).map_or(name, |(end, _)| &name[..end])
}

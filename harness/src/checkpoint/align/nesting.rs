//! A model that each checkpoint keeps under another path, or one of them under none.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{Aligner, Side};
use crate::checkpoint::roles::{Respelling, below, is_model_key, respell};
use crate::checkpoint::some;
use crate::state::{Array, Component, Name};

const MAX_KEYS: usize = 4;
const MAX_NESTS: usize = 16;

/// A path under which a model may lie.
struct Nest<'a> {
    path: &'a str,
    /// As much of the path as only holds things. The rest may be the name of a layer.
    holder: &'a str,
    /// The unpaired tensors below it, in their usual spelling.
    tensors: HashSet<String>,
}

impl Aligner<'_> {
    pub(super) fn pair_nested(&mut self) {
        let Some(found) = self.best_nests() else { return };
        let paths = [0, 1].map(|index| found[index].0.as_str());
        let pairs = self.pair_models(paths);
        let is_bare = [0, 1].map(|index| self.sides[index].is_bare(paths[index], pairs.len()));
        self.note("The models were matched", &pairs);
        for (index, (_, holder)) in found.iter().enumerate() {
            let (other, side) = (self.sides[1 - index].label, &mut self.sides[index]);
            if !is_bare[1 - index] || !side.parts.is_training {
                continue;
            }
            // Training state may be left out, but never a weight.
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
                    some(keys)
                ));
            }
        }
    }

    /// The paths, each with its holder, that pair more tensors than the names as they stand did.
    fn best_nests(&self) -> Option<[(String, String); 2]> {
        let [first, second] = [0, 1].map(|index| self.sides[index].nests());
        let mut best = None;
        let mut most = self.pairs.iter().filter(|[name, _]| self.sides[0].is_weight(name)).count();
        for (a, b) in first.iter().flat_map(|a| second.iter().map(move |b| (a, b))) {
            // If both paths may end in a layer, `fc1.weight` would be taken for `fc2.weight`.
            let count = a.tensors.intersection(&b.tensors).count();
            if count > most && (a.holder == a.path || b.holder == b.path) {
                (best, most) = (Some([a, b]), count);
            }
        }
        Some(best?.map(|nest| (nest.path.into(), nest.holder.into())))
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

    /// The largest nests, the likeliest to be the model first.
    fn nests(&self) -> Vec<Nest<'_>> {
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
        let nests = counts.into_iter().take(MAX_NESTS).filter_map(|(path, count)| {
            let holder = self.holder(path);
            let tensors = weights.iter().filter_map(|name| below(name, path));
            (holder == path || self.parts.is_training || is_most(count)).then(|| Nest {
                path,
                holder,
                tensors: tensors.map(|name| respell(name, Respelling::ALL)).collect(),
            })
        });
        let mut nests: Vec<_> = nests.collect();
        let is_ema = |path: &str| self.parts.ema.as_ref().is_some_and(|ema| path.starts_with(ema));
        let is_elsewhere = |path: &str| !self.parts.model.starts_with(path);
        nests.sort_by_key(|nest| {
            (
                is_ema(nest.path),
                is_elsewhere(nest.path),
                nest.path.matches('.').count(),
                !nest.path.is_empty(),
            )
        });
        nests
    }

    /// The outermost key of a training checkpoint holds things whatever it is called.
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

/// `name` up to the first key in which it parts from `path`.
fn first_key_outside<'a>(name: &'a str, path: &str) -> &'a str {
    let shared = name.split('.').zip(path.split('.')).take_while(|(a, b)| a == b).count();
    name.match_indices('.').nth(shared).map_or(name, |(end, _)| &name[..end])
}

//! Which leaf of one checkpoint is which of another, where their names differ.
//!
//! Leaves are paired in rounds, the most reliable first, and a round sees only what is still unpaired.
//! Every round that pairs or drops something says so.

mod by_rules;
mod job;
mod nesting;
mod omissions;
mod proposal;
mod rename;

pub use job::{as_job, name_in_job};
pub use proposal::propose;
pub use rename::Rename;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::contents::{Contents, insert};
use super::input::Input;
use crate::checkpoint::roles::{Parts, Renaming, Slots, below, normalize};
use crate::state::{Component, Name, State};

/// Two checkpoints in which the same leaf has the same name: the first side's, if it has the leaf.
pub struct Aligned {
    pub states: [State; 2],
    /// The name in its file, and the common name, of each leaf where these differ.
    pub renamed: Vec<(Name, String)>,
    /// The evidence of a wrapper's prefix.
    pub prefix: Option<String>,
    pub notes: Vec<String>,
    /// The user's rules that paired nothing.
    pub unused_rules: Vec<Rename>,
}

struct Side<'a> {
    label: &'a str,
    contents: Cow<'a, Contents>,
    parts: Parts,
    slots: Slots,
    /// What is neither paired nor dropped yet.
    unpaired: IndexSet<Name>,
}

type Pair = [Name; 2];

struct Aligner<'a> {
    sides: [Side<'a>; 2],
    pairs: Vec<Pair>,
    prefix: Option<String>,
    notes: Vec<String>,
}

pub fn align(inputs: [&Input; 2]) -> Aligned {
    align_with(inputs, &[])
}

/// The user's `rules` come before all others.
pub fn align_with(inputs: [&Input; 2], rules: &[Rename]) -> Aligned {
    let sides = inputs.map(|input| {
        let contents = input.union();
        let (parts, unpaired) = (Parts::of(&contents), contents.leaves.keys().cloned().collect());
        Side { label: &input.label, slots: Slots::of(&contents, &parts), contents, parts, unpaired }
    });
    let mut aligner = Aligner { sides, pairs: Vec::new(), prefix: None, notes: Vec::new() };
    let unused_rules = aligner.pair_renamed(rules);
    aligner.pair_same_names();
    aligner.pair_models(["", ""]);
    aligner.pair_nested();
    if unused_rules.len() < rules.len() {
        aligner.keep_only_models();
    }
    aligner.pair_parts();
    aligner.drop_incomparable();
    aligner.finish(inputs, unused_rules)
}

impl Aligner<'_> {
    /// Most leaves are paired here, so no name is copied.
    fn pair_same_names(&mut self) {
        let [first, second] = &self.sides;
        let pair = |name: &Name| Some([name.clone(), second.unpaired.get(name)?.clone()]);
        let pairs = Vec::from_iter(first.unpaired.iter().filter_map(pair));
        self.add_pairs(&pairs);
    }

    /// Pairs the leaves that have one key, where no other leaf of either side has it too.
    fn pair_by(&mut self, key: impl Fn(usize, &Side, &str) -> Option<String>) -> Vec<Pair> {
        let [first, second] = [0, 1].map(|index| {
            let (side, mut keyed) = (&self.sides[index], IndexMap::new());
            for name in &side.unpaired {
                if let Some(key) = key(index, side, name) {
                    keyed.entry(key).and_modify(|only| *only = None).or_insert(Some(name.clone()));
                }
            }
            keyed
        });
        let pairs =
            first.into_iter().filter_map(|(key, name)| Some([name?, second.get(&key)?.clone()?]));
        let pairs: Vec<Pair> = pairs.collect();
        self.add_pairs(&pairs);
        pairs
    }

    fn add_pairs(&mut self, pairs: &[Pair]) {
        for (index, side) in self.sides.iter_mut().enumerate() {
            let paired: IndexSet<_> = pairs.iter().map(|pair| &pair[index]).collect();
            side.unpaired.retain(|name| !paired.contains(name));
            side.unpaired.shrink_to_fit();
        }
        self.pairs.extend_from_slice(pairs);
    }

    /// Pairs what lies below a path of each side, after normalising the names.
    fn pair_models(&mut self, paths: [&str; 2]) -> Vec<Pair> {
        let key = |index: usize, name: &str, without: Option<Renaming>| {
            let renamings = Renaming::ALL.into_iter().filter(|&one| Some(one) != without);
            Some(normalize(below(name, paths[index])?, renamings))
        };
        let pairs = self.pair_by(|index, _, name| key(index, name, None));
        for renaming in Renaming::ALL {
            let is_needed = |[a, b]: &&Pair| key(0, a, Some(renaming)) != key(1, b, Some(renaming));
            let sentence = self.sentence(renaming.description(), pairs.iter().filter(is_needed));
            match renaming {
                Renaming::Wrappers => self.prefix = self.prefix.take().or(sentence),
                _ => self.notes.extend(sentence.map(|sentence| sentence + ".")),
            }
        }
        pairs
    }

    /// Pairs an optimizer, a scheduler, a scaler or an average that each side keeps elsewhere.
    fn pair_parts(&mut self) {
        for (what, part) in [
            ("optimizers", Component::Optimizer),
            ("schedulers", Component::Scheduler),
            ("gradient scalers", Component::Scaler),
            ("averaged models", Component::Ema),
        ] {
            if part == Component::Optimizer
                && self.sides.iter().any(|side| side.parts.optimizers.len() > 1)
            {
                continue;
            }
            // First by number, as PyTorch loads an optimizer; then by the parameter's name.
            let mut pairs = Vec::new();
            for is_labelled in [false, true] {
                pairs.extend(self.pair_by(|_, side, name| {
                    let label = side.slots.label(name).filter(|_| is_labelled);
                    let rest = side.parts.name_in(part, label.as_deref().unwrap_or(name))?;
                    Some(normalize(rest, Renaming::ALL))
                }));
            }
            self.note(&format!("The {what} were matched"), &pairs);
        }
    }

    fn note(&mut self, what: &str, pairs: &[Pair]) {
        self.notes.extend(self.sentence(what, pairs.iter()).map(|sentence| sentence + "."));
    }

    /// `what` was done to `pairs`, with the first for an example.
    fn sentence<'a>(
        &self,
        what: &str,
        mut pairs: impl Iterator<Item = &'a Pair>,
    ) -> Option<String> {
        let ([a, b], [first, second]) = (pairs.next()?, &self.sides);
        let more = match pairs.count() {
            0 => String::new(),
            count => format!(", and {count} more like it"),
        };
        Some(format!("{what}: `{a}` in {} is `{b}` in {}{more}", first.label, second.label))
    }

    /// Each side's leaves that are neither paired nor unpaired.
    fn dropped(&self) -> [HashMap<Name, Option<Name>>; 2] {
        [0, 1].map(|index| {
            let side = &self.sides[index];
            let kept = self.pairs.iter().map(|pair| &pair[index]).chain(&side.unpaired);
            let kept: HashSet<_> = kept.collect();
            let dropped = side.contents.leaves.keys().filter(|name| !kept.contains(name));
            dropped.map(|name| (name.clone(), None)).collect()
        })
    }

    fn finish(mut self, inputs: [&Input; 2], unused_rules: Vec<Rename>) -> Aligned {
        let is_exact = self.pairs.iter().all(|[a, b]| a == b);
        // Most leaves keep their names, so only those that change or are dropped (`None`) are listed.
        let mut changes = self.dropped();
        let mut taken = HashSet::with_capacity(self.pairs.len());
        let mut is_inferred = false;
        let mut shown = |side: &Side, name: &Name| {
            let label = side.slots.label(name);
            is_inferred |= label.is_some() && side.slots.is_inferred;
            let mut shown = label.map_or_else(|| name.clone(), |label| name.renamed(label));
            while !taken.insert(shown.clone()) {
                shown = name.renamed(format!("{shown}#{}", taken.len()));
            }
            shown
        };
        let mut rename = |side: usize, own: &Name, common: &Name| {
            if own != common {
                changes[side].insert(own.clone(), Some(common.clone()));
            }
        };
        for [a, b] in self.pairs {
            let name = shown(&self.sides[0], &a);
            rename(0, &a, &name);
            rename(1, &b, &name);
        }
        for (index, side) in self.sides.iter().enumerate() {
            side.unpaired.iter().for_each(|name| rename(index, name, &shown(side, name)));
        }
        drop((taken, self.sides));
        self.notes.extend(is_inferred.then(|| Slots::INFERRED.into()));
        let mut states = [0, 1].map(|side| {
            inputs[side]
                .state(|name| changes[side].get(name).cloned().unwrap_or(Some(name.clone())))
        });
        let has_attributes = inputs
            .map(|input| input.replicas.iter().any(|contents| !contents.attributes.is_empty()));
        if has_attributes == [true; 2] && is_exact {
            for (state, input) in states.iter_mut().zip(inputs) {
                add_attributes(state, input);
            }
        } else if has_attributes.contains(&true) {
            self.notes.push(
                "What pickled objects hold beyond their `state_dict()` is not compared.".into(),
            );
        }
        let renamed = changes.into_iter().flatten();
        let renamed =
            renamed.filter_map(|(own, common)| Some((own, common?.to_string()))).collect();
        Aligned { states, renamed, prefix: self.prefix, notes: self.notes, unused_rules }
    }
}

fn add_attributes(state: &mut State, input: &Input) {
    for (tensors, contents) in state.replicas.iter_mut().zip(&input.replicas) {
        for (name, array) in &contents.attributes {
            insert(tensors, name.clone(), array.clone());
        }
    }
}

//! The round that pairs leaves by the user's rename rules.

use std::collections::HashSet;

use super::{Aligner, Rename, Side};
use crate::checkpoint::roles::{Renaming, below, normalize};

/// The name of a leaf as a rule sees it.
type Spelling = fn(&Side, &str) -> Option<String>;

/// The whole name, and then the name inside the model, without wrappers.
const SPELLINGS: [Spelling; 2] = [
    |_, name| Some(name.into()),
    |side, name| Some(normalize(below(name, &side.parts.model)?, [Renaming::Wrappers])),
];

impl Aligner<'_> {
    /// Pairs the leaves that `rules` connect, and returns the rules that connect none. They lead
    /// from the first side's names to the second's, or if that pairs nothing, the other way.
    pub(super) fn pair_renamed(&mut self, rules: &[Rename]) -> Vec<Rename> {
        let (mut used, mut pairs) = (HashSet::new(), Vec::new());
        for [from, to] in [[0, 1], [1, 0]] {
            if rules.is_empty() || !pairs.is_empty() {
                break;
            }
            for spelling in SPELLINGS {
                let other = &self.sides[to];
                let names: HashSet<_> =
                    other.unpaired.iter().filter_map(|name| spelling(other, name)).collect();
                let trace = |side: &Side, name: &str| {
                    Rename::trace(rules, &spelling(side, name)?, |name| names.contains(name))
                };
                let found = self.pair_by(|index, side, name| {
                    if index == from { Some(trace(side, name)?.0) } else { spelling(side, name) }
                });
                let traces = found.iter().filter_map(|pair| trace(&self.sides[from], &pair[from]));
                used.extend(traces.flat_map(|(_, used)| used));
                pairs.extend(found);
            }
        }
        self.note("The rename rules were applied", &pairs);
        let unused = rules.iter().enumerate().filter(|(index, _)| !used.contains(index));
        unused.map(|(_, rule)| rule.clone()).collect()
    }
}

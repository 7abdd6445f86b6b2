//! Two recordings side by side, and the first pass at which their training diverges.

use std::cmp::Reverse;

use super::recording::{Kind, Part, Pass, Rank, Recording, Trait, Update};
use crate::diagnose::observations::{At, Fact, Observation, Stage};

/// A run, and the passes of another run that it should repeat.
#[derive(Clone, Copy)]
pub struct Alignment<'a> {
    pub expected: &'a Recording,
    pub actual: &'a Recording,
    /// The first pass of `expected` that is compared.
    pub from: usize,
    /// The pass of `actual` that matches it. Any before it were a warm-up.
    pub start: usize,
}

/// One pass on one rank, in both runs.
#[derive(Clone, Copy)]
pub struct PassPair<'a> {
    /// Passes since the first that is compared.
    pub offset: usize,
    /// The rank's index in the recordings.
    pub replica: usize,
    /// The rank in the expected run.
    pub rank: &'a Rank,
    pub expected: &'a Pass,
    pub actual: &'a Pass,
    has_ranks: bool,
}

impl<'a> Alignment<'a> {
    pub fn from_the_start(expected: &'a Recording, actual: &'a Recording) -> Self {
        Self { expected, actual, from: 0, start: 0 }
    }

    /// Finds the pass that `resumed` continues from, by its state: a save may finish late, and a
    /// script may go back to the start of an accumulation. `saved_at` is the pass at which the save
    /// was complete in the straight run, and in the interrupted one.
    pub fn after_resume(
        fresh: &'a Recording,
        resumed: &'a Recording,
        saved_at: [usize; 2],
    ) -> Self {
        const PARTS: [Part; 2] = [Part::Parameters, Part::OptimizerState];
        let (rank, own) = (&fresh.ranks[0], &resumed.ranks[0]);
        let last = fresh.passes() - 1;
        let (planned, latest) = (saved_at[0].min(last), saved_at[0].max(saved_at[1]).min(last));
        let find = |start: usize| {
            let first = own.passes.get(start)?;
            let fits = |pass: &&Pass| {
                // Weights that were never loaded equal those of the first pass, and prove nothing.
                let is_trained =
                    |part| pass.index == planned || !has_same(rank, pass, &rank.passes[0], part);
                PARTS.into_iter().any(|part| has_same(rank, pass, first, part) && is_trained(part))
            };
            let similarity = |pass: &&Pass| {
                let parts = PARTS.map(|part| has_same(rank, pass, first, part));
                let is_same = pass.batch == first.batch && pass.loss_digest == first.loss_digest;
                let is_exact = is_same && pass.differing(first, Part::State).next().is_none();
                (parts, is_exact, Reverse(pass.index.abs_diff(planned)))
            };
            let from = rank.passes[..=latest].iter().filter(fits).max_by_key(similarity)?.index;
            Some((from, start))
        };
        let load = own.loads.iter().find(|load| own.has(&load.object, Trait::Trained));
        let loaded = load.map_or(0, |load| load.before);
        let (from, start) = find(0).or_else(|| find(loaded)).unwrap_or((planned, loaded));
        Self { expected: fresh, actual: resumed, from, start }
    }

    /// Pass after pass, and within each, rank after rank.
    pub fn pairs(self) -> impl Iterator<Item = PassPair<'a>> + Clone {
        (0..self.len()).flat_map(move |offset| self.across_ranks(offset))
    }

    pub fn across_ranks(self, offset: usize) -> impl Iterator<Item = PassPair<'a>> + Clone {
        let has_ranks = self.expected.ranks.len() > 1;
        let ranks = self.expected.ranks.iter().zip(&self.actual.ranks).enumerate();
        ranks.filter_map(move |(replica, (rank, own))| {
            let expected = rank.passes.get(self.from + offset)?;
            let actual = own.passes.get(self.start + offset)?;
            Some(PassPair { offset, replica, rank, expected, actual, has_ranks })
        })
    }

    /// The start of the comparison, on the first rank.
    pub fn at_start(self) -> At {
        let ranks = &self.expected.ranks;
        let steps_done = self.expected.steps_before(self.from);
        At { steps_done, rank: ranks[0].number, has_ranks: ranks.len() > 1 }
    }

    /// The passes that the actual and the expected run made from there.
    pub fn lengths(self) -> [usize; 2] {
        [self.actual.passes().saturating_sub(self.start), self.expected.passes() - self.from]
    }

    pub fn len(self) -> usize {
        self.lengths().into_iter().min().unwrap_or(0)
    }

    /// The first pass that differs, on the rank where it differs earliest.
    pub fn divergence(self) -> Option<(PassPair<'a>, Stage)> {
        let len = self.len();
        (0..len).find_map(|offset| {
            // A run that was stopped made no step in its last pass.
            let is_complete = offset + 1 < len;
            let pairs = self.across_ranks(offset);
            let stages = pairs.filter_map(|pair| Some((pair, pair.first_stage(is_complete)?)));
            stages.min_by_key(|(_, stage)| *stage)
        })
    }

    /// The first pass after which either run made an optimizer step.
    pub fn first_step(self) -> Option<PassPair<'a>> {
        self.pairs()
            .find(|pair| !(pair.actual.updates.is_empty() && pair.expected.updates.is_empty()))
    }

    /// Whether the all-reduce can add in another order. Two numbers have the same sum in either.
    pub fn may_be_reordered(self) -> bool {
        self.expected.ranks.len() > 2
    }
}

impl<'a> PassPair<'a> {
    pub fn at(self) -> At {
        At { steps_done: self.expected.steps, rank: self.rank.number, has_ranks: self.has_ranks }
    }

    pub fn observe(self, fact: Fact) -> Observation {
        self.at().observe(fact)
    }

    /// The steps that followed the pass: each the actual run's, and the expected one's.
    pub fn updates(self) -> impl Iterator<Item = [&'a Update; 2]> + Clone {
        self.actual.updates.iter().zip(&self.expected.updates).map(<[_; 2]>::from)
    }

    /// Whether the model, or the script, got different data. Labels seldom reach the model.
    pub fn batch_differs(self) -> bool {
        self.actual.batch != self.expected.batch || self.fetch_differs()
    }

    /// Whether a loader returned different data.
    pub fn fetch_differs(self) -> bool {
        let fetches = self.actual.fetch.as_ref().zip(self.expected.fetch.as_ref());
        fetches.is_some_and(|(actual, expected)| actual.batch != expected.batch)
    }

    /// A trained object that entered the pass with different parameters.
    pub fn different_model(self) -> Option<&'a str> {
        let mut differing = self.expected.differing(self.actual, Part::Parameters);
        differing.find(|name| self.rank.has(name, Trait::Trained))
    }

    fn first_stage(self, is_complete: bool) -> Option<Stage> {
        let Self { expected, actual, .. } = self;
        // The parameters of the first pass are compared in full, and its inputs must be checked too.
        if self.offset > 0 && self.different_model().is_some() {
            let has_optimizer = self.rank.has_any(Kind::Optimizer);
            Some(if has_optimizer { Stage::Parameters } else { Stage::ManualUpdate })
        } else if expected.loss_digest != actual.loss_digest {
            Some(Stage::Forward)
        } else if is_complete && expected.updates.len() != actual.updates.len() {
            Some(Stage::Stepping)
        } else if self.updates().any(|[a, b]| a.gradients != b.gradients) {
            // Losses of a 16-bit type are often equal by chance.
            Some(if expected.batch == actual.batch { Stage::Gradients } else { Stage::Forward })
        } else if self.updates().any(|[a, b]| a.parameters != b.parameters) {
            Some(Stage::Update)
        } else {
            None
        }
    }
}

/// Whether two passes agree in a part of the trained models, or of the optimizers.
fn has_same(rank: &Rank, a: &Pass, b: &Pass, part: Part) -> bool {
    let counts = |name: &&String| part == Part::OptimizerState || rank.has(name, Trait::Trained);
    let objects = a.digests.get(&part).into_iter().flat_map(|digests| digests.keys());
    let mut objects = objects.filter(counts).peekable();
    objects.peek().is_some() && objects.all(|name| a.digest(part, name) == b.digest(part, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::recording::{Kind, Object};

    /// A word for each pass: a letter for its weights, and then its batch.
    fn recording(words: &str) -> Recording {
        let pass = |(index, word): (usize, &str)| Pass {
            index,
            batch: Some(word[1..].into()),
            loss_digest: word.into(),
            digests: [(Part::Parameters, [("net".into(), word[..1].into())].into())].into(),
            ..Pass::default()
        };
        let net = Object {
            name: "net".into(),
            kind: Kind::Model,
            class: "Net".into(),
            traits: vec![Trait::Trained],
        };
        let passes = words.split(' ').enumerate().map(pass).collect();
        let rank = Rank { objects: [(net.name.clone(), net)].into(), passes, ..Rank::default() };
        Recording { ranks: vec![rank], ..Recording::default() }
    }

    /// Where a run continues from a save that was complete at pass 5, and when it diverges.
    fn resumed(words: &str) -> (usize, Option<usize>) {
        let (straight, resumed) = (recording("a0 a1 b2 b3 c4 c5 d6 d7"), recording(words));
        let alignment = Alignment::after_resume(&straight, &resumed, [5, 5]);
        (alignment.from, alignment.divergence().map(|(pair, _)| pair.offset))
    }

    #[test]
    fn a_run_may_go_back_to_an_earlier_state() {
        assert_eq!(resumed("c5 d6 d7"), (5, None));
        assert_eq!(resumed("c4 c5 d6 d7"), (4, None));
        assert_eq!(resumed("b2 b3 c4 c9"), (2, Some(3)));
    }

    #[test]
    fn a_run_may_not_start_again_skip_ahead_or_repeat_batches_alone() {
        for words in ["a0 a1 b2", "d6 d7", "c2 e3"] {
            assert_eq!(resumed(words), (5, Some(0)), "{words}");
        }
    }
}

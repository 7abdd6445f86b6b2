//! Two runs side by side, and the place where their training parts.

use std::cmp::Reverse;

use crate::resume::record::{Part, Pass, Rank, Record, Trait, Update};
use crate::support::text::{count, told_apart};

/// A run, and the stretch of another that it should repeat.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    pub expected: &'a Record,
    pub actual: &'a Record,
    /// The pass of `expected` at which the stretch begins.
    pub from: usize,
    /// The pass of `actual` that stands for it. Any before were a warm-up.
    pub start: usize,
}

/// One pass on one rank, in both runs.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// Passes since the stretch began.
    pub offset: usize,
    /// The rank's place among the ranks.
    pub place: usize,
    /// The expected run's.
    pub rank: &'a Rank,
    pub expected: &'a Pass,
    pub actual: &'a Pass,
    pub has_ranks: bool,
}

/// The first thing in a pass that came out otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The trained parameters that entered it.
    Parameters,
    Forward,
    /// Whether a step followed.
    Stepping,
    Gradients,
    Update,
}

#[derive(Clone, Copy)]
pub struct Parting<'a> {
    pub at: Moment<'a>,
    pub stage: Stage,
}

impl<'a> Timeline<'a> {
    pub fn from_the_start(expected: &'a Record, actual: &'a Record) -> Self {
        Self { expected, actual, from: 0, start: 0 }
    }

    /// Finds the pass that `resumed` goes on from, by its state: a save may land late, and a
    /// script may go back to the start of an accumulation. `landed` is where the save was complete
    /// in the straight run, and in the interrupted one.
    pub fn align(fresh: &'a Record, resumed: &'a Record, landed: [usize; 2]) -> Self {
        let (rank, own) = (&fresh.ranks[0], &resumed.ranks[0]);
        let last = fresh.passes() - 1;
        let (planned, latest) = (landed[0].min(last), landed[0].max(landed[1]).min(last));
        let place_of = |start: usize| {
            let entering = own.passes.get(start)?;
            // Weights that were never loaded equal those of the first pass.
            let fits = |pass: &&Pass| {
                let shares = |part| has_same(rank, pass, entering, part);
                let is_telling =
                    |part| pass.index == planned || !has_same(rank, pass, &rank.passes[0], part);
                [Part::Parameters, Part::Slots]
                    .into_iter()
                    .any(|part| shares(part) && is_telling(part))
            };
            let likeness = |pass: &&Pass| {
                let parts = [Part::Parameters, Part::Slots]
                    .map(|part| has_same(rank, pass, entering, part));
                let is_same = pass.batch == entering.batch && pass.outcome == entering.outcome;
                let is_exact = is_same && pass.differing(entering, Part::State).next().is_none();
                (parts, is_exact, Reverse(pass.index.abs_diff(planned)))
            };
            let from = rank.passes[..=latest].iter().filter(fits).max_by_key(likeness)?.index;
            Some((from, start))
        };
        let loads = own.loads.iter().filter(|load| own.has(&load.object, Trait::Trained));
        let loaded = loads.map(|load| load.before).next().unwrap_or(0);
        let (from, start) = place_of(0).or_else(|| place_of(loaded)).unwrap_or((planned, loaded));
        Self { expected: fresh, actual: resumed, from, start }
    }

    /// Pass after pass, and within each, rank after rank.
    pub fn moments(self) -> impl Iterator<Item = Moment<'a>> + Clone {
        (0..self.len()).flat_map(move |offset| self.across_ranks(offset))
    }

    pub fn across_ranks(self, offset: usize) -> impl Iterator<Item = Moment<'a>> + Clone {
        let ranks = self.expected.ranks.iter().zip(&self.actual.ranks).enumerate();
        ranks.filter_map(move |(place, (rank, own))| {
            let (expected, actual) =
                (rank.passes.get(self.from + offset)?, own.passes.get(self.start + offset)?);
            Some(Moment {
                offset,
                place,
                rank,
                expected,
                actual,
                has_ranks: self.expected.ranks.len() > 1,
            })
        })
    }

    /// The passes that the actual and the expected run made, from the start of the stretch.
    pub fn lengths(self) -> [usize; 2] {
        [self.actual.passes().saturating_sub(self.start), self.expected.passes() - self.from]
    }

    pub fn len(self) -> usize {
        self.lengths().into_iter().min().unwrap_or(0)
    }

    pub fn parting(self) -> Option<Parting<'a>> {
        (0..self.len()).find_map(|offset| {
            // A run that was stopped made no step in its last pass.
            let is_complete = offset + 1 < self.len();
            let partings = self
                .across_ranks(offset)
                .filter_map(|at| Some(Parting { at, stage: at.stage(is_complete)? }));
            partings.min_by_key(|parting| parting.stage)
        })
    }

    /// The first pass after which either run stepped, on rank 0.
    pub fn first_step(self) -> Option<Moment<'a>> {
        self.moments().find(|at| !(at.actual.updates.is_empty() && at.expected.updates.is_empty()))
    }

    /// Whether `whole`, another fresh run, stored all that it takes to explain a difference.
    pub fn can_be_judged_with(self, whole: &Record) -> bool {
        let lacks_gradients = |Parting { at, stage }: Parting| {
            let is_stored = |pass: &Pass| pass.updates.iter().any(|update| update.values.is_some());
            let stored =
                whole.ranks.get(at.place).and_then(|rank| rank.passes.get(at.expected.index));
            stage == Stage::Gradients
                && self.may_be_reordered()
                && is_stored(at.actual)
                && !stored.is_some_and(is_stored)
        };
        whole.is_whole_at(self.from) && !self.parting().is_some_and(lacks_gradients)
    }

    /// Two numbers have the same sum in either order.
    pub fn may_be_reordered(self) -> bool {
        self.expected.ranks.len() > 2
    }

    pub fn effect_on_loss(self) -> Option<String> {
        let losses = |at: Moment| Some((at.when(), [at.actual.loss?, at.expected.loss?]));
        let (when, pair) = self.moments().filter_map(losses).find(|(_, [a, b])| a != b)?;
        let [actual, expected] = told_apart(pair);
        Some(format!("The loss first differs in {when}: {actual} instead of {expected}."))
    }

    /// A note, where the resumed run went on from before the save was complete.
    pub fn repeated_steps(self, landed: usize) -> Option<String> {
        let [from, landed] = [self.from, landed].map(|pass| self.expected.steps_before(pass));
        (from < landed).then(|| {
            let repeated = count((landed - from) as usize, "step");
            format!(
                "The resumed run went on from step {from}, and so repeated {repeated}: \
                 the save landed late, or an older one was loaded."
            )
        })
    }
}

impl<'a> Moment<'a> {
    /// The step that the pass belongs to, counted from 1.
    pub fn step(self) -> u64 {
        self.expected.steps + 1
    }

    /// "step 25", or "step 25 on rank 1".
    pub fn when(self) -> String {
        let rank =
            if self.has_ranks { format!(" on rank {}", self.rank.number) } else { String::new() };
        format!("step {}{rank}", self.step())
    }

    /// The steps that followed the pass: each the actual run's, and the expected one's.
    pub fn updates(self) -> impl Iterator<Item = [&'a Update; 2]> + Clone {
        self.actual.updates.iter().zip(&self.expected.updates).map(<[_; 2]>::from)
    }

    /// Whether the model, or the script, was handed other data. Labels seldom reach the model.
    pub fn has_other_batch(self) -> bool {
        let fetches = self.actual.fetch.as_ref().zip(self.expected.fetch.as_ref());
        self.actual.batch != self.expected.batch
            || fetches.is_some_and(|(actual, expected)| actual.batch != expected.batch)
    }

    /// The trained objects that entered the pass with other parameters.
    pub fn other_parameters(self) -> impl Iterator<Item = &'a str> {
        let differing = self.expected.differing(self.actual, Part::Parameters);
        differing.filter(move |name| self.rank.has(name, Trait::Trained))
    }

    fn stage(self, is_complete: bool) -> Option<Stage> {
        let Self { expected, actual, .. } = self;
        // Those that enter the first pass are compared whole, and the inputs still need a look.
        if self.offset > 0 && self.other_parameters().next().is_some() {
            Some(Stage::Parameters)
        } else if expected.outcome != actual.outcome {
            Some(Stage::Forward)
        } else if is_complete && expected.updates.len() != actual.updates.len() {
            Some(Stage::Stepping)
        } else if self.updates().any(|[a, b]| a.gradients != b.gradients) {
            // Losses of a narrow type are often equal by chance.
            Some(if expected.batch == actual.batch { Stage::Gradients } else { Stage::Forward })
        } else {
            self.updates().any(|[a, b]| a.parameters != b.parameters).then_some(Stage::Update)
        }
    }
}

/// Whether two passes agree in a part of the trained models, or of the optimizers.
fn has_same(rank: &Rank, a: &Pass, b: &Pass, part: Part) -> bool {
    let counts = |name: &&String| part == Part::Slots || rank.has(name, Trait::Trained);
    let mut names =
        a.marks.get(&part).into_iter().flat_map(|marks| marks.keys()).filter(counts).peekable();
    names.peek().is_some() && names.all(|name| a.mark(part, name) == b.mark(part, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resume::record::{Kind, Object};

    /// A word for each pass: a letter for its weights, and then its batch.
    fn record(words: &str) -> Record {
        let pass = |(index, word): (usize, &str)| Pass {
            index,
            batch: Some(word[1..].into()),
            outcome: word.into(),
            marks: [(Part::Parameters, [("net".into(), word[..1].into())].into())].into(),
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
        Record { ranks: vec![rank], ..Record::default() }
    }

    /// Where a run goes on from a save that landed at pass 5, and after how many passes it parts.
    fn resumed(words: &str) -> (usize, Option<usize>) {
        let (straight, resumed) = (record("a0 a1 b2 b3 c4 c5 d6 d7"), record(words));
        let timeline = Timeline::align(&straight, &resumed, [5, 5]);
        (timeline.from, timeline.parting().map(|parting| parting.at.offset))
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

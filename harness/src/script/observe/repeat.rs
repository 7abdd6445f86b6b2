//! Where two fresh runs diverge, and what varies between them.

use super::inputs;
use crate::diagnose::observations::{Evidence, Fact, Relation, Stage, Variation};
use crate::script::alignment::{Alignment, PassPair};
use crate::script::recording::{Part, Recording, Trait};

/// The first pass in which two runs from the start differ.
#[derive(Clone, Copy)]
pub struct Divergence<'a> {
    alignment: Alignment<'a>,
    pair: PassPair<'a>,
    /// `None` if they begin with different weights.
    stage: Option<Stage>,
}

impl<'a> Divergence<'a> {
    pub fn between(first: &'a Recording, second: &'a Recording) -> Option<Self> {
        let alignment = Alignment::from_the_start(first, second);
        let start = alignment.across_ranks(0).find(|pair| pair.different_model().is_some());
        let (pair, stage) = match start {
            Some(pair) => (pair, None),
            None => alignment.divergence().map(|(pair, stage)| (pair, Some(stage)))?,
        };
        Some(Self { alignment, pair, stage })
    }

    pub fn pass(self) -> usize {
        self.pair.offset
    }

    pub fn evidence(self, variation: Option<Variation>) -> Evidence {
        let Self { alignment, pair, stage } = self;
        let model = || pair.different_model().unwrap_or_default().into();
        let fact = stage.map_or_else(|| Fact::DifferentStart { model: model() }, Fact::Diverged);
        let mut evidence = Evidence::new(Relation::Repeated, alignment.expected.ranks.len());
        evidence.observations.push(pair.observe(fact));
        evidence.observations.extend(inputs::differences(alignment, pair));
        evidence.observations.extend(variation.map(|one| pair.observe(Fact::Varies(one))));
        evidence
    }

    /// The generators that differ, and were drawn from where the difference arose.
    pub fn generators(self) -> Option<Variation> {
        let PassPair { expected, actual, rank, .. } = self.pair;
        let before = &rank.passes[expected.index.saturating_sub(1)];
        let moved_before =
            |name| expected.differing(before, Part::Generator).any(|one| one == name);
        let moves_later = |name| {
            let mut later = rank.passes[expected.index..].iter();
            later.any(|pass| expected.differing(pass, Part::Generator).any(|one| one == name))
        };
        let is_source = |name: &&'a str| match self.stage {
            // It initialises the layers, and it seeds the loaders.
            None => *name == "torch",
            Some(Stage::Forward) if self.pair.batch_differs() && expected.index == 0 => {
                moves_later(*name)
            }
            Some(Stage::Forward) if self.pair.batch_differs() => moved_before(*name),
            Some(Stage::Forward) => expected.has_used(name),
            Some(_) => false,
        };
        let differing = expected.differing(actual, Part::Generator);
        let names: Vec<_> = differing.filter(is_source).map(String::from).collect();
        (!names.is_empty()).then_some(Variation::Generators(names))
    }

    /// What runs that recorded their layers show besides.
    pub fn in_detail(self) -> Option<Variation> {
        if self.stage.is_none() || self.pair.batch_differs() {
            return self.idle_generators();
        }
        // A digest of a few elements may show a difference late.
        let mut pairs = self.alignment.pairs().take_while(|pair| pair.offset <= self.pass());
        pairs.find_map(|pair| in_forward(pair).or_else(|| self.in_backward(pair)))
    }

    /// A loader seeds the global generators of its workers, so those matter only if they were used.
    fn idle_generators(self) -> Option<Variation> {
        let PassPair { expected, actual, rank, .. } = self.pair;
        let may_be_used = |name: &&str| {
            !rank.has(name, Trait::Global)
                || *name == "torch"
                || rank.generators_drawn.iter().any(|drawn| drawn == name)
        };
        let differing = expected.differing(actual, Part::Generator);
        let names: Vec<_> = differing.filter(may_be_used).map(String::from).collect();
        (!names.is_empty()).then_some(Variation::IdleGenerators(names))
    }

    fn in_backward(self, pair: PassPair) -> Option<Variation> {
        // Any different loss gives different gradients.
        let mut ranks = self.alignment.across_ranks(pair.offset);
        if ranks.any(|one| one.expected.loss_digest != one.actual.loss_digest)
            || pair.different_model().is_some()
        {
            return None;
        }
        let pairs = pair.expected.layers.backward.iter().zip(&pair.actual.layers.backward);
        let (first, _) = pairs
            .take_while(|(a, b)| a.operation == b.operation)
            .find(|(a, b)| a.gradients != b.gradients)?;
        Some(Variation::Backward { layer: first.layer.clone(), operation: first.operation.clone() })
    }
}

fn in_forward(pair: PassPair) -> Option<Variation> {
    // With different weights, any layer returns something else.
    if pair.different_model().is_some() {
        return None;
    }
    let pairs = pair.expected.layers.forward.iter().zip(&pair.actual.layers.forward);
    let (first, _) = pairs
        .take_while(|(a, b)| a.layer == b.layer)
        .find(|(a, b)| a.inputs == b.inputs && a.outputs != b.outputs)?;
    Some(Variation::Forward { layer: first.layer.clone() })
}

/// Whether `second` seems to continue from files that `first` left.
pub fn continues(first: &Recording, second: &Recording) -> bool {
    let (Some(first), Some(second)) = (first.ranks.first(), second.ranks.first()) else {
        return true;
    };
    let start = &second.passes[0];
    let mut different = start.differing(&first.passes[0], Part::Parameters);
    let Some(model) = different.find(|name| first.has(name, Trait::Trained)) else { return false };
    let weights = start.digest(Part::Parameters, model);
    let is_optimizer = |name: &str| start.digest(Part::OptimizerState, name).is_some();
    second.loads.len() > first.loads.len()
        || second.loads.iter().any(|load| is_optimizer(&load.object))
        || second.passes.len() < first.passes.len()
        || first.passes.iter().any(|pass| pass.digest(Part::Parameters, model) == weights)
}

//! Tells a fault from a gradient that jumped by rounding, and finds the layer.
//!
//! Both runs make the step again, with every weight moved a little. A value that lay on the corner of
//! a ReLU then no longer does, and the jump is gone. A fault stays as it was.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::factors;
use super::gaps::{self, Found, Gradients};
use super::inputs::{self, Weights};
use super::step::{Joined, StepPair, totals_match};
use crate::diagnose::observations::{How, Place, RunDifference};
use crate::script::recording::Recording;
use crate::script::recording::lockstep::{Measure, Totals};
use crate::state::DType;

/// A step whose gradients differ by more than rounding, for no known reason.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub step: u64,
    pub is_large: bool,
    /// Whether its tensors are tiny beside the others, and may be only noise.
    pub is_tiny: bool,
    pub half: Option<DType>,
    /// Each with its rank. The one that differs most is first.
    tensors: Vec<(usize, Measure)>,
    peak: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Rounding,
    Fault,
    Unknown,
}

impl Suspect {
    pub fn of(step: u64, gradients: &Gradients) -> Option<Self> {
        let mut found = gradients.beyond_rounding();
        found.sort_by(|a, b| gradients.excess(b.1).total_cmp(&gradients.excess(a.1)));
        found.sort_by_key(|(_, one)| !gradients.is_large(one));
        let is_large = gradients.is_large(found.first()?.1);
        let tensors = found.into_iter().map(|(rank, one)| (rank, one.clone())).collect();
        Some(Self {
            step,
            is_large,
            is_tiny: false,
            half: gradients.half,
            tensors,
            peak: gradients.peak,
        })
    }

    /// Of the tiny gradients that differ, and that are in none of the `earlier` suspects.
    pub fn of_tiny(step: u64, gradients: &Gradients, earlier: &[Self]) -> Option<Self> {
        let known = || earlier.iter().flat_map(|suspect| &suspect.tensors);
        let found = gradients.tiny_and_different().into_iter();
        let new = found.filter(|(_, one)| !known().any(|(_, known)| known.name == one.name));
        let tensors = Vec::from_iter(new.map(|(rank, one)| (rank, one.clone())));
        let (half, peak) = (gradients.half, gradients.peak);
        (!tensors.is_empty()).then_some(Self {
            step,
            is_large: true,
            is_tiny: true,
            half,
            tensors,
            peak,
        })
    }

    /// The tiny gradients that are no noise: after the move they differ as before, and the leading
    /// run's own have hardly changed.
    fn real_ones<'a>(&self, pair: &StepPair<'a>, again: &Gradients<'a>) -> Found<'a> {
        let is_real = |&(rank, now): &(usize, &Measure)| {
            let mut before =
                self.tensors.iter().filter(|one| one.0 == rank && one.1.name == now.name);
            before.any(|(_, before)| is_alike(before, now))
                && moved(pair, now).all(|moved| 5.0 * moved.gap.sqrt() < now.gap.sqrt())
        };
        again.different.iter().rev().copied().filter(is_real).collect()
    }

    /// `runs` made the step again: the one that followed, and the one that led.
    pub fn outcome(&self, runs: [&Recording; 2]) -> Outcome {
        let Some(pair) = StepPair::of(runs, self.step) else { return Outcome::Unknown };
        let Some(again) = Gradients::of(&pair, self.peak) else { return Outcome::Unknown };
        if self.is_tiny {
            let is_noise = self.real_ones(&pair, &again).is_empty();
            return if is_noise { Outcome::Rounding } else { Outcome::Fault };
        }
        let found = again.beyond_rounding();
        let found =
            HashMap::<_, _>::from_iter(found.iter().map(|&(rank, one)| ((rank, &one.name), one)));
        let now = |(rank, before): &(usize, Measure)| found.get(&(*rank, &before.name)).copied();
        // A jump in the same step must not hide a smaller fault in another tensor.
        let is_back = |(index, before): (usize, &(usize, Measure))| {
            let counts = index == 0 || before.1.differing >= before.1.sketch.len();
            counts && now(before).is_some_and(|now| is_alike(&before.1, now))
        };
        if self.tensors.iter().enumerate().any(is_back) {
            return Outcome::Fault;
        }
        let Some(now) = now(&self.tensors[0]).filter(|now| self.is_large && again.is_large(now))
        else {
            return Outcome::Rounding;
        };
        // It is new noise. A deep model has jumps in every step, and far larger ones from the move.
        let moved = moved(&pair, now).map(|one| one.gap / one.size);
        match (moved.fold(0.0, f64::max) / (now.gap / now.size)).sqrt() {
            3.0.. => Outcome::Rounding,
            1.5.. => Outcome::Unknown,
            _ => Outcome::Fault,
        }
    }

    /// What the same runs show of a fault.
    pub fn difference(&self, runs: [&Recording; 2]) -> Option<RunDifference> {
        let pair = StepPair::of(runs, self.step)?;
        let gradients = Gradients::of(&pair, self.peak)?;
        if let Some(scale) = factors::scale(&gradients) {
            return Some(scale);
        }
        let found = if self.is_tiny {
            self.real_ones(&pair, &gradients)
        } else {
            gradients.beyond_rounding()
        };
        let place = first_layer(&pair, false).unwrap_or_else(|| match pair.outputs_match() {
            Some(false) => Place::Forward,
            Some(true) if inputs::sample_weights(&pair) == Weights::Irregular => Place::Loss,
            Some(true) => first_layer(&pair, true).unwrap_or(Place::Backward),
            None => first_layer(&pair, true).unwrap_or(Place::Unknown),
        });
        let layers = match &place {
            Place::In { layer, .. } | Place::Before { layer, .. } => vec![layer.clone()],
            Place::Backward => gaps::layers(&found)[..1].to_vec(),
            _ => Vec::new(),
        };
        Some(RunDifference::new(How::Pass(place), gaps::differences(&found)).blaming(layers))
    }
}

/// How the move changed this gradient in the leading run.
fn moved<'a>(pair: &StepPair<'a>, gradient: &Measure) -> impl Iterator<Item = &'a Measure> {
    let all = pair.expected.gradients().into_iter().flat_map(|(_, all)| &all.different);
    all.filter(|one| one.name == gradient.name)
}

/// Whether two differences have about the same size and direction.
fn is_alike(before: &Measure, now: &Measure) -> bool {
    let gap: f64 = before.sketch.iter().zip(&now.sketch).map(|(a, b)| (a - b).powi(2)).sum();
    let size: f64 = before.sketch.iter().map(|one| one * one).sum();
    now.is_invalid || !now.sketch.is_empty() && gap < 0.25 * size
}

/// The first point of the forward or the backward pass whose totals differ.
fn first_layer(pair: &StepPair, backward: bool) -> Option<Place> {
    let [own, right] = pair.both(|step| totals(step, backward));
    let mut points = own.iter().filter_map(|(key, own)| Some((key, *own, *right.get(key)?)));
    // Each run scales its loss by its own numbers of ranks and passes.
    let factor = if backward {
        points.clone().next().map(|(_, own, right)| right.size / own.size)?
    } else {
        1.0
    };
    let half = pair.half();
    let (&(layer, is_output), ..) = points.find(|&(_, own, right)| {
        let own = Totals { sum: own.sum * factor, size: own.size * factor, ..own };
        totals_match([own, right], half) == Some(false)
    })?;
    let layer = layer.to_owned();
    Some(if is_output == backward {
        Place::Before { layer, backward }
    } else {
        Place::In { layer, backward }
    })
}

/// By layer, and by whether it is the output, in the order of the pass.
fn totals<'a>(step: &Joined<'a>, backward: bool) -> IndexMap<(&'a str, bool), Totals> {
    let mut all = IndexMap::<_, Totals>::new();
    let points = step.shares.iter().flat_map(|(_, step)| &step.points);
    for point in points.filter(|point| point.is_backward == backward) {
        let known = all.entry((&*point.layer, point.is_output)).or_default();
        *known = [*known, point.totals].into_iter().sum();
    }
    all
}

//! Tells a fault from a gradient that jumped by rounding, and finds the layer.
//!
//! Both runs make the step again, with every weight moved a little. A value that lay on the corner of
//! a ReLU then no longer does, and the jump is gone. A fault stays as it was.

use indexmap::IndexMap;

use super::factors;
use super::gaps::{self, Gradients};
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
    pub half: Option<DType>,
    /// The tensor that differs most, with its rank.
    worst: (usize, Measure),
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
        let found = gradients.beyond_rounding();
        let size = |one: &Measure| (gradients.is_large(one), gradients.excess(one));
        let (rank, worst) =
            found.into_iter().reduce(|a, b| if size(b.1) > size(a.1) { b } else { a })?;
        let Gradients { half, peak, .. } = *gradients;
        Some(Self {
            step,
            is_large: gradients.is_large(worst),
            half,
            worst: (rank, worst.clone()),
            peak,
        })
    }

    /// `runs` made the step again: the one that followed, and the one that led.
    pub fn outcome(&self, runs: [&Recording; 2]) -> Outcome {
        let Some(pair) = StepPair::of(runs, self.step) else { return Outcome::Unknown };
        let Some(again) = Gradients::of(&pair, self.peak) else { return Outcome::Unknown };
        let (rank, before) = &self.worst;
        let found = again.beyond_rounding();
        let Some((_, now)) = found.iter().find(|(own, one)| own == rank && one.name == before.name)
        else {
            return Outcome::Rounding;
        };
        let gap: f64 = before.sketch.iter().zip(&now.sketch).map(|(a, b)| (a - b).powi(2)).sum();
        let size: f64 = before.sketch.iter().map(|one| one * one).sum();
        if now.is_invalid || !now.sketch.is_empty() && gap < 0.25 * size {
            return Outcome::Fault;
        }
        if !self.is_large || !again.is_large(now) {
            return Outcome::Rounding;
        }
        // It is new noise. A deep model has jumps in every step, and far larger ones from the move.
        let moved = pair.expected.gradients().into_iter().flat_map(|(_, all)| &all.different);
        let moved = moved.filter(|one| one.name == now.name).map(|one| one.gap / one.size);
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
        let found = gradients.beyond_rounding();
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

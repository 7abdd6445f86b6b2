//! Which of a step's differences are larger than rounding.

use indexmap::IndexMap;

use super::step::{Joined, StepPair};
use crate::compare::{Difference, Distance, Gap, tolerance};
use crate::script::recording::lockstep::{Half, Measure, Measures, Role};
use crate::state::{Component, DType, Name, TensorInfo};

/// With fewer elements, two tensors may agree in direction by chance.
const MIN_ELEMENTS: usize = 8;

/// The tensors that differ, each with its rank.
pub type Found<'a> = Vec<(usize, &'a Measure)>;

/// How the gradients of one step differ.
pub struct Gradients<'a> {
    pub compared: usize,
    pub different: Found<'a>,
    /// The largest root mean square among them.
    pub size: f64,
    /// The same over all steps so far.
    pub peak: f64,
    pub half: Option<DType>,
}

impl<'a> Gradients<'a> {
    /// `None` if they were not measured. `peak` is that of the step before.
    pub fn of(pair: &StepPair<'a>, peak: f64) -> Option<Self> {
        let all = pair.actual.gradients();
        let size = all.iter().map(|(_, one)| one.largest_rms).reduce(f64::max)?;
        Some(Self {
            compared: pair.actual.first().gradients.iter().map(|one| one.compared).sum(),
            different: all.into_iter().flat_map(|(rank, one)| each(rank, one)).collect(),
            size,
            peak: peak.max(size),
            half: pair.half(),
        })
    }

    /// As a fraction of a tensor's norm.
    pub fn limit(&self) -> f64 {
        tolerance::one_call(self.half)
    }

    /// The norm of the noise in a gradient that should be zero. Near a minimum every gradient is a
    /// small sum of terms that are still large, so earlier steps count too.
    pub fn noise(&self, one: &Measure) -> f64 {
        let share = tolerance::ZERO_GRADIENT * self.limit() / tolerance::RTOL;
        share * self.size.max(0.1 * self.peak) * (one.elements as f64).sqrt()
    }

    /// The difference as a multiple of what rounding allows.
    pub fn excess(&self, one: &Measure) -> f64 {
        let allowed = self.limit() * one.size.sqrt() + self.noise(one);
        if one.is_invalid { f64::INFINITY } else { one.gap.sqrt() / allowed }
    }

    /// Those that differ by more than rounding, the last layer first.
    pub fn beyond_rounding(&self) -> Found<'a> {
        let is_beyond = |one: &Measure| self.excess(one) > 1.0 || self.is_clearly_scaled(one);
        self.different.iter().rev().copied().filter(|(_, one)| is_beyond(one)).collect()
    }

    /// Those that pass as rounding only because they are tiny beside the others. Each is either
    /// zero apart from noise, or wrong: Adam makes a full step from a tiny gradient too.
    pub fn tiny_and_different(&self) -> Found<'a> {
        let is_tiny = |one: &Measure| {
            self.excess(one) <= 1.0
                && one.differing >= MIN_ELEMENTS
                && one.gap.sqrt() > tolerance::TINY_GRADIENT * one.size.sqrt()
        };
        self.different.iter().rev().copied().filter(|(_, one)| is_tiny(one)).collect()
    }

    /// Whether it is more than a jump that needs no second look.
    pub fn is_large(&self, one: &Measure) -> bool {
        let share = self.limit().max(tolerance::GRADIENT_JUMP);
        let margin = if self.half.is_some() { 1.0 } else { tolerance::CLEAR_MARGIN };
        one.is_invalid
            || one.gap.sqrt() > share * one.size.sqrt() + margin * self.noise(one)
            || self.is_clearly_scaled(one)
    }

    /// Noise has no direction, so this shows in a gradient that is tiny beside the others.
    fn is_clearly_scaled(&self, one: &Measure) -> bool {
        let change = (factor(one) - 1.0).abs();
        self.half.is_none()
            && self.size > 0.01 * self.peak
            && one.differing >= MIN_ELEMENTS
            && factor(one) > tolerance::RTOL
            && change > tolerance::CLEAR_MARGIN * tolerance::RTOL
            && one.across.sqrt() < 0.1 * change * one.size.sqrt()
    }
}

fn each(rank: usize, measures: &Measures) -> impl Iterator<Item = (usize, &Measure)> {
    measures.different.iter().map(move |one| (rank, one))
}

/// What the leading run's tensor must be multiplied by to come nearest.
pub fn factor(one: &Measure) -> f64 {
    1.0 + one.along / one.size
}

/// The tensors of the state that enters `step`, as far as they differ by more than the rounding of
/// what changed them. That is a fraction `limit` of their change.
pub fn in_state<'a>(step: &Joined<'a>, wanted: &[Role], limit: f64) -> Found<'a> {
    let is_beyond = |one: &Measure| {
        let ulp = tolerance::ulp(one.half.map_or(DType::F32, Half::dtype)).0;
        // A running mean that should be zero holds only rounding.
        let zero = match one.role {
            Role::Buffer => limit / tolerance::RTOL * tolerance::FRAMEWORK_ATOL,
            _ => 0.0,
        };
        let allowed = limit * one.change.sqrt()
            + 2.0 * ulp * one.size.sqrt()
            + zero * (one.elements as f64).sqrt();
        one.is_invalid || !one.is_float || one.gap.sqrt() > allowed
    };
    let all = step.state().into_iter().flatten().flat_map(|(rank, one)| each(rank, one));
    all.filter(|(_, one)| wanted.contains(&one.role) && is_beyond(one)).collect()
}

/// One for each tensor, with the largest difference on any rank.
pub fn differences(found: &Found) -> Vec<Difference> {
    let mut by_name = IndexMap::<_, Found>::new();
    found.iter().for_each(|&pair| by_name.entry(&pair.1.name).or_default().push(pair));
    by_name.values().filter_map(difference).collect()
}

fn difference(ranks: &Found) -> Option<Difference> {
    let largest = |one: &Measure| if one.is_invalid { f64::INFINITY } else { one.largest };
    let (_, one) = ranks.iter().max_by(|a, b| largest(a.1).total_cmp(&largest(b.1)))?;
    let (prefix, component) = match one.role {
        Role::Trained | Role::Frozen => ("model", Component::Parameters),
        Role::Buffer => ("model", Component::Statistics),
        Role::Average => ("ema", Component::Ema),
        Role::Gradient => ("grad", Component::Gradients),
    };
    // The script may call its copy `ema` too.
    let text = format!("{prefix}.{}", one.name).replace("ema.ema.", "ema.");
    let dtype = if one.is_float { one.half.map_or(DType::F32, Half::dtype) } else { DType::I64 };
    let Measure { elements, differing, scale, .. } = **one;
    let distance = Distance { elements, differing, largest: largest(one), scale, first: None };
    let gap = Gap::Values { dtypes: [dtype; 2], distance };
    let info = TensorInfo::new(component, &text);
    Some(Difference::new(Name::new(text, info), ranks.iter().map(|&(rank, _)| rank), gap))
}

/// The layers that these tensors belong to. Only the first few are named.
pub fn layers(found: &Found) -> Vec<String> {
    let owner =
        |one: &Measure| one.name.rsplit_once('.').map_or(&*one.name, |pair| pair.0).to_owned();
    let layers = indexmap::IndexSet::<_>::from_iter(found.iter().map(|(_, one)| owner(one)));
    layers.into_iter().take(3).collect()
}

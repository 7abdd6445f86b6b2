//! The input of the rules: differences, and what is known about how they arose.

use super::Label;
use super::observations::Observation;
use super::passes::Passes;
use crate::Result;
use crate::checkpoint::Rename;
use crate::compare::{Criteria, Difference, Pairing, Side, all_blocks, same};
use crate::finding::{Cause, Explanation, wording};
use crate::state::{Array, Component, DType, Name};

/// What had just happened when the two states were taken.
#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    /// Nothing is known: two checkpoints.
    Unknown,
    /// The replicas of one state are compared with each other.
    Replicas,
    /// Two jobs were built.
    Start,
    /// One command was run twice from the start.
    Repeat,
    /// The subject is what a script saved of the reference.
    Save,
    /// The subject was restored from the reference.
    Load(&'a Load),
    /// The subject is the reference, changed in place or by a pass that the other side did not run.
    Edit { by_pass: bool },
    /// Both took a batch through the model.
    Pass(&'a Passes),
    /// They diverged earlier, and no rule could say why.
    Downstream,
}

/// What a load or a copy did, besides the state that it left.
#[derive(Default)]
pub(super) struct Load {
    /// The checkpoint's keys that matched no tensor of the job.
    pub skipped: Vec<String>,
    /// The components that it changed on no replica.
    pub unchanged: Vec<Component>,
    /// The replicas on which it changed nothing, if it changed others.
    pub passed_over: Vec<usize>,
}

/// Two states for the rules to explain.
pub(super) struct Case<'a> {
    pub pairing: &'a Pairing<'a>,
    pub labels: [Label<'a>; 2],
    pub criteria: &'a Criteria,
    pub occasion: Occasion<'a>,
    /// Every tensor that differs.
    pub all: &'a [Difference],
    /// What was seen apart from the tensors.
    pub observations: &'a [Observation],
    /// The differences that have no cause yet.
    pub open: Vec<Difference>,
    /// The lower-precision type that one side was cast to, once that is known. Later rules ignore
    /// this rounding, so that it hides no second fault.
    pub rounded_to: Option<DType>,
    /// The causes found so far.
    pub named: Vec<Cause>,
    pub remarks: Vec<Explanation>,
    /// The evidence that the names of two checkpoints match only without a wrapper's prefix.
    pub dropped_prefix: Option<&'a str>,
    /// The rules that would pair the tensors that were found under different names.
    pub renames: Vec<Rename>,
}

/// What a rule returns if it matches.
#[derive(Clone)]
pub(super) struct Claim {
    /// Whole sentences, with the numbers.
    pub evidence: String,
    pub tensors: Vec<Difference>,
}

impl Claim {
    pub fn explanation(&self, cause: Cause) -> Explanation {
        let tensors = self.tensors.iter().map(|tensor| tensor.name.clone()).collect();
        Explanation { cause, evidence: self.evidence.clone(), tensors }
    }
}

impl<'a> Case<'a> {
    pub fn new(
        pairing: &'a Pairing<'a>,
        labels: [Label<'a>; 2],
        criteria: &'a Criteria,
        occasion: Occasion<'a>,
        all: &'a [Difference],
    ) -> Self {
        let (open, named, remarks) = (all.to_vec(), Vec::new(), Vec::new());
        Self {
            pairing,
            labels,
            criteria,
            occasion,
            all,
            observations: &[],
            open,
            rounded_to: None,
            named,
            remarks,
            dropped_prefix: None,
            renames: Vec::new(),
        }
    }

    /// Closes the open differences that `fits` accepts.
    pub fn take(&mut self, mut fits: impl FnMut(&Difference) -> bool) -> Vec<Difference> {
        self.open.extract_if(.., |difference| fits(difference)).collect()
    }

    /// Closes the open differences among `found`.
    pub fn close(&mut self, found: &[Difference]) {
        let names: std::collections::HashSet<_> = found.iter().map(|found| &found.name).collect();
        self.open.retain(|difference| !names.contains(&difference.name));
    }

    /// Every difference in `components`, open or not: a fault inside a step reaches them all.
    pub fn take_all(&mut self, components: &[Component]) -> Vec<Difference> {
        let reached = |difference: &Difference| components.contains(&difference.component());
        self.take(reached);
        self.all.iter().filter(|difference| reached(difference)).cloned().collect()
    }

    /// The sides that may have been made from the other one.
    pub fn derived_sides(&self) -> &'static [Side] {
        match self.occasion {
            Occasion::Save | Occasion::Load(_) | Occasion::Edit { .. } => &[Side::Subject],
            Occasion::Unknown | Occasion::Start | Occasion::Pass(_) => &Side::BOTH,
            Occasion::Repeat | Occasion::Replicas | Occasion::Downstream => &[],
        }
    }

    /// Whether tensors may have been rearranged or cast, which a training step never does.
    pub fn may_be_converted(&self) -> bool {
        matches!(
            self.occasion,
            Occasion::Unknown | Occasion::Start | Occasion::Save | Occasion::Load(_)
        )
    }

    /// The two arrays of a difference, where it first differs.
    pub fn arrays(&self, difference: &Difference) -> [Option<&'a Array>; 2] {
        self.pairing.arrays(&difference.name, difference.pairs[0])
    }

    /// Whether `held` is `value`, or `value` rounded to `rounded_to`.
    pub fn holds_value(&self, held: f64, value: f64) -> bool {
        same(held, value) || same(held, self.narrow(value))
    }

    /// A value rounded to `rounded_to`, if that is set.
    pub fn narrow(&self, value: f64) -> f64 {
        self.rounded_to.map_or(value, |dtype| round(value, dtype))
    }

    /// Whether two arrays hold the same values, apart from rounding to `rounded_to`.
    pub fn same_values(&self, a: &Array, b: &Array) -> Result<bool> {
        if self.rounded_to.is_none() || !a.dtype().is_float() {
            return crate::compare::identical(a, b);
        }
        let either = |(&a, &b): (&f64, &f64)| self.holds_value(a, b) || self.holds_value(b, a);
        Ok(a.shape() == b.shape() && all_blocks(a, b, |a, b| a.iter().zip(b).all(either))?)
    }

    /// Describes the largest of `differences`, as a clause.
    pub fn describe_worst(&self, differences: &[Difference]) -> String {
        wording::worst(differences)
            .map(|difference| wording::clause(difference, self.labels))
            .unwrap_or_default()
    }
}

/// The layer, or the parameter, that a tensor belongs to.
pub(super) fn owner(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(owner, _)| owner)
}

/// The value that `dtype` would store.
pub(super) fn round(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::from_f32(value as f32).into(),
        DType::BF16 => half::bf16::from_f32(value as f32).into(),
        DType::F32 => (value as f32).into(),
        _ => {
            let (mut bytes, mut values) = (Vec::new(), Vec::new());
            dtype.encode(value, &mut bytes);
            dtype.decode(&bytes, &mut values);
            values[0]
        }
    }
}

/// The value of an array's elements, if they are all the same.
pub(super) fn constant(array: &Array) -> Result<Option<f64>> {
    let (mut values, mut first) = (crate::compare::Values::of(array)?, None);
    loop {
        let block = values.next_block()?;
        let Some(&head) = block.first() else { return Ok(first.or(Some(0.0))) };
        let first = *first.get_or_insert(head);
        if !block.iter().all(|&value| same(value, first)) {
            return Ok(None);
        }
    }
}

/// Whether a statistic or a slot is as a fresh start has it: 1 for a variance, and otherwise 0.
pub(super) fn is_fresh(name: &Name, array: &Array) -> Result<bool> {
    Ok(constant(array)? == Some(f64::from(name.role().is_variance())))
}

/// Whether a match with this array is unlikely to be chance, unlike a match with zeros or ones.
pub(super) fn is_distinctive(name: &Name, array: &Array) -> Result<bool> {
    Ok(match constant(array)? {
        None => true,
        Some(value) => {
            array.elements() == 1 && ![0.0, 1.0].contains(&value) && !name.role().is_counter()
        }
    })
}

//! Two jobs' states as they are compared, when they split their batches differently.

use std::mem::discriminant;

use crate::Result;
use crate::engine::Spread;
use crate::state::{Array, DType, State, names};

/// A job's saved replicas, and all replicas that have a part of its `output`.
pub struct JobOutputs<'a> {
    pub saved: State,
    pub all: &'a State,
    pub spread: Spread,
}

impl JobOutputs<'_> {
    fn outputs(&self) -> impl Iterator<Item = &Array> {
        self.all.replicas.iter().filter_map(|tensors| tensors.get(names::OUTPUT))
    }

    /// Whether each replica's `output` is of the same samples as the other job's replica's.
    pub fn has_same_split(&self, other: &Self) -> bool {
        let whole = |job: &Self| job.saved.replicas.len() == job.all.replicas.len();
        let same_split = discriminant(&self.spread) == discriminant(&other.spread)
            && self.outputs().map(Array::shape).eq(other.outputs().map(Array::shape));
        same_split && whole(self) && whole(other)
    }

    /// The state in which each replica holds the `output` and the `loss` of all the samples.
    pub fn joined(mut self) -> Result<State> {
        let Some(first) = self.outputs().next().filter(|_| !matches!(self.spread, Spread::Whole))
        else {
            return Ok(self.saved);
        };
        let mut shape = first.shape().to_vec();
        shape[0] = self.outputs().map(|output| output.shape()[0]).sum();
        let parts = self.outputs().map(Array::bytes).collect::<Result<Vec<_>>>()?;
        let mut changes = Vec::new();
        let bytes = match self.spread {
            Spread::Parts { loss } => {
                changes.push((names::LOSS.into(), Array::from_f32(&[], &[loss])));
                parts.concat()
            }
            Spread::Shards | Spread::Whole => {
                let size = DType::F32.size() * shape[1..].iter().product::<usize>();
                let row = |place: usize| {
                    &parts[place % parts.len()][place / parts.len() * size..][..size]
                };
                (0..shape[0]).flat_map(row).copied().collect()
            }
        };
        changes.push((names::OUTPUT.into(), Array::new(DType::F32, &shape, bytes)));
        self.saved.set(0..self.saved.replicas.len(), &changes);
        Ok(self.saved)
    }
}

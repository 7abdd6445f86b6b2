//! One step, forward pass or evaluation that two jobs both ran.

use crate::compare::Side;
use crate::finding::Layer;
use crate::state::history::{BatchStatistics, BatchSum, LayerTrace, PassTrace};

/// The traces of a step on both sides, and what was the same before it.
#[derive(Default)]
pub(super) struct Passes {
    /// Empty where unknown.
    pub traces: [Vec<PassTrace>; 2],
    pub same_weights: bool,
    pub same_scaler: bool,
    /// Everything that the gradient depends on was the same.
    pub same_state: bool,
    pub evaluation: bool,
}

impl Passes {
    pub fn samples(&self, side: Side) -> Vec<usize> {
        self.traces[side].iter().flat_map(|pass| pass.samples.iter().copied()).collect()
    }

    /// Whether both used the same samples, in any order. `None` if that is unknown.
    pub fn same_samples(&self) -> Option<bool> {
        let [mut a, mut b] = Side::BOTH.map(|side| self.samples(side));
        a.sort_unstable();
        b.sort_unstable();
        (!a.is_empty() && !b.is_empty()).then(|| a == b)
    }

    /// Whether both used the same number of samples.
    pub fn same_size(&self) -> bool {
        self.samples(Side::Subject).len() == self.samples(Side::Reference).len()
    }

    /// Whether they split the step into different numbers of batches.
    pub fn different_batches(&self) -> bool {
        self.traces[0].len() != self.traces[1].len()
    }

    /// The sizes of a side's parts of the batch, empty ones left out.
    pub fn parts(&self, side: Side) -> Vec<usize> {
        let parts = self.traces[side].iter().flat_map(|pass| pass.parts.iter().copied());
        parts.filter(|&part| part > 0).collect()
    }

    /// Whether the layers' digests cover the same batches on both sides, and can be compared.
    pub fn layers_match_up(&self) -> bool {
        let [a, b] = &self.traces;
        let lined_up = |(a, b): (&PassTrace, &PassTrace)| {
            !a.layers.is_empty() && a.layers.len() == b.layers.len() && a.samples == b.samples
        };
        !a.is_empty() && a.len() == b.len() && a.iter().zip(b).all(lined_up)
    }

    /// The first layer whose output differs.
    pub fn first_to_differ(&self) -> Option<[&LayerTrace; 2]> {
        let [a, b] = &self.traces;
        let layers = a.iter().zip(b).flat_map(|(a, b)| a.layers.iter().zip(&b.layers));
        let mut layers = layers.filter(|_| self.layers_match_up());
        layers.find(|(a, b)| a.output != b.output).map(|(a, b)| [a, b])
    }

    /// The first layer with matching inputs and a different output, if there is one.
    pub fn first_layer(&self) -> Option<Layer> {
        let [a, _] = self.first_to_differ().filter(|[a, b]| a.input == b.input)?;
        Some(Layer { name: a.name.clone(), backward: a.backward })
    }

    /// Whether every layer is known to have the same output in the forward pass.
    pub fn same_forward(&self) -> bool {
        self.layers_match_up() && self.first_to_differ().is_none_or(|[layer, _]| layer.backward)
    }

    /// Whether some layer is known to have a different output in the forward pass.
    pub fn different_forward(&self) -> bool {
        self.layers_match_up() && !self.same_forward()
    }

    /// Each sum over samples in the model's own code, with what it did in each pass of both sides.
    pub fn sums(&self) -> impl Iterator<Item = (&str, [Vec<&BatchSum>; 2])> {
        let of_side = |side: Side, name: &str| {
            let layers = self.traces[side].iter().flat_map(|pass| &pass.layers);
            layers
                .filter(|layer| layer.name == name)
                .filter_map(|layer| layer.sum.as_ref())
                .collect()
        };
        let layers = self.traces[0].iter().take(1).flat_map(|pass| &pass.layers);
        let names = layers.filter(|layer| layer.sum.is_some()).map(|layer| layer.name.as_str());
        let sums = names.map(move |name| (name, Side::BOTH.map(|side| of_side(side, name))));
        sums.filter(|(_, sums): &(_, [Vec<_>; 2])| self.same_size() && !sums[1].is_empty())
    }

    /// The batch statistics that a layer computed on one side, in every pass.
    pub fn statistics(&self, side: Side, layer: &str) -> Vec<&BatchStatistics> {
        let layers = self.traces[side].iter().flat_map(|pass| &pass.layers);
        let taken = layers.filter(|found| found.name == layer).flat_map(|found| &found.statistics);
        taken.filter(|statistics| statistics.samples > 0).collect()
    }
}

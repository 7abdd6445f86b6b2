//! A checked model.

use std::path::PathBuf;

use super::graph::Graph;
use super::outline::Outline;
use super::tensor::Declared;
use crate::state::{DType, Tensors};
use crate::support::keys::MAX_EXACT;

pub struct Model {
    pub inputs: Vec<Input>,
    /// One sample's shape.
    pub output: Vec<usize>,
    /// In the order of PyTorch's `state_dict()`.
    pub tensors: Vec<Declared>,
    pub training: Graph,
    pub evaluation: Graph,
    pub source: Source,
}

/// An argument of the forward.
pub struct Input {
    pub name: String,
    /// One sample's.
    pub shape: Vec<usize>,
    pub dtype: DType,
}

/// How the model was described.
pub enum Source {
    /// Every layer, each before those inside it.
    Layers(Vec<Outline>),
    File {
        /// The graph file, and then that of its constants if it has any.
        paths: Vec<PathBuf>,
        /// What the graph file says, as JSON in one fixed layout. Snapshots store its digest, so a key
        /// that a later release adds must be left out where a file does not have it.
        graph: String,
        constants: Tensors,
    },
}

impl Model {
    pub fn is_imported(&self) -> bool {
        matches!(self.source, Source::File { .. })
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        match &self.source {
            Source::Layers(_) => &[],
            Source::File { paths, .. } => paths,
        }
    }

    /// How many classes its output can score.
    pub fn classes(&self) -> usize {
        self.output.first().map_or(1, |&classes| classes.min(MAX_EXACT))
    }

    pub fn graph(&self, training: bool) -> &Graph {
        if training { &self.training } else { &self.evaluation }
    }

    /// The maximum number of elements that one sample has in any value.
    pub fn widest(&self) -> usize {
        self.training.widest.max(self.evaluation.widest)
    }

    /// How many samples are evaluated together, so that a value has about this many elements.
    pub fn evaluation_chunk(&self, elements: usize) -> usize {
        if self.evaluation.joins_samples() { usize::MAX } else { elements.div_ceil(self.widest()) }
    }

    /// The size of the smallest table that an input is an index into.
    pub fn index_limit(&self, input: usize) -> Option<usize> {
        let limits = self.training.index_limits.iter().chain(&self.evaluation.index_limits);
        limits.filter(|(index, _)| *index == input).map(|&(_, size)| size).min()
    }
}

//! How two runs differ whose commands differ in a setting, such as the number of ranks.
//!
//! Each step of both began with the same state, so no difference is an effect of an earlier one.
//! Each pair of values is the subject's and the reference's.

use crate::compare::Difference;

#[derive(Clone, Debug)]
pub struct RunDifference {
    pub how: How,
    /// Never empty. The first is nearest to the cause.
    pub tensors: Vec<Difference>,
    pub sources: Vec<String>,
    /// The subject was resumed, and a fresh run with its setting does not differ in this way.
    pub is_from_resume: bool,
}

#[derive(Clone, Debug)]
pub enum How {
    /// The state that enters the first step.
    Start,
    Samples {
        sizes: [usize; 2],
        shared: usize,
        /// Their loaders took the same indices.
        same_indices: bool,
    },
    /// The sources are the generators.
    Random(Draw),
    /// The source is the first BatchNorm layer.
    BatchStatistics {
        parts: [Vec<usize>; 2],
        /// The gradients match.
        only_running: bool,
    },
    SampleWeights {
        parts: [Vec<usize>; 2],
        /// Against the reference, how many times more one sample counts than another.
        spread: f64,
    },
    Scale(Scale),
    /// The subject's ranks have different gradients.
    RankGradients,
    Hyperparameters(Vec<(String, [String; 2])>),
    Steps([u64; 2]),
    /// The gradients differ, with the same state and samples.
    Pass(Place),
    /// The gradients match, and the weights after the step do not.
    Update,
    /// No optimizer showed the gradients, and the weights after the step differ.
    UpdateByHand,
    /// Only one run trains these parameters.
    Trained,
    Buffers,
    Average,
    /// The source is its line.
    Evaluation,
}

/// Where random numbers differ, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draw {
    /// In the forward pass, since the batch is split differently.
    Split,
    /// In the forward pass, since only one run is compiled.
    Compiled,
    /// In the forward pass, with the same split.
    State,
    /// Only one run draws in the backward pass.
    Backward,
    /// In making the batch.
    Batch { is_split_differently: bool },
}

impl Draw {
    pub fn is_by_design(self) -> bool {
        matches!(self, Self::Split | Self::Compiled | Self::Batch { is_split_differently: true })
    }
}

#[derive(Clone, Debug)]
pub struct Scale {
    /// The smallest and the largest.
    pub factors: [f64; 2],
    /// It holds for every tensor.
    pub is_whole: bool,
    /// The shards of one tensor have different factors.
    pub by_shard: bool,
    /// It is a mean over this many steps, since noise hides it in each one.
    pub steps: Option<usize>,
}

/// Where in a pass two runs begin to differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a layer whose inputs match.
    In {
        layer: String,
        backward: bool,
    },
    /// In what reaches a layer, from code outside any layer.
    Before {
        layer: String,
        backward: bool,
    },
    Forward,
    /// The outputs match, and the gradient of the loss does not.
    Loss,
    /// The outputs match.
    Backward,
    Unknown,
}

impl RunDifference {
    pub fn new(how: How, tensors: Vec<Difference>) -> Self {
        Self { how, tensors, sources: Vec::new(), is_from_resume: false }
    }

    pub fn blaming(self, sources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { sources: sources.into_iter().map(Into::into).collect(), ..self }
    }
}

impl How {
    pub fn is_same_kind(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Whether it goes away with dropout and the statistics of the batch turned off.
    pub fn is_split_effect(&self) -> bool {
        match self {
            Self::Random(draw) => !matches!(draw, Draw::Batch { .. }),
            Self::BatchStatistics { only_running, .. } => !only_running,
            _ => false,
        }
    }

    /// Whether it changes the gradients.
    pub fn is_in_pass(&self) -> bool {
        matches!(
            self,
            Self::Samples { .. }
                | Self::Random(_)
                | Self::SampleWeights { .. }
                | Self::Scale(_)
                | Self::RankGradients
                | Self::Pass(_)
        )
    }
}

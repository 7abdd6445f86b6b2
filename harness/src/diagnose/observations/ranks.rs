//! How a rank of one run relates to the others.

use crate::compare::Difference;
use crate::state::Name;

#[derive(Clone, Debug)]
pub enum RankFact {
    /// Its parameters are not rank 0's, in a model that DDP does not keep equal.
    OwnParameters {
        model: String,
        link: Link,
    },
    /// Its gradients and parameters differ from rank 0's in the resumed run, and not in the straight one.
    DivergedAfterResume {
        model: String,
    },
    /// It evaluates with running statistics that are not those of rank 0.
    OwnStatistics {
        model: String,
        site: String,
        tensors: Vec<Difference>,
    },
    /// These buffers are not rank 0's as a training forward begins.
    OwnBuffers {
        tensors: Vec<Name>,
        are_read: bool,
    },
    SameBatches(SameBatches),
    RepeatedSamples(RepeatedSamples),
}

/// What differed between two ranks just before their parameters did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankDifference {
    Start,
    Stepping,
    Gradients,
    Hyperparameters,
    Unknown,
}

/// What shows that the ranks are meant to train one model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// They have the same gradients at every step.
    SameGradients(RankDifference),
    /// They began equal, no rank sends tensors, and DDP keeps the other models equal.
    BesideDdp,
    /// They began equal, and no rank sends tensors. They may be independent runs.
    SameStart,
}

/// A rank has the batches and the parameters of an earlier rank.
#[derive(Clone, Debug)]
pub struct SameBatches {
    pub other_rank: usize,
    /// In how many passes, and of how many.
    pub passes: [usize; 2],
    /// Each rank changes the samples by its own random numbers.
    pub has_own_noise: bool,
    pub first_indices: Option<String>,
    /// The name and the class of a sampler that is meant to split the data.
    pub sampler: Option<(String, String)>,
    pub has_loader: bool,
}

/// The ranks split an evaluation, and some samples are in two shares.
#[derive(Clone, Debug)]
pub struct RepeatedSamples {
    pub ranks: usize,
    pub distinct: usize,
    /// The indices of those that come again.
    pub repeated: Vec<u64>,
    pub site: String,
    /// The ranks add up their figures. Otherwise the script may drop the repeats, or join nothing.
    pub are_summed: bool,
}

impl RankFact {
    /// Whether a script that does this on purpose would look the same.
    pub fn is_hint(&self) -> bool {
        matches!(
            self,
            Self::OwnParameters { link: Link::SameStart, .. }
                | Self::OwnBuffers { are_read: false, .. }
                | Self::RepeatedSamples(RepeatedSamples { are_summed: false, .. })
        )
    }

    /// The variables, layers and lines that it is about.
    pub fn sources(&self) -> Vec<String> {
        match self {
            _ if self.is_hint() => Vec::new(),
            Self::OwnParameters { model, .. } | Self::DivergedAfterResume { model, .. } => {
                vec![model.clone()]
            }
            Self::OwnStatistics { site, tensors, .. } => {
                let layers = tensors
                    .iter()
                    .take(6)
                    .filter_map(|one| Some(one.name.rsplit_once('.')?.0.to_owned()));
                [site.clone()].into_iter().chain(layers).collect()
            }
            Self::OwnBuffers { tensors, .. } => {
                tensors.iter().take(4).map(Name::to_string).collect()
            }
            Self::SameBatches(found) => {
                found.sampler.iter().map(|(name, _)| name.clone()).collect()
            }
            Self::RepeatedSamples(found) => vec![found.site.clone()],
        }
    }
}

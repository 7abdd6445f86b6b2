//! How the state of one run changed, or did not.

use crate::state::Name;

#[derive(Clone, Debug)]
pub enum TrainingFact {
    /// These tensors hold NaN or infinity from here to the end.
    NonFinite { tensors: Vec<Name>, has_scaler: bool, loss_recovers: bool },
    /// The loss is NaN or infinite in this pass and in all later ones.
    NonFiniteLoss { passes: usize },
    /// The float32 weights of a model in use have come to fit a narrower type.
    Rounded { model: String, dtype: String, site: Option<String> },
    /// Few of an averaged copy's weights ever change. The shares are its own and the model's.
    AverageStands { average: String, dtype: String, moved: [f64; 2] },
    /// An averaged copy's parameters change, and its statistics never do.
    StaleStatistics { average: String, used: StaleUse },
    /// The forward and the backward of one pass both changed these layers' statistics.
    StatisticsRecomputed { layers: Vec<String> },
    /// A forward on samples that the model never trains on changed its statistics.
    StatisticsFromHeldOut { model: String, layer: String, site: String },
    /// An optimizer stepped with no new gradients, and its state changed.
    ExtraStep { optimizer: String, site: String, times: usize },
    /// These parameters get gradients, belong to no optimizer, and never change.
    Unoptimized { tensors: Vec<Name> },
    /// A generator that the training draws from is as it was after `earlier` steps.
    GeneratorReturns { generator: String, earlier: u64, times: usize, site: Option<String> },
    /// A loader's worker draws what one drew after `earlier` steps. `workers` are the two.
    WorkerRepeats { generator: String, workers: [usize; 2], earlier: u64 },
    /// A shuffled epoch has the order of the one before it.
    OrderRepeats { sampler: String, class: String, samples: usize, has_set_epoch: bool },
}

/// What the script does with an averaged copy whose statistics never change.
#[derive(Clone, Debug)]
pub enum StaleUse {
    /// At this line.
    Evaluated(String),
    Saved,
    /// It may recompute them after the last step that was seen.
    Unknown,
}

impl TrainingFact {
    /// The variables, layers and lines that it is about.
    pub fn sources(&self) -> Vec<String> {
        let with_site = |name: &String, site: Option<&String>| {
            [name].into_iter().chain(site).cloned().collect()
        };
        match self {
            Self::NonFinite { tensors, .. } | Self::Unoptimized { tensors } => {
                tensors.iter().take(4).map(Name::to_string).collect()
            }
            Self::NonFiniteLoss { .. } | Self::StaleStatistics { used: StaleUse::Unknown, .. } => {
                Vec::new()
            }
            Self::Rounded { model: name, site, .. }
            | Self::GeneratorReturns { generator: name, site, .. } => {
                with_site(name, site.as_ref())
            }
            Self::StatisticsFromHeldOut { layer: name, site, .. }
            | Self::ExtraStep { optimizer: name, site, .. } => with_site(name, Some(site)),
            Self::AverageStands { average: name, .. }
            | Self::StaleStatistics { average: name, .. }
            | Self::WorkerRepeats { generator: name, .. }
            | Self::OrderRepeats { sampler: name, .. } => with_site(name, None),
            Self::StatisticsRecomputed { layers } => layers.iter().take(4).cloned().collect(),
        }
    }
}

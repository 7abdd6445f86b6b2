//! The components of a training state.

/// A part of a state. The model is two, since its statistics and its parameters fail differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    Parameters,
    /// Running means and variances, and their counters.
    Statistics,
    Optimizer,
    Scheduler,
    Scaler,
    Ema,
    Rng,
    Data,
    /// Whether each module is in training or in evaluation mode.
    Mode,
    Gradients,
    /// `output`, `loss` and `accuracy`.
    Outputs,
    Other,
}

impl Component {
    /// Whether it holds results, which are never saved and are compared only on request.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Gradients | Self::Outputs)
    }

    pub fn is_model(self) -> bool {
        matches!(self, Self::Parameters | Self::Statistics)
    }

    /// What a sentence calls it, after "the".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Statistics => "running statistics",
            Self::Optimizer => "optimizer state",
            Self::Scaler => "gradient scaler",
            Self::Ema => "averaged copy",
            Self::Rng => "random state",
            Self::Data => "data position",
            Self::Other => "other records",
            _ => self.name(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Parameters => "parameters",
            Self::Statistics => "statistics",
            Self::Optimizer => "optimizer",
            Self::Scheduler => "scheduler",
            Self::Scaler => "scaler",
            Self::Ema => "ema",
            Self::Rng => "rng",
            Self::Data => "data",
            Self::Mode => "mode",
            Self::Gradients => "gradients",
            Self::Outputs => "outputs",
            Self::Other => "other",
        }
    }
}

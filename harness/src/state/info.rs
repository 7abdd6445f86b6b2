//! What a tensor is for. It is decided once, where the tensor is named or read.

use super::Component;

/// What is known about a tensor, apart from its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    pub component: Component,
    pub role: Role,
    pub placement: Placement,
    /// The rest was guessed from a name in a user's file. A guess may choose the words of a
    /// report, but it must never switch a check off.
    pub guessed: bool,
}

/// What a tensor does inside its component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// None of the others, such as a weight.
    Value,
    RunningMean,
    RunningVariance,
    /// BatchNorm's `num_batches_tracked`.
    BatchCount,
    /// Any other count, whatever its type: PyTorch's `step` is a float.
    Counter,
    /// A figure for each step or epoch, such as a `loss_history`. A NaN in it is no damage.
    Log,
}

/// How a tensor is spread over the replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Every replica should hold the same values.
    Replicated,
    /// Every replica has its own values, such as the state of a generator.
    PerReplica,
    /// Every replica holds one part.
    Sharded,
}

impl TensorInfo {
    /// A tensor of a known component, with the placement that is usual for it.
    pub fn new(component: Component, name: &str) -> Self {
        let placement = match component {
            Component::Rng | Component::Data | Component::Outputs => Placement::PerReplica,
            _ => Placement::Replicated,
        };
        Self { component, role: Role::of(name), placement, guessed: false }
    }

    /// A tensor that replicheck named itself, so that the first word is its component.
    pub(super) fn of_own_name(name: &str) -> Self {
        let component = match name.split_once('.').map_or(name, |(first, _)| first) {
            "model" if Role::of(name).is_statistic() => Component::Statistics,
            "model" => Component::Parameters,
            "statistics" => Component::Statistics,
            "optimizer" => Component::Optimizer,
            "scheduler" => Component::Scheduler,
            "scaler" => Component::Scaler,
            "ema" => Component::Ema,
            "rng" => Component::Rng,
            "data" => Component::Data,
            "mode" => Component::Mode,
            "grad" => Component::Gradients,
            "output" | "loss" | "accuracy" => Component::Outputs,
            _ => Component::Other,
        };
        Self::new(component, name)
    }
}

impl Role {
    /// The role that PyTorch, MXNet and Keras give a name with this ending.
    pub fn of(name: &str) -> Self {
        let last = name.rsplit('.').next().unwrap_or(name);
        let ends = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
        if ends(&["running_mean", "moving_mean"]) {
            Self::RunningMean
        } else if ends(&["running_var", "moving_var", "moving_variance"]) {
            Self::RunningVariance
        } else if ends(&["num_batches_tracked"]) {
            Self::BatchCount
        } else if ends(&["growth_tracker"])
            || ["step", "global_step", "epoch", "last_epoch", "n_averaged"].contains(&last)
        {
            Self::Counter
        } else {
            Self::Value
        }
    }

    /// Whether it is one of BatchNorm's buffers.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::RunningMean | Self::RunningVariance | Self::BatchCount)
    }

    pub fn is_variance(self) -> bool {
        self == Self::RunningVariance
    }

    pub fn is_counter(self) -> bool {
        matches!(self, Self::BatchCount | Self::Counter)
    }
}

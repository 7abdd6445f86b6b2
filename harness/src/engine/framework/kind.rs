//! The supported frameworks.

/// A training framework that can carry out scenarios.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framework {
    /// PyTorch, for the `ddp` and `data_parallel` strategies.
    Torch,
    /// MXNet, for the `gluon` strategy.
    Mxnet,
}

impl Framework {
    /// The value of `--engine`, and the name of the Python module.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Torch => "torch",
            Self::Mxnet => "mxnet",
        }
    }

    /// The arguments of `pip install`.
    pub(super) fn requirements(self) -> &'static str {
        match self {
            Self::Torch => "torch",
            Self::Mxnet => "mxnet==1.9.1 'numpy<1.24'",
        }
    }

    pub(crate) fn batch_norm(self) -> BatchNormRules {
        let torch = self == Self::Torch;
        BatchNormRules {
            counts_batches: torch,
            unbiased_variance: torch,
            refuses_one_value: torch,
            updates_in_backward: !torch,
        }
    }
}

/// How BatchNorm differs between frameworks.
pub struct BatchNormRules {
    /// It has `num_batches_tracked`.
    pub counts_batches: bool,
    /// The default of `running_variance`.
    pub unbiased_variance: bool,
    /// Batch statistics of one value per channel are an error.
    pub refuses_one_value: bool,
    /// The running statistics are updated by the backward, and not by the forward.
    pub updates_in_backward: bool,
}

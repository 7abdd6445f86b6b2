//! The supported frameworks.

use std::path::Path;
use std::process::Command;

use crate::support::process::{Tree, WaitResult};
use crate::{Error, Result};

/// The exit status of the embedded Python if the framework is not installed.
const NOT_INSTALLED: i32 = 78;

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

    /// Starts an interpreter that should have it.
    pub(crate) fn spawn(self, command: Command) -> Result<Tree> {
        Tree::spawn(command).map_err(|error| {
            error.reworded(|message| {
                format!(
                    "{message}. Give `--python` an interpreter on which `pip install {}` has been run",
                    self.requirements()
                )
            })
        })
    }

    /// The error to give if `ending` says that `python` lacks it.
    pub(crate) fn not_installed(self, python: &Path, ending: WaitResult) -> Option<Error> {
        let is_missing =
            matches!(ending, WaitResult::Exited(status) if status.code() == Some(NOT_INSTALLED));
        let python = python.to_string_lossy();
        is_missing.then(|| {
            Error::unavailable(format!(
                "`{python}` has no {}. Name an interpreter that has it with `--python`, or install it:\n  {} -m pip install {}",
                self.name(),
                shlex::try_quote(&python).unwrap_or_default(),
                self.requirements()
            ))
        })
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

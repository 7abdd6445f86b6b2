//! The options that choose an engine.

use std::path::PathBuf;
use std::time::Duration;

use super::Framework;
use crate::devices::DeviceChoice;
use crate::{Error, Result};

/// Which engine trains, and what it is compared with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EngineOptions {
    /// The hardware.
    pub device: DeviceChoice,
    /// The framework that trains instead of the native engine.
    pub framework: Option<Framework>,
    /// What runs as well, and is compared at every step.
    pub against: Option<Against>,
    /// The interpreter that has the framework. By default it is that of the environment into which
    /// the wheel was installed, or else `python3`.
    pub python: Option<PathBuf>,
    /// torchrun's own options, such as those of a rendezvous of several machines.
    pub torchrun: Vec<String>,
    /// How long a framework may take to start, or for one step. The default is five minutes.
    pub timeout: Option<Duration>,
}

/// What a run can be compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Against {
    /// The CPU's kernels; for a run on the CPU, their portable versions.
    Cpu,
    /// A framework, which starts each step from the native engine's state.
    Framework(Framework),
}

impl EngineOptions {
    /// Whether the engine always gives the same bits, which snapshots require.
    pub(crate) fn is_exact(&self) -> bool {
        self.framework.is_none()
    }

    /// The command-line arguments that ask for these options.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let against = self.against.map(|against| match against {
            Against::Cpu => "cpu",
            Against::Framework(framework) => framework.name(),
        });
        let torchrun = shlex::try_join(self.torchrun.iter().map(String::as_str)).ok();
        let flags = [
            ("--device", (self.device != DeviceChoice::Auto).then(|| self.device.to_string())),
            ("--engine", self.framework.map(|framework| framework.name().into())),
            ("--against", against.map(Into::into)),
            ("--python", self.python.as_ref().map(|python| python.display().to_string())),
            ("--torchrun", torchrun.filter(|options| !options.is_empty())),
            ("--timeout", self.timeout.map(|limit| limit.as_secs().max(1).to_string())),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub(super) fn check(&self) -> Result<()> {
        let torch = Framework::Torch;
        let problem = match (self.framework, self.against) {
            (Some(_), Some(_)) => "`--against` checks the native engine, so leave out `--engine`",
            (Some(Framework::Mxnet), _) if matches!(self.device, DeviceChoice::Cuda(_)) => {
                "the mxnet engine runs on CPU contexts, so leave out `--device`"
            }
            _ if self.torchrun.is_empty() => return Ok(()),
            (Some(used), _) | (_, Some(Against::Framework(used))) if used == torch => return Ok(()),
            _ => "`--torchrun` goes with `--engine torch` or `--against torch`",
        };
        Err(Error::input(problem))
    }
}

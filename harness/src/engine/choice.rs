//! From the options to an engine for each plan.

use std::path::PathBuf;
use std::time::Duration;

use replicheck_kernels::DeviceKind;

use super::framework::{Host, Paired};
use super::native::Native;
use super::{Engine, Framework};
use crate::devices::{DeviceChoice, Machine};
use crate::scenario::Plan;
use crate::{Error, Result};

/// What is to train, and what it is to be held against.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EngineOptions {
    /// The hardware.
    pub device: DeviceChoice,
    /// What trains in place of the native engine.
    pub framework: Option<Framework>,
    /// What runs as well, and is compared at every step.
    pub against: Option<Against>,
    /// The interpreter that has the framework. By default it is `python3`.
    pub python: Option<PathBuf>,
    /// torchrun's own options, such as those of a rendezvous of several machines.
    pub torchrun: Vec<String>,
    /// How long a framework may take to start, or over one step. By default it has five minutes.
    pub timeout: Option<Duration>,
}

/// What a run can be held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Against {
    /// The CPU's kernels; for a run on the CPU, their portable versions.
    Cpu,
    /// A framework, which starts each step from the native engine's state.
    Framework(Framework),
}

impl EngineOptions {
    /// Whether the engine keeps the promise of equal bits, on which snapshots rest.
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

    fn check(&self) -> Result<()> {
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

/// What the options came to on this machine.
pub enum Engines {
    Native { machine: Machine, against_cpu: bool },
    Framework(Host),
    Both(Machine, Host),
}

impl Engines {
    /// A framework is started once, with room for all the `plans` that it can run.
    pub fn open<'a>(
        options: &EngineOptions,
        plans: impl Iterator<Item = &'a Plan>,
    ) -> Result<Self> {
        options.check()?;
        let against_cpu = options.against == Some(Against::Cpu);
        let all: Vec<&Plan> = plans.collect();
        let machine = || Machine::open(&options.device, against_cpu, &all);
        let host = |framework| Host::start(framework, options, all.iter().copied());
        Ok(match (options.framework, options.against) {
            (Some(framework), _) => Self::Framework(host(framework)?),
            (_, Some(Against::Framework(framework))) => Self::Both(machine()?, host(framework)?),
            _ => Self::Native { machine: machine()?, against_cpu },
        })
    }

    pub fn start<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Engine + 'a>> {
        let native =
            |machine: &'a Machine, checked| Native::new(plan, machine.hardware_for(plan), checked);
        Ok(match self {
            Self::Native { machine, against_cpu } => Box::new(native(machine, *against_cpu)),
            Self::Framework(host) => Box::new(host.begin(plan)?),
            Self::Both(machine, host) if host.passes_over(plan) => Box::new(native(machine, false)),
            Self::Both(machine, host) => {
                Box::new(Paired::new(native(machine, false), host.begin(plan)?))
            }
        })
    }

    /// Whether a plan gains by running at the same time as others.
    pub fn runs_side_by_side(&self, plan: &Plan) -> bool {
        let Self::Native { machine, .. } = self else { return false };
        machine.hardware_for(plan).devices[0].kind() == DeviceKind::Cpu
    }

    /// What the report says once, of all runs.
    pub fn notes(&self) -> Vec<String> {
        match self {
            Self::Native { machine, .. } => machine.notes.clone(),
            Self::Framework(host) => host.notes(),
            Self::Both(machine, host) => [machine.notes.clone(), host.notes()].concat(),
        }
    }
}

//! Starts an engine for each plan.

use replicheck_kernels::DeviceKind;

use super::framework::{Host, Paired, Remote};
use super::native::Native;
use super::{Against, Engine, EngineOptions};
use crate::Result;
use crate::devices::Machine;
use crate::scenario::Plan;

/// The engines that the options give on this machine.
pub enum Engines {
    Native { machine: Machine, against_cpu: bool },
    Framework(Host),
    Both(Machine, Host),
}

impl Engines {
    /// A framework is started once, with enough processes for all the `plans` that it can run.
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
            Self::Framework(host) => Box::new(Remote::new(host, plan)?),
            Self::Both(machine, host) if host.skips(plan) => Box::new(native(machine, false)),
            Self::Both(machine, host) => {
                Box::new(Paired::new(native(machine, false), Remote::new(host, plan)?))
            }
        })
    }

    /// Whether it is faster to run this plan in parallel with others.
    pub fn runs_side_by_side(&self, plan: &Plan) -> bool {
        let Self::Native { machine, .. } = self else { return false };
        machine.hardware_for(plan).devices[0].kind() == DeviceKind::Cpu
    }

    /// Notes about all runs, which the report shows once.
    pub fn notes(&self) -> Vec<String> {
        match self {
            Self::Native { machine, .. } => machine.notes.clone(),
            Self::Framework(host) => host.notes(),
            Self::Both(machine, host) => [machine.notes.clone(), host.notes()].concat(),
        }
    }
}

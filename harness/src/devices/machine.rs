//! The devices that were opened, and those that each run gets.

use replicheck_kernels::cuda::Driver;
use replicheck_kernels::verify::DivergenceLog;
use replicheck_kernels::{Device, DeviceKind};

use super::DeviceChoice;
use super::demand::Demand;
use super::gpus::{self, Gpus};
use crate::Result;
use crate::scenario::Plan;
use crate::support::text::count;

/// The devices of one run.
#[derive(Clone, Debug)]
pub(crate) struct Hardware {
    /// At least one, and all of one kind.
    pub devices: Vec<Device>,
    /// Their name in reports.
    pub name: String,
}

impl Hardware {
    pub fn cpu() -> Self {
        Self::new(&[])
    }

    /// The CPU, if there are no `gpus`.
    fn new(gpus: &[(usize, Device)]) -> Self {
        if gpus.is_empty() {
            let cpu = Device::cpu();
            return Self { name: cpu.name(), devices: vec![cpu] };
        }
        Self {
            name: gpus::name_of(gpus),
            devices: gpus.iter().map(|(_, gpu)| gpu.clone()).collect(),
        }
    }

    /// The same devices, with every kernel repeated on a reference: the CPU for a GPU, and the
    /// portable device for the CPU.
    pub fn checked(&self, log: &DivergenceLog) -> Self {
        let on_cpu = self.devices[0].kind() == DeviceKind::Cpu;
        let reference = if on_cpu { Device::portable() } else { Device::cpu() };
        let devices = self.devices.iter().map(|device| log.shadowed(device, &reference));
        Self { devices: devices.collect(), name: self.name.clone() }
    }
}

/// The devices of all runs.
pub(crate) struct Machine {
    /// For each [`Demand`], in its order.
    hardware: [Hardware; 3],
    /// Whether a run gets only what it can use well. Otherwise each gets all that was opened.
    by_demand: bool,
    /// What `auto` left out, and why.
    pub notes: Vec<String>,
}

impl Machine {
    /// Under `auto`, it opens and checks only the GPUs that some plan can use well.
    ///
    /// `against_cpu` is a check of the GPUs, so with it small runs get them too.
    pub fn open(choice: &DeviceChoice, against_cpu: bool, plans: &[&Plan]) -> Result<Self> {
        let by_demand = *choice == DeviceChoice::Auto && !against_cpu;
        let demands: Vec<Demand> = plans.iter().map(|plan| demand(plan, by_demand)).collect();
        let gpus = match (choice, demands.iter().max()) {
            (DeviceChoice::Auto, None | Some(Demand::Cpu)) => Gpus::default(),
            (DeviceChoice::Auto, Some(Demand::OneGpu)) => Gpus::verified(1),
            (DeviceChoice::Auto, Some(Demand::AllGpus)) => Gpus::verified(usize::MAX),
            _ => Gpus::open(choice)?,
        };
        let mut notes: Vec<String> =
            gpus.problems.iter().map(|problem| format!("not used: {problem}")).collect();
        let has_more = |demand: Demand| match demand {
            Demand::Cpu => Driver::is_installed(),
            _ => !gpus.open.is_empty() && gpus.driver.is_some_and(|driver| driver.devices > 1),
        };
        for demand in [Demand::Cpu, Demand::OneGpu] {
            let runs = demands.iter().filter(|&&other| other == demand).count();
            if runs > 0 && has_more(demand) {
                notes.extend(demand.note(&count(runs, "run")));
            }
        }
        let first = |limit: usize| &gpus.open[..limit.min(gpus.open.len())];
        let hardware = [0, 1, usize::MAX].map(|limit| Hardware::new(first(limit)));
        Ok(Self { hardware, by_demand, notes })
    }

    pub fn hardware_for(&self, plan: &Plan) -> &Hardware {
        &self.hardware[demand(plan, self.by_demand) as usize]
    }
}

fn demand(plan: &Plan, by_demand: bool) -> Demand {
    if by_demand { Demand::of(plan) } else { Demand::AllGpus }
}

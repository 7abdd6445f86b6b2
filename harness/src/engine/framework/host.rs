//! A framework's processes, started once and used by every plan of a run.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::limits;
use super::wire::{self, Frame, Packer};
use super::workers::Workers;
use super::{Framework, settings};
use crate::devices::DeviceChoice;
use crate::engine::{EngineOptions, FrameworkInfo};
use crate::scenario::{Job, Plan};
use crate::{Error, Result};

pub struct Host {
    framework: Framework,
    version: String,
    options: EngineOptions,
    /// None if every plan is refused.
    workers: Mutex<Option<Workers>>,
    processes: Vec<Process>,
    notes: Mutex<IndexSet<String>>,
}

/// What a worker process reports about itself.
#[derive(Deserialize)]
struct Process {
    version: String,
    /// The names of its machine's GPUs.
    gpus: Vec<String>,
    /// Why the framework cannot use its machine's GPUs, such as a driver that is too old for it.
    cuda_error: Option<String>,
    /// Its rank on its machine.
    local_rank: usize,
}

impl Host {
    pub fn start<'a>(
        framework: Framework,
        options: &EngineOptions,
        plans: impl Iterator<Item = &'a Plan>,
    ) -> Result<Self> {
        let mut host = Self {
            framework,
            version: String::new(),
            options: options.clone(),
            workers: Mutex::default(),
            processes: Vec::new(),
            notes: Mutex::default(),
        };
        let accepted = plans.filter(|plan| host.check(plan).is_ok());
        if let Some(max_processes) = accepted.map(processes).max() {
            let mut workers = Workers::start(framework, options, max_processes)?;
            let answers = workers.ask(&to_all(workers.count, &json!({"do": "describe"})))?;
            let described = answers.iter().map(|frame| Ok(wire::open::<Process>(frame)?.0));
            host.processes = described.collect::<Result<_>>()?;
            host.version = host.processes[0].version.clone();
            host.workers = Mutex::new(Some(workers));
        }
        Ok(host)
    }

    /// Makes the processes ready for a plan, or says why they cannot run it.
    pub(super) fn begin(&self, plan: &Plan) -> Result<FrameworkInfo> {
        self.check(plan)?;
        if processes(plan) > self.processes.len() {
            return Err(Error::input(format!(
                "the scenario needs {} processes, and torchrun's options give {}",
                processes(plan),
                self.processes.len()
            )));
        }
        let gpus = self.gpus_for(plan)?;
        self.ask(&vec![settings::of_plan(plan, &gpus)?; self.processes.len()])?;
        let stand_ins = limits::stand_ins(self.framework, plan, !gpus.is_empty());
        let device = match (self.framework, gpus.first()) {
            (Framework::Mxnet, _) => "CPU contexts".into(),
            (Framework::Torch, None) => "the CPU with gloo".into(),
            (Framework::Torch, Some(&gpu)) => format!("{} with NCCL", self.processes[0].gpus[gpu]),
        };
        locked(&self.notes).extend(stand_ins.iter().map(|stand_in| stand_in.note.into()));
        Ok(FrameworkInfo {
            framework: self.framework,
            version: self.version.clone(),
            device,
            on_gpu: !gpus.is_empty(),
            stand_ins: stand_ins.iter().map(|stand_in| stand_in.name).collect(),
        })
    }

    /// Whether it cannot run this plan, but can run another. If so, it adds a note with the reason.
    pub fn skips(&self, plan: &Plan) -> bool {
        let Err(refusal) = self.check(plan) else { return false };
        if self.processes.is_empty() {
            return false;
        }
        let (path, label) = (plan.source.path.display(), &plan.label);
        locked(&self.notes)
            .insert(format!("{path}{label} ran only on the native engine: {refusal}"));
        true
    }

    pub fn notes(&self) -> Vec<String> {
        locked(&self.notes).iter().cloned().collect()
    }

    /// One answer for each request, which goes to the process of that rank.
    pub(super) fn ask(&self, requests: &[Frame]) -> Result<Vec<Frame>> {
        locked(&self.workers).as_mut().expect("an accepted plan has started them").ask(requests)
    }

    fn check(&self, plan: &Plan) -> Result<()> {
        limits::check(self.framework, plan, !self.options.torchrun.is_empty())
    }

    /// The GPU of each local rank. It is empty if there are too few GPUs.
    fn gpus_for(&self, plan: &Plan) -> Result<Vec<usize>> {
        let needs = |job: &Job| {
            let replicas = job.settings.gpus;
            if !job.strategy().is_distributed() {
                return Some(replicas);
            }
            self.processes[..replicas].iter().map(|process| process.local_rank + 1).max()
        };
        let needed = plan.jobs.iter().filter_map(needs).max().unwrap_or(1);
        let present = self.processes.iter().map(|process| process.gpus.len()).min().unwrap_or(0);
        let offered: Vec<usize> = match &self.options.device {
            DeviceChoice::Cuda(listed) if !listed.is_empty() => {
                listed.iter().copied().filter(|&gpu| gpu < present).collect()
            }
            _ => (0..present).collect(),
        };
        if offered.len() >= needed {
            return Ok(offered);
        }
        let asked = &self.options.device;
        let cuda_error = self.processes.iter().find_map(|process| process.cuda_error.as_ref());
        let reason = match cuda_error {
            Some(error) => format!("PyTorch {} cannot use CUDA here: {error}", self.version),
            None => format!(
                "PyTorch needs a GPU for each replica, {needed} here, and under `--device {asked}` it sees {}",
                offered.len()
            ),
        };
        let asked_for_gpus = matches!(asked, DeviceChoice::Cuda(_));
        if asked_for_gpus && self.options.framework.is_some() {
            return Err(Error::unavailable(reason));
        }
        if self.framework == Framework::Torch && (asked_for_gpus || cuda_error.is_some()) {
            locked(&self.notes).insert(format!("PyTorch ran on the CPU. {reason}"));
        }
        Ok(Vec::new())
    }
}

/// Waits for the other machines, which may still need this machine's processes to finish.
impl Drop for Host {
    fn drop(&mut self) {
        if self.processes.iter().filter(|process| process.local_rank == 0).count() > 1 {
            let _ = self.ask(&to_all(self.processes.len(), &json!({"do": "describe"})));
        }
    }
}

fn processes(plan: &Plan) -> usize {
    plan.jobs.iter().map(settings::processes).max().unwrap_or(1)
}

fn to_all(processes: usize, message: &Value) -> Vec<Frame> {
    vec![Packer::default().finish(message); processes]
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

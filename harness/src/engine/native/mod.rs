//! The engine that trains on our own kernels.

mod evaluation;
mod holding;
mod optimizer;
mod samples;
mod training;
mod update;

use replicheck_kernels::{Device, Tensor};

use super::{Call, Engine, Replicas, Trace};
use crate::Result;
use crate::compare::Verdict;
use crate::devices::Hardware;
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::format::Strategy;
use crate::scenario::{Job, Plan};
use crate::state::{Component, State, resident};
use samples::Samples;
pub(super) use samples::mean;

pub struct Native<'a> {
    plan: &'a Plan,
    hardware: &'a Hardware,
    /// The devices check each kernel as they run it, and fail at the first difference.
    checked: bool,
    training: Samples<'a>,
    /// None where evaluation uses the training data.
    evaluation: Option<Samples<'a>>,
}

impl<'a> Native<'a> {
    pub fn new(plan: &'a Plan, hardware: &'a Hardware, checked: bool) -> Self {
        let evaluation = plan.eval_data.as_ref().map(Samples::new);
        Self { plan, hardware, checked, training: Samples::new(&plan.data), evaluation }
    }

    /// The device of one of a job's replicas, as a pass deals them out.
    fn device_of(&self, job: &Job, replica: usize) -> &'a Device {
        let devices = &self.hardware.devices;
        &devices[replica * devices.len() / job.settings.gpus]
    }
}

impl Engine for Native<'_> {
    fn name(&self) -> String {
        "native".into()
    }

    fn device(&self) -> String {
        self.hardware.name.clone()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()> {
        holding::upload(&mut replicas.state, |replica| self.device_of(job, replica))?;
        match call {
            Call::Train { feeds, overflow_on } => {
                self.train(job, replicas, feeds, *overflow_on, trace)
            }
            Call::Forward(feed) => self.forward(job, replicas, feed, trace),
            Call::Eval(eval) => {
                self.evaluate(job, replicas, *eval, trace)?;
                Ok(Tensor::prepare_digests(on_devices(&replicas.state))?)
            }
        }
    }

    fn checks(&self) -> Vec<Check> {
        Vec::from_iter(self.checked.then(|| against_cpu(Finding::new(Verdict::Equal))))
    }
}

/// The tensors whose digests are wanted after each call.
fn on_devices(state: &State) -> impl Iterator<Item = &Tensor> {
    state.replicas.iter().flat_map(|tensors| tensors.values()).filter_map(resident::tensor)
}

/// The check of `--against cpu`.
pub fn against_cpu(finding: Finding) -> Check {
    let passed = finding.verdict == Verdict::Equal;
    Check::new(CheckKind::Against, "every kernel's result with the CPU's", finding, passed)
}

/// What the strategy does before the model runs. `synchronised` says of a call through
/// DistributedDataParallel's wrapper whether gradients are on and it is outside `no_sync`.
fn enter(job: &Job, replicas: &mut Replicas, wrapped: bool, synchronised: bool) {
    match job.settings.strategy {
        Strategy::Ddp if wrapped => {
            if replicas.broadcast_next && job.settings.broadcast_buffers {
                replicas.state.broadcast(|name| name.component() == Component::Statistics);
            }
            replicas.broadcast_next = synchronised;
        }
        Strategy::DataParallel => replicas.state.broadcast(|name| name.component().is_model()),
        Strategy::Ddp | Strategy::Gluon => {}
    }
}

fn shares_statistics(state: &State) -> Result<bool> {
    Ok(state.runs(|name| name.component() == Component::Statistics)?.len() == 1)
}

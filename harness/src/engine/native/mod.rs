//! The engine that trains on our own kernels.

mod evaluation;
mod optimizer;
mod samples;
mod training;
mod transfer;
mod update;

use replicheck_kernels::verify::DivergenceLog;
use replicheck_kernels::{Device, Tensor};

use super::{Call, CrossCheck, Engine, Replicas, Trace};
use crate::Result;
use crate::devices::Hardware;
use crate::scenario::{Job, Plan};
use crate::state::{Array, Component, State, resident};
use samples::Samples;
pub(super) use samples::mean;

pub struct Native<'a> {
    plan: &'a Plan,
    hardware: Hardware,
    /// Under `--against cpu`, where the devices record the first kernel with a different result.
    divergences: Option<DivergenceLog>,
    training: Samples<'a>,
    /// None where evaluation uses the training data.
    evaluation: Option<Samples<'a>>,
    constants: transfer::Constants,
    /// The values of each draw for all the data's samples, where they do not come from the seed.
    given_draws: Option<&'a [Vec<f32>]>,
}

/// Runs one call on the CPU with given random numbers, so that another program can have the same.
pub fn run_with_draws(
    plan: &Plan,
    job: &Job,
    replicas: &mut Replicas,
    call: &Call,
    draws: &[Vec<f32>],
) -> Result<()> {
    let engine = Native::new(plan, &Hardware::cpu(), false);
    Native { given_draws: Some(draws), ..engine }.run(job, replicas, call, None)
}

impl<'a> Native<'a> {
    pub fn new(plan: &'a Plan, hardware: &Hardware, against_cpu: bool) -> Self {
        let evaluation = plan.eval_data.as_ref().map(Samples::new);
        let divergences = against_cpu.then(DivergenceLog::default);
        let hardware =
            divergences.as_ref().map_or_else(|| hardware.clone(), |log| hardware.checked(log));
        let (training, constants) = (Samples::new(&plan.data), transfer::Constants::default());
        Self { plan, hardware, divergences, training, evaluation, constants, given_draws: None }
    }

    fn given_draw(&self, number: usize, samples: &[u32], width: usize) -> Option<Vec<f32>> {
        let values = &self.given_draws?[number];
        let rows = samples.iter().map(|&sample| &values[sample as usize * width..][..width]);
        Some(rows.flatten().copied().collect())
    }

    fn constant(&self, array: &Array) -> Result<Tensor> {
        self.constants.get(&self.hardware.devices[0], array)
    }

    /// The device of one of a job's replicas, as a pass assigns it.
    fn device_of(&self, job: &Job, replica: usize) -> &Device {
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
        transfer::upload(&mut replicas.state, |replica| self.device_of(job, replica))?;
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

    fn cross_check(&self) -> Option<CrossCheck> {
        self.divergences.as_ref().map(|log| CrossCheck::Cpu { divergence: log.first() })
    }
}

/// The tensors whose digests are wanted after each call.
fn on_devices(state: &State) -> impl Iterator<Item = &Tensor> {
    state.replicas.iter().flat_map(|tensors| tensors.values()).filter_map(resident::tensor)
}

pub(super) fn shares_statistics(state: &State) -> Result<bool> {
    Ok(state.runs(|name| name.component() == Component::Statistics)?.len() == 1)
}

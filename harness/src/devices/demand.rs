//! How much hardware a run can use well, which is what `auto` gives it.

use crate::scenario::Plan;

/// Operations in a step, below which a GPU's launches take about as long as the CPU's whole step.
const ONE_GPU_FROM: f64 = 1e9;
/// Operations in a step, below which the copies between GPUs cost more time than they save.
const ALL_GPUS_FROM: f64 = 1e12;
/// Bytes above which a run may not fit on one GPU.
const ONE_GPU_MEMORY: u64 = 4 << 30;

/// Two operations in each of three products: the output, and the two gradients.
const PER_MULTIPLY_ADD: f64 = 6.0;
/// Passes over memory for one activation or parameter, as operations that take the CPU as long.
const PER_ELEMENT: f64 = 40.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    Cpu,
    OneGpu,
    AllGpus,
}

impl Demand {
    pub fn of(plan: &Plan) -> Self {
        match step_operations(plan) {
            operations if operations < ONE_GPU_FROM => Self::Cpu,
            operations if operations < ALL_GPUS_FROM && plan.memory <= ONE_GPU_MEMORY => {
                Self::OneGpu
            }
            _ => Self::AllGpus,
        }
    }

    /// The note about `runs` that did not get all the GPUs.
    pub fn note(self, runs: &str) -> Option<String> {
        let (taken, limit, more) = match self {
            Self::Cpu => ("the CPU", ONE_GPU_FROM, "a GPU"),
            Self::OneGpu => ("one GPU", ALL_GPUS_FROM, "more"),
            Self::AllGpus => return None,
        };
        Some(format!(
            "`--device auto` took {taken} for {runs} with less than {} GFLOP in a step, which is too \
             little to gain from {more}; `--device cuda` takes every GPU, and gives the same bits",
            limit / 1e9
        ))
    }
}

/// An estimate for the largest batch of any job, forward and backward.
fn step_operations(plan: &Plan) -> f64 {
    let model = &plan.model;
    let batch = plan.jobs.iter().map(|job| job.batch.min(plan.data.samples)).max().unwrap_or(0);
    let graph = &model.training;
    let sample = PER_MULTIPLY_ADD * graph.multiply_adds + PER_ELEMENT * graph.activations as f64;
    let held: f64 = model.tensors.iter().map(|tensor| tensor.elements() as f64).sum();
    batch as f64 * sample + PER_ELEMENT * held
}

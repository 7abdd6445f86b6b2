//! What `--against` has found, as data. The sequence turns it into a check.

use super::Framework;
use crate::compare::Difference;
use crate::state::history::Event;

pub enum CrossCheck {
    /// Every kernel also ran on the CPU. This describes the first with a different result.
    Cpu { divergence: Option<String> },
    /// A framework repeated every call.
    Framework(FrameworkInfo, Box<StepErrors>),
}

/// A framework, and where it really ran.
#[derive(Clone)]
pub struct FrameworkInfo {
    pub framework: Framework,
    pub version: String,
    /// For example, "the CPU with gloo".
    pub device: String,
    pub on_gpu: bool,
    /// The parts of the run that are not the framework's own.
    pub stand_ins: Vec<&'static str>,
}

impl FrameworkInfo {
    pub fn device_with_stand_ins(&self) -> String {
        if self.stand_ins.is_empty() {
            return self.device.clone();
        }
        format!("{} [stand-in for {}]", self.device, self.stand_ins.join(", "))
    }
}

#[derive(Clone, Default)]
pub struct StepErrors {
    pub calls: usize,
    /// Steps whose gradients matched only after a tiny change of the weights.
    pub relu_flips: usize,
    /// The largest error within the tolerance.
    pub largest: Option<TensorError>,
    /// The first call beyond the tolerance. Later calls are not compared.
    pub divergence: Option<Divergence>,
}

#[derive(Clone)]
pub struct TensorError {
    pub relative_error: f64,
    pub difference: Difference,
}

#[derive(Clone)]
pub struct Divergence {
    pub job: String,
    pub replicas: usize,
    pub entry: usize,
    /// The job's training steps after the call.
    pub step: u64,
    pub event: Event,
    pub tolerance: f64,
    /// One for each tensor and replica, in the order in which a step computes them.
    pub errors: Vec<TensorError>,
}

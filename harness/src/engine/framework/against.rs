//! The native engine, with a framework that repeats each call from the same state.
//!
//! The framework's gradient is compared, and its optimizer then gets the native gradient. Otherwise
//! Adam would take a full step from a gradient that is only rounding, as for a bias before BatchNorm.

use std::cell::RefCell;

use super::{Remote, relative_error, relu_flip, rounding};
use crate::Result;
use crate::engine::native::Native;
use crate::engine::{
    Call, CrossCheck, Divergence, Engine, Replicas, StepErrors, TensorError, Trace,
};
use crate::scenario::Job;
use crate::state::Component;
use crate::state::history::{Event, Moment};

pub struct Paired<'a> {
    native: Native<'a>,
    other: Remote<'a>,
    /// The entry of the next call, and the steps before it. A replay has none, and is not compared.
    position: RefCell<Option<(usize, u64)>>,
    errors: RefCell<StepErrors>,
}

impl<'a> Paired<'a> {
    pub fn new(native: Native<'a>, other: Remote<'a>) -> Self {
        Self { native, other, position: RefCell::default(), errors: RefCell::default() }
    }
}

impl Engine for Paired<'_> {
    fn name(&self) -> String {
        self.native.name()
    }

    fn device(&self) -> String {
        self.native.device()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn announce(&self, before: &Moment, entry: usize) {
        self.position.replace(Some((entry, before.step)));
    }

    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()> {
        let mut errors = self.errors.borrow_mut();
        let (Some((entry, step)), None) = (self.position.take(), &errors.divergence) else {
            return self.native.run(job, replicas, call, trace);
        };
        let (before, mut theirs) = (replicas.clone(), replicas.clone());
        self.native.run(job, replicas, call, trace)?;
        self.other.run_call(job, &mut theirs, call, Some(&replicas.state))?;
        let tolerance = rounding(job);
        let (beyond, within): (Vec<_>, Vec<_>) = relative_error::errors(job, [replicas, &theirs])?
            .into_iter()
            .partition(|error| error.relative_error > tolerance);
        errors.calls += 1;
        let candidates = errors.largest.take().into_iter().chain(within);
        errors.largest = candidates.max_by(|a, b| a.relative_error.total_cmp(&b.relative_error));
        if beyond.is_empty() {
            return Ok(());
        }
        let in_gradient =
            |error: &TensorError| error.difference.component() == Component::Gradients;
        if beyond.iter().all(in_gradient)
            && relu_flip::explains(&self.native, job, &before, call, &theirs)?
        {
            errors.relu_flips += 1;
            return Ok(());
        }
        let (event, step) = match call {
            Call::Train { .. } => (Event::Train, step + 1),
            Call::Forward(_) => (Event::Forward, step),
            Call::Eval(_) => (Event::Eval, step),
        };
        let (job, replicas) = (job.name.to_string(), job.settings.gpus);
        errors.divergence =
            Some(Divergence { job, replicas, entry, step, event, tolerance, errors: beyond });
        Ok(())
    }

    fn cross_check(&self) -> Option<CrossCheck> {
        Some(CrossCheck::Framework(self.other.info.clone(), Box::new(self.errors.borrow().clone())))
    }
}

//! Holds the engine against the module, in the calls that the Python side has made.
//!
//! Rounding in float32 can be large in a deep model, so there are two comparisons with the module
//! in float64. The graph in float64 must be very close, which shows that it is the same function.
//! The engine must be about as close as the module itself is in float32.
//!
//! There are five calls: training with 5 and 4 samples, evaluation with 2 and 1, and training with
//! one sample. The last two are left out where the module itself fails on that. Each compares the
//! output, the loss and all buffers, and the first two every gradient. Both sides get the same
//! random draws.

use std::path::Path;

use super::answer::ModuleCall;
use super::files;
use crate::compare::{Distance, tolerance};
use crate::engine::{self, Call, Feed, Replicas};
use crate::scenario::Plan;
use crate::scenario::format::Eval;
use crate::state::{Component, Name, Tensors};
use crate::support::text::{count, number};
use crate::{Error, Result, checkpoint};

/// Rounding can flip a ReLU or a maximum, and a gradient then jumps. With weights a few ULP away
/// the engine soon lands on the module's side, which it never does with a wrong formula.
const TRIES: usize = 12;

pub fn check(staged: &Path, calls: &[ModuleCall]) -> Result<()> {
    let read = |name: String| -> Result<Tensors> {
        Ok(checkpoint::read(&staged.join(name + ".safetensors"))?.replicas.swap_remove(0))
    };
    let start = read("start".into())?.into_iter();
    let mut model: Tensors =
        start.map(|(name, array)| (format!("model.{name}").into(), array)).collect();
    for call in calls {
        let draws = read(format!("draws{}", call.index))?;
        let draws = (0..draws.len()).map(|number| draws[number.to_string().as_str()].to_f32());
        let expected = read(format!("expected{}", call.index))?;
        let gradients = expected.keys().filter(|name| is_gradient(name));
        let trial = Trial {
            call,
            plan: files::plan(staged, "check.toml", &scenario_text(call))?,
            draws: draws.collect::<Result<_>>()?,
            largest_gradient: gradients.map(|name| call.tensors[&**name].scale).fold(0.0, f64::max),
            expected,
        };
        model = trial.check(&model)?;
    }
    Ok(())
}

fn scenario_text(call: &ModuleCall) -> String {
    let ModuleCall { index, loss, .. } = call;
    let action = if call.training { "train" } else { "eval" };
    format!(
        "sequence = [{{ do = '{action}' }}]
        model = {{ graph = 'model.json', weights = 'weights.safetensors' }}
        data = {{ file = 'data{index}.safetensors' }}
        training = {{ loss = '{loss}', optimizer = {{ type = 'sgd', lr = 0 }} }}"
    )
}

struct Trial<'a> {
    call: &'a ModuleCall,
    plan: Plan,
    draws: Vec<Vec<f32>>,
    expected: Tensors,
    largest_gradient: f64,
}

impl Trial<'_> {
    /// `model` has the tensors that differ from the weights file. It gives them as they are afterwards.
    fn check(&self, model: &Tensors) -> Result<Tensors> {
        // The first name is the nearest to the cause: results, and then the last layer's gradient.
        let (gradients, mut pending): (Vec<&Name>, Vec<&Name>) =
            self.expected.keys().partition(|name| is_gradient(name));
        pending.extend(gradients.iter().rev());
        for name in &pending {
            let gap = self.call.tensors[&***name].graph.unwrap_or(f64::INFINITY);
            if gap > self.limit(name, tolerance::imported_graph) {
                return Err(self.different(name, gap, "the traced graph"));
            }
        }

        let first = self.run(model, None)?;
        let is_extra = |name: &&Name| is_gradient(name) && !self.expected.contains_key(*name);
        if let Some(name) = first.keys().find(is_extra) {
            return Err(self.different(name, f64::INFINITY, "the engine"));
        }
        let longest = self.plan.model.tensors.iter().flat_map(|tensor| &tensor.shape).max();
        let of_chains = tolerance::long_chain(longest.copied().unwrap_or(0));
        let mut ours = first.clone();
        for attempt in 0..=TRIES {
            let mut left = Vec::new();
            for name in pending {
                let limit = self.limit(name, tolerance::imported_engine)
                    + of_chains * self.call.tensors[&**name].scale;
                if self.gap(name, &ours)? > limit {
                    left.push(name);
                }
            }
            pending = left;
            match pending.first() {
                None => break,
                Some(name) if attempt == TRIES => {
                    return Err(self.different(name, self.gap(name, &first)?, "the engine"));
                }
                Some(_) => ours = self.run(model, Some(attempt))?,
            }
        }
        // Buffers go on from the module's, so that one call's rounding does not count in the next.
        let buffers = self.expected.iter().filter(|(name, _)| name.component().is_model());
        Ok(model.iter().chain(buffers).map(|(name, array)| (name.clone(), array.clone())).collect())
    }

    fn run(&self, model: &Tensors, attempt: Option<usize>) -> Result<Tensors> {
        let (job, samples) = (&self.plan.jobs[0], self.call.samples);
        let mut replicas = Replicas::from(self.plan.fresh_state(job)?);
        replicas.state.convert(|name, fresh| {
            let array = model.get(name).unwrap_or(fresh);
            match attempt.filter(|_| name.component() == Component::Parameters) {
                Some(attempt) => engine::perturbed(name, array, attempt),
                None => Ok(array.clone()),
            }
        })?;
        let feed = Feed {
            samples: (0..samples as u32).collect(),
            parts: vec![samples],
            seed: 0,
            draws: vec![[0, 0]],
        };
        let call = match (self.call.training, self.call.backward) {
            (true, true) => Call::Train { feeds: vec![feed], overflow_on: None },
            (true, false) => Call::Forward(feed),
            (false, _) => Call::Eval(Eval::default()),
        };
        engine::run_with_draws(&self.plan, job, &mut replicas, &call, &self.draws)?;
        Ok(replicas.state.replicas.swap_remove(0))
    }

    fn gap(&self, name: &Name, ours: &Tensors) -> Result<f64> {
        let expected = &self.expected[name];
        match ours.get(name).filter(|array| array.elements() == expected.elements()) {
            Some(array) => Ok(Distance::between(array, expected)?.largest),
            None => Ok(f64::INFINITY),
        }
    }

    fn limit(&self, name: &Name, limit: fn(f64, Option<f64>, f64) -> f64) -> f64 {
        let measures = &self.call.tensors[&**name];
        let gradient = is_gradient(name).then_some(self.largest_gradient);
        limit(measures.scale, gradient, measures.rounding.unwrap_or(0.0))
    }

    fn different(&self, name: &Name, gap: f64, side: &str) -> Error {
        let what = match name.split_once('.') {
            Some(("grad", tensor)) => format!("the gradient of `{tensor}`"),
            Some((_, tensor)) => format!("the buffer `{tensor}`"),
            None => format!("the {name}"),
        };
        let how = match self.call.tensors.get(&**name) {
            Some(measures) if gap.is_finite() => {
                format!("by {}, where its largest value is {}", number(gap), number(measures.scale))
            }
            _ => "in that only one of them has it, or has it finite".into(),
        };
        let mode = if self.call.training { "training" } else { "evaluation" };
        Error::input(format!(
            "{side} and the module differ in {what} {how}. This was call {} of the check, in {mode}, with {}. \
             The module may keep state outside its buffers, or branch on something that tracing does not see",
            self.call.index + 1,
            count(self.call.samples, "sample")
        ))
    }
}

fn is_gradient(name: &Name) -> bool {
    name.component() == Component::Gradients
}

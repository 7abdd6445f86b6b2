//! The optimizer started afresh.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::{observed, reset_counters};
use crate::diagnose::observations::{Fact, Hyperparameters, Observation, Stage};
use crate::diagnose::restoration::{after_load, not_restored};
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;

impl Cause {
    pub(crate) const OPTIMIZER_NOT_RESTORED: Self = Self::new(&Description {
        id: "optimizer-not-restored",
        title: "the optimizer started afresh",
        signature: "Optimizer state is absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "Momentum and Adam's moments start again from zero, and Adam's bias correction \
            from its first step, which moves every weight by about the full learning rate. The \
            weights are right on loading and wrong one step later, often with a bump in the loss.",
        fix: Fix::ByFramework {
            torch: "Save `optimizer.state_dict()`, and call `optimizer.load_state_dict` once \
                the model is on its device and the scheduler is built.",
            mxnet: "Use `trainer.save_states` and `trainer.load_states`. Load the parameters \
                first: `load_parameters` on a running Trainer discards its momentum.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let observations = after_load(case);
    let accumulated = observed!(observations, Fact::InsideAccumulation => ()).next().map(|_| {
        "The `.grad` tensors are gradients that were accumulated for the next step: \
         save only right after an optimizer step."
    });
    let state = not_restored(case, Component::Optimizer)?.map(|claim| claim.and(accumulated));
    let misplaced = observations.iter().find_map(misplaced_state);
    let state_differs = state.is_some() || misplaced.is_some();
    let hyperparameters = observations.iter().find_map(|observation| match &observation.fact {
        Fact::Hyperparameters(found) if belong_to_optimizer(found, state_differs) => {
            let unloaded =
                (!found.optimizer_was_loaded).then_some("Its `load_state_dict` was never called.");
            Some(observation.difference(case)?.and(unloaded))
        }
        _ => None,
    });
    Ok(Claim::joined([state, misplaced, hyperparameters]).or_else(|| hidden_state(case)))
}

/// Whether different hyperparameters are the optimizer's lost state, and not a lost schedule.
/// PyTorch's schedulers keep the current rate in the optimizer.
pub(super) fn belong_to_optimizer(found: &Hyperparameters, state_differs: bool) -> bool {
    let rate_is_lost = !found.optimizer_was_loaded && (found.has_scheduler || state_differs);
    let any_rate = found.values.iter().any(|(key, _)| key.ends_with("lr"));
    found.is_first_step && (rate_is_lost || !any_rate)
}

fn misplaced_state(Observation { at, fact }: &Observation) -> Option<Claim> {
    match fact {
        Fact::WrongDevice { tensor, device } => {
            Some(Claim::observed(*at, tensor.clone(), format!("{tensor} is {device}.")))
        }
        Fact::OptimizerUnattached => {
            let evidence = "The optimizer updates tensors that are no longer the model's. Build it \
                after `load_state_dict(assign=True)`, or after loading a pickled model.";
            Some(Claim::observed(*at, "optimizer.params", evidence.into()))
        }
        _ => None,
    }
}

/// The same gradients gave a different update, and all that is known to go into it matches.
fn hidden_state(case: &Case) -> Option<Claim> {
    let observations = after_load(case);
    let differs = |observation: &Observation| match &observation.fact {
        Fact::Inputs(inputs) => inputs.generators.iter().any(|one| one.used_in_step),
        fact => matches!(fact, Fact::Hyperparameters(_)),
    };
    if !case.all.is_empty() || observations.iter().any(differs) {
        return None;
    }
    observations.iter().find_map(|observation| {
        let reason = match observation.fact {
            Fact::Diverged(Stage::ManualUpdate) => {
                "The script updates them by hand, with some state that is lost."
            }
            Fact::Diverged(Stage::Update) => "The optimizer has state outside its `state`.",
            _ => return None,
        };
        Some(observation.difference(case)?.and(Some(reason)).and(reset_counters(observations)))
    })
}

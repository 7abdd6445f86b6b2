//! Two fresh runs of the command differ.
//!
//! The source is looked for in this order:
//!
//! - A generator whose state differs, and from which the run draws where the difference arises.
//! - `PYTHONHASHSEED`, if two more short runs with one hash seed agree.
//! - A generator in a dataset, if those runs still take different batches and its state differs. A
//!   loader's workers draw from copies of it.
//! - The first layer, forward or backward, whose inputs match in those runs and whose result does
//!   not.

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, Variation};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::{count, list};

impl Cause {
    pub(crate) const NONDETERMINISTIC: Self = Self::new(&Description {
        id: "nondeterministic",
        title: "two fresh runs of the command differ",
        signature: "Two fresh runs of one command differ. `check` and `resume` make both, and \
            search for the generator, the hash seed or the layer that is the source.",
        meaning: "Until a run repeats itself, a resumed run cannot be compared with it. A \
            difference from the start is a missing seed. One that begins in a step comes from an \
            unseeded generator in the data, the order of a `set` or a folder listing, or a GPU \
            kernel that adds with atomics.",
        fix: Fix::ByFramework {
            torch: "Seed `random`, NumPy and torch before building the model, and give a seed to \
                each generator that you make, such as `default_rng()`. On GPUs, call \
                `torch.use_deterministic_algorithms(True)` and turn `cudnn.benchmark` off.",
            mxnet: "Seed `random`, NumPy and `mx.random` before `initialize`. On GPUs, set \
                `MXNET_ENFORCE_DETERMINISM=1` and `MXNET_CUDNN_AUTOTUNE_DEFAULT=0`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if !matches!(case.occasion, Occasion::Repeat) {
        return Ok(None);
    }
    let inputs = observed!(case.observations, Fact::Inputs(inputs) => inputs).next();
    let batch_differs = inputs.is_some_and(|(_, inputs)| inputs.batch.is_some());
    let claim = case.observations.iter().find_map(|observation| {
        let at = observation.at;
        let (name, evidence) = match &observation.fact {
            Fact::DifferentStart { model } => {
                ("model", format!("Two fresh runs begin with different weights in `{model}`."))
            }
            Fact::Diverged(_) if batch_differs => {
                ("data.batch", format!("In {at}, two fresh runs took different batches."))
            }
            Fact::Diverged(stage) => {
                let (name, what) = stage.words();
                (name, format!("Two fresh runs diverge at {at}: {what}."))
            }
            _ => return None,
        };
        Some(Claim::observed(at, name, evidence))
    });
    let source =
        observed!(case.observations, Fact::Varies(variation) => describe(variation)).next();
    Ok(claim.map(|claim| claim.and(source.map(|(_, sentence)| sentence))))
}

fn describe(variation: &Variation) -> String {
    let names = list(variation.sources().iter().map(|name| format!("`{name}`")), 4);
    match variation {
        Variation::Generators(_) => {
            format!("They draw from {names}, whose state differs: it needs a fixed seed.")
        }
        Variation::IdleGenerators(_) => format!(
            "One `PYTHONHASHSEED` does not make them agree, and the state of {names} differs: it \
             needs a fixed seed. A generator in a dataset needs one in each worker of the loader."
        ),
        Variation::HashSeed { steps } => format!(
            "With one `PYTHONHASHSEED`, two more runs agree in all {} that they made. So the script \
             depends on `hash()` of a string, or on the order of a `set`: use `sorted()`.",
            count(*steps as usize, "step")
        ),
        Variation::Forward { .. } => {
            format!("{names} is the first layer whose inputs match and whose output does not.")
        }
        Variation::Backward { layer, operation } => format!(
            "The backward pass first differs in `{operation}`, {}.",
            if layer.is_some() { format!("in the layer {names}") } else { "in no module".into() }
        ),
    }
}

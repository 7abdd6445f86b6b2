//! What a save keeps of a job, and what a copy takes of one.

use crate::engine::Engine;
use crate::model::Model;
use crate::scenario::Job;
use crate::scenario::format::{Copied, CopyModel, SaveKeys, SavedReplicas};
use crate::state::{Array, Component, DType, Name, State, Tensors, mean};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Checkpoint {
    pub state: State,
    /// The parameters as its optimizer listed them.
    pub listed: Vec<String>,
    /// Whether it comes from a model that counts its batches, and so must hold the counters.
    pub counts_batches: bool,
}

impl Checkpoint {
    pub fn saved(
        engine: &dyn Engine,
        model: &Model,
        job: &Job,
        state: &State,
        how: &SaveKeys,
    ) -> Result<Self> {
        let mut state = job.without_copies(state);
        state.retain(|name| !name.component().is_result() && !how.omit.matches(name));
        match how.replicas {
            SavedReplicas::All => {}
            SavedReplicas::First => state.replicas.truncate(1),
            SavedReplicas::Mean => {
                state = State::single(
                    engine.average(&state).unwrap_or_else(|| averaged(&state.replicas))?,
                )
            }
            SavedReplicas::Mixed => state = State::single(mixed(&state.replicas)),
        }
        if let Some(half) = how.dtype {
            let is_cast = |name: &Name, array: &Array| {
                let part = name.component();
                (part.is_model() || matches!(part, Component::Optimizer | Component::Ema))
                    && array.dtype().is_float()
                    && !name.role().is_counter()
            };
            state.convert(|name, array| {
                if is_cast(name, array) { array.cast(half.dtype()) } else { Ok(array.clone()) }
            })?;
        }
        for tensors in state.replicas.iter_mut().filter(|_| !how.prefix.is_empty()) {
            *tensors =
                tensors.drain(..).map(|(name, array)| (how.stored_name(&name), array)).collect();
        }
        let listed =
            job.optimizer_order.iter().map(|&slot| model.tensors[slot].name.clone()).collect();
        Ok(Self { state, listed, counts_batches: job.batch_norm_rules().counts_batches })
    }

    pub fn copied(job: &Job, state: &State, how: &CopyModel) -> Self {
        let taken = |(name, array): (&Name, &Array)| {
            let key = name.strip_prefix(if how.ema { "ema." } else { "model." })?;
            let name: Name = format!("model.{key}").into();
            job.catalogue.contains_key(&name).then(|| (name, array.clone()))
        };
        let state = job.without_copies(state);
        let replicas =
            state.replicas.iter().take(if how.replicas == Copied::First { 1 } else { usize::MAX });
        let replicas = replicas.map(|tensors| tensors.iter().filter_map(taken).collect()).collect();
        Self { state: State { replicas }, listed: Vec::new(), counts_batches: false }
    }

    /// An optimizer lists the parameters in the model's order, unless it was told otherwise.
    pub fn of_file(state: &State) -> Self {
        let parameters =
            state.replicas[0].keys().filter(|name| name.component() == Component::Parameters);
        let listed =
            parameters.filter_map(|name| Some(name.strip_prefix("model.")?.to_owned())).collect();
        let mut state = state.clone();
        state.retain(|name| !name.component().is_result());
        Self { state, listed, counts_batches: false }
    }
}

/// The mean of each floating tensor of the model, and the rest from the first copy.
pub fn averaged(copies: &[Tensors]) -> Result<Tensors> {
    let mut first = copies[0].clone();
    for (name, array) in first
        .iter_mut()
        .filter(|(name, array)| name.component().is_model() && array.dtype().is_float())
    {
        let term = |copy: usize| match copies[copy]
            .get(name)
            .filter(|other| other.shape() == array.shape() && other.dtype() != DType::Text)
        {
            Some(other) => other.to_f32(),
            None => Err(Error::input(format!(
                "`{name}` has no mean: replica {copy} of the checkpoint has no such tensor of its shape"
            ))),
        };
        *array = mean(array.shape(), copies.len(), term)?;
    }
    Ok(first)
}

fn mixed(replicas: &[Tensors]) -> Tensors {
    let mut first = replicas[0].clone();
    for ((name, array), replica) in first
        .iter_mut()
        .filter(|(name, _)| name.component().is_model())
        .zip(replicas.iter().cycle())
    {
        *array = replica[name].clone();
    }
    first
}

//! The model that `[model]` describes, and checkpoints under its names.

use std::collections::HashMap;
use std::path::Path;

use crate::checkpoint;
use crate::model::{self, Declared, Model};
use crate::scenario::ScenarioText;
use crate::scenario::format::ModelKeys;
use crate::state::{Name, State, Tensors};
use crate::support::keys::{self, Checked, Problem, Within};
use crate::{Error, Result};

pub fn build(keys: &ModelKeys, source: &ScenarioText) -> Checked<Model> {
    match (&keys.graph, &keys.input, &keys.layers) {
        (None, Some(input), Some(layers)) => model::layers::model(input, layers),
        (Some(graph), None, None) => {
            let rule = "go with `weights`: an imported model's start cannot be drawn from the seed";
            keys::require(keys.weights.is_some(), "graph", rule)?;
            model::file::read(&source.beside(graph)).within("graph")
        }
        (Some(_), ..) => {
            Err(Problem::at("graph", "`graph` takes the place of `input` and `layers`"))
        }
        (None, None, _) => Err(Problem::new("`input` is missing")),
        (None, _, None) => Err(Problem::new("`layers` is missing")),
    }
}

/// Reads any checkpoint under the names that a job of this model gives its tensors.
pub fn read_checkpoint(model: &Model, path: &Path) -> Result<State> {
    if !model.is_imported() {
        return checkpoint::read_as_job(path);
    }
    let names = Names::of(model);
    // The model's own `state_dict()` is taken as it is, with no guess about what its names mean.
    let mut state = checkpoint::read(path)?;
    if state.replicas[0].keys().all(|name| names.exact.contains_key(&**name)) {
        for tensors in &mut state.replicas {
            *tensors = tensors
                .drain(..)
                .map(|(name, array)| (format!("model.{name}").into(), array))
                .collect();
        }
    } else {
        state = checkpoint::read_as_job(path)?;
    }
    let replicas = state.replicas.iter().map(|tensors| names.rename(tensors, path));
    Ok(State { replicas: replicas.collect::<Result<_>>()? })
}

/// An imported model keeps PyTorch's names, and a tied tensor has several.
struct Names<'a> {
    exact: HashMap<&'a str, &'a Declared>,
    /// As the reader of checkpoints writes them.
    normalized: HashMap<String, &'a Declared>,
}

impl<'a> Names<'a> {
    fn of(model: &'a Model) -> Self {
        let all = model.tensors.iter().flat_map(|tensor| {
            [&tensor.name]
                .into_iter()
                .chain(&tensor.aliases)
                .map(move |name| (name.as_str(), tensor))
        });
        let normalized = all.clone().map(|(name, tensor)| (checkpoint::name_in_job(name), tensor));
        Self { exact: all.collect(), normalized: normalized.collect() }
    }

    fn own(&self, name: &str) -> Option<Name> {
        let find = |name: &str| self.exact.get(name).or_else(|| self.normalized.get(name));
        match name.split_once('.')? {
            ("model", rest) => Some(find(rest)?.model_key.clone()),
            ("ema", rest) => Some(find(rest)?.ema_key.clone()),
            ("optimizer", rest) => {
                let (parameter, slot) = rest.rsplit_once('.')?;
                Some(format!("optimizer.{}.{slot}", find(parameter)?.name).into())
            }
            _ => None,
        }
    }

    fn rename(&self, tensors: &Tensors, path: &Path) -> Result<Tensors> {
        let mut renamed = Tensors::new();
        for (name, array) in tensors {
            let own = self.own(name).unwrap_or_else(|| name.clone());
            if let Some(other) = renamed.insert(own.clone(), array.clone())
                && other.digest()? != array.digest()?
            {
                let reason = format!(
                    "`{own}` is tied in the model, and has different values under its names"
                );
                return Err(Error::file(path, reason));
            }
        }
        Ok(renamed)
    }
}

//! What a fresh job holds.

use super::model::read_checkpoint;
use super::{Job, Plan};
use crate::Result;
use crate::model::{Declared, Model, Start};
use crate::scenario::ScenarioText;
use crate::scenario::format::ModelKeys;
use crate::state::Role::BatchCount;
use crate::state::{Array, DType, Name, State, Tensors, names};
use crate::support::keys::{Checked, Problem, Within, some_of};
use crate::support::pattern::Pattern;
use crate::support::random::Key;
use crate::support::text::did_you_mean;

/// The tensors that `weights` and `fill` give, under their names in a state.
pub fn given(keys: &ModelKeys, model: &Model, source: &ScenarioText) -> Checked<Tensors> {
    let mut given = keys
        .weights
        .as_ref()
        .map(|file| weights(model, source, file))
        .transpose()
        .within("weights")?
        .unwrap_or_default();
    fill(&mut given, model, "", &keys.fill).within("fill")?;
    Ok(given)
}

fn weights(model: &Model, source: &ScenarioText, file: &str) -> Checked<Tensors> {
    let mut state = read_checkpoint(model, &source.beside(file)).map_err(Problem::new)?;
    state.retain(|name| name.component().is_model());
    let found = &state.replicas[0];
    let short = |name: &str| name.strip_prefix("model.").unwrap_or(name).to_string();
    let missing = model
        .tensors
        .iter()
        .filter(|tensor| !tensor.is_counter() && !found.contains_key(&tensor.model_key));
    let missing: Vec<&str> = missing.map(|tensor| &*tensor.name).collect();
    let known = |name: &Name| {
        name.role() == BatchCount || model.tensors.iter().any(|tensor| tensor.model_key == *name)
    };
    let unexpected: Vec<String> =
        found.keys().filter(|name| !known(name)).map(|name| short(name)).collect();
    if let Some(mismatch) = crate::support::keys::mismatch(&missing, &unexpected) {
        return Err(Problem::new(format!("`{file}` does not fit the model: {mismatch}")));
    }
    for tensor in &model.tensors {
        match found.get(&tensor.model_key) {
            Some(array) if !array.fits(&tensor.shape) => {
                let Declared { name, shape, .. } = tensor;
                return Err(Problem::new(format!(
                    "`{name}` has the shape {:?} in `{file}`, and {shape:?} in the model",
                    array.shape()
                )));
            }
            _ => {}
        }
    }
    match &state.disagreements().map_err(Problem::new)?[..] {
        [] => Ok(state.replicas.swap_remove(0)),
        names => Err(Problem::new(format!(
            "the replicas in `{file}` differ in {}; a `load` entry can choose among them",
            some_of(names)
        ))),
    }
}

/// A dotted name without quotes is a nest of tables to TOML, and means the same here.
fn fill(given: &mut Tensors, model: &Model, prefix: &str, values: &toml::Table) -> Checked<()> {
    for (key, value) in values {
        let name = format!("{prefix}{key}");
        if let Some(table) = value.as_table() {
            fill(given, model, &format!("{name}."), table).within(key)?;
            continue;
        }
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
        let number =
            number.ok_or_else(|| Problem::at(key, format!("expected a number, found {value}")))?;
        let pattern = Pattern(name);
        let chosen: Vec<&Declared> =
            model.tensors.iter().filter(|tensor| pattern.matches(&tensor.name)).collect();
        if chosen.is_empty() {
            let hint = did_you_mean(&pattern.0, model.tensors.iter().map(|tensor| &tensor.name));
            return Err(Problem::at(key, format!("the model has no tensor `{}`{hint}", pattern.0)));
        }
        given.extend(chosen.iter().map(|tensor| {
            (tensor.model_key.clone(), Array::filled(DType::F32, &tensor.shape, number))
        }));
    }
    Ok(())
}

impl Plan {
    pub fn fresh_state(&self, job: &Job) -> Result<State> {
        let settings = &job.settings;
        let own_weights =
            settings.seed_per_replica && !settings.init_sync && !job.first_replica_only();
        let own_stream = settings.rng_per_replica && !job.first_replica_only();
        let mut replicas = vec![self.fresh_replica(job, 0)?];
        for replica in 1..settings.gpus {
            let mut tensors =
                if own_weights { self.fresh_replica(job, replica)? } else { replicas[0].clone() };
            if own_stream {
                tensors[names::STREAM] = Array::integer(replica as i64);
            }
            replicas.push(tensors);
        }
        Ok(State { replicas })
    }

    fn fresh_replica(&self, job: &Job, replica: usize) -> Result<Tensors> {
        let settings = &job.settings;
        let mut tensors = Tensors::new();
        for (slot, tensor) in self.model.tensors.iter().enumerate() {
            let Some(form) = job.catalogue.get(&tensor.model_key) else { continue };
            let array = match self.given.get(&tensor.model_key) {
                Some(given) => given.loaded_as(form.dtype, &form.shape)?,
                None => self
                    .drawn(slot, settings.init_seed.unwrap_or(self.seed), replica)
                    .cast(form.dtype)?,
            };
            tensors.extend(settings.ema.as_ref().map(|_| (tensor.ema_key.clone(), array.clone())));
            tensors.insert(tensor.model_key.clone(), array);
        }
        tensors.extend(job.first_schedule());
        tensors.extend(
            settings
                .grad_scaler
                .as_ref()
                .map(|scaler| (names::SCALE.into(), Array::scalar(DType::F32, scaler.init_scale))),
        );
        for (name, _) in job.catalogue.iter().filter(|(_, form)| form.dtype == DType::I64) {
            tensors.entry(name.clone()).or_insert_with(|| Array::integer(0));
        }
        job.sort_tensors(&mut tensors);
        Ok(tensors)
    }

    /// Each tensor has its own stream, keyed by its name, so adding a layer does not change how the others start.
    fn drawn(&self, slot: usize, seed: u64, replica: usize) -> Array {
        let uniform = |tensor: &Declared| -> Vec<f32> {
            let Start::Uniform { fan_in } = tensor.start else { return Vec::new() };
            let bound = (1.0 / (fan_in as f64).sqrt()) as f32;
            let mut stream = Key::new(seed, &tensor.model_key, &[]).stream(replica);
            (0..tensor.elements()).map(|_| stream.signed() * bound).collect()
        };
        let tensor = &self.model.tensors[slot];
        let values = match tensor.start {
            Start::Constant(value) => vec![value; tensor.elements()],
            Start::Uniform { .. } => uniform(tensor),
            Start::NormsOfNext => {
                let directions = uniform(&self.model.tensors[slot + 1]);
                let norm = |row: &[f32]| {
                    row.iter().map(|&value| f64::from(value) * f64::from(value)).sum::<f64>().sqrt()
                        as f32
                };
                directions.chunks(directions.len() / tensor.elements()).map(norm).collect()
            }
        };
        Array::from_f32(&tensor.shape, &values)
    }
}

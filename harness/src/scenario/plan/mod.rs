//! One run of a scenario, checked: its model, data, jobs and steps.

mod cast;
mod data;
mod job;
mod memory;
mod rules;
mod start;
mod steps;
mod synthetic;

pub use data::Data;
pub use job::Job;
pub use memory::available_memory;
pub use steps::{Origin, Step, Task};

use std::sync::Arc;

use toml::{Table, Value};

use super::format::{self, Scenario};
use super::variants::{self, Combination};
use super::{Source, fingerprint, text};
use crate::Result;
use crate::model::{Builder, Model};
use crate::state::history::{named_digest, short};
use crate::state::{State, Tensors};
use crate::support::keys::{self, Checked, Problem, Within};
use cast::Cast;

pub struct Plan {
    /// Its values of the matrix, `[gpus=2]`, or nothing.
    pub label: String,
    pub description: String,
    pub seed: u64,
    pub has_snapshot: bool,
    pub source: Arc<Source>,
    pub model: Arc<Model>,
    pub data: Data,
    pub eval_data: Option<Data>,
    /// In the order in which the sequence names them.
    pub jobs: Vec<Job>,
    pub steps: Vec<Step>,
    /// The checkpoints that entries name. Their elements stay on disk until they are needed.
    pub files: Vec<State>,
    /// Training steps and forwards in all.
    pub work: u64,
    /// An estimate of the most bytes in use at once.
    pub memory: u64,
    /// The starting tensors that are not drawn.
    given: Tensors,
    written: u64,
}

pub fn all(source: &Arc<Source>, file: Table) -> Checked<Vec<Plan>> {
    // Before any other key, since a newer format may have keys that this one lacks.
    if let Some(version) = file.get("format").and_then(Value::as_integer) {
        let newer = format!(
            "this scenario has format {version}, which needs a newer replicheck: this one reads format {}",
            format::VERSION
        );
        keys::require(version >= 1, "format", "be 1 or more")?;
        (version <= format::VERSION).then_some(()).ok_or_else(|| Problem::at("format", newer))?;
    }
    if file.is_empty() {
        return Err(Problem::new(
            "the scenario is empty: it needs [model], [data] and [[sequence]]. `replicheck new` writes a starter",
        ));
    }
    let scenario: Scenario = text::read(&file)?;
    let model =
        Arc::new(Builder::model(&scenario.model.input, &scenario.model.layers).within("model")?);
    let given = start::given(&scenario.model, &model, source).within("model")?;
    let written = fingerprint::of_file(&file);
    let plan = |combination: &Combination| {
        let seed = seed(&scenario, combination)?;
        let data = |keys, purpose| Data::read(keys, &model, source, seed, purpose).within(purpose);
        let mut plan = Plan {
            label: combination.label(),
            description: scenario.description.clone(),
            seed,
            has_snapshot: scenario.snapshot,
            source: source.clone(),
            model: model.clone(),
            data: data(&scenario.data, "data")?,
            eval_data: scenario
                .eval_data
                .as_ref()
                .map(|keys| data(keys, "eval_data"))
                .transpose()?,
            jobs: Vec::new(),
            steps: Vec::new(),
            files: Vec::new(),
            work: 0,
            memory: 0,
            given: given.clone(),
            written,
        };
        steps::plan(&mut plan, &Cast { scenario: &scenario, combination })?;
        plan.memory = memory::check(&plan)?;
        Ok(plan)
    };
    let in_run = |combination: &Combination| {
        plan(combination).map_err(|problem: Problem| match combination.label() {
            label if label.is_empty() => problem,
            label => {
                Problem { message: format!("in the run {label}, {}", problem.message), ..problem }
            }
        })
    };
    variants::combinations(&scenario.matrix).within("matrix")?.iter().map(in_run).collect()
}

fn seed(scenario: &Scenario, combination: &Combination) -> Checked<u64> {
    let Some(choice) = combination.0.iter().find(|choice| choice.key == "seed") else {
        return Ok(scenario.seed);
    };
    let seed = choice.value.as_integer().and_then(|seed| seed.try_into().ok());
    seed.ok_or_else(|| Problem::at(choice.index, "a seed is a whole number, 0 or more"))
        .within("seed")
        .within("matrix")
}

impl Plan {
    pub fn evaluation_data(&self) -> &Data {
        self.eval_data.as_ref().unwrap_or(&self.data)
    }

    /// A digest of the scenario and of the files that it reads.
    pub fn fingerprint(&self) -> Result<u64> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.written.to_le_bytes());
        let data = [&self.data].into_iter().chain(&self.eval_data).map(|data| &data.from_file);
        for tensors in
            data.chain([&self.given]).chain(self.files.iter().flat_map(|file| &file.replicas))
        {
            let sum = tensors.iter().try_fold(0_u64, |sum, (name, array)| {
                named_digest(name, array).map(|term| sum.wrapping_add(term))
            })?;
            hasher.update(&sum.to_le_bytes());
        }
        Ok(short(&hasher))
    }
}

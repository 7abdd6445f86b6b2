//! From a scenario's keys to its plans: one for each combination of the matrix.

mod checked;
mod data;
mod entry;
mod groups;
mod job;
mod memory;
mod model;
mod planner;
mod schedule;
mod settings;
mod start;
mod synthetic;
mod validator;

pub use checked::Plan;
pub use data::Data;
pub use entry::{Origin, PlannedEntry, PlannedKind};
pub use job::Job;
pub use schedule::Hyperparameters;

use std::sync::Arc;

use toml::{Table, Value};

use super::format::{self, Scenario};
use super::variants::{self, Combination};
use super::{ScenarioText, fingerprint, text};
use crate::support::keys::{self, Checked, Problem, Within};
use settings::JobSettings;

/// It comes before any other key, since a newer format may have keys that this one lacks.
pub fn check_version(file: &Table) -> Checked<()> {
    if let Some(version) = file.get("format").and_then(Value::as_integer) {
        keys::require(version >= 1, "format", "be 1 or more")?;
        if version > format::VERSION {
            return Err(Problem::at(
                "format",
                format!(
                    "this scenario has format {version}, which needs a newer replicheck: this one reads format {}",
                    format::VERSION
                ),
            ));
        }
    }
    Ok(())
}

pub fn all(source: &Arc<ScenarioText>, file: Table) -> Checked<Vec<Plan>> {
    check_version(&file)?;
    if file.is_empty() {
        return Err(Problem::new(
            "the scenario is empty: it needs [model], [data] and [[sequence]]. `replicheck new` writes a starter",
        ));
    }
    let scenario: Scenario = text::read(&file)?;
    let model = Arc::new(model::build(&scenario.model, source).within("model")?);
    let given = start::given(&scenario.model, &model, source).within("model")?;
    let text_digest = fingerprint::of_file(&file);
    let eval_file = scenario.eval_data.as_ref().and_then(|data| data.file.as_ref());
    let inputs = [scenario.model.weights.as_ref(), scenario.data.file.as_ref(), eval_file];
    let inputs = inputs.into_iter().flatten().map(|file| source.beside(file));
    let inputs: Vec<_> = inputs.chain(model.files().iter().cloned()).collect();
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
            entries: Vec::new(),
            files: Vec::new(),
            inputs: inputs.clone(),
            work: 0,
            memory: 0,
            given: given.clone(),
            text_digest,
        };
        planner::plan(&mut plan, &JobSettings { scenario: &scenario, combination })?;
        plan.memory = memory::check(&plan)?;
        Ok(plan)
    };
    let in_run = |combination: &Combination| {
        plan(combination).map_err(|problem: Problem| combination.locate(problem))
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

//! Each job's settings: `[training]`, overridden by the matrix and then by `[jobs.NAME]`.

use std::collections::HashMap;

use toml::{Table, Value};

use super::{Job, Plan};
use crate::scenario::format::{Optimizer, Scenario, Training};
use crate::scenario::text;
use crate::scenario::variants::{Choice, Combination};
use crate::support::keys::{Checked, Problem, Within};
use crate::support::text::did_you_mean;

pub struct JobSettings<'a> {
    pub scenario: &'a Scenario,
    pub combination: &'a Combination<'a>,
}

impl JobSettings<'_> {
    pub fn job(&self, name: &str, plan: &Plan) -> Checked<Job> {
        let own = self.scenario.jobs.get(name);
        // The lower layers are read by themselves too, so that a replaced key cannot hide a mistake.
        self.read(&[], None, Ok)?;
        self.read(&self.combination.0, None, Ok)?;
        self.read(&self.combination.0, own.map(|own| (name, own)), |settings| {
            Job::new(name, settings, &plan.model, plan.data.samples)
        })
    }

    /// Merges the settings and passes them to `make`. A problem points at the key that took effect.
    fn read<T>(
        &self,
        choices: &[Choice],
        own: Option<(&str, &Table)>,
        make: impl FnOnce(Training) -> Checked<T>,
    ) -> Checked<T> {
        let mut merged = self.scenario.training.clone();
        let mut origins: HashMap<&str, Vec<String>> = HashMap::new();
        for choice in choices.iter().filter(|choice| choice.key != "seed") {
            merged.insert(choice.key.into(), choice.value.clone());
            origins.insert(
                choice.key,
                vec!["matrix".into(), choice.key.into(), choice.index.to_string()],
            );
        }
        for (name, (key, value)) in
            own.iter().flat_map(|(name, own)| own.iter().map(move |pair| (name, pair)))
        {
            merged.insert(key.clone(), value.clone());
            origins.insert(key, vec!["jobs".into(), name.to_string(), key.clone()]);
        }
        // An optimizer that names no type changes the default one, as `--set optimizer.lr=…` does.
        if let Some(optimizer) = merged
            .get_mut("optimizer")
            .and_then(Value::as_table_mut)
            .filter(|keys| !keys.contains_key("type"))
        {
            optimizer.insert("type".into(), "sgd".into());
            optimizer.entry("lr").or_insert(Optimizer::default().lr().into());
        }
        text::read(&merged).and_then(make).map_err(|mut problem: Problem| {
            match problem.path.first().and_then(|key| origins.get(key.as_str())) {
                Some(origin) => drop(problem.path.splice(..1, origin.clone())),
                None => problem.path.insert(0, "training".into()),
            }
            problem
        })
    }

    /// Refuses settings that no job takes, since the checks would pass without them.
    pub fn check_used(&self, jobs: &[Job]) -> Checked<()> {
        let names = || jobs.iter().map(|job| &*job.name);
        if let Some(idle) =
            self.scenario.jobs.keys().find(|name| !names().any(|used| used == *name))
        {
            let message = format!(
                "no entry of the sequence uses the job `{idle}`{}",
                did_you_mean(idle, names())
            );
            return Err(Problem::at(idle, message)).within("jobs");
        }
        let replaced = |key: &str| {
            names()
                .all(|name| self.scenario.jobs.get(name).is_some_and(|own| own.contains_key(key)))
        };
        match self.combination.0.iter().find(|choice| replaced(choice.key)) {
            Some(choice) => Err(Problem::at(
                choice.key,
                format!(
                    "every job has its own `{}`, so these runs would all be the same",
                    choice.key
                ),
            ))
            .within("matrix"),
            None => Ok(()),
        }
    }
}

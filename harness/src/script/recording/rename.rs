//! One name for each object in all runs.
//!
//! The code that resumes may give an object a shorter name than it has in a fresh run, as
//! `for name, part in parts.items()` does to the last part.

use std::collections::HashMap;

use super::Part::{Devices, Gradients, OptimizerState, PendingGradients};
use super::{Object, Rank, Recording, Value};

impl Recording {
    /// Gives the objects the names that they have in `reference`, another run of the same command.
    pub fn rename_like(&mut self, reference: &Self) {
        for (rank, reference) in self.ranks.iter_mut().zip(&reference.ranks) {
            let names = rank.names_in(reference);
            if !names.is_empty() {
                rank.rename(&names);
            }
        }
    }
}

impl Rank {
    /// Those that one run alone has are paired in order, by kind and class.
    fn names_in(&self, reference: &Self) -> HashMap<String, String> {
        let unmatched = |rank: &Self, other: &Self| -> Vec<Object> {
            rank.objects
                .values()
                .filter(|one| !other.objects.contains_key(&one.name))
                .cloned()
                .collect()
        };
        let mut free = unmatched(reference, self);
        let pair = |own: Object| {
            let matches = |one: &Object| {
                (one.kind, &one.class, &one.traits) == (own.kind, &own.class, &own.traits)
            };
            Some((own.name.clone(), free.remove(free.iter().position(matches)?).name))
        };
        unmatched(self, reference).into_iter().filter_map(pair).collect()
    }

    fn rename(&mut self, names: &HashMap<String, String>) {
        let new = |name: &str| names.get(name).map_or(name, String::as_str).to_owned();
        let rename_value = |value: &mut Value| {
            value.object = new(&value.object);
            // With several models, an optimizer's keys begin with a model's name.
            let moved = |(old, new): (&String, &String)| {
                Some(format!("{new}.{}", value.key.strip_prefix(old)?.strip_prefix('.')?))
            };
            if let Some(key) = names.iter().find_map(moved).filter(|_| {
                matches!(value.part, OptimizerState | Devices | PendingGradients | Gradients)
            }) {
                value.key = key;
            }
        };
        let renamed =
            |(_, one): (String, Object)| (new(&one.name), Object { name: new(&one.name), ..one });
        self.objects = self.objects.drain(..).map(renamed).collect();
        self.loads.iter_mut().for_each(|load| load.object = new(&load.object));
        for evaluation in &mut self.evaluations {
            evaluation.model = evaluation.model.as_deref().map(new);
            evaluation.values.iter_mut().for_each(rename_value);
        }
        self.final_parameters.iter_mut().for_each(rename_value);
        for pass in &mut self.passes {
            for digests in pass.digests.values_mut() {
                *digests = std::mem::take(digests)
                    .into_iter()
                    .map(|(name, digest)| (new(&name), digest))
                    .collect();
            }
            pass.generators_used
                .iter_mut()
                .chain(&mut pass.copies_called)
                .for_each(|name| *name = new(name));
            pass.values.iter_mut().flatten().for_each(rename_value);
            for update in &mut pass.updates {
                update.optimizer = new(&update.optimizer);
                update.values.iter_mut().flatten().for_each(rename_value);
            }
        }
    }
}

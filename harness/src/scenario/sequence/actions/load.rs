//! Loads a checkpoint into a job. Names and shapes are checked before any value is read.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::Performed;
use super::checkpoint::{Checkpoint, averaged};
use crate::engine::Replicas;
use crate::model::Model;
use crate::scenario::Job;
use crate::scenario::format::{LoadKeys, Matching, Reduction};
use crate::state::Role::BatchCount;
use crate::state::history::Event;
use crate::state::{Component, Name, State, Tensors};
use crate::support::keys::{mismatch, some_of};
use crate::support::text::listed;
use crate::{Error, Result};

/// A checkpoint under a job's names, known to fit it.
pub struct MatchedCheckpoint<'a> {
    how: &'a LoadKeys,
    /// One copy, or one for each replica.
    copies: State,
    /// The checkpoint's unexpected keys.
    skipped: IndexSet<Name>,
    /// The job's missing keys, in the components that were loaded.
    missing: IndexSet<Name>,
}

impl<'a> MatchedCheckpoint<'a> {
    pub fn new(
        model: &Model,
        job: &Job,
        checkpoint: &Checkpoint,
        how: &'a LoadKeys,
    ) -> Result<Self> {
        let mut matched = Self {
            how,
            copies: State::default(),
            skipped: IndexSet::new(),
            missing: IndexSet::new(),
        };
        let first_only = matches!(how.replicas, Some(Reduction::First));
        for stored in checkpoint.state.replicas.iter().take(if first_only { 1 } else { usize::MAX })
        {
            let copy = matched.fit(model, job, checkpoint, stored)?;
            matched.copies.replicas.push(copy);
        }
        let (copies, gpus) = (&mut matched.copies, job.settings.gpus);
        if matches!(how.replicas, Some(Reduction::Mean)) {
            *copies = State::single(averaged(&copies.replicas)?);
        }
        if copies.replicas.len() != gpus {
            let differing = copies.disagreements()?;
            if !differing.is_empty() {
                let (count, names) = (copies.replicas.len(), some_of(&differing));
                let advice = "say which to take with `replicas`";
                return Err(Error::input(format!(
                    "{count} replicas cannot load into the {gpus} of `{}`, since they differ in {names}; {advice}",
                    job.name
                )));
            }
            copies.replicas.truncate(1);
        }
        Ok(matched)
    }

    fn fit(
        &mut self,
        model: &Model,
        job: &Job,
        checkpoint: &Checkpoint,
        stored: &Tensors,
    ) -> Result<Tensors> {
        let (mut copy, mut omitted, mut unexpected_keys) =
            (Tensors::new(), HashSet::new(), Vec::new());
        for (key, array) in stored {
            let name = self
                .renamed(key)
                .or_else(|| self.repositioned(model, job, checkpoint, key))
                .unwrap_or_else(|| key.clone());
            match job.catalogue.get_key_value(&name) {
                _ if self.how.omit.matches(key) || self.how.omit.matches(&name) => {
                    _ = omitted.insert(name)
                }
                None => unexpected_keys.push(name),
                Some((_, form)) if !array.fits(&form.shape) => {
                    let (found, wanted) = (array.shape(), &form.shape);
                    let origin =
                        if name == *key { String::new() } else { format!(", as `{key}`,") };
                    return Err(Error::input(format!(
                        "`{name}` has the shape {wanted:?}, and the checkpoint holds it{origin} with the shape {found:?}"
                    )));
                }
                Some((name, _)) if copy.contains_key(name) => {
                    return Err(Error::input(format!(
                        "`{key}` and another key of the checkpoint both become `{name}`"
                    )));
                }
                Some((name, _)) => _ = copy.insert(name.clone(), array.clone()),
            }
        }
        let is_missing = |name: &Name| {
            !copy.contains_key(name) && !omitted.contains(name) && !self.how.omit.matches(name)
        };
        let holds =
            |start: &str| copy.keys().chain(&unexpected_keys).any(|name| name.starts_with(start));

        let needed = model
            .tensors
            .iter()
            .filter(|tensor| checkpoint.counts_batches || !tensor.is_counter())
            .map(|tensor| &tensor.model_key);
        let missing: Vec<_> = needed
            .filter(|name| holds("model.") && job.catalogue.contains_key(*name) && is_missing(name))
            .cloned()
            .collect();
        let unexpected: Vec<&str> = unexpected_keys
            .iter()
            .filter(|name| name.role() != BatchCount)
            .filter_map(|name| name.strip_prefix("model."))
            .collect();
        let short: Vec<&str> =
            missing.iter().filter_map(|name| name.strip_prefix("model.")).collect();
        if let Some(mismatch) = mismatch(&short, &unexpected).filter(|_| self.how.strict) {
            return Err(Error::input(format!(
                "the checkpoint does not fit the model of `{}`: {mismatch}",
                job.name
            )));
        }
        self.missing.extend(missing);

        if holds("optimizer.") {
            let uncovered = model
                .tensors
                .iter()
                .zip(&job.optimizer_keys)
                .filter(|(_, keys)| !keys.is_empty() && keys.iter().all(is_missing));
            let uncovered: Vec<&str> = uncovered.map(|(tensor, _)| &*tensor.name).collect();
            let absent: Vec<_> = job
                .optimizer_keys
                .iter()
                .flatten()
                .filter(|name| is_missing(name))
                .cloned()
                .collect();
            let foreign: Vec<_> =
                unexpected_keys.iter().filter(|name| name.starts_with("optimizer.")).collect();
            let is_other_optimizer =
                !absent.is_empty() && foreign.iter().any(|name| is_of_trained(model, job, name));
            let reason = if is_other_optimizer {
                mismatch(&absent, &foreign)
            } else {
                (!uncovered.is_empty()).then(|| format!("it has none for {}", some_of(&uncovered)))
            };
            if let Some(reason) = reason.filter(|_| self.how.strict) {
                return Err(Error::input(format!(
                    "the checkpoint's optimizer state does not fit `{}`: {reason}",
                    job.name
                )));
            }
            self.missing.extend(absent);
        }
        self.skipped.extend(unexpected_keys);
        Ok(copy)
    }

    /// A model key after `rename`. The longest matching prefix is replaced.
    fn renamed(&self, name: &str) -> Option<Name> {
        let key = name.strip_prefix("model.")?;
        let (start, replacement) = self
            .how
            .rename
            .iter()
            .filter(|(start, _)| key.starts_with(*start))
            .max_by_key(|(start, _)| start.len())?;
        Some(format!("model.{replacement}{}", &key[start.len()..]).into())
    }

    /// An optimizer key under the parameter that the job lists at the same place. A file that
    /// knows its parameters only by number can be matched in no other way.
    fn repositioned(
        &self,
        model: &Model,
        job: &Job,
        checkpoint: &Checkpoint,
        name: &str,
    ) -> Option<Name> {
        let (parameter, slot) = name.strip_prefix("optimizer.")?.rsplit_once('.')?;
        let by_position = self.how.match_optimizer == Matching::Position;
        let place = match checkpoint.listed.iter().position(|listed| listed == parameter) {
            Some(place) if by_position => place,
            // The state follows its parameter's new name.
            Some(_) if !job.catalogue.contains_key(name) => {
                let renamed = self.renamed(&format!("model.{parameter}"))?;
                return Some(
                    format!("optimizer.{}.{slot}", renamed.strip_prefix("model.")?).into(),
                );
            }
            _ => parameter.parse().ok()?,
        };
        Some(
            format!("optimizer.{}.{slot}", model.tensors[*job.optimizer_order.get(place)?].name)
                .into(),
        )
    }

    pub fn load(mut self, job: &Job, replicas: &mut Replicas) -> Result<Performed> {
        self.copies.convert(|name, array| {
            array.loaded_as(job.catalogue[name].dtype, &job.catalogue[name].shape)
        })?;
        let targets =
            replicas.state.replicas.iter_mut().zip(self.copies.replicas.iter().cycle()).enumerate();
        for (_, (tensors, copy)) in targets
            .filter(|(replica, _)| self.how.on.as_ref().is_none_or(|on| on.contains(replica)))
        {
            // As in PyTorch, optimizer state that the checkpoint lacks starts again from nothing.
            tensors.retain(|name, _| {
                name.component() != Component::Optimizer || !self.missing.contains(name)
            });
            tensors.extend(copy.iter().map(|(name, array)| (name.clone(), array.clone())));
        }
        replicas.new_trainer = true;
        let (skipped, missing) = (Vec::from_iter(self.skipped), Vec::from_iter(self.missing));
        let clauses =
            [("skipped the unexpected keys", &skipped), ("did not find the keys", &missing)];
        let clauses = clauses
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(verb, names)| format!("{verb} {}", listed(*names, 8)));
        let remark = clauses.reduce(|first, second| format!("{first}, and {second}"));
        Ok(Performed {
            remark,
            ..Event::Load { skipped: skipped.iter().map(ToString::to_string).collect() }.into()
        })
    }
}

/// Whether an optimizer key belongs to a parameter that the job trains.
fn is_of_trained(model: &Model, job: &Job, key: &str) -> bool {
    let parameter = key
        .strip_prefix("optimizer.")
        .and_then(|rest| rest.rsplit_once('.'))
        .map(|(parameter, _)| parameter);
    model
        .tensors
        .iter()
        .zip(&job.trainable)
        .any(|(tensor, &trains)| trains && Some(&*tensor.name) == parameter)
}

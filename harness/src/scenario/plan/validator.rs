//! What an entry's keys must satisfy, given its job.

use super::job::TensorType;
use super::{Job, Plan};
use crate::finding::Cause;
use crate::scenario::format::{
    Assert, CompareKeys, Eval, Expectation, LoadKeys, Perturb, SaveKeys,
};
use crate::state::names;
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Patterns, Problem};
use crate::support::text::did_you_mean;

#[derive(Clone, Copy)]
pub struct Validator<'a> {
    pub plan: &'a Plan,
    pub job: &'a Job,
}

impl Validator<'_> {
    pub fn training(self, steps: usize) -> Checked<()> {
        let (Job { batch, settings, name, .. }, samples) = (self.job, self.plan.data.samples);
        keys::between("steps", steps, 0..=MAX_ELEMENTS)?;
        if *batch > samples && settings.drop_last {
            return Err(Problem::new(format!(
                "the `batch` of `{name}` is {batch}, and the data has only {samples} samples"
            )));
        }
        self.job.check_parts(&self.plan.model, &self.job.parts(samples.min(*batch)), true)
    }

    pub fn evaluation(self, eval: &Eval) -> Checked<()> {
        let (model, samples) = (&self.plan.model, self.plan.evaluation_data().samples);
        let whole = model.evaluation.joins_samples();
        let width = if whole { model.widest() } else { model.output.iter().product() };
        if samples > MAX_ELEMENTS / width {
            return Err(Problem::new(format!(
                "evaluating {samples} samples would make a tensor of more than {MAX_ELEMENTS} elements"
            )));
        }
        let parts: Vec<usize> = match eval.shard {
            true => eval.shards(samples, self.job.settings.gpus).iter().map(Vec::len).collect(),
            false => vec![samples],
        };
        self.ema(eval.ema).and(self.job.check_parts(model, &parts, false))
    }

    pub fn ema(self, wanted: bool) -> Checked<()> {
        let rule = format_args!("be false, since the job `{}` has no `ema` setting", self.job.name);
        keys::require(!wanted || self.job.settings.ema.is_some(), "ema", rule)
    }

    pub fn replica(self, key: &str, replica: Option<usize>) -> Checked<()> {
        let (gpus, name) = (self.job.settings.gpus, &self.job.name);
        match replica.filter(|&replica| replica >= gpus) {
            Some(replica) => Err(Problem::at(
                key,
                format!("there is no replica {replica}: those of `{name}` are 0 to {}", gpus - 1),
            )),
            None => Ok(()),
        }
    }

    /// Gives the names that the checkpoint could hold.
    pub fn save(self, saving: &SaveKeys) -> Checked<Vec<String>> {
        self.patterns("omit", &saving.omit, &[])?;
        let saved = self.job.catalogue.keys().filter(|name| !name.component().is_result());
        Ok(saved.map(|name| saving.stored_name(name).to_string()).collect())
    }

    pub fn load(self, loading: &LoadKeys, held: &[String]) -> Checked<()> {
        keys::require(
            loading.on.as_ref().is_none_or(|on| !on.is_empty()),
            "on",
            "name at least one replica",
        )?;
        loading.on.iter().flatten().try_for_each(|&replica| self.replica("on", Some(replica)))?;
        self.patterns("omit", &loading.omit, held)
    }

    pub fn compare(self, compare: &CompareKeys, other: &Job, held: &[String]) -> Checked<()> {
        let others: Vec<String> =
            other.catalogue.keys().map(ToString::to_string).chain(held.iter().cloned()).collect();
        self.patterns("only", &compare.only, &others)?;
        self.patterns("except", &compare.except, &others)?;
        let criteria = compare.criteria();
        if !self.job.catalogue.keys().any(|name| criteria.selects(name))
            && !others.iter().any(|name| criteria.selects(&name.as_str().into()))
        {
            return Err(Problem::at("except", "`except` leaves no tensor to compare"));
        }
        let larger = if other.settings.gpus > self.job.settings.gpus { other } else { self.job };
        Validator { job: larger, ..self }.replica("replica", compare.replica)?;
        keys::not_negative("rtol", compare.rtol).and(keys::not_negative("atol", compare.atol))?;
        let Some(cause) = &compare.cause else { return Ok(()) };
        if Cause::from_id(cause).is_none() {
            let hint = did_you_mean(cause, Cause::all().map(Cause::id));
            return Err(Problem::at(
                "cause",
                format!("`{cause}` is not among the causes that `replicheck explain` lists{hint}"),
            ));
        }
        let rule = "go with `expect = \"different\"` or `\"close\"`: where all is equal, nothing has a cause";
        keys::require(compare.expect != Expectation::Equal, "cause", rule)
    }

    pub fn perturbation(self, perturb: &Perturb) -> Checked<()> {
        let elements = self.elements(&perturb.tensor, perturb.replica)?;
        if perturb.ulps.is_some() == perturb.value.is_some() {
            return Err(Problem::new("`perturb` takes either `ulps` or `value`"));
        }
        elements
            .map(|elements| keys::between("index", perturb.index, 0..=elements - 1))
            .transpose()
            .map(drop)
    }

    pub fn assertion(self, assert: &Assert) -> Checked<()> {
        keys::not_negative("rtol", assert.rtol).and(keys::not_negative("atol", assert.atol))?;
        let elements = self.elements(&assert.tensor, assert.replica)?;
        elements.map_or(Ok(()), |elements| assert.check_count(elements))
    }

    /// How many elements a tensor has, unless that depends on the batch.
    fn elements(self, name: &str, replica: usize) -> Checked<Option<usize>> {
        self.replica("replica", Some(replica))?;
        let Some(TensorType { shape, .. }) = self.job.catalogue.get(name) else {
            let hint = did_you_mean(name, self.job.catalogue.keys());
            return Err(Problem::at(
                "tensor",
                format!("the job `{}` has no tensor `{name}`{hint}", self.job.name),
            ));
        };
        Ok((name != names::OUTPUT).then(|| shape.iter().product()))
    }

    fn patterns(self, key: &str, patterns: &Patterns, others: &[String]) -> Checked<()> {
        let names: Vec<&str> = self
            .job
            .catalogue
            .keys()
            .map(|name| &**name)
            .chain(others.iter().map(String::as_str))
            .collect();
        patterns.check(key, &names)
    }
}

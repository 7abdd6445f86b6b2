//! The sequence, with every name resolved and every pattern tried.

use std::collections::HashMap;

use super::entry::count;
use super::model::read_checkpoint;
use super::settings::JobSettings;
use super::validator::Validator;
use super::{Origin, Plan, PlannedEntry, PlannedKind};
use crate::scenario::format::*;
use crate::state::{Component, Name};
use crate::support::keys::{self, Checked, Problem, Within};
use crate::support::text::did_you_mean;

/// The maximum number of entries in a run. Each training step counts as one.
const MAX_STEPS: u64 = 10_000_000;
const MAX_JOBS: usize = 1024;

/// Fills in the plan's jobs, files, steps and work.
pub fn plan(plan: &mut Plan, settings: &JobSettings) -> Checked<()> {
    let mut planner = Planner { plan, settings, built: Vec::new(), saved: HashMap::new() };
    let entries = planner.sequence(&settings.scenario.sequence, &[], "main")?;
    settings.check_used(&plan.jobs)?;
    // A file's momentum, and the rates of its other groups, are state only for a job that has them.
    let is_held = |name: &Name| plan.jobs.iter().any(|job| job.catalogue.contains_key(name));
    for file in &mut plan.files {
        file.retain(|name| name.component() != Component::Scheduler || is_held(name));
    }
    (plan.work, plan.entries) = (count(&entries, 0), entries);
    Ok(())
}

struct Planner<'a> {
    plan: &'a mut Plan,
    settings: &'a JobSettings<'a>,
    built: Vec<String>,
    /// The names that each save so far could hold.
    saved: HashMap<String, Vec<String>>,
}

impl Planner<'_> {
    /// Problems come back with their whole path.
    fn sequence(
        &mut self,
        entries: &[Entry],
        outer: &[String],
        default_job: &str,
    ) -> Checked<Vec<PlannedEntry>> {
        let under = |path: &[String], problem: Problem| Problem {
            path: [path, &problem.path].concat(),
            ..problem
        };
        keys::require(!entries.is_empty(), "sequence", "hold at least one entry")
            .map_err(|problem| under(outer, problem))?;
        let (mut planned, mut total) = (Vec::new(), 0_u64);
        for (index, entry) in entries.iter().enumerate() {
            let path = [outer, &["sequence".into(), index.to_string()]].concat();
            let here = |problem| under(&path, problem);
            let name = entry.job.as_deref().unwrap_or(default_job);
            keys::require(
                entry.fails.as_deref() != Some(""),
                "fails",
                "contain part of the error message",
            )
            .map_err(here)?;
            let (job, kind) = match &entry.kind {
                EntryKind::Repeat(repeat) => {
                    let inner = self.sequence(&repeat.sequence, &path, name)?;
                    (
                        inner[0].job,
                        PlannedKind::Repeat(
                            keys::count("times", repeat.times).map_err(here)?,
                            inner,
                        ),
                    )
                }
                written => {
                    let named = self.name_job(name, written).within("job").map_err(here);
                    if entry.fails.is_none() {
                        named.clone()?;
                    }
                    let [job, other] = self.jobs_of(name, written)?;
                    match named
                        .and(self.check_data(job, written))
                        .and_then(|()| self.kind(job, other, written).map_err(here))
                    {
                        Err(problem) if entry.fails.is_some() => {
                            (job, PlannedKind::Refused(problem.message))
                        }
                        kind => (job, kind?),
                    }
                }
            };
            let number = path[1].parse().map_or(0, |index: usize| index + 1);
            let next =
                PlannedEntry { number, path: path.clone(), job, kind, fails: entry.fails.clone() };
            total = total.saturating_add(next.count(1));
            if total > MAX_STEPS {
                return Err(here(Problem::new(format!(
                    "a run may take {MAX_STEPS} steps at most, and this one takes {total} or more"
                ))));
            }
            planned.push(next);
        }
        Ok(planned)
    }

    /// Notes that the entry builds its job, unless it only looks at one.
    fn name_job(&mut self, name: &str, written: &EntryKind) -> Checked<()> {
        if matches!(written, EntryKind::Compare(_) | EntryKind::Assert(_)) && !self.is_built(name) {
            return Err(self.not_built(name));
        }
        if name.is_empty() || self.saved.contains_key(name) {
            return Err(Problem::new(format!(
                "`{name}` cannot name a job, since `with` would take it for something else"
            )));
        }
        if !self.built.iter().any(|built| built == name) {
            self.built.push(name.into());
        }
        if self.built.len() > MAX_JOBS {
            return Err(Problem::new(format!("a scenario may have {MAX_JOBS} jobs at most")));
        }
        Ok(())
    }

    fn is_built(&self, name: &str) -> bool {
        name == "main" || self.built.iter().any(|built| built == name)
    }

    fn not_built(&self, name: &str) -> Problem {
        let hint = did_you_mean(name, self.built.iter().map(String::as_str).chain(["main"]));
        Problem::new(format!("no earlier entry builds the job `{name}`{hint}"))
    }

    /// The entry's job, and the other job that it names, or else its own again.
    fn jobs_of(&mut self, name: &str, written: &EntryKind) -> Checked<[usize; 2]> {
        let other = match written {
            EntryKind::Sweep(sweep) => {
                sweep.resume_as.as_deref().filter(|other| self.may_resume_as(other))
            }
            EntryKind::Copy(CopyModel { from: other, .. })
            | EntryKind::Compare(Compare { with: other, .. }) => {
                Some(other.as_str()).filter(|other| self.is_built(other))
            }
            _ => None,
        };
        Ok([self.job(name)?, self.job(other.unwrap_or(name))?])
    }

    fn may_resume_as(&self, name: &str) -> bool {
        self.is_built(name) || self.settings.scenario.jobs.contains_key(name)
    }

    fn job(&mut self, name: &str) -> Checked<usize> {
        if let Some(known) = self.plan.jobs.iter().position(|job| *job.name == *name) {
            return Ok(known);
        }
        let job = self.settings.job(name, self.plan)?;
        self.plan.jobs.push(job);
        Ok(self.plan.jobs.len() - 1)
    }

    fn check_data(&self, job: usize, written: &EntryKind) -> Checked<()> {
        let data = match written {
            EntryKind::Train(_) | EntryKind::Forward(_) | EntryKind::Sweep(_) => &self.plan.data,
            EntryKind::Eval(_) => self.plan.evaluation_data(),
            _ => return Ok(()),
        };
        data.check(self.plan.jobs[job].settings.loss, &self.plan.model)
    }

    /// Looks `name` up among the saves, and then on disk. It also gives the names that it holds.
    fn checkpoint(&mut self, name: &str) -> Checked<(Origin, Vec<String>)> {
        if let Some(held) = self.saved.get(name) {
            return Ok((Origin::Saved(name.into()), held.clone()));
        }
        let path = self.plan.source.beside(name);
        if !path.exists() && !name.contains(['.', '/', '*']) {
            let hint = did_you_mean(
                name,
                self.saved.keys().chain(&self.built).filter(|known| *known != name),
            );
            return Err(Problem::new(match self.is_built(name) {
                true => format!(
                    "`{name}` is a job: `load` takes a saved name or a file, and `copy` takes a job"
                ),
                false => format!(
                    "no earlier entry builds or saves `{name}`, and there is no such file{hint}"
                ),
            }));
        }
        let state = read_checkpoint(&self.plan.model, &path).map_err(Problem::new)?;
        let held = state.replicas[0].keys().map(ToString::to_string).collect();
        self.plan.files.push(state);
        self.plan.inputs.push(path);
        Ok((Origin::File(self.plan.files.len() - 1), held))
    }

    fn kind(&mut self, job: usize, other: usize, written: &EntryKind) -> Checked<PlannedKind> {
        let [own, others] = [job, other].map(|job| &self.plan.jobs[job]);
        let validator = Validator { plan: self.plan, job: own };
        Ok(match written {
            EntryKind::Train(train) => {
                validator.training(train.steps)?;
                validator.replica("overflow_on", train.overflow_on)?;
                PlannedKind::Train(train.clone())
            }
            EntryKind::Forward(forward) => {
                validator.training(forward.steps).map(|()| PlannedKind::Forward(forward.clone()))?
            }
            EntryKind::Eval(eval) => {
                validator.evaluation(eval).map(|()| PlannedKind::Eval(*eval))?
            }
            EntryKind::Save(save) => {
                let taken = save.to == "replicas"
                    || self.is_built(&save.to)
                    || self.settings.scenario.jobs.contains_key(&save.to);
                keys::require(
                    !taken,
                    "to",
                    format_args!("not be `{}`: a job and a save cannot have one name", save.to),
                )?;
                let held = validator.save(&save.how)?;
                self.saved.insert(save.to.clone(), held);
                PlannedKind::Save(save.clone())
            }
            EntryKind::Load(load) => {
                let (origin, held) = self.checkpoint(&load.from).within("from")?;
                Validator { plan: self.plan, job: &self.plan.jobs[job] }.load(&load.how, &held)?;
                PlannedKind::Load(load.how.clone(), origin)
            }
            EntryKind::Copy(copy) if !self.is_built(&copy.from) => {
                return Err(self.not_built(&copy.from)).within("from");
            }
            EntryKind::Copy(copy) => Validator { job: others, ..validator }
                .ema(copy.ema)
                .map(|()| PlannedKind::Copy(copy.clone(), other))?,
            EntryKind::SyncBuffers(sync) => PlannedKind::SyncBuffers(*sync),
            EntryKind::Perturb(perturb) => {
                validator.perturbation(perturb).map(|()| PlannedKind::Perturb(perturb.clone()))?
            }
            EntryKind::Assert(assert) => {
                validator.assertion(assert).map(|()| PlannedKind::Assert(assert.clone()))?
            }
            EntryKind::Compare(compare) => {
                let (origin, held) = match compare.with.as_str() {
                    "replicas" if self.is_built("replicas") => {
                        return Err(Problem::at(
                            "with",
                            "this could be the job named `replicas`, or this job's own replicas; rename that job",
                        ));
                    }
                    "replicas" => (Origin::Replicas, Vec::new()),
                    name if self.is_built(name) => (Origin::Job(other), Vec::new()),
                    name => self.checkpoint(name).within("with")?,
                };
                Validator { plan: self.plan, job: &self.plan.jobs[job] }.compare(
                    &compare.keys,
                    &self.plan.jobs[other],
                    &held,
                )?;
                PlannedKind::Compare(compare.clone(), origin)
            }
            EntryKind::Sweep(sweep) => {
                if let Some(unknown) =
                    sweep.resume_as.as_ref().filter(|name| !self.may_resume_as(name))
                {
                    let hint = did_you_mean(
                        unknown,
                        self.settings.scenario.jobs.keys().chain(&self.built),
                    );
                    return Err(Problem::at(
                        "resume_as",
                        format!("there is no job `{unknown}`{hint}"),
                    ));
                }
                let resumed = Validator { job: others, ..validator };
                validator
                    .training(keys::count("steps", sweep.steps)?)
                    .and(resumed.training(sweep.steps))?;
                self.plan
                    .data
                    .check(others.settings.loss, &self.plan.model)
                    .map_err(|problem| Problem::at("resume_as", problem.message))?;
                resumed
                    .load(&sweep.load, &validator.save(&sweep.save).within("save")?)
                    .within("load")?;
                resumed.compare(&sweep.keys, own, &[])?;
                PlannedKind::Sweep(sweep.clone(), other)
            }
            EntryKind::Repeat(_) => unreachable!("`sequence` takes a repeat apart"),
        })
    }
}

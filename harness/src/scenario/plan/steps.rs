//! The sequence, with every name resolved and every pattern tried.

use std::collections::HashMap;

use super::Plan;
use super::cast::Cast;
use super::rules::Rules;
use crate::checkpoint;
use crate::scenario::format::*;
use crate::support::keys::{self, Checked, Problem, Within};
use crate::support::text::did_you_mean;

/// The most entries carried out in a run, each training step counting as one.
const MOST_STEPS: u64 = 10_000_000;
const MOST_JOBS: usize = 1024;

pub struct Step {
    /// Its place in the top-level sequence, counted from 1.
    pub entry: usize,
    /// The way to it through the file.
    pub path: Vec<String>,
    /// An index of [`Plan::jobs`].
    pub job: usize,
    pub task: Task,
    pub fails: Option<String>,
}

pub enum Task {
    Train(Train),
    Forward(Forward),
    Eval(Eval),
    Save(Save),
    Load(Loading, Origin),
    Copy(CopyModel, usize),
    Repeat(usize, Vec<Step>),
    SyncBuffers(SyncBuffers),
    Perturb(Perturb),
    Assert(Assert),
    Compare(Compare, Origin),
    /// With the job whose settings the resumed one takes.
    Sweep(Box<Sweep>, usize),
    /// An entry with `fails` whose failure is known already.
    Refused(String),
}

/// What a `from` or a `with` names.
pub enum Origin {
    Job(usize),
    Saved(String),
    /// An index of [`Plan::files`].
    File(usize),
    Replicas,
}

impl Step {
    /// This step, or those inside it.
    pub fn all(&self) -> Vec<&Step> {
        self.leaves(true)
    }

    /// Those of them that must not fail.
    pub fn certain(&self) -> Vec<&Step> {
        self.leaves(false)
    }

    fn leaves(&self, failing_too: bool) -> Vec<&Step> {
        match &self.task {
            _ if self.fails.is_some() && !failing_too => Vec::new(),
            Task::Repeat(_, inner) => {
                inner.iter().flat_map(|step| step.leaves(failing_too)).collect()
            }
            _ => vec![self],
        }
    }

    /// How many training steps and forwards it takes, with `other` for each entry of another kind.
    fn count(&self, other: u64) -> u64 {
        match &self.task {
            Task::Train(Train { steps, .. }) | Task::Forward(Forward { steps }) => {
                (*steps as u64).max(other)
            }
            Task::Sweep(sweep, _) => sweep.steps as u64 * (sweep.steps as u64 + 5) / 2,
            Task::Repeat(times, inner) => count(inner, other).saturating_mul(*times as u64),
            _ => other,
        }
    }
}

fn count(steps: &[Step], other: u64) -> u64 {
    steps.iter().map(|step| step.count(other)).fold(0, u64::saturating_add)
}

/// Fills in the plan's jobs, files, steps and work.
pub fn plan(plan: &mut Plan, cast: &Cast) -> Checked<()> {
    let mut planner = Planner { plan, cast, built: Vec::new(), saved: HashMap::new() };
    let steps = planner.sequence(&cast.scenario.sequence, &[], "main")?;
    cast.check_used(&plan.jobs)?;
    (plan.work, plan.steps) = (count(&steps, 0), steps);
    Ok(())
}

struct Planner<'a> {
    plan: &'a mut Plan,
    cast: &'a Cast<'a>,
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
    ) -> Checked<Vec<Step>> {
        let under = |path: &[String], problem: Problem| Problem {
            path: [path, &problem.path].concat(),
            ..problem
        };
        keys::require(!entries.is_empty(), "sequence", "hold at least one entry")
            .map_err(|problem| under(outer, problem))?;
        let (mut steps, mut total) = (Vec::new(), 0_u64);
        for (index, entry) in entries.iter().enumerate() {
            let path = [outer, &["sequence".into(), index.to_string()]].concat();
            let here = |problem| under(&path, problem);
            let name = entry.job.as_deref().unwrap_or(default_job);
            keys::require(
                entry.fails.as_deref() != Some(""),
                "fails",
                "hold some of the message's text",
            )
            .map_err(here)?;
            let (job, task) = match &entry.action {
                Action::Repeat(repeat) => {
                    let inner = self.sequence(&repeat.sequence, &path, name)?;
                    (
                        inner[0].job,
                        Task::Repeat(keys::count("times", repeat.times).map_err(here)?, inner),
                    )
                }
                action => {
                    let named = self.name_job(name, action).within("job").map_err(here);
                    if entry.fails.is_none() {
                        named.clone()?;
                    }
                    let [job, other] = self.jobs_of(name, action)?;
                    match named
                        .and(self.check_data(job, action))
                        .and_then(|()| self.task(job, other, action).map_err(here))
                    {
                        Err(problem) if entry.fails.is_some() => {
                            (job, Task::Refused(problem.message))
                        }
                        task => (job, task?),
                    }
                }
            };
            let number = path[1].parse().map_or(0, |index: usize| index + 1);
            let step =
                Step { entry: number, path: path.clone(), job, task, fails: entry.fails.clone() };
            total = total.saturating_add(step.count(1));
            if total > MOST_STEPS {
                return Err(here(Problem::new(format!(
                    "a run may take {MOST_STEPS} steps at most, and this one takes {total} or more"
                ))));
            }
            steps.push(step);
        }
        Ok(steps)
    }

    /// Notes that the entry builds its job, unless it only looks at one.
    fn name_job(&mut self, name: &str, action: &Action) -> Checked<()> {
        if matches!(action, Action::Compare(_) | Action::Assert(_)) && !self.is_built(name) {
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
        (self.built.len() <= MOST_JOBS)
            .then_some(())
            .ok_or_else(|| Problem::new(format!("a scenario may have {MOST_JOBS} jobs at most")))
    }

    fn is_built(&self, name: &str) -> bool {
        name == "main" || self.built.iter().any(|built| built == name)
    }

    fn not_built(&self, name: &str) -> Problem {
        let hint = did_you_mean(name, self.built.iter().map(String::as_str).chain(["main"]));
        Problem::new(format!("no earlier entry builds the job `{name}`{hint}"))
    }

    /// The entry's job, and the other job that it names, or else its own again.
    fn jobs_of(&mut self, name: &str, action: &Action) -> Checked<[usize; 2]> {
        let other = match action {
            Action::Sweep(sweep) => {
                sweep.resume_as.as_deref().filter(|other| self.may_resume_as(other))
            }
            Action::Copy(CopyModel { from: other, .. })
            | Action::Compare(Compare { with: other, .. }) => {
                Some(other.as_str()).filter(|other| self.is_built(other))
            }
            _ => None,
        };
        Ok([self.job(name)?, self.job(other.unwrap_or(name))?])
    }

    fn may_resume_as(&self, name: &str) -> bool {
        self.is_built(name) || self.cast.scenario.jobs.contains_key(name)
    }

    fn job(&mut self, name: &str) -> Checked<usize> {
        if let Some(known) = self.plan.jobs.iter().position(|job| *job.name == *name) {
            return Ok(known);
        }
        let job = self.cast.job(name, self.plan)?;
        self.plan.jobs.push(job);
        Ok(self.plan.jobs.len() - 1)
    }

    fn check_data(&self, job: usize, action: &Action) -> Checked<()> {
        let data = match action {
            Action::Train(_) | Action::Forward(_) | Action::Sweep(_) => &self.plan.data,
            Action::Eval(_) => self.plan.evaluation_data(),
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
        let state = checkpoint::read_as_job(&path).map_err(Problem::new)?;
        let held = state.replicas[0].keys().map(ToString::to_string).collect();
        self.plan.files.push(state);
        Ok((Origin::File(self.plan.files.len() - 1), held))
    }

    fn task(&mut self, job: usize, other: usize, action: &Action) -> Checked<Task> {
        let [own, others] = [job, other].map(|job| &self.plan.jobs[job]);
        let rules = Rules { plan: self.plan, job: own };
        Ok(match action {
            Action::Train(train) => {
                rules.training(train.steps)?;
                rules.replica("overflow_on", train.overflow_on)?;
                Task::Train(train.clone())
            }
            Action::Forward(forward) => {
                rules.training(forward.steps).map(|()| Task::Forward(forward.clone()))?
            }
            Action::Eval(eval) => rules.evaluation(eval).map(|()| Task::Eval(*eval))?,
            Action::Save(save) => {
                let taken = save.to == "replicas"
                    || self.is_built(&save.to)
                    || self.cast.scenario.jobs.contains_key(&save.to);
                keys::require(
                    !taken,
                    "to",
                    format_args!("not be `{}`: a job and a save cannot have one name", save.to),
                )?;
                let held = rules.saving(&save.how)?;
                self.saved.insert(save.to.clone(), held);
                Task::Save(save.clone())
            }
            Action::Load(load) => {
                let (origin, held) = self.checkpoint(&load.from).within("from")?;
                Rules { plan: self.plan, job: &self.plan.jobs[job] }.loading(&load.how, &held)?;
                Task::Load(load.how.clone(), origin)
            }
            Action::Copy(copy) if !self.is_built(&copy.from) => {
                return Err(self.not_built(&copy.from)).within("from");
            }
            Action::Copy(copy) => Rules { job: others, ..rules }
                .averaged(copy.ema)
                .map(|()| Task::Copy(copy.clone(), other))?,
            Action::SyncBuffers(sync) => Task::SyncBuffers(*sync),
            Action::Perturb(perturb) => {
                rules.perturbation(perturb).map(|()| Task::Perturb(perturb.clone()))?
            }
            Action::Assert(assert) => {
                rules.assertion(assert).map(|()| Task::Assert(assert.clone()))?
            }
            Action::Compare(compare) => {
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
                Rules { plan: self.plan, job: &self.plan.jobs[job] }.terms(
                    &compare.terms,
                    &self.plan.jobs[other],
                    &held,
                )?;
                Task::Compare(compare.clone(), origin)
            }
            Action::Sweep(sweep) => {
                if let Some(unknown) =
                    sweep.resume_as.as_ref().filter(|name| !self.may_resume_as(name))
                {
                    let hint =
                        did_you_mean(unknown, self.cast.scenario.jobs.keys().chain(&self.built));
                    return Err(Problem::at(
                        "resume_as",
                        format!("there is no job `{unknown}`{hint}"),
                    ));
                }
                let resumed = Rules { job: others, ..rules };
                rules
                    .training(keys::count("steps", sweep.steps)?)
                    .and(resumed.training(sweep.steps))?;
                self.plan
                    .data
                    .check(others.settings.loss, &self.plan.model)
                    .map_err(|problem| Problem::at("resume_as", problem.message))?;
                resumed
                    .loading(&sweep.load, &rules.saving(&sweep.save).within("save")?)
                    .within("load")?;
                resumed.terms(&sweep.terms, own, &[])?;
                Task::Sweep(sweep.clone(), other)
            }
            Action::Repeat(_) => unreachable!("`sequence` takes a repeat apart"),
        })
    }
}

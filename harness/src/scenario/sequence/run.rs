//! One run of a plan, entry by entry.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::actions::{Checkpoint, Deed, Done, Source, Stage};
use super::checks::{self, Party};
use super::journal::{Actor, Journal};
use super::{Outcome, Wanted};
use crate::compare::Verdict;
use crate::engine::{Engine, against_cpu};
use crate::finding::{Check, Finding};
use crate::scenario::format::Compare;
use crate::scenario::snapshot::Record;
use crate::scenario::{Origin, Plan, Step, Task};
use crate::state::history::{MomentId, Past};
use crate::{Error, ErrorKind, Progress, Result};

pub struct Run<'a> {
    pub plan: &'a Plan,
    pub journal: Journal<'a>,
    pub record: Record,
    pub progress: &'a dyn Progress,
    /// How many more checks may have charts, each of which costs a replay.
    pub charts_left: usize,
    world: World<'a>,
    checks: Vec<Check>,
    notes: IndexSet<String>,
    /// The innermost entry that has begun.
    current: Option<&'a Step>,
}

/// What entries can name.
#[derive(Clone, Default)]
struct World<'a> {
    /// By their index in the plan.
    jobs: HashMap<usize, Actor>,
    saves: HashMap<&'a str, (Checkpoint, MomentId)>,
}

impl World<'_> {
    fn saved(&self, origin: &Origin) -> Result<&(Checkpoint, MomentId)> {
        let saved =
            if let Origin::Saved(name) = origin { self.saves.get(name.as_str()) } else { None };
        saved.ok_or_else(|| Error::input("the entry that was to save this checkpoint has failed"))
    }
}

const MOST_CHARTS: usize = 24;

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan,
        engine: &'a dyn Engine,
        wanted: Wanted,
        progress: &'a dyn Progress,
    ) -> Self {
        let idle = plan.jobs.iter().flat_map(|job| {
            job.idle_keys().into_iter().map(move |key| {
                format!("`{key}` does nothing in `{}`: it is a key of the `ddp` strategy", job.name)
            })
        });
        Self {
            plan,
            journal: Journal::new(Stage::new(plan, engine)),
            record: Record::new(wanted.tables),
            progress,
            charts_left: if wanted.charts { MOST_CHARTS } else { 0 },
            world: World::default(),
            checks: Vec::new(),
            notes: idle.collect(),
            current: None,
        }
    }

    pub fn complete(mut self) -> Outcome {
        let error = self
            .sequence(&self.plan.steps)
            .and_then(|()| self.conclude())
            .err()
            .and_then(|error| self.account_for(error));
        let mut state_of = |job| {
            self.world
                .jobs
                .remove(&job)
                .map(|actor| (self.plan.jobs[job].name.clone(), actor.replicas.state))
        };
        let states = (0..self.plan.jobs.len()).filter_map(&mut state_of).collect();
        Outcome {
            checks: self.checks,
            notes: self.notes.into_iter().collect(),
            record: self.record,
            states,
            error,
        }
    }

    fn conclude(&mut self) -> Result<()> {
        for actor in (0..self.plan.jobs.len()).filter_map(|job| self.world.jobs.get(&job)) {
            self.record.tabulate(&self.journal.moments()[actor.moment], &actor.replicas.state)?;
        }
        self.checks.extend(self.journal.stage.engine.checks());
        self.record.is_complete = true;
        Ok(())
    }

    /// Gives an error its place in the file. A device that parts from the CPU is a finding instead.
    fn account_for(&mut self, error: Error) -> Option<Error> {
        let Some(step) = self.current else { return Some(error) };
        if !error.is_divergence() {
            return Some(error.reworded(|message| self.plan.source.describe(&step.path, message)));
        }
        let latest = self.journal.moments().last().filter(|moment| moment.entry == step.entry);
        let latest = latest.or(self
            .world
            .jobs
            .get(&step.job)
            .map(|actor| &self.journal.moments()[actor.moment]));
        let place = latest
            .map(|moment| format!("after {} training steps of `{}`, ", moment.step, moment.job));
        let finding = Finding {
            notes: vec![format!("{}{error}", place.unwrap_or_default())],
            ..Finding::new(Verdict::Different)
        };
        self.add(step, against_cpu(finding));
        None
    }

    fn add(&mut self, step: &Step, check: Check) {
        self.checks.push(Check {
            entry: Some(step.entry),
            line: self.plan.source.line(&step.path),
            ..check
        });
    }

    fn sequence(&mut self, steps: &'a [Step]) -> Result<()> {
        steps.iter().try_for_each(|step| {
            self.current = Some(step);
            match &step.fails {
                Some(text) => self.expect_failure(step, text),
                None => self.carry_out(step),
            }
        })
    }

    fn expect_failure(&mut self, step: &'a Step, text: &str) -> Result<()> {
        if !matches!(step.task, Task::Sweep(..)) {
            self.build(step.job, step)?;
        }
        let (world, moments, record, checks) = (
            self.world.clone(),
            self.journal.moments().len(),
            self.record.mark(),
            self.checks.len(),
        );
        let message = match self.carry_out(step) {
            Err(error) if error.kind() != ErrorKind::Input => return Err(error),
            Err(error) => Some(error.to_string()),
            Ok(()) => {
                self.checks[checks..].iter().find(|check| !check.passed).map(checks::complaint)
            }
        };
        if message.is_some() {
            self.world = world;
            self.journal.truncate(moments);
            self.record.rewind(record);
            self.checks.truncate(checks);
        }
        self.add(step, checks::failure(text, message.as_deref()));
        Ok(())
    }

    fn carry_out(&mut self, step: &'a Step) -> Result<()> {
        match &step.task {
            Task::Train(train) => {
                self.repeat(step, train.steps, Deed::Train { overflow_on: train.overflow_on })
            }
            Task::Forward(forward) => self.repeat(step, forward.steps, Deed::Forward),
            Task::Eval(eval) => self.repeat(step, 1, Deed::Eval(*eval)),
            Task::SyncBuffers(sync) => self.repeat(step, 1, Deed::SyncBuffers(sync.how)),
            Task::Perturb(perturb) => self.repeat(step, 1, Deed::Perturb(perturb)),
            Task::Save(save) => {
                let checkpoint = self.on_job(step, Deed::Save(&save.how), None)?.checkpoint;
                self.world.saves.extend(checkpoint.map(|checkpoint| {
                    (save.to.as_str(), (checkpoint, self.world.jobs[&step.job].moment))
                }));
                Ok(())
            }
            Task::Load(how, Origin::File(file)) => {
                self.repeat(step, 1, Deed::Load(how, Some(*file)))
            }
            Task::Load(how, origin) => {
                let (checkpoint, moment) = self.world.saved(origin)?.clone();
                self.on_job(step, Deed::Load(how, None), Some((Source::Saved(&checkpoint), moment)))
                    .map(drop)
            }
            Task::Copy(how, from) => {
                let other = self.build(*from, step)?.clone();
                self.on_job(
                    step,
                    Deed::Copy(how, *from),
                    Some((Source::Job(&other.replicas), other.moment)),
                )
                .map(drop)
            }
            Task::Repeat(times, inner) => (0..*times).try_for_each(|_| self.sequence(inner)),
            Task::Assert(assert) => {
                let job = &self.plan.jobs[step.job];
                checks::assert(job, &self.build(step.job, step)?.replicas.state, assert)
                    .map(|check| self.add(step, check))
            }
            Task::Compare(compare, origin) => {
                self.compare(step, compare, origin).map(|check| self.add(step, check))
            }
            Task::Sweep(sweep, resumed) => {
                checks::sweep(self, step, sweep, *resumed).map(|check| self.add(step, check))
            }
            Task::Refused(message) => Err(Error::input(message)),
        }
    }

    /// A job, which is built where it is first named.
    fn build(&mut self, job: usize, step: &Step) -> Result<&Actor> {
        if !self.world.jobs.contains_key(&job) {
            let actor = self.journal.build(job, self.plan.jobs[job].name.clone(), step.entry)?;
            self.note(&actor)?;
            self.world.jobs.insert(job, actor);
        }
        Ok(&self.world.jobs[&job])
    }

    fn repeat(&mut self, step: &Step, times: usize, deed: Deed<'a>) -> Result<()> {
        self.build(step.job, step)?;
        (0..times).try_for_each(|_| self.on_job(step, deed, None).map(drop))
    }

    fn on_job(
        &mut self,
        step: &Step,
        deed: Deed<'a>,
        from: Option<(Source, MomentId)>,
    ) -> Result<Done> {
        self.build(step.job, step)?;
        let mut actor = self.world.jobs.remove(&step.job).expect("the job has just been built");
        let done = self
            .act(&mut actor, step, deed, from)
            .and_then(|done| self.note(&actor).map(|()| done));
        // After a failure the replicas are of no use, but their history still says where it was.
        self.world.jobs.insert(step.job, actor);
        done
    }

    /// Does a deed, and tells the user what there is to tell of it.
    pub fn act(
        &mut self,
        actor: &mut Actor,
        step: &Step,
        deed: Deed<'a>,
        from: Option<(Source, MomentId)>,
    ) -> Result<Done> {
        let job = &self.plan.jobs[actor.job];
        if matches!(deed, Deed::Train { .. })
            && job.depends_on_unset_sync_gradient(&self.plan.model, &actor.replicas.state)?
        {
            self.notes.insert(format!(
                "set `sync_batch_norm_gradient` for `{}`: its replicas share batch statistics and \
                 hold different γ. This run used \"exact\", the true gradient. \"pytorch\" gives \
                 that of PyTorch's SyncBatchNorm, which is different here",
                job.name
            ));
        }
        let done = self.journal.act(actor, step.entry, deed, from)?;
        self.progress.advance(u64::from(matches!(deed, Deed::Train { .. } | Deed::Forward)));
        self.notes.extend(
            done.remark.iter().map(|remark| format!("the load of entry {} {remark}", step.entry)),
        );
        Ok(done)
    }

    /// Adds a job's latest moment to what the snapshot covers.
    pub fn note(&mut self, actor: &Actor) -> Result<()> {
        self.record.add(&self.journal.moments()[actor.moment], &actor.replicas.state)
    }

    fn compare(&mut self, step: &Step, compare: &Compare, origin: &Origin) -> Result<Check> {
        self.build(step.job, step)?;
        if let Origin::Job(other) = origin {
            self.build(*other, step)?;
        }
        let other = match origin {
            Origin::Replicas => Party::Replicas,
            Origin::Job(other) => Party::Job(&self.world.jobs[other]),
            Origin::Saved(name) => self
                .world
                .saved(origin)
                .map(|(checkpoint, moment)| Party::Saved(name, &checkpoint.state, *moment))?,
            Origin::File(file) => Party::File(&compare.with, &self.plan.files[*file]),
        };
        checks::compare(
            &self.journal,
            &self.world.jobs[&step.job],
            other,
            &compare.terms,
            &mut self.charts_left,
        )
    }
}

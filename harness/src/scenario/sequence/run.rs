//! One run of a plan, entry by entry.

use std::collections::HashMap;
use std::sync::Arc;

use super::actions::{Action, Checkpoint, Executor, LoadSource, Performed};
use super::checks::{self, Target};
use super::journal::{JobState, Journal};
use super::recorder::Recorder;
use crate::engine::{CrossCheck, Engine};
use crate::finding::Check;
use crate::scenario::format::Compare;
use crate::scenario::snapshot::Record;
use crate::scenario::{Origin, Plan, PlannedEntry, PlannedKind};
use crate::state::State;
use crate::state::history::{MomentId, Past};
use crate::{Error, ErrorKind, Progress, Result};

/// Costly results, which are made only if they will be shown.
#[derive(Clone, Copy)]
pub struct Extras {
    /// A snapshot's tables of tensors.
    pub tables: bool,
    /// The charts of the HTML page.
    pub charts: bool,
}

/// The results of a run, also of one that stopped early.
pub struct Outcome {
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    pub record: Record,
    /// Each job's last state.
    pub states: Vec<(Arc<str>, State)>,
    /// What ended it early, with its place in the file.
    pub error: Option<Error>,
}

struct Run<'a> {
    plan: &'a Plan,
    recorder: Recorder<'a>,
    bindings: Bindings<'a>,
    checks: Vec<Check>,
    /// The innermost entry that has begun.
    running: Option<&'a PlannedEntry>,
}

/// The jobs and saves that entries can name.
#[derive(Clone, Default)]
struct Bindings<'a> {
    /// By their index in the plan.
    jobs: HashMap<usize, JobState>,
    saves: HashMap<&'a str, (Checkpoint, MomentId)>,
}

impl Bindings<'_> {
    fn saved(&self, origin: &Origin) -> Result<&(Checkpoint, MomentId)> {
        let saved =
            if let Origin::Saved(name) = origin { self.saves.get(name.as_str()) } else { None };
        saved.ok_or_else(|| Error::input("the entry that was to save this checkpoint has failed"))
    }
}

const MAX_CHARTS: usize = 24;

pub fn run(plan: &Plan, engine: &dyn Engine, extras: Extras, progress: &dyn Progress) -> Outcome {
    let idle = plan.jobs.iter().flat_map(|job| {
        job.unused_keys().into_iter().map(move |key| {
            format!("`{key}` does nothing in `{}`: it is a key of the `ddp` strategy", job.name)
        })
    });
    let recorder = Recorder {
        journal: Journal::new(Executor::new(plan, engine)),
        record: Record::new(extras.tables),
        notes: idle.collect(),
        progress,
        charts_left: if extras.charts { MAX_CHARTS } else { 0 },
    };
    Run { plan, recorder, bindings: Bindings::default(), checks: Vec::new(), running: None }
        .complete()
}

impl<'a> Run<'a> {
    fn complete(mut self) -> Outcome {
        let error = self
            .sequence(&self.plan.entries)
            .and_then(|()| self.finish())
            .err()
            .and_then(|error| self.locate_error(error));
        let mut state_of = |job| {
            self.bindings
                .jobs
                .remove(&job)
                .map(|current| (self.plan.jobs[job].name.clone(), current.replicas.state))
        };
        let states = (0..self.plan.jobs.len()).filter_map(&mut state_of).collect();
        Outcome {
            checks: self.checks,
            notes: self.recorder.notes.into_iter().collect(),
            record: self.recorder.record,
            states,
            error,
        }
    }

    fn finish(&mut self) -> Result<()> {
        for current in (0..self.plan.jobs.len()).filter_map(|job| self.bindings.jobs.get(&job)) {
            self.recorder.record.add_table(
                &self.recorder.journal.moments()[current.moment],
                &current.replicas.state,
            )?;
        }
        self.checks
            .extend(self.recorder.journal.executor.engine.cross_check().map(checks::against));
        self.recorder.record.is_complete = true;
        Ok(())
    }

    /// Gives an error its place in the file. A device that diverges from the CPU is a finding instead.
    fn locate_error(&mut self, error: Error) -> Option<Error> {
        let Some(entry) = self.running else { return Some(error) };
        let Some(CrossCheck::Cpu { divergence: Some(divergence) }) =
            self.recorder.journal.executor.engine.cross_check()
        else {
            return Some(error.reworded(|message| self.plan.source.describe(&entry.path, message)));
        };
        let latest =
            self.recorder.journal.moments().last().filter(|moment| moment.entry == entry.number);
        let latest = latest.or(self
            .bindings
            .jobs
            .get(&entry.job)
            .map(|current| &self.recorder.journal.moments()[current.moment]));
        let place = latest
            .map(|moment| format!("after {} training steps of `{}`, ", moment.step, moment.job));
        let layer = error.layer().map(|layer| format!("in `{layer}`, "));
        let note = place.into_iter().chain(layer).chain([divergence]).collect();
        self.add(entry, checks::against_cpu(Some(note)));
        None
    }

    fn add(&mut self, entry: &PlannedEntry, check: Check) {
        self.checks.push(Check {
            entry: Some(entry.number),
            line: self.plan.source.line(&entry.path),
            ..check
        });
    }

    fn sequence(&mut self, entries: &'a [PlannedEntry]) -> Result<()> {
        entries.iter().try_for_each(|entry| {
            self.running = Some(entry);
            match &entry.fails {
                Some(text) => self.expect_failure(entry, text),
                None => self.run_entry(entry),
            }
        })
    }

    fn expect_failure(&mut self, entry: &'a PlannedEntry, text: &str) -> Result<()> {
        if !matches!(entry.kind, PlannedKind::Sweep(..)) {
            self.build(entry.job, entry)?;
        }
        let (bindings, moments, record, checks) = (
            self.bindings.clone(),
            self.recorder.journal.moments().len(),
            self.recorder.record.mark(),
            self.checks.len(),
        );
        let message = match self.run_entry(entry) {
            Err(error) if error.kind() != ErrorKind::Input => return Err(error),
            Err(error) => Some(error.to_string()),
            Ok(()) => self.checks[checks..]
                .iter()
                .find(|check| !check.passed)
                .map(checks::failure_message),
        };
        if message.is_some() {
            self.bindings = bindings;
            self.recorder.journal.truncate(moments);
            self.recorder.record.rewind(record);
            self.checks.truncate(checks);
        }
        self.add(entry, checks::failure(text, message.as_deref()));
        Ok(())
    }

    fn run_entry(&mut self, entry: &'a PlannedEntry) -> Result<()> {
        match &entry.kind {
            PlannedKind::Train(train) => {
                self.repeat(entry, train.steps, Action::Train { overflow_on: train.overflow_on })
            }
            PlannedKind::Forward(forward) => self.repeat(entry, forward.steps, Action::Forward),
            PlannedKind::Eval(eval) => self.repeat(entry, 1, Action::Eval(*eval)),
            PlannedKind::SyncBuffers(sync) => self.repeat(entry, 1, Action::SyncBuffers(sync.how)),
            PlannedKind::Perturb(perturb) => self.repeat(entry, 1, Action::Perturb(perturb)),
            PlannedKind::Save(save) => {
                let checkpoint = self.on_job(entry, Action::Save(&save.how), None)?.checkpoint;
                self.bindings.saves.extend(checkpoint.map(|checkpoint| {
                    (save.to.as_str(), (checkpoint, self.bindings.jobs[&entry.job].moment))
                }));
                Ok(())
            }
            PlannedKind::Load(how, Origin::File(file)) => {
                self.repeat(entry, 1, Action::Load(how, Some(*file)))
            }
            PlannedKind::Load(how, origin) => {
                let (checkpoint, moment) = self.bindings.saved(origin)?.clone();
                self.on_job(
                    entry,
                    Action::Load(how, None),
                    Some((LoadSource::Saved(&checkpoint), moment)),
                )
                .map(drop)
            }
            PlannedKind::Copy(how, from) => {
                let other = self.build(*from, entry)?.clone();
                self.on_job(
                    entry,
                    Action::Copy(how, *from),
                    Some((LoadSource::Job(&other.replicas), other.moment)),
                )
                .map(drop)
            }
            PlannedKind::Repeat(times, inner) => (0..*times).try_for_each(|_| self.sequence(inner)),
            PlannedKind::Assert(assert) => {
                let job = &self.plan.jobs[entry.job];
                checks::assert(job, &self.build(entry.job, entry)?.replicas.state, assert)
                    .map(|check| self.add(entry, check))
            }
            PlannedKind::Compare(compare, origin) => {
                self.compare(entry, compare, origin).map(|check| self.add(entry, check))
            }
            PlannedKind::Sweep(sweep, resumed) => {
                checks::sweep(&mut self.recorder, entry, sweep, *resumed)
                    .map(|check| self.add(entry, check))
            }
            PlannedKind::Refused(message) => Err(Error::input(message)),
        }
    }

    /// A job, which is built where it is first named.
    fn build(&mut self, job: usize, entry: &PlannedEntry) -> Result<&JobState> {
        if !self.bindings.jobs.contains_key(&job) {
            let current =
                self.recorder.journal.build(job, self.plan.jobs[job].name.clone(), entry.number)?;
            self.recorder.add_to_snapshot(&current)?;
            self.bindings.jobs.insert(job, current);
        }
        Ok(&self.bindings.jobs[&job])
    }

    fn repeat(&mut self, entry: &PlannedEntry, times: usize, action: Action<'a>) -> Result<()> {
        self.build(entry.job, entry)?;
        (0..times).try_for_each(|_| self.on_job(entry, action, None).map(drop))
    }

    fn on_job(
        &mut self,
        entry: &PlannedEntry,
        action: Action<'a>,
        from: Option<(LoadSource, MomentId)>,
    ) -> Result<Performed> {
        self.build(entry.job, entry)?;
        let mut current =
            self.bindings.jobs.remove(&entry.job).expect("the job has just been built");
        let done = self
            .recorder
            .act(&mut current, entry, action, from)
            .and_then(|done| self.recorder.add_to_snapshot(&current).map(|()| done));
        // After a failure the replicas are invalid, but their history still says where it happened.
        self.bindings.jobs.insert(entry.job, current);
        done
    }

    fn compare(
        &mut self,
        entry: &PlannedEntry,
        compare: &Compare,
        origin: &Origin,
    ) -> Result<Check> {
        self.build(entry.job, entry)?;
        if let Origin::Job(other) = origin {
            self.build(*other, entry)?;
        }
        let other = match origin {
            Origin::Replicas => Target::Replicas,
            Origin::Job(other) => Target::Job(&self.bindings.jobs[other]),
            Origin::Saved(name) => self
                .bindings
                .saved(origin)
                .map(|(checkpoint, moment)| Target::Saved(name, &checkpoint.state, *moment))?,
            Origin::File(file) => Target::File(&compare.with, &self.plan.files[*file]),
        };
        checks::compare(
            &self.recorder.journal,
            &self.bindings.jobs[&entry.job],
            other,
            &compare.keys,
            &mut self.recorder.charts_left,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::engine::{Call, Engines, Replicas, Trace};
    use crate::scenario::Job;

    struct Counting<'a>(&'a dyn Engine, Cell<u64>);

    impl Engine for Counting<'_> {
        fn name(&self) -> String {
            self.0.name()
        }

        fn device(&self) -> String {
            self.0.device()
        }

        fn is_exact(&self) -> bool {
            self.0.is_exact()
        }

        fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()> {
            self.1.set(self.1.get() + 1);
            self.0.run(job, replicas, call, trace)
        }
    }

    #[test]
    fn explaining_a_fault_in_a_long_run_repeats_few_steps() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../benchmarks/explain.toml");
        let (source, file) = crate::scenario::open(path.as_ref(), &[]).unwrap();
        let plans = crate::scenario::plans(source, file).unwrap();
        let engines = Engines::open(&Default::default(), plans.iter()).unwrap();
        let engine = engines.start(&plans[0]).unwrap();
        let counting = Counting(&*engine, Cell::new(0));
        let outcome = run(&plans[0], &counting, Extras { tables: false, charts: false }, &());
        assert!(outcome.checks[0].passed, "{:?}", outcome.checks);
        let repeated = counting.1.get() - plans[0].work;
        assert!(repeated < plans[0].work / 4, "{repeated} steps were repeated");
    }
}

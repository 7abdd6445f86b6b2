//! The actions that change a job. Each depends on the job's replicas and on at most one
//! checkpoint, so repeating it gives the same result.

mod checkpoint;
mod edit;
mod feeder;
mod load;
mod performed;

pub use checkpoint::Checkpoint;
pub use load::MatchedCheckpoint;
pub use performed::Performed;

use crate::Result;
use crate::engine::strategy::Owner;
use crate::engine::{Call, Engine, Replicas, Trace};
use crate::scenario::format::{CopyModel, Eval, LoadKeys, Merging, Perturb, SaveKeys};
use crate::scenario::{Job, Plan};
use crate::state::history::Event;
use feeder::Feeder;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Train {
        overflow_on: Option<usize>,
    },
    Forward,
    Eval(Eval),
    Save(&'a SaveKeys),
    /// From a save's checkpoint, or from the plan's file of this index.
    Load(&'a LoadKeys, Option<usize>),
    /// From the plan's job of this index.
    Copy(&'a CopyModel, usize),
    SyncBuffers(Merging),
    Perturb(&'a Perturb),
}

/// Where a load or a copy takes its tensors from, if that is in the same history.
#[derive(Clone, Copy)]
pub enum LoadSource<'a> {
    Nothing,
    Saved(&'a Checkpoint),
    Job(&'a Replicas),
}

/// Performs actions on an engine.
pub struct Executor<'a> {
    pub plan: &'a Plan,
    pub engine: &'a dyn Engine,
    feeder: Feeder<'a>,
}

impl<'a> Executor<'a> {
    pub fn new(plan: &'a Plan, engine: &'a dyn Engine) -> Self {
        Self { plan, engine, feeder: Feeder::new(plan) }
    }

    pub fn perform(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        action: Action,
        source: LoadSource,
        trace: Trace,
    ) -> Result<Performed> {
        let (plan, state) = (self.plan, &mut replicas.state);
        let run = |replicas: &mut Replicas, call: Call, event: Event| {
            self.engine.run(job, replicas, &call, trace).map(|()| Performed::from(event))
        };
        let done = match (action, source) {
            (Action::Train { overflow_on }, _) => {
                let feeds = (0..job.settings.accumulate)
                    .map(|_| self.feeder.next(job, state))
                    .collect::<Result<_>>()?;
                run(replicas, Call::Train { feeds, overflow_on }, Event::Train)?
            }
            (Action::Forward, _) => self
                .feeder
                .next(job, state)
                .and_then(|feed| run(replicas, Call::Forward(feed), Event::Forward))?,
            (Action::Eval(eval), _) => run(replicas, Call::Eval(eval), Event::Eval)?,
            (Action::Save(how), _) => {
                let mut checkpoint = Checkpoint::saved(self.engine, &plan.model, job, state, how)?;
                checkpoint.state = self.engine.store(job, &checkpoint.state)?;
                return Ok(Performed { checkpoint: Some(checkpoint), ..Event::Save.into() });
            }
            (Action::Load(how, _), LoadSource::Saved(checkpoint)) => {
                MatchedCheckpoint::new(&plan.model, job, checkpoint, how)?.load(job, replicas)?
            }
            (Action::Load(how, Some(file)), _) => MatchedCheckpoint::new(
                &plan.model,
                job,
                &Checkpoint::of_file(&plan.files[file]),
                how,
            )?
            .load(job, replicas)?,
            (Action::Copy(how, from), LoadSource::Job(other)) => {
                let checkpoint = Checkpoint::copied(&plan.jobs[from], &other.state, how);
                MatchedCheckpoint::new(&plan.model, job, &checkpoint, &LoadKeys::default())?
                    .load(job, replicas)?;
                Event::Copy.into()
            }
            (Action::Load(..) | Action::Copy(..), _) => {
                unreachable!("a plan gives each load and copy its source")
            }
            (Action::SyncBuffers(how), _) => {
                edit::sync_buffers(job, state, how).map(|()| Event::Edit.into())?
            }
            (Action::Perturb(how), _) => {
                edit::perturb(job, state, how).map(|()| Event::Edit.into())?
            }
        };
        if job.first_replica_only() {
            replicas
                .state
                .broadcast(|name| job.strategy().owner(name.component()) == Owner::FirstReplica);
        }
        replicas.state.replicas.iter_mut().for_each(|tensors| job.sort_tensors(tensors));
        Ok(done)
    }
}

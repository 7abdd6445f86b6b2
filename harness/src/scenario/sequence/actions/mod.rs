//! The things that are done to a job. Each depends on the job's replicas and on at most one
//! checkpoint, so doing it again gives the same.

mod checkpoint;
mod edit;
mod feeder;
mod load;

pub use checkpoint::Checkpoint;
pub use load::Fitted;

use crate::Result;
use crate::engine::{Call, Engine, Replicas, Trace};
use crate::scenario::format::{CopyModel, Eval, Loading, Merging, Perturb, Saving};
use crate::scenario::{Job, Plan};
use crate::state::Component;
use crate::state::history::Event;
use feeder::Feeder;

#[derive(Clone, Copy)]
pub enum Deed<'a> {
    Train {
        overflow_on: Option<usize>,
    },
    Forward,
    Eval(Eval),
    Save(&'a Saving),
    /// From a save's checkpoint, or from the plan's file of this index.
    Load(&'a Loading, Option<usize>),
    /// From the plan's job of this index.
    Copy(&'a CopyModel, usize),
    SyncBuffers(Merging),
    Perturb(&'a Perturb),
}

/// Where a load or a copy takes its tensors from, if that is in the same history.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Nothing,
    Saved(&'a Checkpoint),
    Job(&'a Replicas),
}

/// What a deed leaves, beside the changed replicas.
pub struct Done {
    pub event: Event,
    /// A save's.
    pub checkpoint: Option<Checkpoint>,
    /// What a load passed over, in words.
    pub remark: Option<String>,
}

impl From<Event> for Done {
    fn from(event: Event) -> Self {
        Self { event, checkpoint: None, remark: None }
    }
}

/// What deeds are done with.
pub struct Stage<'a> {
    pub plan: &'a Plan,
    pub engine: &'a dyn Engine,
    feeder: Feeder<'a>,
}

impl<'a> Stage<'a> {
    pub fn new(plan: &'a Plan, engine: &'a dyn Engine) -> Self {
        Self { plan, engine, feeder: Feeder::new(plan) }
    }

    pub fn perform(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        deed: Deed,
        source: Source,
        trace: Trace,
    ) -> Result<Done> {
        let (plan, state) = (self.plan, &mut replicas.state);
        let run = |replicas: &mut Replicas, call: Call, event: Event| {
            self.engine.run(job, replicas, &call, trace).map(|()| Done::from(event))
        };
        let done = match (deed, source) {
            (Deed::Train { overflow_on }, _) => {
                let feeds = (0..job.settings.accumulate)
                    .map(|_| self.feeder.next(job, state))
                    .collect::<Result<_>>()?;
                run(replicas, Call::Train { feeds, overflow_on }, Event::Train)?
            }
            (Deed::Forward, _) => self
                .feeder
                .next(job, state)
                .and_then(|feed| run(replicas, Call::Forward(feed), Event::Forward))?,
            (Deed::Eval(eval), _) => run(replicas, Call::Eval(eval), Event::Eval)?,
            (Deed::Save(how), _) => {
                let mut checkpoint = Checkpoint::saved(self.engine, &plan.model, job, state, how)?;
                checkpoint.state = self.engine.store(job, &checkpoint.state)?;
                return Ok(Done { checkpoint: Some(checkpoint), ..Event::Save.into() });
            }
            (Deed::Load(how, _), Source::Saved(checkpoint)) => {
                Fitted::new(&plan.model, job, checkpoint, how)?.load(job, replicas)?
            }
            (Deed::Load(how, Some(file)), _) => {
                Fitted::new(&plan.model, job, &Checkpoint::of_file(&plan.files[file]), how)?
                    .load(job, replicas)?
            }
            (Deed::Copy(how, from), Source::Job(other)) => {
                let checkpoint = Checkpoint::copied(&plan.jobs[from], &other.state, how);
                Fitted::new(&plan.model, job, &checkpoint, &Loading::default())?
                    .load(job, replicas)?;
                Event::Copy.into()
            }
            (Deed::Load(..) | Deed::Copy(..), _) => {
                unreachable!("a plan gives each load and copy its source")
            }
            (Deed::SyncBuffers(how), _) => {
                edit::sync_buffers(job, state, how).map(|()| Event::Edit.into())?
            }
            (Deed::Perturb(how), _) => {
                edit::perturb(job, state, how).map(|()| Event::Edit.into())?
            }
        };
        if job.first_replica_only() {
            // The others are copies that keep only the buffers and outputs of their last forward.
            replicas.state.broadcast(|name| {
                !matches!(name.component(), Component::Statistics | Component::Outputs)
            });
        }
        replicas.state.replicas.iter_mut().for_each(|tensors| job.tidy(tensors));
        Ok(done)
    }
}

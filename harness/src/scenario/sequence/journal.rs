//! The history of a run. It keeps digests and actions, and gets values back by doing the actions again.

use std::collections::HashMap;
use std::sync::Arc;

use super::actions::{Action, Checkpoint, Executor, LoadSource, Performed};
use crate::Result;
use crate::engine::{Replicas, Spread, Trace};
use crate::state::history::{Digests, Event, Moment, MomentId, PassTrace, Past};
use crate::state::{State, names};

/// A job as it stands.
#[derive(Clone)]
pub struct JobState {
    /// An index of the plan's jobs, which gives its settings.
    pub job: usize,
    pub replicas: Replicas,
    pub moment: MomentId,
}

pub struct Journal<'a> {
    pub executor: Executor<'a>,
    moments: Vec<Moment>,
    /// For each moment, the job and what was done to it; nothing where it was built.
    actions: Vec<(usize, Option<Action<'a>>)>,
}

/// What a moment leaves for those that follow from it.
#[derive(Clone)]
struct Left {
    replicas: Replicas,
    checkpoint: Option<Checkpoint>,
}

impl<'a> Journal<'a> {
    pub fn new(executor: Executor<'a>) -> Self {
        Self { executor, moments: Vec::new(), actions: Vec::new() }
    }

    /// Forgets the moments from this one on.
    pub fn truncate(&mut self, moment: MomentId) {
        self.moments.truncate(moment);
        self.actions.truncate(moment);
    }

    pub fn build(&mut self, job: usize, name: Arc<str>, entry: usize) -> Result<JobState> {
        let replicas = self.fresh(job)?;
        let (digests, first_replica_only) =
            (Digests::of(&replicas.state)?, self.executor.plan.jobs[job].first_replica_only());
        self.moments.push(Moment {
            job: name,
            entry,
            step: 0,
            event: Event::Build,
            previous: None,
            source: None,
            first_replica_only,
            digests,
            loss: None,
        });
        self.actions.push((job, None));
        Ok(JobState { job, replicas, moment: self.moments.len() - 1 })
    }

    fn fresh(&self, job: usize) -> Result<Replicas> {
        self.executor.plan.fresh_state(&self.executor.plan.jobs[job]).map(Replicas::from)
    }

    /// Does a action and notes it. `from` is the source of a load or a copy, with its moment.
    pub fn act(
        &mut self,
        current: &mut JobState,
        entry: usize,
        action: Action<'a>,
        from: Option<(LoadSource, MomentId)>,
    ) -> Result<Performed> {
        let (plan, source) = (self.executor.plan, from.map(|(_, moment)| moment));
        if matches!(action, Action::Train { .. } | Action::Forward | Action::Eval(_)) {
            self.executor.engine.announce(&self.moments[current.moment], entry);
        }
        let done = self.executor.perform(
            &plan.jobs[current.job],
            &mut current.replicas,
            action,
            from.map_or(LoadSource::Nothing, |(source, _)| source),
            None,
        )?;
        let (before, state) = (&self.moments[current.moment], &current.replicas.state);
        let step = match action {
            Action::Train { .. } => before.step + 1,
            Action::Load(_, Some(file)) => plan.files[file].replicas[0]
                .get(names::SCHEDULED)
                .map_or(Ok(before.step), |steps| {
                    steps.number().map(|steps| steps.min(1e15) as u64)
                })?,
            _ => self.moments[source.unwrap_or(current.moment)].step,
        };
        let loss = match (&done.event, current.replicas.spread) {
            (Event::Train | Event::Forward, Spread::Parts { loss }) => Some(loss.into()),
            (Event::Eval, _) => Some(
                state
                    .replicas
                    .iter()
                    .map(|tensors| tensors[names::LOSS].number())
                    .sum::<Result<f64>>()?
                    / state.replicas.len() as f64,
            ),
            _ => None,
        };
        let (job, event, first_replica_only) =
            (before.job.clone(), done.event.clone(), before.first_replica_only);
        self.moments.push(Moment {
            job,
            entry,
            step,
            event,
            previous: Some(current.moment),
            source,
            first_replica_only,
            digests: Digests::of(state)?,
            loss,
        });
        self.actions.push((current.job, Some(action)));
        current.moment = self.moments.len() - 1;
        Ok(done)
    }

    /// The job as it stood at a moment.
    pub fn restore(&self, moment: MomentId) -> Result<JobState> {
        let replicas = self.replay(&[moment], None, &mut |_, _| Ok(()))?;
        Ok(JobState {
            job: self.actions[moment].0,
            replicas: replicas.expect("the last moment asked for is the last one done"),
            moment,
        })
    }

    /// Does again what led to the `wanted` moments, and nothing else. It traces the last of them,
    /// and gives its replicas.
    fn replay(
        &self,
        wanted: &[MomentId],
        mut trace: Trace,
        visit: &mut dyn FnMut(MomentId, &State) -> Result<()>,
    ) -> Result<Option<Replicas>> {
        let Some(&last) = wanted.iter().max() else { return Ok(None) };
        let (mut is_wanted, mut heirs) = (vec![false; last + 1], vec![0_usize; last + 1]);
        wanted.iter().for_each(|&id| is_wanted[id] = true);
        for id in (0..=last).rev() {
            if is_wanted[id] || heirs[id] > 0 {
                [self.moments[id].previous, self.moments[id].source]
                    .into_iter()
                    .flatten()
                    .for_each(|parent| heirs[parent] += 1);
            }
        }
        // A value is dropped with its last heir, so memory does not grow with the history.
        let mut living: HashMap<MomentId, (usize, Left)> = HashMap::new();
        for id in (0..=last).filter(|&id| is_wanted[id] || heirs[id] > 0) {
            let mut inherit = |parent: MomentId| {
                let (waiting, left) = living.remove(&parent)?;
                living.extend((waiting > 1).then(|| (parent, (waiting - 1, left.clone()))));
                Some(left)
            };
            let [before, source] = [self.moments[id].previous, self.moments[id].source]
                .map(|parent| parent.and_then(&mut inherit));
            let left = self.redo(id, before, source.as_ref(), trace.take_if(|_| id == last))?;
            if is_wanted[id] {
                visit(id, &left.replicas.state)?;
            }
            living.extend((heirs[id] > 0 || id == last).then_some((id, (heirs[id], left))));
        }
        Ok(living.remove(&last).map(|(_, left)| left.replicas))
    }

    fn redo(
        &self,
        id: MomentId,
        before: Option<Left>,
        source: Option<&Left>,
        trace: Trace,
    ) -> Result<Left> {
        let (job, action) = self.actions[id];
        let Some((action, Left { mut replicas, .. })) = action.zip(before) else {
            return Ok(Left { replicas: self.fresh(job)?, checkpoint: None });
        };
        let source = match (action, source) {
            (Action::Load(..), Some(Left { checkpoint: Some(checkpoint), .. })) => {
                LoadSource::Saved(checkpoint)
            }
            (_, Some(left)) => LoadSource::Job(&left.replicas),
            (_, None) => LoadSource::Nothing,
        };
        let done = self.executor.perform(
            &self.executor.plan.jobs[job],
            &mut replicas,
            action,
            source,
            trace,
        )?;
        Ok(Left { replicas, checkpoint: done.checkpoint })
    }
}

impl Past for Journal<'_> {
    fn moments(&self) -> &[Moment] {
        &self.moments
    }

    fn revisit(
        &self,
        moments: &[MomentId],
        visit: &mut dyn FnMut(MomentId, State) -> Result<()>,
    ) -> Result<()> {
        self.replay(moments, None, &mut |moment, state| visit(moment, state.clone())).map(drop)
    }

    fn trace(&self, moment: MomentId) -> Result<Vec<PassTrace>> {
        let mut passes = Vec::new();
        self.replay(&[moment], Some(&mut passes), &mut |_, _| Ok(()))?;
        Ok(passes)
    }
}

//! The history of a run. It keeps digests and actions, and gets values back by repeating the actions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::actions::{Action, Checkpoint, Executor, LoadSource, Performed};
use super::replay_points::ReplayPoints;
use crate::Result;
use crate::engine::{Replicas, Spread, Trace};
use crate::state::history::{Digests, Event, Moment, MomentId, PassTrace, Past};
use crate::state::{State, names};

/// A job's current state.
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
    points: ReplayPoints,
}

/// What a replayed moment passes on to the next ones.
#[derive(Clone)]
struct Replayed {
    replicas: Replicas,
    checkpoint: Option<Checkpoint>,
}

impl<'a> Journal<'a> {
    pub fn new(executor: Executor<'a>) -> Self {
        Self { executor, moments: Vec::new(), actions: Vec::new(), points: ReplayPoints::new() }
    }

    /// Forgets the moments from this one on.
    pub fn truncate(&mut self, moment: MomentId) {
        self.moments.truncate(moment);
        self.actions.truncate(moment);
        self.points.truncate(moment);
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

    /// Performs an action and records it. `from` is the source of a load or a copy, with its moment.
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
        if done.event == Event::Train {
            self.points.after_step(current.moment, step, &current.replicas);
        }
        Ok(done)
    }

    /// The job as it was at a moment.
    pub fn restore(&self, moment: MomentId) -> Result<JobState> {
        let replicas = self.replay(&[moment], None, &mut |_, _| Ok(()))?;
        Ok(JobState {
            job: self.actions[moment].0,
            replicas: replicas.expect("the last moment asked for is the last one done"),
            moment,
        })
    }

    /// Repeats the actions that led to the `wanted` moments, from the nearest replay points. It
    /// traces the last of these moments, and returns its replicas.
    fn replay(
        &self,
        wanted: &[MomentId],
        mut trace: Trace,
        visit: &mut dyn FnMut(MomentId, &State) -> Result<()>,
    ) -> Result<Option<Replicas>> {
        let Some(&last) = wanted.iter().max() else { return Ok(None) };
        let traced = trace.is_some().then_some(last);
        let point = |id| self.points.get(id).filter(|_| Some(id) != traced);
        let parents = |id: MomentId| match point(id) {
            Some(_) => [None; 2],
            None => [self.moments[id].previous, self.moments[id].source],
        };
        // For each moment that is needed, how many later ones read it.
        let mut readers: BTreeMap<MomentId, usize> = wanted.iter().map(|&id| (id, 0)).collect();
        let mut next = Some(last);
        while let Some(id) = next {
            for parent in parents(id).into_iter().flatten() {
                *readers.entry(parent).or_default() += 1;
            }
            next = readers.range(..id).next_back().map(|(&id, _)| id);
        }
        // A state is dropped after its last reader, so memory does not grow with the history.
        let mut alive: HashMap<MomentId, (usize, Replayed)> = HashMap::new();
        for (id, count) in readers {
            let [before, source] = parents(id).map(|parent| {
                let (waiting, replayed) = alive.remove(&parent?)?;
                if waiting > 1 {
                    alive.insert(parent?, (waiting - 1, replayed.clone()));
                }
                Some(replayed)
            });
            let replayed = match point(id) {
                Some(replicas) => Replayed { replicas: replicas.clone(), checkpoint: None },
                None => self.redo(id, before, source.as_ref(), trace.take_if(|_| id == last))?,
            };
            if wanted.contains(&id) {
                visit(id, &replayed.replicas.state)?;
            }
            if count > 0 || id == last {
                alive.insert(id, (count, replayed));
            }
        }
        Ok(alive.remove(&last).map(|(_, replayed)| replayed.replicas))
    }

    fn redo(
        &self,
        id: MomentId,
        before: Option<Replayed>,
        source: Option<&Replayed>,
        trace: Trace,
    ) -> Result<Replayed> {
        let (job, action) = self.actions[id];
        let Some((action, Replayed { mut replicas, .. })) = action.zip(before) else {
            return Ok(Replayed { replicas: self.fresh(job)?, checkpoint: None });
        };
        let source = match (action, source) {
            (Action::Load(..), Some(Replayed { checkpoint: Some(checkpoint), .. })) => {
                LoadSource::Saved(checkpoint)
            }
            (_, Some(replayed)) => LoadSource::Job(&replayed.replicas),
            (_, None) => LoadSource::Nothing,
        };
        let done = self.executor.perform(
            &self.executor.plan.jobs[job],
            &mut replicas,
            action,
            source,
            trace,
        )?;
        Ok(Replayed { replicas, checkpoint: done.checkpoint })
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

//! A history, with the states of the moments that were replayed.

use std::collections::HashMap;

use super::timeline::differing;
use crate::Result;
use crate::diagnose::LabeledState;
use crate::state::State;
use crate::state::history::{Digests, Event, Moment, MomentId, PassTrace, Past};

pub struct Replay<'a> {
    past: &'a dyn Past,
    /// The history's moments, then one for each compared checkpoint that differs from the job that
    /// saved it.
    pub moments: Vec<Moment>,
    states: HashMap<MomentId, State>,
}

impl<'a> Replay<'a> {
    pub fn new(past: &'a dyn Past) -> Self {
        Self { past, moments: past.moments().to_vec(), states: HashMap::new() }
    }

    /// The last moment of a side. A checkpoint that lost something is treated as a load of it.
    pub fn end(&mut self, side: LabeledState) -> Result<Option<MomentId>> {
        let Some(save) = side.moment.filter(|&id| self.moments[id].event == Event::Save) else {
            return Ok(side.moment);
        };
        let file = self.moments.len();
        self.moments.push(Moment {
            job: side.label.text().into(),
            event: Event::Load { skipped: Vec::new() },
            previous: None,
            source: Some(save),
            first_replica_only: false,
            digests: Digests::of(side.state)?,
            ..self.moments[save].clone()
        });
        if differing(&self.moments, [file, save]).is_empty() {
            self.moments.pop();
            return Ok(Some(save));
        }
        self.states.insert(file, side.state.clone());
        Ok(Some(file))
    }

    /// The event at a moment. For a checkpoint's moment it is the save.
    pub fn event(&self, id: MomentId) -> &Event {
        self.past.moments().get(id).map_or(&Event::Save, |moment| &moment.event)
    }

    /// Passes the full states of `wanted` to `visit`, in one replay.
    pub fn visit(
        &self,
        wanted: impl IntoIterator<Item = MomentId>,
        visit: &mut dyn FnMut(MomentId, State) -> Result<()>,
    ) -> Result<()> {
        let mut wanted: Vec<_> = wanted.into_iter().collect();
        wanted.sort_unstable();
        wanted.dedup();
        let (real, files) =
            wanted.split_at(wanted.partition_point(|&id| id < self.past.moments().len()));
        if !real.is_empty() {
            self.past.revisit(real, visit)?;
        }
        files.iter().try_for_each(|&id| visit(id, self.states[&id].clone()))
    }

    /// Keeps the states of `wanted`, as other jobs see them.
    pub fn fetch(&mut self, wanted: impl IntoIterator<Item = MomentId>) -> Result<()> {
        let mut fetched = Vec::new();
        self.visit(
            wanted.into_iter().filter(|id| !self.states.contains_key(id)),
            &mut |id, state| {
                fetched.push((id, self.visible_state(id, state)));
                Ok(())
            },
        )?;
        self.states.extend(fetched);
        Ok(())
    }

    /// A moment's state, without the temporary replicas of DataParallel.
    pub fn visible_state(&self, id: MomentId, mut state: State) -> State {
        if self.moments[id].first_replica_only {
            state.replicas.truncate(1);
        }
        state
    }

    /// Two fetched states, if the history has them.
    pub fn states(&self, pair: [MomentId; 2]) -> Option<[&State; 2]> {
        Some([self.states.get(&pair[0])?, self.states.get(&pair[1])?])
    }

    pub fn traces(&self, passes: [MomentId; 2]) -> Result<[Vec<PassTrace>; 2]> {
        Ok([self.past.trace(passes[0])?, self.past.trace(passes[1])?])
    }
}

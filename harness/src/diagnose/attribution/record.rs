//! A history, with the values of the moments that are worth a look.

use std::collections::HashMap;

use super::timeline::differing;
use crate::Result;
use crate::diagnose::LabeledState;
use crate::state::State;
use crate::state::history::{Digests, Event, Moment, MomentId, PassTrace, Past};

pub struct Record<'a> {
    past: &'a dyn Past,
    /// The past's, and then one for each checkpoint that is compared and is not what its job held.
    pub moments: Vec<Moment>,
    states: HashMap<MomentId, State>,
}

impl<'a> Record<'a> {
    pub fn new(past: &'a dyn Past) -> Self {
        Self { past, moments: past.moments().to_vec(), states: HashMap::new() }
    }

    /// Where a side's lineage ends. A checkpoint that lost something is as good as a load of it.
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

    /// What was done at a moment. One that stands for a checkpoint is its save.
    pub fn event(&self, id: MomentId) -> &Event {
        self.past.moments().get(id).map_or(&Event::Save, |moment| &moment.event)
    }

    /// Shows `visit` the whole states of `wanted`, in one replay.
    pub fn replay(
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
        self.replay(
            wanted.into_iter().filter(|id| !self.states.contains_key(id)),
            &mut |id, state| {
                fetched.push((id, self.as_seen(id, state)));
                Ok(())
            },
        )?;
        self.states.extend(fetched);
        Ok(())
    }

    /// A moment's state without the replicas that are no part of it.
    pub fn as_seen(&self, id: MomentId, mut state: State) -> State {
        if self.moments[id].first_replica_only {
            state.replicas.truncate(1);
        }
        state
    }

    /// Two fetched states; none where the past did not keep them.
    pub fn states(&self, pair: [MomentId; 2]) -> Option<[&State; 2]> {
        Some([self.states.get(&pair[0])?, self.states.get(&pair[1])?])
    }

    pub fn traces(&self, passes: [MomentId; 2]) -> Result<[Vec<PassTrace>; 2]> {
        Ok([self.past.trace(passes[0])?, self.past.trace(passes[1])?])
    }
}

//! A few states kept from a run, so that a replay does not have to start at step 0.

use std::collections::BTreeMap;

use crate::engine::Replicas;
use crate::state::history::MomentId;
use crate::support::memory::available_memory;

const MAX_POINTS: usize = 64;
const MAX_BYTES: u64 = 1 << 30;

/// The states after every training step whose number is a multiple of `interval`. When they become
/// too many or too large, the interval doubles.
pub struct ReplayPoints {
    points: BTreeMap<MomentId, (u64, Replicas)>,
    interval: u64,
}

impl ReplayPoints {
    pub fn new() -> Self {
        Self { points: BTreeMap::new(), interval: 32 }
    }

    pub fn get(&self, moment: MomentId) -> Option<&Replicas> {
        self.points.get(&moment).map(|(_, replicas)| replicas)
    }

    pub fn after_step(&mut self, moment: MomentId, step: u64, replicas: &Replicas) {
        if !step.is_multiple_of(self.interval) {
            return;
        }
        self.points.insert(moment, (step, replicas.clone()));
        let affordable = MAX_BYTES.min(available_memory() / 16) / replicas.state.bytes().max(1);
        while self.points.len() > MAX_POINTS.min(affordable as usize) {
            self.interval *= 2;
            self.points.retain(|_, (step, _)| step.is_multiple_of(self.interval));
        }
    }

    /// Forgets the moments from this one on.
    pub fn truncate(&mut self, moment: MomentId) {
        self.points.split_off(&moment);
    }
}

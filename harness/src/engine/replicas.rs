//! Everything that a job keeps between two entries.

use crate::state::State;

#[derive(Clone)]
pub struct Replicas {
    pub state: State,
    /// DistributedDataParallel's flag: whether the wrapper's next call broadcasts the buffers.
    pub broadcast_next: bool,
    /// Whether Gluon's Trainer has taken no step yet.
    pub new_trainer: bool,
    pub spread: Spread,
}

impl From<State> for Replicas {
    fn from(state: State) -> Self {
        Self { state, broadcast_next: true, new_trainer: true, spread: Spread::Whole }
    }
}

/// How the samples of `output` are spread over the replicas.
#[derive(Clone, Copy)]
pub enum Spread {
    /// Each has all of them.
    Whole,
    /// Each has a contiguous part of a batch, whose mean loss this is.
    Parts { loss: f32 },
    /// Replica `r` of `n` has the samples `r`, `r + n`, and so on.
    Shards,
}

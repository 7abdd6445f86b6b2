//! The seam between the sequence and whatever trains.
//!
//! An engine keeps nothing of a job between calls: all is in [`Replicas`], so any moment of a
//! history can be replayed. Batches, dropout masks, `rng.*` and `data.*` are the sequence's.

mod choice;
mod feed;
mod framework;
mod native;
mod scratch;

pub use choice::{Against, EngineOptions, Engines};
pub use feed::Feed;
pub use framework::{Framework, rounding};
pub use native::against_cpu;

use crate::Result;
use crate::finding::Check;
use crate::report::FrameworkRun;
use crate::scenario::Job;
use crate::scenario::format::Eval;
use crate::state::history::{Moment, PassTrace};
use crate::state::{State, Tensors};

/// Trains and evaluates the jobs of one plan.
pub trait Engine {
    /// What reports call it.
    fn name(&self) -> String;

    /// What reports call its hardware.
    fn device(&self) -> String;

    /// The framework that repeats every step, if there is one.
    fn against(&self) -> Option<FrameworkRun> {
        None
    }

    /// Whether the same state and batch always give the same bits.
    fn is_exact(&self) -> bool;

    /// Carries out a call, and adds its passes to `trace` where one is wanted. After a failure
    /// `replicas` is of no use.
    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()>;

    /// Writes a checkpoint of the job to a file, and reads it back.
    fn store(&self, _job: &Job, checkpoint: &State) -> Result<State> {
        scratch::round_trip(checkpoint)
    }

    /// Replica 0 with the mean of the replicas' models, where the engine has its own way to take it.
    fn average(&self, _checkpoint: &State) -> Option<Result<Tensors>> {
        None
    }

    /// Says to which job and entry the next call belongs. A replay is not announced.
    fn announce(&self, _before: &Moment, _entry: usize) {}

    /// What it has checked on its own account, once the sequence has run to its end.
    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }
}

pub type Trace<'a> = Option<&'a mut Vec<PassTrace>>;

/// What an engine is asked to do.
pub enum Call {
    /// One step, with a feed for each batch that it accumulates.
    Train {
        feeds: Vec<Feed>,
        overflow_on: Option<usize>,
    },
    Forward(Feed),
    Eval(Eval),
}

/// All that there is of a job between two entries.
#[derive(Clone)]
pub struct Replicas {
    pub state: State,
    /// DistributedDataParallel's flag: whether the wrapper's next call broadcasts the buffers.
    pub broadcast_next: bool,
    /// Gluon's Trainer has taken no step, so its next one ends by copying replica 0's model to all.
    pub new_trainer: bool,
    pub spread: Spread,
}

impl From<State> for Replicas {
    fn from(state: State) -> Self {
        Self { state, broadcast_next: true, new_trainer: true, spread: Spread::Whole }
    }
}

/// How the samples of `output` lie over the replicas.
#[derive(Clone, Copy)]
pub enum Spread {
    /// Each has all of them.
    Whole,
    /// Each has a contiguous part of a batch, whose mean loss this is.
    Parts { loss: f32 },
    /// They were dealt out in turn.
    Shards,
}

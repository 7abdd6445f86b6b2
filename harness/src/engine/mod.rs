//! The interface between the sequence and whatever trains.
//!
//! An engine has no state between calls: everything is in [`Replicas`], so any moment of a history
//! can be replayed. The sequence owns the batches, the dropout masks, `rng.*` and `data.*`.

mod choice;
mod cross_check;
mod feed;
mod framework;
mod native;
mod options;
mod replicas;
mod scratch;
pub mod strategy;

pub use choice::Engines;
pub use cross_check::{CrossCheck, Divergence, FrameworkInfo, StepErrors, TensorError};
pub use feed::Feed;
pub use framework::{BatchNormRules, Framework, perturbed, rounding};
pub use native::run_with_draws;
pub use options::{Against, EngineOptions};
pub use replicas::{Replicas, Spread};

use crate::Result;
use crate::scenario::Job;
use crate::scenario::format::Eval;
use crate::state::history::{Moment, PassTrace};
use crate::state::{State, Tensors};

/// Trains and evaluates the jobs of one plan.
pub trait Engine {
    /// Its name in reports.
    fn name(&self) -> String;

    /// The name of its hardware in reports.
    fn device(&self) -> String;

    /// Whether the same state and batch always give the same bits.
    fn is_exact(&self) -> bool;

    /// Runs a call, and adds its passes to `trace` if there is one. After an error, `replicas`
    /// is invalid.
    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()>;

    /// Writes a checkpoint of the job to a file, and reads it back.
    fn store(&self, _job: &Job, checkpoint: &State) -> Result<State> {
        scratch::round_trip(checkpoint)
    }

    /// Replica 0 with the mean of the replicas' models, if the engine computes it in its own way.
    fn average(&self, _checkpoint: &State) -> Option<Result<Tensors>> {
        None
    }

    /// Says to which job and entry the next call belongs. A replay is not announced.
    fn announce(&self, _before: &Moment, _entry: usize) {}

    /// What `--against` has found so far.
    fn cross_check(&self) -> Option<CrossCheck> {
        None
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

//! The observations. Each pair of values is the subject's and the reference's.

use std::fmt;

use super::inputs::Inputs;
use super::ranks::{RankDifference, RankFact};
use super::saving::Saving;
use super::training::TrainingFact;
use super::variation::Variation;
use super::varied::RunDifference;
use crate::compare::Difference;
use crate::state::{Component, Name};
use crate::support::text::count;

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: At,
    pub fact: Fact,
}

/// A place in a run. It prints as "step 25", or "step 25 on rank 1".
#[derive(Clone, Copy, Debug)]
pub struct At {
    pub steps_done: u64,
    pub rank: usize,
    pub has_ranks: bool,
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// The runs begin with different weights.
    DifferentStart {
        model: String,
    },
    /// What varies between two fresh runs.
    Varies(Variation),
    /// Two runs whose commands differ in a setting.
    Varied(RunDifference),
    /// Something about a save.
    Saving(Saving),
    /// The training diverges here.
    Diverged(Stage),
    /// The batch or a generator differs.
    Inputs(Inputs),
    /// The first losses that differ.
    Losses([f64; 2]),
    /// The gradients that differ after the same loss, where ranks may have added them in any order.
    Gradients(Vec<Difference>),
    Hyperparameters(Hyperparameters),
    /// Within one run, this rank's parameters are not rank 0's.
    RanksDiverged {
        model: String,
        by: RankDifference,
    },
    Ranks(RankFact),
    Training(TrainingFact),
    /// The training matches, and an object that it does not read has come to differ.
    Drift {
        component: Component,
        object: String,
    },
    /// The runs end after different numbers of steps.
    StepsMade([u64; 2]),
    /// The training state that differs at the end, if any does.
    FinalState {
        compared: usize,
        tensors: Vec<Difference>,
    },

    /// The training matches, and an evaluation at this line gives different outputs.
    DifferentEvaluation {
        site: String,
        same_batch: bool,
    },
    /// The runs go on to save under different names.
    DifferentSaves([Vec<String>; 2]),
    /// Putting this variable back removes a difference.
    Lost {
        variable: LostVariable,
        /// The difference is in what the freshly loaded model gives in evaluation mode.
        in_evaluation: bool,
        /// A sentence on what differs if everything else is put back.
        symptom: Option<String>,
    },
    /// Between the save and the next step, only one run makes this evaluation, which draws from
    /// these generators.
    MisplacedEvaluation {
        site: String,
        generators: Vec<String>,
        /// That run is the subject.
        is_extra: bool,
    },
    /// The subject called an optimizer's `load_state_dict` at this line.
    OptimizerLoaded {
        site: String,
    },

    /// The subject loaded nothing, and has the state of step 0.
    NothingLoaded {
        model: String,
    },
    /// These ranks loaded no model and have different weights. The others are right.
    RanksNotLoaded(Vec<usize>),
    MissingKeys(MissingKeys),
    /// Parameters that changed after the load, with no optimizer step.
    ChangedAfterLoad(Vec<String>),
    /// The subject's optimizer holds parameters that are not the model's.
    OptimizerUnattached,
    /// The subject has optimizer state on another device than its parameter.
    WrongDevice {
        tensor: Name,
        device: String,
    },
    /// The reference has gradients that it accumulated for the next step.
    InsideAccumulation,
    /// These modules differ in buffers that `state_dict()` leaves out.
    UnsavedBuffers {
        modules: Vec<String>,
    },
    /// An integer that only counts up in the reference is lower in the subject. It may not matter.
    CounterReset {
        name: String,
        from: i64,
        to: i64,
    },
}

/// The first thing in a pass that differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The parameters that entered it, though the optimizer's last step matched.
    Parameters,
    /// The same, where the gradients matched and the script updates its parameters by hand.
    ManualUpdate,
    Forward,
    /// Whether a step followed.
    Stepping,
    Gradients,
    Update,
}

/// An optimizer stepped with different hyperparameters.
#[derive(Clone, Debug)]
pub struct Hyperparameters {
    pub optimizer: String,
    /// Under keys such as `lr` or `group1.lr`; never empty.
    pub values: Vec<(String, [String; 2])>,
    /// It is the first step that is compared.
    pub is_first_step: bool,
    pub optimizer_was_loaded: bool,
    pub has_scheduler: bool,
    pub scheduler_matches: bool,
}

/// A variable that differs as the resumed run begins.
#[derive(Clone, Debug)]
pub struct LostVariable {
    pub name: String,
    /// It is the copy that a DataLoader's workers hold.
    pub in_workers: bool,
    pub is_integer: bool,
    /// Its value in words. `None` if the subject has no such attribute.
    pub actual: Option<String>,
    pub expected: String,
}

/// A load that found no value for some of a module's keys.
#[derive(Clone, Debug)]
pub struct MissingKeys {
    /// Such as `train.py:148`.
    pub site: String,
    pub object: String,
    pub missing: Vec<String>,
    /// The checkpoint's keys that the module does not have.
    pub unexpected: Vec<String>,
}

impl At {
    /// "After 4 steps".
    pub fn after(self) -> String {
        format!("After {}", count(self.steps_done as usize, "step"))
    }

    pub fn observe(self, fact: Fact) -> Observation {
        Observation { at: self, fact }
    }
}

impl fmt::Display for At {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "step {}", self.steps_done + 1)?;
        if self.has_ranks {
            write!(formatter, " on rank {}", self.rank)?;
        }
        Ok(())
    }
}

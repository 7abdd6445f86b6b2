//! What the probe recorded of one run: for each rank, its objects and the history of its passes.

mod events;
mod exact;
mod layers;
pub mod lockstep;
mod part;
mod read;
mod rename;
pub mod saves;
mod signs;
pub mod states;
mod store;
pub mod variables;

pub use events::{BackgroundSave, Sample, SaveCall};
pub use events::{Epoch, Evaluation, Fetch, Kind, Load, Object, Part, Pass, Trait, Update, Value};
pub use exact::{ExactStep, StateTensor};
pub(super) use signs::signs;
pub use signs::{Buffer, Movement, Sign, StatisticsChange, TensorName};

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

/// Among an optimizer's hyperparameters: a scheduler's notes, and the choice of an implementation.
pub const IMPLEMENTATION_KEYS: [&str; 4] =
    ["initial_lr", "foreach", "capturable", "differentiable"];

#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// The ranks that trained, in order.
    pub ranks: Vec<Rank>,
    /// What the probe could not read.
    pub failures: IndexSet<String>,
    /// Why the recording supports no verdict, if it does not.
    pub incomplete: Option<String>,
    /// The folder of the full tensors.
    pub store: PathBuf,
}

/// One process's recording.
#[derive(Clone, Debug, Default)]
pub struct Rank {
    pub number: usize,
    pub versions: String,
    /// All that were ever found, by name.
    pub objects: IndexMap<String, Object>,
    /// Which of Python's and NumPy's global generators were used before the first pass. Only a run
    /// that records its layers tells.
    pub generators_drawn: Vec<String>,
    pub loads: Vec<Load>,
    pub save_calls: Vec<SaveCall>,
    pub background_saves: Vec<BackgroundSave>,
    /// The live tensors where the plan asked for them.
    pub samples: Vec<Sample>,
    pub passes: Vec<Pass>,
    pub exact_steps: Vec<ExactStep>,
    /// If it led or followed another run.
    pub steps: BTreeMap<u64, lockstep::Step>,
    pub evaluations: Vec<Evaluation>,
    pub epochs: Vec<Epoch>,
    /// They are read within one run, and keep the names that the objects have in it.
    pub signs: Vec<Sign>,
    /// The parameters where the run was stopped, if the plan asked for them.
    pub final_parameters: Vec<Value>,
    pub variables: Vec<variables::Variables>,
    /// The store's files with the batches that followed the last of those moments.
    pub stored_batches: Vec<String>,
    /// The plan's repair was made.
    pub is_repaired: bool,
    pub trial_outputs: Option<variables::TrialOutputs>,
}

impl Recording {
    /// How many passes every rank made.
    pub fn passes(&self) -> usize {
        self.ranks.iter().map(|rank| rank.passes.len()).min().unwrap_or(0)
    }

    /// The training steps done before a pass, or in all if there is no such pass.
    pub fn steps_before(&self, pass: usize) -> u64 {
        let passes = self.ranks.first().map_or(&[][..], |rank| &rank.passes);
        passes.get(pass).map_or(passes.last().map_or(0, |last| last.steps + 1), |pass| pass.steps)
    }

    /// The passes from this one on until each optimizer has stepped, if there are several. A GAN's
    /// second pass may use the graph of its first, so no repair can come between them.
    pub fn passes_in_round(&self, pass: usize) -> usize {
        const LONGEST: usize = 8;
        let (mut seen, mut length) = (IndexSet::new(), 1);
        for (offset, one) in self.ranks[0].passes.iter().skip(pass).take(LONGEST).enumerate() {
            for update in &one.updates {
                if seen.insert(&update.optimizer) && seen.len() > 1 {
                    length = offset + 1;
                }
            }
        }
        length
    }

    /// After a repair that followed a pass's backward, the run continues from `other`'s forward.
    pub fn take_forward(&mut self, pass: usize, other: &Self, its_pass: usize) {
        for (rank, other) in self.ranks.iter_mut().zip(&other.ranks) {
            if let Some((own, right)) = rank.passes.get_mut(pass).zip(other.passes.get(its_pass)) {
                let updates = std::mem::take(&mut own.updates);
                *own = Pass {
                    index: own.index,
                    steps: own.steps,
                    updates,
                    values: None,
                    ..right.clone()
                };
            }
        }
    }

    /// Whether every rank stored the full state that entered this pass.
    pub fn has_full_state(&self, pass: usize) -> bool {
        self.ranks.iter().all(|rank| rank.passes.get(pass).is_some_and(|one| one.values.is_some()))
    }
}

impl Rank {
    pub fn has(&self, object: &str, feature: Trait) -> bool {
        self.objects.get(object).is_some_and(|object| object.traits.contains(&feature))
    }

    pub fn kind(&self, object: &str) -> Option<Kind> {
        self.objects.get(object).map(|object| object.kind)
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        self.objects.values().any(|object| object.kind == kind)
    }

    pub fn any_has(&self, feature: Trait) -> bool {
        self.objects.values().any(|object| object.traits.contains(&feature))
    }

    /// The first pass after the model was loaded. Any before it were a warm-up.
    pub fn first_after_load(&self) -> Option<&Pass> {
        let load = self.loads.iter().find(|load| self.has(&load.object, Trait::Trained));
        self.passes.get(load.map_or(0, |load| load.before))
    }

    /// Whether a loader was in the middle of its samples at a pass.
    pub fn is_inside_epoch(&self, pass: usize) -> bool {
        // A loader that fetches ahead does not begin at 0.
        let position = |pass: usize| Some(self.passes.get(pass)?.fetch.as_ref()?.position);
        position(0).is_some() && position(pass) > position(0)
    }

    /// Whether an untrained model holds what a trained one held at some time. A copy of the best
    /// weights does, and an average does not.
    pub fn is_plain_copy(&self, object: &str, pass: &Pass) -> bool {
        let own = pass.digest(Part::Parameters, object);
        let trained = self.objects.keys().filter(|name| self.has(name, Trait::Trained));
        let held = |name: &String| {
            self.passes.iter().any(|pass| pass.digest(Part::Parameters, name) == own)
        };
        matches!(self.kind(object), Some(Kind::Average | Kind::Shadow))
            && trained.into_iter().any(held)
    }

    /// A moment is recorded again after each load, and the last one counts.
    pub fn variables_at(&self, moment: variables::Moment) -> Option<&variables::Variables> {
        self.variables.iter().rfind(|one| one.moments.contains(&moment))
    }

    /// An integer of the script's, as it was at a pass.
    pub fn counter(&self, name: &str, pass: usize) -> Option<i64> {
        self.passes.iter().take(pass + 1).rev().find_map(|pass| pass.counters.get(name).copied())
    }
}

impl Pass {
    pub fn digest(&self, part: Part, object: &str) -> Option<&str> {
        self.digests.get(&part)?.get(object).map(String::as_str)
    }

    /// Whether the forward drew from a generator.
    pub fn has_used(&self, generator: &str) -> bool {
        self.generators_used.iter().any(|used| used == generator)
    }

    pub fn knows(&self, object: &str) -> bool {
        self.digests.values().any(|digests| digests.contains_key(object))
    }

    /// The objects that both passes know, and in which this part differs.
    pub fn differing<'a>(&'a self, other: &'a Self, part: Part) -> impl Iterator<Item = &'a str> {
        let differs =
            move |name: &str, own| other.digest(part, name).is_some_and(|digest| digest != own);
        let digests = self.digests.get(&part).into_iter().flatten();
        digests
            .filter(move |(name, own)| differs(name, own.as_str()))
            .map(|(name, _)| name.as_str())
    }
}

impl SaveCall {
    pub fn digest(&self, part: Part, object: &str) -> Option<&str> {
        self.digests.get(&part)?.get(object).map(String::as_str)
    }
}

impl Update {
    /// Each hyperparameter that differs, with this step's value and the other's.
    pub fn different_hyperparameters<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a str, [&'a str; 2])> {
        different_hyperparameters([&self.hyperparameters, &other.hyperparameters])
    }
}

/// Each one that both have and that differs, with both values.
pub fn different_hyperparameters(
    [own, other]: [&BTreeMap<String, String>; 2],
) -> impl Iterator<Item = (&str, [&str; 2])> {
    let own =
        own.iter().filter(|(key, _)| !IMPLEMENTATION_KEYS.iter().any(|end| key.ends_with(end)));
    let pairs = own
        .filter_map(|(key, own)| Some((key.as_str(), [own, other.get(key)?].map(String::as_str))));
    pairs.filter(|(_, [own, other])| own != other)
}

//! A pass whose batch or random numbers differ between two runs.

use crate::support::text::list;

#[derive(Clone, Debug)]
pub struct Inputs {
    pub batch: Option<Batch>,
    /// Those whose state differs as the pass begins, and that the reference uses at some time.
    pub generators: Vec<Generator>,
    /// The loader's workers live longer than an epoch.
    pub persistent_workers: bool,
}

/// A batch that differs. Each pair of values is there only if it is known and differs.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Whether the samples' indices match, where a loader tells.
    pub same_samples: Option<bool>,
    pub first_indices: Option<[String; 2]>,
    /// What `set_epoch` gave the sampler.
    pub epochs: Option<[i64; 2]>,
    /// How many batches the loader had returned before.
    pub positions: Option<[i64; 2]>,
    pub has_loader: bool,
    pub is_inside_epoch: bool,
    /// The nearest step in which the reference took the subject's batch.
    pub expected_in_step: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Generator {
    pub name: String,
    /// It is the default one of Python, NumPy, torch or CUDA.
    pub is_global: bool,
    /// It belongs to a sampler or a loader.
    pub shuffles: bool,
    pub used_by_forward: bool,
    /// It is used at some time between the start of this pass and the next.
    pub used_in_step: bool,
    /// On another rank, the subject's state is the one that the reference has on rank 0.
    pub is_as_on_rank_0: bool,
    /// The subject's state is the one that the reference had in its first step.
    pub is_as_at_start: bool,
    /// The line that set its state as the subject started.
    pub set_at: Option<String>,
}

impl Inputs {
    /// The generators that can have changed the loss: through the forward, or through the batch.
    pub fn relevant_generators(&self) -> Vec<&Generator> {
        let can_change_batch = self.batch.as_ref().is_some_and(|batch| !batch.is_misplaced());
        self.generators.iter().filter(|one| one.used_by_forward || can_change_batch).collect()
    }
}

impl Batch {
    /// Whether its samples come from another place in the loader, or another epoch of the sampler.
    /// No generator decides those.
    pub fn is_misplaced(&self) -> bool {
        self.same_samples != Some(true) && (self.positions.is_some() || self.epochs.is_some())
    }
}

impl Generator {
    /// "the generators `torch` and `numpy`".
    pub fn names<'a>(generators: impl IntoIterator<Item = &'a Self>) -> String {
        let names: Vec<_> = generators.into_iter().map(|one| format!("`{}`", one.name)).collect();
        format!("the generator{} {}", if names.len() > 1 { "s" } else { "" }, list(names, 4))
    }
}

//! What happened to the jobs of a run, in digests, and how to get the values back.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Result;
use crate::state::{Array, Component, State};

/// A moment's place in its history.
pub type MomentId = usize;

/// A job just after something was done to it.
#[derive(Clone, Debug)]
pub struct Moment {
    pub job: Arc<str>,
    /// The sequence entry that did it, counted from 1.
    pub entry: usize,
    /// Training steps done, those of the run that a load or copy continues included.
    pub step: u64,
    pub event: Event,
    /// The same job's moment before this one.
    pub previous: Option<MomentId>,
    /// Where a load or a copy took its tensors from: a save's moment, or the other job's latest.
    pub source: Option<MomentId>,
    /// Only replica 0 is state, as under DataParallel: other jobs are compared with it alone.
    pub first_replica_only: bool,
    pub digests: Digests,
    /// The replicas' mean loss, where this moment made one.
    pub loss: Option<f64>,
}

impl Moment {
    /// The moment that this one continues from.
    pub fn parent(&self) -> Option<MomentId> {
        self.source.or(self.previous)
    }
}

/// What was done. It never says with which settings: causes are inferred from tensors alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Build,
    Train,
    Forward,
    Eval,
    /// The job is unchanged, and the moment's state is the job's, not the file's.
    Save,
    /// `skipped` lists the checkpoint's unexpected keys.
    Load {
        skipped: Vec<String>,
    },
    Copy,
    /// Tensors were changed in place, outside a step.
    Edit,
}

impl Event {
    /// What a report calls the event.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Train => "training step",
            Self::Forward => "forward",
            Self::Eval => "evaluation",
            Self::Save => "save",
            Self::Load { .. } => "load",
            Self::Copy => "copy",
            Self::Edit => "edit",
        }
    }
}

/// Each component's digest on each replica. Where all replicas agree there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Digests(pub BTreeMap<Component, Vec<u64>>);

impl Digests {
    /// Covers the names, types, shapes and elements of all tensors, in whatever order they come.
    pub fn of(state: &State) -> Result<Self> {
        let mut components: BTreeMap<Component, Vec<u64>> = BTreeMap::new();
        // Replicas mostly hold clones of the same arrays, whose terms need not be made again.
        let mut recent: Vec<(&str, &Array, Component, u64)> = Vec::new();
        for (replica, tensors) in state.replicas.iter().enumerate() {
            for (index, (name, array)) in tensors.iter().enumerate() {
                if !recent.get(index).is_some_and(|known| known.1.is(array) && known.0 == &**name) {
                    let made = (&**name, array, name.component(), named_digest(name, array)?);
                    match recent.get_mut(index) {
                        Some(known) => *known = made,
                        None => recent.push(made),
                    }
                }
                let (_, _, component, term) = recent[index];
                let digests =
                    components.entry(component).or_insert_with(|| vec![0; state.replicas.len()]);
                digests[replica] = digests[replica].wrapping_add(term);
            }
        }
        for digests in components
            .values_mut()
            .filter(|digests| digests.iter().all(|digest| *digest == digests[0]))
        {
            *digests = vec![digests[0]];
        }
        Ok(Self(components))
    }
}

/// A digest of a tensor's name, type, shape and elements.
pub fn named_digest(name: &str, array: &Array) -> Result<u64> {
    let mut hasher = blake3::Hasher::new();
    for text in [name, array.dtype().name()] {
        hasher.update(text.as_bytes()).update(&[0]);
    }
    for size in array.shape() {
        hasher.update(&(*size as u64).to_le_bytes());
    }
    Ok(short(hasher.update(&array.digest()?.to_le_bytes())))
}

/// The first eight bytes of a hash.
pub fn short(hasher: &blake3::Hasher) -> u64 {
    u64::from_le_bytes(hasher.finalize().as_bytes().as_chunks().0[0])
}

/// A history, and the values behind its digests.
pub trait Past {
    fn moments(&self) -> &[Moment];

    /// Shows `visit` the state at each of `moments`, earliest first. It may cost a run of them all.
    fn revisit(
        &self,
        moments: &[MomentId],
        visit: &mut dyn FnMut(MomentId, State) -> Result<()>,
    ) -> Result<()>;

    /// The passes that led to a training, forward or evaluation moment; none where they are unknown.
    fn trace(&self, moment: MomentId) -> Result<Vec<PassTrace>>;
}

/// One batch's forward and backward pass.
#[derive(Clone, Debug, Default)]
pub struct PassTrace {
    /// The samples' places in the data, replica after replica.
    pub samples: Vec<usize>,
    /// How many of them each replica took.
    pub parts: Vec<usize>,
    /// Each sample's weight in the gradient, without the scaler's factor; empty with no backward.
    pub weights: Vec<f64>,
    /// All replicas held the same running statistics as it began, as they do after a broadcast.
    pub shared_statistics: bool,
    /// The layers in the order in which they ran, forward and then backward; empty where the
    /// engine cannot tell.
    pub layers: Vec<LayerTrace>,
}

/// What one layer did to the whole batch.
#[derive(Clone, Debug)]
pub struct LayerTrace {
    pub name: String,
    pub backward: bool,
    /// A digest of what went in, joined in batch order: the activations, or their gradient.
    pub input: u64,
    /// The same of what came out.
    pub output: u64,
    /// A BatchNorm forward's batch statistics, for each run of samples that had its own.
    pub statistics: Vec<BatchStatistics>,
    pub sum: Option<BatchSum>,
}

impl LayerTrace {
    /// Its name without the operation, which follows in brackets where a module has several.
    pub fn module(&self) -> &str {
        self.name.rsplit_once(" (").map_or(&self.name, |(module, _)| module)
    }
}

/// A sum over samples in the model's own code.
#[derive(Clone, Debug)]
pub struct BatchSum {
    /// The number of samples in each part of the batch that had its own sum.
    pub parts: Vec<usize>,
    /// Whether only the loss depends on it, and the output does not.
    pub in_loss: bool,
    /// Each part's sum, if it is one number of the loss that has no gradient, as a count of tokens is.
    pub counts: Vec<f64>,
}

/// Each channel's statistics over some neighbouring samples.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchStatistics {
    pub samples: usize,
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

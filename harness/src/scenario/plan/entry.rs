//! An entry of the sequence, with its names resolved.

use crate::scenario::format::*;

pub struct PlannedEntry {
    /// Its place in the top-level sequence, counted from 1.
    pub number: usize,
    /// Its keys and array indices in the file.
    pub path: Vec<String>,
    /// An index of [`Plan::jobs`].
    pub job: usize,
    pub kind: PlannedKind,
    pub fails: Option<String>,
}

pub enum PlannedKind {
    Train(Train),
    Forward(Forward),
    Eval(Eval),
    Save(Save),
    Load(LoadKeys, Origin),
    Copy(CopyModel, usize),
    Repeat(usize, Vec<PlannedEntry>),
    SyncBuffers(SyncBuffers),
    Perturb(Perturb),
    Assert(Assert),
    Compare(Compare, Origin),
    /// With the job whose settings the resumed one takes.
    Sweep(Box<Sweep>, usize),
    /// An entry with `fails` whose failure is known already.
    Refused(String),
}

/// What a `from` or a `with` names.
pub enum Origin {
    Job(usize),
    Saved(String),
    /// An index of [`Plan::files`].
    File(usize),
    Replicas,
}

impl PlannedEntry {
    /// This entry, or the entries inside it.
    pub fn all(&self) -> Vec<&PlannedEntry> {
        self.leaves(true)
    }

    /// As [`all`](Self::all), without the entries that are expected to fail.
    pub fn required(&self) -> Vec<&PlannedEntry> {
        self.leaves(false)
    }

    fn leaves(&self, failing_too: bool) -> Vec<&PlannedEntry> {
        match &self.kind {
            _ if self.fails.is_some() && !failing_too => Vec::new(),
            PlannedKind::Repeat(_, inner) => {
                inner.iter().flat_map(|entry| entry.leaves(failing_too)).collect()
            }
            _ => vec![self],
        }
    }

    /// How many training steps and forwards it takes, with `other` for each entry of another kind.
    pub(super) fn count(&self, other: u64) -> u64 {
        match &self.kind {
            PlannedKind::Train(Train { steps, .. }) | PlannedKind::Forward(Forward { steps }) => {
                (*steps as u64).max(other)
            }
            PlannedKind::Sweep(sweep, _) => sweep.steps as u64 * (sweep.steps as u64 + 5) / 2,
            PlannedKind::Repeat(times, inner) => count(inner, other).saturating_mul(*times as u64),
            _ => other,
        }
    }
}

pub(super) fn count(entries: &[PlannedEntry], other: u64) -> u64 {
    entries.iter().map(|entry| entry.count(other)).fold(0, u64::saturating_add)
}

//! A cause's signs in one checkpoint, with nothing to compare it with.

use crate::state::Name;

/// What one checkpoint shows by itself.
pub(super) struct Clue {
    pub evidence: String,
    pub tensors: Vec<Name>,
    /// What is wrong with each of `tensors`. `None` if the clue can be intended, and is only a remark.
    pub fault: Option<&'static str>,
}

impl Clue {
    pub fn remark(evidence: String, tensors: impl IntoIterator<Item = Name>) -> Self {
        Self { evidence, tensors: tensors.into_iter().collect(), fault: None }
    }
}

//! Findings that need no diagnosis, and findings made of others.

use crate::compare::Verdict;
use crate::finding::Finding;

pub fn inconclusive(reason: impl Into<String>) -> Finding {
    Finding { notes: vec![reason.into()], ..Finding::new(Verdict::Inconclusive) }
}

/// The findings of two checks as one. The first says where to look.
pub fn joined(first: Finding, second: Finding) -> Finding {
    Finding {
        verdict: first.verdict.max(second.verdict),
        causes: [first.causes, second.causes].concat(),
        remarks: [first.remarks, second.remarks].concat(),
        tensors: [first.tensors, second.tensors].concat(),
        effects: [first.effects, second.effects].concat(),
        notes: [first.notes, second.notes].concat(),
        sources: first.sources.into_iter().chain(second.sources).collect(),
        ..first
    }
}

/// A finding, with what the check has to say about its runs.
pub fn with_notes(finding: Finding, notes: impl IntoIterator<Item = String>) -> Finding {
    Finding { notes: finding.notes.into_iter().chain(notes).collect(), ..finding }
}

//! Findings that need no diagnosis, and findings made of others.

use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::observations::{Evidence, Fact};
use crate::finding::Finding;

pub fn inconclusive(reason: impl Into<String>) -> Finding {
    Finding { notes: vec![reason.into()], ..Finding::new(Verdict::Inconclusive) }
}

/// The diagnosis of what one run shows by itself.
pub fn of_one_run(evidence: &Evidence) -> Result<Finding> {
    let sources = evidence.observations.iter().flat_map(|one| match &one.fact {
        Fact::Ranks(fact) => fact.sources(),
        Fact::Training(fact) => fact.sources(),
        Fact::RanksDiverged { model, .. } => vec![model.clone()],
        _ => Vec::new(),
    });
    Ok(Finding { sources: sources.collect(), alone: true, ..evidence.diagnose()? })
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

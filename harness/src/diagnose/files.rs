//! The diagnosis of users' checkpoints, which have no history but hold clues of their own.

use std::collections::HashSet;

use super::case::{Case, Occasion};
use super::causes::CLUES;
use super::clue::Clue;
use super::{LabeledState, compared, effects};
use crate::checkpoint::Rename;
use crate::compare::{Criteria, Difference, Gap, Pairing, Verdict};
use crate::finding::{Cause, Explanation, Finding, First};
use crate::state::Tensors;
use crate::{Progress, Result};

/// Compares two aligned checkpoints. `prefix` is the evidence of a wrapper's prefix that the
/// alignment dropped. Also returns the rules that would pair renamed tensors.
pub(crate) fn between_files(
    [subject, reference]: [LabeledState; 2],
    prefix: Option<&str>,
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<(Finding, Vec<Rename>)> {
    let pairing = Pairing::between(subject.state, reference.state).of_replica(criteria.replica);
    let labels = [subject.label, reference.label];
    let mut finding = compared(&pairing, labels, criteria, progress)?;
    let differences = finding.tensors.clone();
    let mut case = Case::new(&pairing, labels, criteria, Occasion::Unknown, &differences);
    case.dropped_prefix = prefix;
    case.remarks.extend(prefix.map(|evidence| Explanation::new(Cause::KEY_PREFIX, evidence)));
    finding.add_claims(&case.solve()?, case.remarks);
    finding.effects.extend(effects::normalized_shift(&pairing, &differences)?);
    Ok((finding, case.renames))
}

/// Adds the faults and remarks that one checkpoint shows by itself.
pub(crate) fn add_clues(finding: &mut Finding, tensors: &Tensors) -> Result<()> {
    for &(cause, look) in CLUES {
        let Some(Clue { evidence, tensors, fault }) = look(tensors)? else { continue };
        let explanation = Explanation { cause, evidence, tensors };
        let Some(fault) = fault else {
            explanation.add_to(&mut finding.remarks);
            continue;
        };
        let known = finding.tensors.iter().map(|tensor| tensor.name.clone());
        let known: HashSet<_> = known.collect();
        for name in explanation.tensors.iter().filter(|&name| !known.contains(name)) {
            let gap = Gap::Described(fault.into());
            let tensor = Difference::new(name.clone(), 0..finding.replicas, gap);
            finding.first.get_or_insert_with(|| First::at(&tensor));
            finding.tensors.push(tensor);
        }
        finding.verdict = Verdict::Different;
        explanation.add_to(&mut finding.causes);
    }
    Ok(())
}

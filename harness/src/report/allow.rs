//! Causes that the user accepts. An allowed cause must not hide another failure.

use std::collections::HashSet;

use crate::compare::Verdict;
use crate::finding::{Cause, Check, Finding};

/// These remarks would fail a check if the cause beside them were not there.
const FAILING_REMARKS: [Cause; 3] = [Cause::NON_FINITE, Cause::LOSS_WEIGHTING, Cause::UNEXPLAINED];

/// Marks `causes` as allowed in a failed check, and passes it if nothing else is wrong.
pub(crate) fn allow(check: &mut Check, causes: &[Cause]) {
    let Some(worst_passing) = check.worst_passing.filter(|_| !check.passed) else { return };
    let finding = &mut check.finding;
    let named = finding.causes.iter().chain(&finding.remarks).map(|one| one.cause);
    let is_allowed = |cause: &Cause| causes.contains(cause) || finding.allowed.contains(cause);
    finding.allowed =
        named.filter(|cause| *cause != Cause::UNEXPLAINED && is_allowed(cause)).collect();
    if !fails_only_by_allowed_causes(finding, worst_passing) {
        return;
    }
    if finding.has_history() {
        finding.notes.push(
            "Later differences are counted as effects of the allowed cause. A second fault that \
             only changes the same tensors may not be seen."
                .into(),
        );
        check.passed = true;
    } else if let Some(name) = unclaimed_tensor(finding, worst_passing) {
        finding.notes.push(format!("`{name}` also differs, and no allowed cause explains that."));
    } else {
        check.passed = true;
    }
}

fn fails_only_by_allowed_causes(finding: &Finding, worst_passing: Verdict) -> bool {
    let is_allowed = |cause: Cause| finding.allowed.contains(&cause);
    let is_tolerated = |cause: Cause| worst_passing == Verdict::Close && cause.is_rounding();
    let mut failing_remarks =
        finding.remarks.iter().filter(|one| FAILING_REMARKS.contains(&one.cause));
    finding.verdict != Verdict::Inconclusive
        && !finding.is_incomplete
        && finding.causes.iter().any(|one| is_allowed(one.cause))
        && finding.causes.iter().all(|one| is_allowed(one.cause) || is_tolerated(one.cause))
        && failing_remarks.all(|one| is_allowed(one.cause))
}

/// A failing tensor that no cause lists. A rule may pass over tensors that often differ by design.
fn unclaimed_tensor(finding: &Finding, worst_passing: Verdict) -> Option<String> {
    // A cause that lists no tensor is about the whole comparison.
    if finding.causes.iter().any(|one| one.tensors.is_empty()) {
        return None;
    }
    let claimed: HashSet<_> = finding.causes.iter().flat_map(|one| &one.tensors).collect();
    let mut failing = finding.tensors.iter().filter(|tensor| tensor.verdict > worst_passing);
    failing.find(|tensor| !claimed.contains(&tensor.name)).map(|tensor| tensor.name.to_string())
}

//! Whether what was found is what the scenario expects.

use crate::compare::{Criteria, Verdict, tolerance};
use crate::engine;
use crate::finding::{Cause, Check, CheckKind, Finding};
use crate::scenario::Job;
use crate::scenario::format::{CompareKeys, Expectation};

/// The criteria of a comparison of `job`, on an engine that is or is not `exact`.
pub fn criteria(keys: &CompareKeys, job: &Job, exact: bool) -> Criteria {
    let mut criteria = Criteria { unordered_sums: !exact, ..keys.criteria() };
    if !exact && keys.expect == Expectation::Equal {
        criteria.rtol = criteria.rtol.max(engine::rounding(job));
        criteria.atol = criteria.atol.max(tolerance::FRAMEWORK_ATOL);
    }
    criteria
}

/// Makes a check of a finding. An engine that is not `exact` is allowed its rounding.
pub fn check(
    kind: CheckKind,
    title: String,
    mut finding: Finding,
    keys: &CompareKeys,
    exact: bool,
) -> Check {
    let cause = keys.cause.as_deref().and_then(Cause::from_id);
    let rounded = !exact
        && !finding.causes.is_empty()
        && finding.causes.iter().all(|explanation| explanation.cause.is_rounding());
    let (wanted, verdict_holds) = match keys.expect {
        Expectation::Equal if rounded => {
            finding.verdict = Verdict::Close;
            finding.notes.push("it is equal only up to the framework's rounding".into());
            ("equal", true)
        }
        Expectation::Equal => ("equal", finding.verdict == Verdict::Equal),
        // A scenario that is about the growth of rounding is judged by how far it has grown.
        Expectation::Different if rounded && cause.is_some_and(Cause::is_rounding) => {
            let verdicts = finding.tensors.iter().map(|tensor| tensor.verdict);
            finding.verdict = verdicts.max().unwrap_or(finding.verdict);
            ("different", finding.verdict == Verdict::Different)
        }
        Expectation::Close => {
            ("equal or close", matches!(finding.verdict, Verdict::Equal | Verdict::Close))
        }
        Expectation::Different => ("different", finding.verdict == Verdict::Different),
    };
    let has_cause = cause.is_none_or(|cause| finding.has_cause(cause));
    let passed = verdict_holds && has_cause;
    let worst_passing = match keys.expect {
        Expectation::Equal if has_cause && exact => Some(Verdict::Equal),
        Expectation::Equal | Expectation::Close if has_cause => Some(Verdict::Close),
        _ => None,
    };
    let expected =
        cause.map_or_else(|| wanted.into(), |cause| format!("{wanted}, by {}", cause.id()));
    Check { expected: Some(expected), worst_passing, ..Check::new(kind, title, finding, passed) }
}

/// A failed check as a message, in which `fails` looks for its text. Stored scenarios quote it, as
/// they quote the errors of entries, so these words must not change.
pub fn failure_message(check: &Check) -> String {
    let causes =
        check.finding.causes.iter().map(|explanation| format!(", by {}", explanation.cause.id()));
    let tensors = check.finding.tensors.iter().map(|tensor| format!(" {}", tensor.name));
    let expected = check.expected.iter().map(|expected| format!("; expected {expected};"));
    format!(
        "{}: {}{}",
        check.title,
        check.finding.verdict.name(),
        causes.chain(expected).chain(tensors).collect::<String>()
    )
}

/// The check of an entry with `fails`, given the message with which it failed, if it did.
pub fn failure(text: &str, message: Option<&str>) -> Check {
    let passed =
        message.is_some_and(|message| message.to_lowercase().contains(&text.to_lowercase()));
    let note = message.map_or_else(
        || "the entry did not fail".into(),
        |message| format!("the message: {message}"),
    );
    let finding = Finding {
        notes: vec![note],
        ..Finding::new(if passed { Verdict::Equal } else { Verdict::Different })
    };
    let expected = Some(format!("a failure whose message contains \"{text}\""));
    Check { expected, ..Check::new(CheckKind::Fails, format!("with \"{text}\""), finding, passed) }
}

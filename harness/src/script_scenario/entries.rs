//! Runs one entry of the sequence, and holds what it found against what it expects.

use super::command::announce;
use super::keys::{CheckKeys, ScriptEntryKind};
use super::plan::PlannedEntry;
use super::template::as_keys;
use crate::compare::Verdict;
use crate::finding::{Check, CheckKind, Finding, Item};
use crate::report::{ScenarioResult, allow};
use crate::scenario::format::Expectation;
use crate::script::checks::checklist::{self, CheckOptions};
use crate::{Progress, Result};

/// Adds its checks and notes to `result`, even if the command then fails.
pub fn run(
    entry: &PlannedEntry,
    progress: &dyn Progress,
    result: &mut ScenarioResult,
) -> Result<()> {
    announce(&entry.options, progress);
    let outcome = match &entry.keys.kind {
        ScriptEntryKind::Check(keys) => check(entry, keys, progress, result),
    };
    outcome.map_err(|error| error.reworded(|text| format!("entry {}: {text}", entry.number)))
}

/// Each of its checks must pass. Where the entry asks for a difference or a cause, one must find it.
fn check(
    entry: &PlannedEntry,
    keys: &CheckKeys,
    progress: &dyn Progress,
    result: &mut ScenarioResult,
) -> Result<()> {
    let options = CheckOptions::choosing(entry.options.clone(), &keys.only, &keys.skip);
    let (checklist, _) = checklist::run(&options, progress)?;
    let (mut summary, error) =
        (checklist.summary(), checklist.items.iter().find_map(|item| item.error.clone()));
    let (run, not_run): (Vec<Item>, Vec<Item>) =
        checklist.items.into_iter().partition(|item| item.has_run);
    let reasons = not_run.iter().filter(|item| options.why_skipped(item.name).is_none());
    let reasons = reasons.map(|item| {
        format!("`{}` was not run. {}", item.name, as_keys(&item.check.finding.notes.concat()))
    });

    let default = if entry.options.exact { Verdict::Equal } else { Verdict::Close };
    let judge = |title, finding| judged(entry, CheckKind::Check, title, finding, default);
    if run.is_empty() || entry.cause.is_some() || entry.keys.expect == Some(Expectation::Different)
    {
        summary.notes.extend(reasons);
        summary.framework = Some("PyTorch");
        result.checks.push(judge(checklist.title, summary));
    } else {
        let entry_notes = reasons.chain(checklist.notes);
        result.notes.extend(entry_notes.map(|note| format!("entry {}: {note}", entry.number)));
        let complete = run.into_iter().filter(|item| item.error.is_none());
        let checks = complete
            .map(|item| judge(format!("{} of {}", item.name, checklist.title), item.check.finding));
        result.checks.extend(checks);
    }
    error.map_or(Ok(()), Err)
}

/// `default` is the worst verdict that passes if the entry expects nothing else.
fn judged(
    entry: &PlannedEntry,
    kind: CheckKind,
    title: String,
    finding: Finding,
    default: Verdict,
) -> Check {
    let worst_passing = match entry.keys.expect {
        None => Some(default),
        Some(Expectation::Equal) => Some(Verdict::Equal),
        Some(Expectation::Close) => Some(Verdict::Close),
        Some(Expectation::Different) => None,
    };
    let has_cause = entry.cause.is_none_or(|cause| finding.has_cause(cause));
    let holds = worst_passing
        .map_or(finding.verdict == Verdict::Different, |worst| finding.verdict <= worst);
    let wanted = match worst_passing {
        Some(Verdict::Equal) => "equal",
        Some(_) => "equal or close",
        None => "different",
    };
    let by = entry.cause.map(|cause| format!(", by {cause}")).unwrap_or_default();
    let is_stated = kind == CheckKind::Compare || entry.keys.expect.is_some();
    let mut check = Check {
        entry: Some(entry.number),
        line: entry.line,
        expected: is_stated.then(|| format!("{wanted}{by}")),
        worst_passing: worst_passing.filter(|_| has_cause),
        ..Check::new(kind, title, finding, holds && has_cause)
    };
    allow(&mut check, &entry.allowed);
    check
}

//! Runs one entry of the sequence, and holds what it found against what it expects.

use super::command::announce;
use super::keys::ScriptEntryKind;
use super::plan::PlannedEntry;
use super::template::as_keys;
use crate::compare::Verdict;
use crate::finding::{Check, CheckKind, Checklist, Finding, Item};
use crate::report::{ScenarioResult, allow};
use crate::scenario::format::Expectation;
use crate::script::checks::checklist::{self, CheckOptions};
use crate::script::checks::compare::{self, CompareOptions};
use crate::{Progress, Result};

/// Adds its checks and notes to `result`, even if the command then fails.
pub fn run(
    entry: &PlannedEntry,
    progress: &dyn Progress,
    result: &mut ScenarioResult,
) -> Result<()> {
    announce(&entry.options, progress);
    let script = entry.options.clone();
    let outcome = match &entry.keys.kind {
        ScriptEntryKind::Check(keys) => {
            let options = CheckOptions::choosing(script, &keys.only, &keys.skip);
            checklist::run(&options, progress).and_then(|(mut checklist, _)| {
                checklist.items.retain(|item| options.why_skipped(item.name).is_none());
                add(entry, CheckKind::Check, checklist, result)
            })
        }
        ScriptEntryKind::Compare => compare::checklist(&CompareOptions { script }, progress)
            .and_then(|(checklist, _)| add(entry, CheckKind::Compare, checklist, result)),
    };
    outcome.map_err(|error| error.reworded(|text| format!("entry {}: {text}", entry.number)))
}

/// Each item must pass. Where the entry asks for a difference or a cause, one of them must find it.
fn add(
    entry: &PlannedEntry,
    kind: CheckKind,
    checklist: Checklist,
    result: &mut ScenarioResult,
) -> Result<()> {
    let mut summary = Finding { framework: Some("PyTorch"), ..checklist.summary() };
    let error = checklist.items.iter().find_map(|item| item.error.clone());
    let (run, not_run): (Vec<Item>, Vec<Item>) =
        checklist.items.into_iter().partition(|item| item.has_run);
    let reasons = not_run.iter().map(|item| {
        format!("`{}` was not run. {}", item.name, as_keys(&item.check.finding.notes.join(" ")))
    });

    let wants_fault = entry.cause.is_some() || entry.keys.expect == Some(Expectation::Different);
    if run.is_empty() || wants_fault && run.len() > 1 {
        summary.notes.extend(reasons);
        result.checks.push(judged(entry, kind, checklist.title, summary));
    } else {
        let notes = reasons.chain(checklist.notes);
        result.notes.extend(notes.map(|note| format!("entry {}: {note}", entry.number)));
        for item in run.into_iter().filter(|item| item.error.is_none()) {
            let title = match kind {
                CheckKind::Compare => item.check.title,
                _ => format!("{} of {}", item.name, checklist.title),
            };
            result.checks.push(judged(entry, kind, title, item.check.finding));
        }
    }
    error.map_or(Ok(()), Err)
}

fn judged(entry: &PlannedEntry, kind: CheckKind, title: String, finding: Finding) -> Check {
    let worst_passing = match entry.keys.expect {
        None if kind == CheckKind::Check && !entry.options.exact => Some(Verdict::Close),
        None | Some(Expectation::Equal) => Some(Verdict::Equal),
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

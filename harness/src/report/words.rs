//! Text that every output shares.

use serde_json::Value;

use super::model::ScenarioResult;
use crate::compare::{Difference, Gap, Verdict};
use crate::finding::{Check, CheckKind, Checklist, Finding, First, Status, wording};
use crate::state::Component;
use crate::state::history::Event;
use crate::support::text::{count, fraction, grouped, number, told_apart};

/// The verdict in a word. One state by itself is not equal to anything.
pub(super) fn verdict(finding: &Finding) -> &'static str {
    match finding.verdict {
        Verdict::Equal if finding.alone => "sound",
        Verdict::Close | Verdict::Different if finding.alone => "unsound",
        verdict => verdict.name(),
    }
}

/// A check's result, in a few words.
pub(super) fn result(check: &Check) -> &'static str {
    match (check.kind, check.passed) {
        (CheckKind::Fails, true) => "failed as expected",
        (CheckKind::Fails, false) => "did not fail as expected",
        _ => verdict(&check.finding),
    }
}

/// How many tensors differ, of how many.
pub(super) fn tensor_counts(finding: &Finding) -> Option<String> {
    let (differing, compared) = (finding.tensors.len(), count(finding.compared, "tensor"));
    let verb = match (finding.alone, differing) {
        (true, 1) => "has a fault",
        (true, _) => "have a fault",
        (false, 1) => "differs",
        (false, _) => "differ",
    };
    let replicas = match finding.replicas {
        0 | 1 => String::new(),
        many => format!(" on {}", count(many, "replica")),
    };
    match finding.verdict {
        _ if finding.compared == 0 => None,
        _ if differing > 0 => Some(format!("{} of {compared} {verb}", grouped(differing))),
        Verdict::Equal if finding.alone => Some(format!("{compared}{replicas}")),
        Verdict::Equal => Some(format!("{compared}{replicas}, bit for bit")),
        _ => None,
    }
}

/// Where a difference first appeared, as a sentence.
pub(super) fn first_difference(first: &First, replicas: usize) -> String {
    let mut when = match (&first.event, first.step) {
        (Some(Event::Train), Some(step)) => format!("In step {step}"),
        (Some(Event::Build), _) => "From the start".into(),
        (Some(event), Some(step)) => {
            format!("In the {} after {}", event.name(), count(step as usize, "step"))
        }
        (None, Some(step)) => format!("After {}", count(step as usize, "step")),
        (_, None) => String::new(),
    };
    when.extend(
        first.entry.filter(|_| first.step.is_some()).map(|entry| format!(" (entry {entry})")),
    );
    let place = match (&first.job, replicas > 1) {
        (Some(job), true) => format!(" on replica {} of `{job}`", first.replica),
        (Some(job), false) => format!(" in `{job}`"),
        (None, true) => format!(" on replica {}", first.replica),
        (None, false) => String::new(),
    };
    let layer =
        first.layer.iter().map(|layer| format!(" It began in {layer}, whose inputs matched."));
    let colon = if when.is_empty() { "" } else { ": " };
    format!("{when}{colon}`{}`{place}.{}", first.tensor, layer.collect::<String>())
}

/// A check's place in its scenario: "line 12, compare".
pub(super) fn place(check: &Check) -> String {
    match check.line {
        Some(line) => format!("{}, line {line}", check.kind.name()),
        None => check.kind.name().into(),
    }
}

/// The tensors that differ, in groups, with the largest difference first.
pub(super) fn groups(finding: &Finding) -> Vec<(&'static str, Vec<&Difference>)> {
    let mut groups =
        ["parameters", "statistics", "optimizer", "the rest"].map(|name| (name, Vec::new()));
    for tensor in &finding.tensors {
        let group = match tensor.component() {
            Component::Parameters => 0,
            Component::Statistics => 1,
            Component::Optimizer => 2,
            _ => 3,
        };
        groups[group].1.push(tensor);
    }
    for (_, tensors) in &mut groups {
        wording::sort_by_size(tensors);
    }
    groups.into_iter().filter(|(_, tensors)| !tensors.is_empty()).collect()
}

/// How one tensor differs, for a row of a table.
pub(super) fn gap(tensor: &Difference, [subject, reference]: &[String; 2]) -> String {
    let against = |[a, b]: [String; 2]| format!("{a} vs {b}");
    match &tensor.gap {
        Gap::Values { dtypes, distance } => {
            let share =
                format!("{} of {}", grouped(distance.differing), grouped(distance.elements));
            let values = match distance.first {
                None if distance.differing == 0 => "the same values".into(),
                Some((_, values)) if distance.elements == 1 => against(told_apart(values)),
                Some((at, values)) if distance.differing == 1 => {
                    format!("[{at}] is {}", against(told_apart(values)))
                }
                _ if distance.largest.is_infinite() => format!("{share} values, some not finite"),
                _ if !dtypes[0].is_float() => format!("{share} values"),
                _ => format!(
                    "{share} values, by up to {} ({})",
                    number(distance.largest),
                    fraction(distance.relative())
                ),
            };
            if dtypes[0] == dtypes[1] {
                values
            } else {
                format!("{}: {values}", against(dtypes.map(|dtype| dtype.name().into())))
            }
        }
        Gap::Texts(texts) => against(texts.each_ref().map(|text| format!("\"{text}\""))),
        Gap::Shapes(shapes) => {
            format!("shape {}", against(shapes.each_ref().map(|shape| format!("{shape:?}"))))
        }
        Gap::OnlyInSubject => format!("not in {reference}"),
        Gap::OnlyInReference => format!("not in {subject}"),
        Gap::Described(text) => text.clone(),
    }
}

/// A listing's cell.
pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_number) => {
            format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
        }
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.as_u64().map_or_else(|| other.to_string(), |whole| grouped(whole as usize)),
    }
}

/// "2 of 31 scenarios failed".
pub(super) fn outcome(scenarios: &[ScenarioResult]) -> String {
    let all = count(scenarios.len(), "scenario");
    let checks = scenarios.iter().map(|scenario| scenario.checks.len()).sum();
    match scenarios.iter().filter(|scenario| !scenario.passed()).count() {
        0 if checks == 0 => format!(
            "{all} ran, and nothing was checked: there is no compare, sweep, assert or snapshot"
        ),
        0 => format!("{all} passed, with {}", count(checks, "check")),
        failed if failed == scenarios.len() => format!("{all} failed"),
        failed => format!("{} of {all} failed", grouped(failed)),
    }
}

pub(super) fn status(status: Status) -> &'static str {
    match status {
        Status::Passed => "passed",
        Status::Failed => "failed",
        Status::Error => "error",
        Status::Inconclusive => "inconclusive",
        Status::NotRun => "not run",
    }
}

/// Such as "1 failed, 3 passed, 2 not run".
pub(super) fn status_counts(checklist: &Checklist) -> String {
    let all = [Status::Failed, Status::Error, Status::Inconclusive, Status::Passed, Status::NotRun];
    let seen = all.into_iter().filter(|&one| checklist.count(one) > 0);
    seen.map(|one| format!("{} {}", checklist.count(one), status(one)))
        .collect::<Vec<_>>()
        .join(", ")
}

//! The report as Markdown: the result, a line for each scenario or check, and the text report.
//!
//! Users' text is only ever inside code. Escaping would not be enough, since GitHub turns plain
//! text into links, mentions and formulas.

use super::model::{Body, ScenarioResult};
use super::{terminal, words};
use crate::finding::{Check, Finding, Item};
use crate::support::text::{count, list, one_line};

/// The first line, which no renderer shows.
pub const MARK: &str = "<!-- replicheck report -->";

/// GitHub drops a job summary of more than 1 MiB.
const MAX_BYTES: usize = 1_000_000;

pub fn render(body: &Body) -> String {
    let text = || block(&terminal::plain(body));
    let (result, parts) = match body {
        Body::Failure(_) => ("error".into(), vec![text()]),
        Body::Single { check, .. } => {
            let result = if check.passed { "passed" } else { "did not pass" };
            let verdict = words::verdict(&check.finding);
            (result.into(), vec![line(verdict, &check.title, &[&check.finding]), text()])
        }
        Body::Script { checklist, .. } => {
            let of_item = |item: &Item| {
                line(words::status(item.status()), item.label(), &[&item.check.finding])
            };
            let lines = checklist.items.iter().map(of_item);
            (words::status_counts(checklist), lines.chain([text()]).collect())
        }
        Body::Run { scenarios, notes } => (words::outcome(scenarios), run(scenarios, notes)),
    };
    let mut page = format!("{MARK}\n## replicheck: {result}\n\n");
    let mut is_cut = false;
    for part in parts {
        if page.len() + part.len() <= MAX_BYTES {
            page += &part;
        } else {
            is_cut = true;
        }
    }
    if is_cut {
        page += "\nThis summary is not complete. The other forms of the report have the rest.\n";
    }
    page
}

/// Failures come first. A scenario that passed has one line, unless there is a warning in it.
fn run(scenarios: &[ScenarioResult], notes: &[String]) -> Vec<String> {
    let mut sorted = Vec::from_iter(scenarios);
    sorted.sort_by_key(|scenario| scenario.passed());
    let lines = sorted.iter().map(|scenario| {
        let result = match (&scenario.error, scenario.checks.len()) {
            (Some(_), _) => "error".into(),
            _ if !scenario.passed() => "failed".into(),
            (_, checks) => format!("passed {}", count(checks, "check")),
        };
        let findings = Vec::from_iter(scenario.checks.iter().map(|check| &check.finding));
        line(&result, &scenario.name, &findings)
    });
    let has_warning = |Check { finding, .. }: &Check| {
        !(finding.warnings.is_empty() && finding.allowed.is_empty())
    };
    let in_full = sorted.iter().filter(|one| !one.passed() || one.checks.iter().any(has_warning));
    let texts = in_full.map(|scenario| block(&terminal::plain_scenario(scenario)));
    lines.chain(texts).chain(notes.iter().map(|note| block(&one_line(note)))).collect()
}

/// An item of the list: the result, what was checked, and the causes that were found.
fn line(result: &str, name: &str, findings: &[&Finding]) -> String {
    let explanations = findings.iter().flat_map(|finding| &finding.causes);
    let mut causes = Vec::from_iter(explanations.map(|one| one.cause.id()));
    causes.sort_unstable();
    causes.dedup();
    let found = if causes.is_empty() { "" } else { ", found " };
    format!("- **{result}**: {}{found}{}\n", span(name), list(causes.into_iter().map(span), 4))
}

fn span(text: &str) -> String {
    let (text, ticks) = (one_line(text), backticks(text, 1));
    // A renderer removes one space at each end.
    let space = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// `text` is printable already.
fn block(text: &str) -> String {
    let fence = backticks(text, 3);
    format!("\n{fence}text\n{}\n{fence}\n", text.trim_end())
}

/// More backticks in a row than `text` has anywhere, so that it cannot end the code.
fn backticks(text: &str, minimum: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(minimum.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_summary_that_is_too_long_keeps_every_result_and_says_that_it_is_cut() {
        let error = Some(Error::input("a long message\n".repeat(1000)));
        let scenarios = vec![ScenarioResult { error, ..ScenarioResult::default() }; 100];
        let page = render(&Body::Run { scenarios, notes: Vec::new() });
        assert!(page.len() < 1 << 20 && page.contains("This summary is not complete"));
        assert_eq!(page.matches("- **error**").count(), 100);
        assert_eq!(page.matches("```text\n").count(), page.matches("\n```\n").count());
    }
}

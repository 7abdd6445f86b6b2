//! The report as text for a terminal.

mod checklist;
mod finding;
mod screen;

use super::model::{Body, Listing, ScenarioResult};
use super::{printable, words};
use crate::Error;
use crate::finding::{Cause, Check, CheckKind};
use crate::support::text::{count, list};
use screen::{BAD, BOLD, DIM, GOOD, NAME, PLAIN, Screen};

/// The width of text that goes to no terminal.
pub const WIDTH: usize = 100;

pub fn render(body: &Body, verbose: bool, width: usize) -> String {
    let mut screen = Screen::new(verbose, width);
    match body {
        Body::Failure(error) => screen.error(error),
        Body::Single { check, listings } => screen.single(check, listings),
        Body::Script { checklist, listings } => {
            screen.checklist(checklist);
            listings.iter().for_each(|listing| screen.listing(listing));
        }
        Body::Run { scenarios, notes } => screen.run(scenarios, notes),
    }
    screen.text
}

/// The short report, without colours.
pub fn plain(body: &Body) -> String {
    anstream::adapter::strip_str(&render(body, false, WIDTH)).to_string()
}

/// One check in full, without colours.
pub fn plain_check(check: &Check) -> String {
    without_colours(|screen| screen.check(check, true))
}

/// One scenario in full, without colours.
pub fn plain_scenario(scenario: &ScenarioResult) -> String {
    without_colours(|screen| screen.scenario(scenario))
}

fn without_colours(draw: impl FnOnce(&mut Screen)) -> String {
    let mut screen = Screen::new(false, WIDTH);
    draw(&mut screen);
    anstream::adapter::strip_str(&screen.text).to_string()
}

/// A cause's page in the manual; with none, the list of them.
pub fn explanation(cause: Option<Cause>, width: usize) -> String {
    let mut screen = Screen::new(true, width);
    if let Some(cause) = cause {
        screen.paragraph((NAME, &format!("{cause}: ")), &[(BOLD, cause.title())]);
        for (label, text) in [("why", cause.meaning()), ("seen as", cause.signature())] {
            screen.blank_line();
            screen.field(label, &[(PLAIN, text)]);
        }
        screen.blank_line();
        screen.fix(cause, None);
    } else {
        let space = Cause::all().map(|cause| cause.id().len() + 2).max().unwrap_or(0);
        Cause::all().for_each(|cause| {
            screen.paragraph((NAME, &format!("{cause:space$}")), &[(PLAIN, cause.title())])
        });
    }
    screen.text
}

impl Screen {
    fn error(&mut self, error: &Error) {
        let message = printable(&error.to_string()).replace('\t', "    ");
        let mut lines = message.strip_prefix("error: ").unwrap_or(&message).lines();
        self.line(&[(BAD, "error"), (PLAIN, ": "), (PLAIN, lines.next().unwrap_or_default())]);
        lines.for_each(|line| self.line(&[(PLAIN, line)]));
    }

    fn single(&mut self, Check { title, passed, finding, .. }: &Check, listings: &[Listing]) {
        self.verdict(
            finding,
            *passed,
            [words::verdict(finding), title],
            words::tensor_counts(finding),
        );
        self.indent = 2;
        self.finding(finding);
        listings.iter().for_each(|listing| self.listing(listing));
    }

    /// A single scenario is shown in full. With several, each that passed gets one line, and failures
    /// come last, where they are seen first.
    fn run(&mut self, scenarios: &[ScenarioResult], notes: &[String]) {
        let in_full = |scenario: &ScenarioResult| !scenario.passed() || scenarios.len() == 1;
        let (long, short): (Vec<_>, Vec<_>) =
            scenarios.iter().partition(|&one| self.verbose || in_full(one));
        let space =
            short.iter().map(|scenario| scenario.name.chars().count()).max().unwrap_or(0).min(48);
        for scenario in short {
            let mut causes: Vec<_> = scenario
                .checks
                .iter()
                .flat_map(|check| &check.finding.causes)
                .map(|one| one.cause.id())
                .collect();
            causes.sort_unstable();
            causes.dedup();
            let found = if causes.is_empty() {
                String::new()
            } else {
                format!(", found {}", list(causes, 2))
            };
            let checks = count(scenario.checks.len(), "check");
            let against = scenario.against.as_ref().map_or_else(String::new, |run| {
                format!(", against {} on {}", run.engine, run.device)
            });
            self.line(&[
                (GOOD, "PASS"),
                (PLAIN, &format!(" {:space$}  ", scenario.name)),
                (DIM, &(checks + &found + &against)),
            ]);
            self.indent = 5;
            scenario.checks.iter().for_each(|check| self.warnings(&check.finding));
            scenario.notes.iter().for_each(|note| self.first_line(note));
            self.indent = 0;
        }
        long.into_iter().for_each(|scenario| self.scenario(scenario));
        self.blank_line();
        notes.iter().for_each(|note| self.block("note", note));
        let mut hosts: Vec<_> = scenarios
            .iter()
            .filter(|one| !one.engine.is_empty())
            .map(|one| format!("{} on {}", one.engine, one.device))
            .collect();
        hosts.dedup();
        let hosts = if hosts.is_empty() { String::new() } else { format!(" ({})", list(hosts, 3)) };
        let style = if scenarios.iter().all(ScenarioResult::passed) { GOOD } else { BAD };
        self.line(&[(style, &words::outcome(scenarios)), (DIM, &hosts)]);
    }

    fn scenario(&mut self, scenario: &ScenarioResult) {
        self.blank_line();
        let head = if scenario.passed() { (GOOD, "PASS ") } else { (BAD, "FAIL ") };
        let colon = if scenario.description.is_empty() { "" } else { ": " };
        let description = scenario.description.split_whitespace().collect::<Vec<_>>().join(" ");
        self.paragraph(head, &[(BOLD, &scenario.name), (PLAIN, colon), (PLAIN, &description)]);
        self.indent = 2;
        // A check in a loop repeats its finding, which is shown in full only once.
        let mut reported = Vec::new();
        for check in &scenario.checks {
            if !self.verbose && check.passed && !scenario.passed() {
                continue;
            }
            let causes: Vec<_> = check.finding.causes.iter().map(|one| one.cause).collect();
            let outcome = (check.line.filter(|_| causes.is_empty()), check.passed, causes);
            let is_new = !reported.contains(&outcome);
            self.check(check, self.verbose || is_new);
            reported.extend(is_new.then_some(outcome));
        }
        scenario.notes.iter().for_each(|note| self.block("note", note));
        scenario.error.iter().for_each(|error| self.error(error));
        self.indent = 0;
    }

    fn check(&mut self, check: &Check, in_full: bool) {
        let finding = &check.finding;
        let in_full = in_full && (self.verbose || !check.passed || !finding.causes.is_empty());
        let mut detail = vec![words::place(check)];
        detail.extend(words::tensor_counts(finding).filter(|_| check.kind != CheckKind::Assert));
        if check.passed && !finding.causes.is_empty() {
            let causes = list(finding.causes.iter().map(|one| one.cause.id()), 3);
            let why = if finding.allowed.is_empty() { "as expected" } else { "allowed" };
            detail.push(if in_full { why.into() } else { causes });
        }
        self.verdict(
            finding,
            check.passed,
            [words::result(check), &check.title],
            Some(detail.join("; ")),
        );
        self.indent += 2;
        if !in_full {
            self.warnings(finding);
            self.indent -= 2;
            return;
        }
        if let Some(expected) = check.expected.as_ref().filter(|_| !check.passed) {
            self.field("expected", &[(PLAIN, expected)]);
        }
        self.finding(finding);
        if let Some(replay) = check.replay.as_ref().filter(|_| !check.passed) {
            self.blank_line();
            self.command("replay", replay);
        }
        self.indent -= 2;
        if !check.passed || !finding.tensors.is_empty() {
            self.blank_line();
        }
    }
}

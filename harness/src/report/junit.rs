//! The report as JUnit XML: a suite for each scenario, and a case for each check.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::model::{Body, ScenarioResult};
use super::terminal;
use super::words;
use crate::compare::Verdict;
use crate::finding::{Check, Checklist, Status};
use crate::support::text::{list, one_line, printable};
use crate::{Error, Result};

pub fn render(body: &Body) -> Result<String> {
    let mut report = Report::new("replicheck");
    let alone = |case: TestCase| {
        let mut suite = TestSuite::new("replicheck");
        suite.add_test_case(case);
        suite
    };
    match body {
        Body::Failure(failure) => report.add_test_suite(alone(error("replicheck", "run", failure))),
        Body::Single { check, .. } => {
            report.add_test_suite(alone(case("replicheck", &check.title, check)))
        }
        Body::Script { checklist, .. } => report.add_test_suite(script_suite(checklist)),
        Body::Run { scenarios, .. } => report.add_test_suites(scenarios.iter().map(suite)),
    };
    report.to_string().map_err(Error::input)
}

fn suite(scenario: &ScenarioResult) -> TestSuite {
    let name = one_line(&scenario.name);
    let mut suite = TestSuite::new(&name);
    let ScenarioResult { path, engine, device, digest, .. } = scenario;
    for (key, value) in [("path", path), ("engine", engine), ("device", device), ("digest", digest)]
    {
        suite.add_property((key, one_line(value).as_str()));
    }
    // The number keeps the names apart where a loop repeats a check.
    for (number, check) in (1..).zip(&scenario.checks) {
        suite.add_test_case(case(
            &name,
            &format!("{number}. {} {}", check.kind.name(), check.title),
            check,
        ));
    }
    suite.add_test_cases(scenario.error.iter().map(|failure| error(&name, "run", failure)));
    if suite.test_cases.is_empty() {
        suite.add_test_case(named(&name, "run", TestCaseStatus::success()));
    }
    suite
}

fn script_suite(checklist: &Checklist) -> TestSuite {
    let name = one_line(&checklist.title);
    let mut suite = TestSuite::new(&name);
    for item in &checklist.items {
        suite.add_test_case(match (item.status(), &item.error) {
            (Status::Error, Some(failure)) => error(&name, item.label(), failure),
            // If no check could run, the suite must not look as if it had passed.
            (Status::NotRun, _) if checklist.items.iter().any(|item| item.has_run) => {
                let mut status = TestCaseStatus::skipped();
                status.set_message(one_line(&item.check.finding.notes.concat()));
                named(&name, item.label(), status)
            }
            _ => case(&name, item.label(), &item.check),
        });
    }
    suite
}

fn case(class: &str, name: &str, check: &Check) -> TestCase {
    let finding = &check.finding;
    if check.passed {
        let mut case = named(class, name, TestCaseStatus::success());
        if !finding.allowed.is_empty() || !finding.warnings.is_empty() {
            case.set_system_out(terminal::plain_check(check));
        }
        return case;
    }
    let inconclusive = finding.verdict == Verdict::Inconclusive;
    let kind = if inconclusive { NonSuccessKind::Error } else { NonSuccessKind::Failure };
    let mut message = words::result(check).to_owned();
    if !finding.causes.is_empty() {
        message += &format!(", by {}", list(finding.causes.iter().map(|one| one.cause.id()), 4));
    }
    message
        .extend(check.expected.iter().map(|expected| format!("; expected {}", one_line(expected))));
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(finding.causes.first().map_or(finding.verdict.name(), |one| one.cause.id()));
    status.set_message(message).set_description(terminal::plain_check(check));
    named(class, name, status)
}

fn error(class: &str, name: &str, error: &Error) -> TestCase {
    let message = printable(&error.to_string());
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(message.lines().next().unwrap_or_default()).set_description(&message);
    named(class, name, status)
}

fn named(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(one_line(name), status);
    case.set_classname(class);
    case
}

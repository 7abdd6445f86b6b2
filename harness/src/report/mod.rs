//! One model of what a command found, and its forms: terminal text, JSON, JUnit, HTML and Markdown.

mod allow;
pub mod data;
pub mod exit_status;
mod html;
mod json;
mod junit;
mod manual;
mod markdown;
mod model;
mod terminal;
mod words;

pub use crate::support::text::printable;
pub(crate) use allow::allow;
pub use manual::{causes_page, explain};
pub(crate) use model::{FrameworkRun, Listing, ScenarioResult};

use std::fmt;
use std::path::Path;

use crate::compare::Verdict;
use crate::finding::{Cause, Check, Checklist, Finding, Status};
use crate::support::atomic;
use crate::{Error, ErrorKind, Result};
use model::Body;

/// What a command found. It displays as plain text.
///
/// ```no_run
/// use replicheck::files::{DiffOptions, diff};
/// use replicheck::report::data::Verdict;
///
/// let report = diff("before.pt", "after.pt", &DiffOptions::default(), &())?;
/// for finding in report.findings().iter().filter(|finding| finding.verdict != Verdict::Equal) {
///     for evidence in &finding.evidence {
///         println!("{}: {}", evidence.cause, evidence.text);
///     }
/// }
/// assert!(report.allow(["precision-lost".parse()?]).passed());
/// # Ok::<(), replicheck::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Report(Body);

impl Report {
    /// The report of `diff`, `inspect` or `resume`. `title` says what was checked: "a.pt with b.pt".
    pub(crate) fn of_finding(
        title: impl Into<String>,
        finding: Finding,
        worst_passing: Verdict,
        listings: Vec<Listing>,
    ) -> Self {
        let check = Box::new(Check::up_to(worst_passing, title, finding));
        Self(Body::Single { check, listings })
    }

    pub(crate) fn of_checklist(checklist: Checklist, listings: Vec<Listing>) -> Self {
        Self(Body::Script { checklist, listings })
    }

    /// What [`Self::of_finding`] was given. Any other report gives an inconclusive finding.
    pub(crate) fn into_finding(self) -> (Finding, Vec<Listing>) {
        match self.0 {
            Body::Single { check, listings } => (check.finding, listings),
            _ => (Finding::new(Verdict::Inconclusive), Vec::new()),
        }
    }

    /// The report of a run of scenarios, with the notes about the run as a whole.
    pub(crate) fn of_scenarios(scenarios: Vec<ScenarioResult>, notes: Vec<String>) -> Self {
        Self(Body::Run { scenarios, notes })
    }

    /// Whether every check passed.
    pub fn passed(&self) -> bool {
        self.exit_status() == exit_status::PASSED
    }

    /// One of the constants in [`exit_status`].
    pub fn exit_status(&self) -> u8 {
        let of_error = |error: &Error| match error.kind() {
            ErrorKind::Input => exit_status::BAD_INPUT,
            ErrorKind::Unavailable => exit_status::UNAVAILABLE,
        };
        let of_checks = |passed| if passed { exit_status::PASSED } else { exit_status::FAILED };
        match &self.0 {
            Body::Failure(error) => of_error(error),
            Body::Single { check, .. } if check.finding.verdict == Verdict::Inconclusive => {
                exit_status::INCONCLUSIVE
            }
            Body::Single { check, .. } => of_checks(check.passed),
            Body::Script { checklist, .. } => match checklist.status() {
                Status::Passed => exit_status::PASSED,
                Status::Failed => exit_status::FAILED,
                Status::Error => exit_status::UNAVAILABLE,
                Status::Inconclusive | Status::NotRun => exit_status::INCONCLUSIVE,
            },
            Body::Run { scenarios, .. } => {
                let errors = scenarios.iter().filter_map(|scenario| scenario.error.as_ref());
                let checks = scenarios.iter().flat_map(|scenario| &scenario.checks);
                let of_failure = |check: &Check| match check.finding.verdict {
                    Verdict::Inconclusive => exit_status::INCONCLUSIVE,
                    _ => exit_status::FAILED,
                };
                let failures = checks.filter(|check| !check.passed).map(of_failure);
                errors.map(of_error).min().or(failures.min()).unwrap_or(exit_status::PASSED)
            }
        }
    }

    /// The one finding of `diff`, `inspect`, `resume`, `check` or `doctor`, or that of each check of each scenario.
    pub fn findings(&self) -> Vec<data::Finding> {
        if let Body::Single { check, .. } = &self.0 {
            return vec![data::Finding::of(&check.finding)];
        }
        if let Body::Script { checklist, .. } = &self.0 {
            return vec![data::Finding::of(&checklist.summary())];
        }
        let checks = self.scenarios().into_iter().flat_map(|scenario| scenario.checks);
        checks.map(|check| check.finding).collect()
    }

    /// The checklist of `check` or `compare`. Other commands have none.
    pub fn checks(&self) -> Vec<data::ScriptCheck> {
        let Body::Script { checklist, .. } = &self.0 else { return Vec::new() };
        checklist.items.iter().map(data::ScriptCheck::of).collect()
    }

    /// Each scenario that was run, with its checks. Other commands have none.
    pub fn scenarios(&self) -> Vec<data::Scenario> {
        match &self.0 {
            Body::Run { scenarios, .. } => scenarios.iter().map(data::Scenario::of).collect(),
            Body::Single { .. } | Body::Script { .. } | Body::Failure(_) => Vec::new(),
        }
    }

    /// Passes the checks that failed only because of `causes`, which are still reported.
    ///
    /// Everything else still fails: another cause, an inconclusive verdict, a scenario that
    /// expected a difference, and `unexplained`, even if it is among `causes`.
    #[must_use]
    pub fn allow(mut self, causes: impl IntoIterator<Item = Cause>) -> Self {
        let causes = Vec::from_iter(causes);
        match &mut self.0 {
            Body::Single { check, .. } => allow::allow(check, &causes),
            Body::Script { checklist, .. } => {
                checklist.items.iter_mut().for_each(|item| allow::allow(&mut item.check, &causes));
            }
            Body::Run { scenarios, .. } => {
                let checks = scenarios.iter_mut().flat_map(|scenario| &mut scenario.checks);
                checks.for_each(|check| allow::allow(check, &causes));
            }
            Body::Failure(_) => {}
        }
        self
    }

    /// Text whose only escape codes are its colours. `verbose` leaves nothing out. Sentences are
    /// wrapped at `width` columns.
    pub fn to_terminal(&self, verbose: bool, width: usize) -> String {
        terminal::render(&self.0, verbose, width)
    }

    /// Writes one self-contained page, atomically. It replaces only an earlier page.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        check_html_path(path.as_ref())?;
        let page = html::render(&self.0)?;
        atomic::write(path.as_ref(), |out| out.write_all(page.as_bytes()))
    }

    /// Writes JUnit XML, atomically. It replaces only an earlier JUnit file.
    pub fn write_junit(&self, path: impl AsRef<Path>) -> Result<()> {
        check_junit_path(path.as_ref())?;
        let xml = junit::render(&self.0)?;
        atomic::write(path.as_ref(), |out| out.write_all(xml.as_bytes()))
    }

    /// Writes a summary in Markdown, atomically. It replaces only an earlier summary.
    pub fn write_markdown(&self, path: impl AsRef<Path>) -> Result<()> {
        check_markdown_path(path.as_ref())?;
        let page = markdown::render(&self.0);
        atomic::write(path.as_ref(), |out| out.write_all(page.as_bytes()))
    }

    /// Writes [`Self::to_json`], atomically. It replaces only an earlier JSON report.
    pub fn write_json(&self, path: impl AsRef<Path>) -> Result<()> {
        check_json_path(path.as_ref())?;
        atomic::write(path.as_ref(), |out| out.write_all(self.to_json().as_bytes()))
    }

    /// One JSON object.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", json::render(&self.0))
    }
}

/// Fails if `path` is an existing file that is not an earlier HTML report.
pub fn check_html_path(path: &Path) -> Result<()> {
    atomic::check_replaceable(path, "an HTML report of replicheck", |text| {
        text.starts_with("<!doctype html>") && text.contains("· replicheck</title>")
    })
}

/// Fails if `path` is an existing file that is not a JUnit report.
pub fn check_junit_path(path: &Path) -> Result<()> {
    atomic::check_replaceable(path, "a JUnit report", |text| {
        text.trim_start().starts_with('<') && text.contains("<testsuite")
    })
}

/// Fails if `path` is an existing file that is not an earlier Markdown report.
pub fn check_markdown_path(path: &Path) -> Result<()> {
    atomic::check_replaceable(path, "a Markdown report of replicheck", |text| {
        text.starts_with(markdown::MARK)
    })
}

/// Fails if `path` is an existing file that is not an earlier JSON report.
pub fn check_json_path(path: &Path) -> Result<()> {
    atomic::check_replaceable(path, "a JSON report of replicheck", |text| {
        text.split_whitespace().take(4).eq(["{", "\"format\":", "1,", "\"passed\":"])
    })
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self(Body::Failure(error))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&terminal::plain(&self.0))
    }
}

//! One expectation, with the finding that decides it.

use super::Finding;
use crate::compare::Verdict;

/// One expectation of a scenario, and its result.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub kind: CheckKind,
    /// The sequence entry, counted from 1.
    pub entry: Option<usize>,
    pub line: Option<usize>,
    pub passed: bool,
    /// The worst verdict that passes, if nothing else is asked. Only then can a cause be allowed.
    pub worst_passing: Option<Verdict>,
    /// What was checked: "restored with original".
    pub title: String,
    /// What had to be found: "different, by one-replica-kept". It is shown if the check fails.
    pub expected: Option<String>,
    pub finding: Finding,
    /// The command that shows a failure again.
    pub replay: Option<String>,
}

impl Check {
    /// A check that passes if the verdict is `worst_passing` or better.
    pub fn up_to(worst_passing: Verdict, title: impl Into<String>, finding: Finding) -> Self {
        let passed = finding.verdict <= worst_passing;
        Self {
            worst_passing: Some(worst_passing),
            ..Self::new(CheckKind::Compare, title, finding, passed)
        }
    }

    /// A check with no place in the file, no stated expectation and no command.
    pub fn new(kind: CheckKind, title: impl Into<String>, finding: Finding, passed: bool) -> Self {
        let title = title.into();
        Self {
            kind,
            entry: None,
            line: None,
            passed,
            worst_passing: None,
            title,
            expected: None,
            finding,
            replay: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CheckKind {
    Compare,
    Sweep,
    Assert,
    Snapshot,
    Against,
    /// An entry with `fails = "text"` that did not fail as it should.
    Fails,
    /// A check of a script.
    Check,
}

impl CheckKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compare => "compare",
            Self::Sweep => "sweep",
            Self::Assert => "assert",
            Self::Snapshot => "snapshot",
            Self::Against => "against",
            Self::Fails => "fails",
            Self::Check => "check",
        }
    }
}

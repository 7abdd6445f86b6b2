//! One model of what a command found, and its forms: terminal text, JSON, JUnit and HTML.

mod html;
mod json;
mod junit;
mod manual;
mod model;
mod terminal;
mod words;

pub use crate::support::text::printable;
pub use manual::{causes_page, explain};
pub(crate) use model::{FrameworkRun, Listing, ScenarioResult};

use std::fmt;
use std::path::Path;

use crate::compare::Verdict;
use crate::finding::Finding;
use crate::support::atomic;
use crate::{Error, ErrorKind, Result};
use model::{Answer, Body};

/// What a command found. It displays as plain text.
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
        Self(Body::Answer(Box::new(Answer {
            title: title.into(),
            passed: finding.verdict <= worst_passing,
            finding,
            listings,
        })))
    }

    /// The report of a run of scenarios, with the notes that concern no one of them.
    pub(crate) fn of_scenarios(scenarios: Vec<ScenarioResult>, notes: Vec<String>) -> Self {
        Self(Body::Run { scenarios, notes })
    }

    /// Whether every check held.
    pub fn passed(&self) -> bool {
        self.exit_status() == 0
    }

    /// 0 if every check held, 1 if one did not, 2 for bad input, 3 if the work cannot run here,
    /// and 4 if nothing was observed that could support a verdict.
    pub fn exit_status(&self) -> u8 {
        let of_error = |error: &Error| if error.kind() == ErrorKind::Input { 2 } else { 3 };
        match &self.0 {
            Body::Failure(error) => of_error(error),
            Body::Answer(answer) if answer.finding.verdict == Verdict::Inconclusive => 4,
            Body::Answer(answer) => u8::from(!answer.passed),
            Body::Run { scenarios, .. } => {
                let errors = scenarios.iter().filter_map(|scenario| scenario.error.as_ref());
                let failed = !scenarios.iter().all(ScenarioResult::passed);
                errors.map(of_error).min().unwrap_or(u8::from(failed))
            }
        }
    }

    /// Text with the escape codes of its colours, and no others. `verbose` leaves nothing out.
    /// Sentences are filled to `width` columns.
    pub fn to_terminal(&self, verbose: bool, width: usize) -> String {
        terminal::render(&self.0, verbose, width)
    }

    /// Writes one self-contained page, whole or not at all.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        let page = html::render(&self.0)?;
        atomic::write(path.as_ref(), |out| out.write_all(page.as_bytes()))
    }

    /// Writes JUnit XML, whole or not at all.
    pub fn write_junit(&self, path: impl AsRef<Path>) -> Result<()> {
        let xml = junit::render(&self.0)?;
        atomic::write(path.as_ref(), |out| out.write_all(xml.as_bytes()))
    }

    /// One JSON object.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", json::render(&self.0))
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self(Body::Failure(error))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        anstream::adapter::strip_str(&self.to_terminal(false, terminal::WIDTH)).fmt(formatter)
    }
}

//! The checks of one training script, and what they come to together.

use super::{Check, Finding};
use crate::Error;
use crate::compare::Verdict;

/// One line of the checklist.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    /// Such as `ranks`.
    pub name: &'static str,
    /// In `compare`, the values of its run, such as "ranks=4 accum=1".
    pub run: Option<String>,
    /// Its title is the question that it asks.
    pub check: Check,
    /// If not, its first note says why, and which option would let it run.
    pub has_run: bool,
    /// A run that it needed has failed.
    pub error: Option<Error>,
}

/// How one check of a script ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It found no fault, or only allowed ones.
    Passed,
    /// It found a fault.
    Failed,
    /// The command failed in one of its runs.
    Error,
    /// It ran, and saw nothing that supports a verdict.
    Inconclusive,
    /// It was skipped, or it needs another option or more ranks.
    NotRun,
}

impl Item {
    /// What a report calls it.
    pub fn label(&self) -> &str {
        self.run.as_deref().unwrap_or(self.name)
    }

    pub fn status(&self) -> Status {
        match self.check.finding.verdict {
            _ if !self.has_run => Status::NotRun,
            _ if self.error.is_some() && !self.has_fault() => Status::Error,
            Verdict::Inconclusive => Status::Inconclusive,
            _ if self.check.passed => Status::Passed,
            _ => Status::Failed,
        }
    }

    fn has_fault(&self) -> bool {
        !self.check.passed && !self.check.finding.causes.is_empty()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Checklist {
    /// Such as "train.py on 2 ranks".
    pub title: String,
    pub items: Vec<Item>,
    /// About the runs, and no one check.
    pub notes: Vec<String>,
}

impl Checklist {
    pub fn count(&self, status: Status) -> usize {
        self.items.iter().filter(|item| item.status() == status).count()
    }

    /// The worst status. If no check could run, that is inconclusive.
    pub fn status(&self) -> Status {
        let worst_first = [Status::Failed, Status::Error, Status::Inconclusive, Status::Passed];
        worst_first
            .into_iter()
            .find(|&status| self.count(status) > 0)
            .unwrap_or(Status::Inconclusive)
    }

    /// One finding with the causes of all checks, allowed ones included.
    pub fn summary(&self) -> Finding {
        let findings =
            self.items.iter().filter(|item| item.has_run).map(|item| &item.check.finding);
        let verdicts = Vec::from_iter(findings.clone().map(|finding| finding.verdict));
        let verdict = if verdicts.contains(&Verdict::Different) {
            Verdict::Different
        } else {
            verdicts.into_iter().max().unwrap_or(Verdict::Inconclusive)
        };
        let mut summary = Finding { notes: self.notes.clone(), ..Finding::new(verdict) };
        for finding in findings {
            finding.causes.iter().for_each(|cause| cause.clone().add_to(&mut summary.causes));
            finding.remarks.iter().for_each(|remark| remark.clone().add_to(&mut summary.remarks));
            summary.allowed.extend(&finding.allowed);
            summary.sources.extend(finding.sources.iter().cloned());
            summary.tensors.extend(finding.tensors.iter().cloned());
            summary.warnings.extend(finding.warnings.iter().cloned());
            summary.compared += finding.compared;
            summary.first = summary.first.or_else(|| finding.first.clone());
        }
        let causes = Vec::from_iter(summary.causes.iter().map(|one| one.cause));
        summary.remarks.retain(|remark| !causes.contains(&remark.cause));
        summary.allowed.sort_by_key(|cause| cause.id());
        summary.allowed.dedup();
        summary
    }
}

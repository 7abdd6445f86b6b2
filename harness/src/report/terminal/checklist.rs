//! The report of `check`: a line for each check, and then what each one found.

use super::screen::{BAD, BOLD, DIM, GOOD, PLAIN, Screen, WARNING};
use crate::compare::Verdict;
use crate::finding::{Checklist, Item, Status};
use crate::report::words;
use crate::support::text::list;

impl Screen {
    pub fn checklist(&mut self, checklist: &Checklist) {
        let status = checklist.status();
        let counts = format!(" ({})", words::status_counts(checklist));
        let head = format!("{}: ", words::status(status));
        self.paragraph((style(status), &head), &[(BOLD, &checklist.title), (DIM, &counts)]);
        self.blank_line();
        self.indent = 2;
        checklist.items.iter().for_each(|item| self.summary_line(item));
        for item in checklist.items.iter().filter(|item| item.has_run) {
            self.details(item);
        }
        if !checklist.notes.is_empty() {
            self.blank_line();
        }
        checklist.notes.iter().for_each(|note| self.block("note", note));
    }

    fn summary_line(&mut self, item: &Item) {
        let (status, finding) = (item.status(), &item.check.finding);
        let head = format!("{:12} {:8}  ", words::status(status), item.label());
        let causes = list(finding.causes.iter().map(|one| one.cause.id()), 4);
        let text = match status {
            Status::NotRun => (DIM, finding.notes.first().map_or("", String::as_str)),
            _ if item.run.is_some() && (causes.is_empty() || finding.verdict == Verdict::Close) => {
                (PLAIN, finding.verdict.name())
            }
            _ if causes.is_empty() => (PLAIN, item.check.title.as_str()),
            _ => (BOLD, causes.as_str()),
        };
        let allowed =
            if item.check.passed && !finding.allowed.is_empty() { " (allowed)" } else { "" };
        self.paragraph((style(status), &head), &[text, (WARNING, allowed)]);
    }

    fn details(&mut self, item: &Item) {
        let finding = &item.check.finding;
        let has_news = item.status() != Status::Passed
            || !(finding.causes.is_empty()
                && finding.remarks.is_empty()
                && finding.warnings.is_empty());
        if !(has_news || self.verbose && !finding.notes.is_empty()) {
            return;
        }
        self.blank_line();
        self.paragraph(
            (style(item.status()), &format!("{}: ", item.name)),
            &[(BOLD, &item.check.title)],
        );
        self.indent += 2;
        self.finding(finding);
        item.error.iter().for_each(|error| self.error(error));
        self.indent -= 2;
    }
}

fn style(status: Status) -> anstyle::Style {
    match status {
        Status::Passed => GOOD,
        Status::Failed | Status::Error => BAD,
        Status::Inconclusive => WARNING,
        Status::NotRun => DIM,
    }
}

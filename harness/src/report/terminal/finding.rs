//! One finding: the verdict, the causes with their fixes, and then the tensors.

use anstyle::Style;

use super::screen::{BAD, BOLD, DIM, GOOD, MARGIN, NAME, PLAIN, Screen, WARNING};
use crate::compare::{Difference, Verdict};
use crate::finding::{Cause, Explanation, Finding};
use crate::report::{Listing, words};
use crate::support::text::{self, count, grouped};

/// Rows of tensors in a short report, over all groups.
const ROWS: usize = 8;
/// Causes that a short report gives in full. The others are named.
const FULL_CAUSES: usize = 2;

impl Screen {
    /// The first line: the verdict, what was checked, and `detail`.
    pub fn verdict(
        &mut self,
        finding: &Finding,
        passed: bool,
        [verdict, title]: [&str; 2],
        detail: Option<String>,
    ) {
        let style = match finding.verdict {
            Verdict::Inconclusive => WARNING,
            _ if passed => GOOD,
            _ => BAD,
        };
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        let verdict = format!("{verdict}: ");
        self.paragraph((style, &verdict), &[(BOLD, title), (DIM, &detail)]);
    }

    /// All that follows the verdict.
    pub fn finding(&mut self, finding: &Finding) {
        for (at, explanation) in finding.causes.iter().enumerate() {
            let in_full = self.verbose || at < FULL_CAUSES;
            if in_full || at == FULL_CAUSES {
                self.blank_line();
            }
            let cause = explanation.cause;
            let allowed = if finding.allowed.contains(&cause) { " (allowed)" } else { "" };
            let head =
                [(NAME, cause.id()), (WARNING, allowed), (PLAIN, ": "), (BOLD, cause.title())];
            self.field("cause", &head);
            if in_full {
                self.field("", &[(PLAIN, &explanation.evidence)]);
                self.fix(cause, finding.framework);
            }
        }
        if !finding.causes.is_empty() {
            self.blank_line();
        }
        if !finding.sources.is_empty() {
            let sources = Vec::from_iter(finding.sources.iter().map(String::as_str)).join(", ");
            self.field("source", &[(PLAIN, &sources)]);
        }
        // With no history, the first of a few tensors says nothing that the table does not.
        if let Some(first) =
            finding.first.as_ref().filter(|first| first.step.is_some() || self.verbose)
        {
            self.field("first", &[(PLAIN, &words::first_difference(first, finding.replicas))]);
        }
        for (at, effect) in finding.effects.iter().enumerate() {
            self.field(if at == 0 { "effect" } else { "" }, &[(PLAIN, effect)]);
        }
        for Explanation { cause, evidence, .. } in &finding.remarks {
            self.field("remark", &[(NAME, cause.id()), (PLAIN, ": "), (PLAIN, evidence)]);
        }
        self.warnings(finding);
        finding.notes.iter().for_each(|note| self.block("note", note));
        self.tensors(finding);
    }

    pub fn warnings(&mut self, finding: &Finding) {
        for warning in &finding.warnings {
            self.paragraph((WARNING, &format!("{:MARGIN$}", "warning")), &[(PLAIN, warning)]);
        }
    }

    pub fn fix(&mut self, cause: Cause, only: Option<&str>) {
        for (at, (framework, fix)) in cause.fixes(only).into_iter().enumerate() {
            let framework = framework.map(|name| format!("{name}: ")).unwrap_or_default();
            self.field(if at == 0 { "fix" } else { "" }, &[(DIM, &framework), (PLAIN, fix)]);
        }
    }

    fn tensors(&mut self, finding: &Finding) {
        let groups = words::groups(finding);
        let everywhere = |tensor: &Difference| tensor.replicas().len() == finding.replicas;
        let by_replica = !finding.tensors.iter().all(everywhere);
        let space = match finding.tensors.len() {
            all if self.verbose || all <= ROWS => all,
            _ => (ROWS / groups.len() / finding.causes.len().clamp(1, 2)).max(1),
        };
        let mut rows: Vec<(Style, Vec<String>)> = Vec::new();
        for (group, tensors) in &groups {
            for (at, tensor) in tensors.iter().take(space).enumerate() {
                let group = if at == 0 {
                    format!("{group} ({})", grouped(tensors.len()))
                } else {
                    String::new()
                };
                let replicas =
                    if by_replica { text::replicas(&tensor.replicas()) } else { String::new() };
                rows.push((
                    PLAIN,
                    vec![
                        group,
                        tensor.name.to_string(),
                        replicas,
                        words::gap(tensor, &finding.sides),
                    ],
                ));
            }
        }
        if rows.len() < finding.tensors.len() {
            let all = count(finding.tensors.len(), "tensor");
            rows.push((DIM, vec![format!("These differ most in each group. -v lists all {all}.")]));
        }
        if !rows.is_empty() {
            self.blank_line();
            self.table(&rows, &[false; 4]);
        }
    }

    pub fn listing(&mut self, listing: &Listing) {
        let shown = if self.verbose { usize::MAX } else { listing.brief };
        if listing.rows.is_empty() || shown == 0 {
            return;
        }
        let mut rows = vec![(DIM, listing.columns.iter().map(|&name| name.to_owned()).collect())];
        rows.extend(
            listing
                .rows
                .iter()
                .take(shown)
                .map(|row| (PLAIN, row.iter().map(words::cell).collect())),
        );
        if let more @ 1.. = listing.rows.len().saturating_sub(shown) {
            rows.push((DIM, vec![format!("-v lists {} more.", grouped(more))]));
        }
        let numeric = |at| {
            listing.rows.iter().any(|row| row.get(at).is_some_and(serde_json::Value::is_number))
        };
        self.blank_line();
        self.line(&[(BOLD, &listing.title)]);
        self.table(&rows, &(0..listing.columns.len()).map(numeric).collect::<Vec<_>>());
    }

    /// A command to copy.
    pub fn command(&mut self, label: &str, command: &str) {
        self.line(&[(DIM, &format!("{label:MARGIN$}")), (PLAIN, command)]);
    }
}

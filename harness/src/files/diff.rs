//! Whether two checkpoints hold the same, and why not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{by_content, threads};
use crate::checkpoint::{Aligned, Input, align, first_few};
use crate::compare::{Criteria, Verdict};
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::{Cause, Finding};
use crate::report::Report;
use crate::support::pattern::Pattern;
use crate::{Error, Progress, Result};

/// The options of a [`diff`]. By default everything is compared, and must have the same bits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// If there are any, only names that match one are compared. `*` matches any text.
    pub only: Vec<String>,
    /// Names that match one are not compared.
    pub except: Vec<String>,
    /// Accepts a difference of this fraction of a tensor's maximum absolute value.
    pub rtol: Option<f64>,
    /// Accepts a difference of this much, on top of `rtol`'s.
    pub atol: Option<f64>,
    /// Ignores names, and looks for every array of the second checkpoint, or each row of a stacked
    /// one, among the first's tensors by its bits.
    pub by_content: bool,
}

/// Compares two checkpoints and explains any difference. `progress` counts bytes.
pub fn diff(
    a: impl AsRef<Path>,
    b: impl AsRef<Path>,
    options: &DiffOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    let (a, b, criteria) = (a.as_ref(), b.as_ref(), options.criteria()?);
    let title = format!("{} with {}", a.display(), b.display());
    let (finding, listings) = if options.by_content {
        let (a, b) = (Input::open(a)?, Input::open(b)?);
        let (finding, matches) =
            threads::in_pool(|| by_content::search(&a, &b, &criteria, progress))?;
        (finding, vec![matches])
    } else {
        (finding([a, b], &criteria, progress)?, Vec::new())
    };
    let worst = if options.is_tolerant() { Verdict::Close } else { Verdict::Equal };
    Ok(Report::of_finding(title, finding, worst, listings))
}

impl DiffOptions {
    fn is_tolerant(&self) -> bool {
        self.rtol.is_some() || self.atol.is_some()
    }

    /// With no tolerance given, the default one still separates rounding from a fault, but passes nothing.
    fn criteria(&self) -> Result<Criteria> {
        for (name, tolerance) in [("rtol", self.rtol), ("atol", self.atol)] {
            if let Some(bad) = tolerance.filter(|value| !(value.is_finite() && *value >= 0.0)) {
                return Err(Error::input(format!(
                    "{name} must be finite and not negative, and is {bad}"
                )));
            }
        }
        if self.by_content && self.is_tolerant() {
            return Err(Error::input("a search by content compares bits, and takes no tolerance"));
        }
        let [only, except] =
            [&self.only, &self.except].map(|texts| texts.iter().cloned().map(Pattern).collect());
        let mut criteria = Criteria { only, except, ..Criteria::default() };
        if self.is_tolerant() {
            (criteria.rtol, criteria.atol) = (self.rtol.unwrap_or(0.0), self.atol.unwrap_or(0.0));
        }
        Ok(criteria)
    }
}

/// Reads and aligns two checkpoints, and compares them. The sides are called by their paths.
pub(crate) fn finding(
    paths: [&Path; 2],
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<Finding> {
    threads::in_pool(|| compare(paths, criteria, progress))
}

fn compare(paths: [&Path; 2], criteria: &Criteria, progress: &dyn Progress) -> Result<Finding> {
    let (a, b) = rayon::join(|| Input::open(paths[0]), || Input::open(paths[1]));
    let inputs = [&a?, &b?];
    let aligned = align(inputs);
    let mut notes: Vec<_> =
        inputs.iter().flat_map(|input| input.order().into_iter().chain(input.notes())).collect();
    notes.extend(aligned.notes.iter().cloned().chain(metadata_note(inputs)));
    let criteria = Criteria {
        only: with_common_names(&criteria.only, &aligned),
        except: with_common_names(&criteria.except, &aligned),
        with_results: true,
        ..criteria.clone()
    };
    let [subject, reference] = [0, 1].map(|side| LabeledState {
        label: Label::Name(&inputs[side].label),
        state: &aligned.states[side],
        moment: None,
    });
    let mut finding = diagnose::between(subject, reference, &criteria, None, progress)?;
    if criteria.only.is_empty() && criteria.except.is_empty() {
        inputs.iter().try_for_each(|input| input.verify())?;
    }
    if let Some(evidence) = aligned.prefix {
        finding.add_remark(Cause::KEY_PREFIX, evidence);
    }
    finding.notes.splice(..0, notes);
    Ok(finding)
}

/// The patterns, with the common name of each leaf that they match only under a file's own name.
fn with_common_names(patterns: &[Pattern], aligned: &Aligned) -> Vec<Pattern> {
    let names = aligned.renamed.iter();
    let missed = names
        .filter(|(own, common)| Pattern::any(patterns, own) && !Pattern::any(patterns, common));
    let missed: BTreeSet<_> = missed.map(|(_, common)| common.clone()).collect();
    patterns.iter().cloned().chain(missed.into_iter().map(Pattern)).collect()
}

/// A safetensors file's metadata is free text about it, such as when it was written.
fn metadata_note(inputs: [&Input; 2]) -> Option<String> {
    let [a, b]: [&BTreeMap<_, _>; 2] = inputs.map(|input| &input.replicas[0].metadata);
    let differing: BTreeSet<_> =
        a.keys().chain(b.keys()).filter(|&key| a.get(key) != b.get(key)).collect();
    (!differing.is_empty()).then(|| {
        format!("The files' metadata, which does not count, differs in {}.", first_few(differing))
    })
}

//! Whether two checkpoints hold the same, and why not.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::unread::Unread;
use super::{by_content, listings, patterns, series, threads};
use crate::checkpoint::roles::framework;
use crate::checkpoint::{Input, Rename, align_with, first_few};
use crate::compare::{Criteria, Gap, Verdict};
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::Finding;
use crate::report::{Listing, Report};
use crate::state::{Name, Tensors};
use crate::support::pattern::Pattern;
use crate::{Error, Progress, Result};

/// Of each folder, so many are named.
const MAX_LOST_FILES: usize = 8;

/// The options of a [`diff`]. By default everything is compared, and must have the same bits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// If there are any, only names that match one are compared. `*` matches any text.
    pub only: Vec<String>,
    /// Names that match one are not compared.
    pub except: Vec<String>,
    /// Rules that lead from the first checkpoint's names to the second's, such as
    /// `layer*.conv.*=stages.*.convolution.*`. Each `*` carries its text over.
    pub rename: Vec<String>,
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
        let (mut finding, matches) =
            threads::in_pool(|| by_content::search(&a, &b, &criteria, progress))?;
        finding.framework = common_framework([&a, &b]);
        (finding, vec![matches])
    } else {
        let rules = options.rename.iter().map(|rule| rule.parse()).collect::<Result<Vec<_>>>()?;
        threads::in_pool(|| compare([a, b], &rules, &criteria, progress))?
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
        if self.by_content && !self.rename.is_empty() {
            return Err(Error::input(
                "a search by content ignores names, and takes no rename rule",
            ));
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
fn compare(
    paths: [&Path; 2],
    rules: &[Rename],
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<(Finding, Vec<Listing>)> {
    // One after the other: parsing a file takes more memory than its leaves keep.
    let (a, b) = (Input::open_series(paths[0])?, Input::open_series(paths[1])?);
    series::check_comparable([&a, &b], criteria)?;
    let inputs = [&a.flattened()?, &b.flattened()?];
    let mut aligned = align_with(inputs, rules);
    let mut notes: Vec<_> =
        inputs.iter().flat_map(|input| input.order().into_iter().chain(input.notes())).collect();
    notes.extend(aligned.notes.iter().cloned().chain(metadata_note(inputs)));
    let has_patterns = !criteria.only.is_empty() || !criteria.except.is_empty();
    let mut aliases: HashMap<_, Vec<_>> = HashMap::new();
    for (own, common) in aligned.renamed.into_iter().filter(|_| has_patterns) {
        aliases.entry(common).or_default().push(own);
    }
    let criteria = Criteria { aliases: aliases.into(), with_results: true, ..criteria.clone() };
    let unread = Unread::between(inputs, &mut aligned.states, &criteria)?;
    let sides = [0, 1].map(|side| LabeledState {
        label: Label::Name(&inputs[side].label),
        state: &aligned.states[side],
        moment: None,
    });
    let (mut finding, proposed) =
        diagnose::between_files(sides, aligned.prefix.as_deref(), &criteria, progress)?;
    if !has_patterns {
        inputs.iter().try_for_each(|input| input.verify())?;
    }
    let names = aligned.states.iter().flat_map(|state| &state.replicas).flat_map(Tensors::keys);
    let files = inputs.iter().flat_map(|input| &input.replicas).flat_map(|one| &one.unread);
    let names = names.map(|name| &**name).chain(files.map(|file| file.name.as_str()));
    finding.warnings.extend(patterns::unmatched(&criteria, names));
    let unused = aligned.unused_rules.iter();
    finding.warnings.extend(unused.map(|rule| format!("The rename rule `{rule}` pairs nothing.")));
    finding.notes.splice(..0, notes);
    unread.add_to(&mut finding);
    name_lost_files(&mut finding, inputs);
    finding.framework = common_framework(inputs);
    let proposed = (!proposed.is_empty()).then(|| listings::renames(&proposed));
    Ok((finding, proposed.into_iter().collect()))
}

/// Where a folder lacks a whole file of the other, the file says more than its tensors do.
fn name_lost_files(finding: &mut Finding, [a, b]: [&Input; 2]) {
    let is_in = |name: &Name, key: &str| {
        name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mut lost = Vec::new();
    for (own, other, gap) in [(a, b, Gap::OnlyInReference), (b, a, Gap::OnlyInSubject)] {
        let lacking = || finding.tensors.iter().filter(|one| one.gap == gap);
        for (key, file) in other.files_lacking_in(own).into_iter().take(MAX_LOST_FILES) {
            let names: HashSet<_> = lacking()
                .filter(|one| is_in(&one.name, &key))
                .map(|one| one.name.clone())
                .collect();
            let (own, other) = (&own.label, &other.label);
            lost.push((names, format!("`{own}` lacks the file `{file}`, which `{other}` has.")));
        }
    }
    for one in &mut finding.causes {
        let own =
            lost.iter().filter(|(names, _)| one.tensors.iter().any(|name| names.contains(name)));
        let mut sentences: Vec<_> = own.map(|(_, sentence)| sentence.as_str()).collect();
        let is_lost = |name| lost.iter().any(|(names, _)| names.contains(name));
        if sentences.is_empty() || !one.tensors.iter().all(is_lost) {
            sentences.push(&one.evidence);
        }
        one.evidence = sentences.join(" ");
    }
}

/// The framework to give advice for, unless the files show none, or two.
fn common_framework(inputs: [&Input; 2]) -> Option<&'static str> {
    match inputs.map(|input| framework(&input.replicas[0])) {
        [Some(a), Some(b)] if a != b => None,
        [a, b] => a.or(b),
    }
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

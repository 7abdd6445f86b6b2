//! What one checkpoint holds, what it lacks, and whether it is sound.
//!
//! Roles are guessed, so a floating-point tensor of more than one element is checked whatever its
//! role. A NaN or an infinity is only noted in a single number or a Python list outside the model,
//! optimizer and EMA, and in a vector that is named like a log. An `nn.Parameter` is part of the
//! model wherever it is. So is a number in a bare state dict, unless it is named like a log or a
//! counter. Between replicas, differences in generators, data positions and logs are only noted.

use std::collections::HashSet;
use std::path::Path;

use super::listings::{Leaf, summary, tree};
use super::training_state::{self, TRAINING_STATE};
use super::{patterns, series, threads};
use crate::checkpoint::Input;
use crate::checkpoint::roles::{Parts, Slots, framework, without_wrappers};
use crate::checkpoint::{Contents, first_few};
use crate::compare::{Criteria, InvalidValues, Pairing, Verdict};
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::Cause;
use crate::report::Report;
use crate::state::{Name, Placement};
use crate::support::pattern::Pattern;
use crate::{Progress, Result};

/// How many leaves the summary shows, as a sample of the names.
const SAMPLE: usize = 5;

/// The options of [`inspect_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InspectOptions {
    /// If there are any, the tree has all the leaves that match one, and no others. `*` matches
    /// any text. The whole checkpoint is checked in any case.
    pub only: Vec<String>,
}

/// Lists a checkpoint's tree and the training state that it lacks. The report fails if values are
/// damaged or replicas disagree. `progress` counts bytes.
pub fn inspect(checkpoint: impl AsRef<Path>, progress: &dyn Progress) -> Result<Report> {
    inspect_with(checkpoint, &InspectOptions::default(), progress)
}

/// Like [`inspect`], with options.
pub fn inspect_with(
    checkpoint: impl AsRef<Path>,
    options: &InspectOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    let input = Input::open_series(checkpoint.as_ref())?;
    threads::in_pool(|| series::inspect_each(input, &|one| report(one, options, progress)))
}

fn report(input: &Input, options: &InspectOptions, progress: &dyn Progress) -> Result<Report> {
    let union = input.union();
    let parts = Parts::of(&union);
    let slots = Slots::of(&union, &parts);
    let shown = |name: &str| slots.label(name).unwrap_or(name.into());
    let mut state = input.state(|name| Some(shown(name)));
    let names: Vec<_> = union.leaves.keys().map(|name| name.renamed(shown(name))).collect();
    let leaves = names.iter().zip(union.leaves.values());
    let leaves: Vec<_> = leaves.map(|(name, array)| (name, array, name.component())).collect();

    let criteria = Criteria { with_results: true, ..Criteria::default() };
    let mut notes: Vec<_> = [format!("Format: {}.", union.format)]
        .into_iter()
        .chain(input.order())
        .chain(input.notes())
        .collect();
    let own: HashSet<_> =
        names.iter().filter(|name| name.info.placement != Placement::Replicated).collect();
    if own.len() < leaves.len() {
        let differing = Pairing::within(&state)
            .compare_names(|name| own.contains(name), &criteria, progress)?
            .differences;
        if !differing.is_empty() {
            notes.push(format!(
                "The replicas also differ in state that each rank keeps for itself: {}.",
                first_few(differing.iter().map(|one| &one.name))
            ));
        }
        state.retain(|name| !own.contains(name));
    }
    let mut finding = diagnose::examine(
        LabeledState { label: Label::Name(&input.label), state: &state, moment: None },
        &criteria,
        progress,
    )?;
    let whole = leaves.iter().map(|&(name, array, _)| (name.clone(), array.clone()));
    diagnose::add_clues(&mut finding, &whole.collect())?;
    input.verify()?;

    if let Some(name) = wrapped(&union) {
        finding.add_remark(
            Cause::KEY_PREFIX,
            format!("`{name}` has a wrapper's prefix, which a bare model's names lack"),
        );
    }
    let not_counted = non_finite_numbers(&leaves)?;
    if !not_counted.is_empty() {
        notes.push(format!(
            "These are NaN or infinite, but look like logged numbers and do not count as damage: {}.",
            first_few(not_counted)
        ));
    }
    notes.extend(training_state::notes(&leaves, &union.settings));
    notes.extend(slots.is_inferred.then(|| Slots::INFERRED.into()));
    finding.notes.splice(..0, notes);
    finding.framework = framework(&union);

    let only: Vec<_> = options.only.iter().cloned().map(Pattern).collect();
    let own_names = || union.leaves.keys().map(|name| &**name);
    let listed = leaves.iter().zip(own_names()).filter(|((name, ..), own)| {
        only.is_empty() || Pattern::any(&only, name) || Pattern::any(&only, own)
    });
    let listed: Vec<_> = listed.map(|(leaf, _)| *leaf).collect();
    let tree = tree(&listed, if only.is_empty() { SAMPLE } else { usize::MAX })?;
    let all_names = names.iter().map(|name| &**name).chain(own_names());
    finding.warnings.extend(patterns::unmatched(&Criteria { only, ..criteria }, all_names));
    let listings = vec![summary(&leaves, &TRAINING_STATE.map(|(part, _)| part)), tree];
    Ok(Report::of_finding(&input.label, finding, Verdict::Equal, listings))
}

/// The first of the model's tensors that was saved through a wrapper.
fn wrapped(contents: &Contents) -> Option<&str> {
    let model = contents.leaves.iter().filter(|(name, _)| name.component().is_model());
    model.map(|(name, _)| &**name).find(|name| without_wrappers(name).is_some())
}

/// The single numbers and Python lists that are not finite, where that is not taken as damage.
fn non_finite_numbers<'a>(leaves: &[Leaf<'a>]) -> Result<Vec<&'a Name>> {
    let mut names = Vec::new();
    for &(name, array, _) in leaves {
        if array.dtype().is_float()
            && !InvalidValues::apply_to(name, array)
            && InvalidValues::of(name, array)?.any()
        {
            names.push(name);
        }
    }
    Ok(names)
}

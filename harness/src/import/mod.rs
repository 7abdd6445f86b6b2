//! Turns a PyTorch module into a graph file and a scenario. `docs/import.md` describes it.

mod agreement;
mod answer;
mod files;
mod python;

use std::path::{Path, PathBuf};

use crate::compare::Verdict;
use crate::finding::Finding;
use crate::report::{Listing, Report};
use crate::support::process::Scratch;
use crate::support::text::{count, grouped};
use crate::{Error, Progress, Result};

/// How to [`import`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The interpreter that has PyTorch and the model's packages.
    pub python: Option<PathBuf>,
}

/// Imports the model of `entry`, which is `models.py:make` or `package.module:make`, into `folder`.
///
/// The function returns `(module, batch)`. A model that cannot be imported truly is an error of
/// the kind [`Input`](crate::ErrorKind::Input), and then nothing is written. Only the files of an
/// earlier import are replaced.
pub fn import(
    entry: &str,
    folder: impl AsRef<Path>,
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    let folder = folder.as_ref();
    files::check_replaceable(folder)?;
    let refused = |reason: &dyn std::fmt::Display| {
        Error::input(format!("{entry} cannot be imported: {reason}"))
    };
    progress.expect(2);
    progress.describe("tracing the module");
    let scratch = Scratch::new()?;
    let traced = match python::run(entry, options.python.as_deref(), &scratch)? {
        answer::Answer::Imported(traced) => traced,
        answer::Answer::Refused(refusal) => return Err(refused(&refusal)),
    };
    progress.advance(1);

    progress.describe("checking the engine against it");
    let staged = scratch.path();
    // Messages name the files as they would have been called.
    let in_own_words = |error: Error| {
        let prefix = format!("{}{}", staged.display(), std::path::MAIN_SEPARATOR);
        error.reworded(|message| refused(&message.replace(&prefix, "")).to_string())
    };
    let text = files::scenario_text(&traced.loss, traced.samples);
    let plan = files::plan(staged, files::SCENARIO, &text).map_err(in_own_words)?;
    let tensors = plan.model.tensors.iter().filter(|tensor| tensor.is_parameter());
    let parameters = tensors.map(|tensor| tensor.elements()).sum();
    drop(plan);
    agreement::check(staged, &traced.calls).map_err(in_own_words)?;
    progress.advance(1);

    let mut finding = Finding::new(Verdict::Close);
    finding.compared = traced.calls.iter().map(|call| call.tensors.len()).max().unwrap_or(0);
    finding.warnings = traced.notes;
    let written = files::publish(staged, folder, &mut finding.warnings)?;
    let scenario = folder.join(files::SCENARIO);
    finding.notes.push(format!(
        "It has {} parameters and {} operations. Run it with: replicheck scenario {}",
        grouped(parameters),
        grouped(traced.operations),
        shlex::try_quote(&scenario.to_string_lossy()).unwrap_or_default()
    ));
    let rows: Vec<_> = written.iter().map(|path| vec![path.to_string_lossy().into()]).collect();
    let (title, brief) = ("Written".into(), rows.len());
    let listing = Listing { key: "files", title, columns: vec!["path"], rows, brief };
    let calls = count(traced.calls.len(), "call");
    let title = format!("the imported model with {entry} on PyTorch {}, in {calls}", traced.torch);
    Ok(Report::of_finding(title, finding, Verdict::Close, vec![listing]))
}

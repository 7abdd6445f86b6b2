//! Runs `python/importer`, which traces the module and writes the files.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::answer::Answer;
use crate::Result;
use crate::devices::default_python;
use crate::engine::Framework;
use crate::support::process::{Scratch, Sources};

macro_rules! sources {
    ($($path:literal,)*) => {
        &[
            ("__main__.py", include_str!("../../python/importer/main.py")),
            $(($path, include_str!(concat!("../../python/", $path))),)*
        ]
    };
}

const SOURCES: &Sources = sources![
    "graph/__init__.py",
    "graph/forward.py",
    "graph/operations.py",
    "importer/__init__.py",
    "importer/axes.py",
    "importer/batch_axis.py",
    "importer/capture.py",
    "importer/folding.py",
    "importer/lowering.py",
    "importer/memory.py",
    "importer/model.py",
    "importer/modes.py",
    "importer/nodes.py",
    "importer/questions.py",
    "importer/reference.py",
    "importer/refusal.py",
    "importer/rules/__init__.py",
    "importer/rules/activations.py",
    "importer/rules/arithmetic.py",
    "importer/rules/convolution.py",
    "importer/rules/draws.py",
    "importer/rules/indexing.py",
    "importer/rules/losses.py",
    "importer/rules/normalization.py",
    "importer/rules/pooling.py",
    "importer/rules/products.py",
    "importer/rules/recurrent.py",
    "importer/rules/reductions.py",
    "importer/rules/table.py",
    "importer/rules/views.py",
    "importer/session.py",
    "importer/state.py",
    "importer/subject.py",
    "importer/tensor_files.py",
    "importer/untraced.py",
    "importer/value.py",
    "importer/writing.py",
];

/// The files are left in `scratch`.
pub fn run(entry: &str, python: Option<&Path>, scratch: &Scratch) -> Result<Answer> {
    let python = &python.map_or_else(default_python, Path::to_owned);
    let mut command = Command::new(python);
    command.arg(scratch.unpack("python", SOURCES)?).arg(entry).arg(scratch.path());
    let mut tree = Framework::Torch.spawn(command)?;
    let path = scratch.path().join("answer.json");
    let ending = tree.wait(None, || false);
    let answer = fs::read(path).ok().and_then(|answer| serde_json::from_slice(&answer).ok());
    answer.ok_or_else(|| {
        let missing = Framework::Torch.not_installed(python, ending);
        missing.unwrap_or_else(|| tree.failure(format!("the import {ending}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_embedded() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        let pattern = format!("{}/importer/**/*.py", glob::Pattern::escape(root.to_str().unwrap()));
        for path in glob::glob(&pattern).unwrap().flatten() {
            let text = fs::read_to_string(&path).unwrap();
            assert!(SOURCES.iter().any(|(_, own)| *own == text), "{}", path.display());
        }
    }
}

//! Runs `python/importer`, which traces the module and writes the files.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::answer::Answer;
use crate::Result;
use crate::devices::default_python;
use crate::engine::Framework;
use crate::support::process::Scratch;

/// The files are left in `scratch`.
pub fn run(entry: &str, python: Option<&Path>, scratch: &Scratch) -> Result<Answer> {
    let python = &python.map_or_else(default_python, Path::to_owned);
    let mut command = Command::new(python);
    command.arg(scratch.unpack(&["importer", "graph"])?).arg(entry).arg(scratch.path());
    let mut tree = Framework::Torch.spawn(command)?;
    let path = scratch.path().join("answer.json");
    let ending = tree.wait(None, || false);
    let answer = fs::read(path).ok().and_then(|answer| serde_json::from_slice(&answer).ok());
    answer.ok_or_else(|| {
        let missing = Framework::Torch.not_installed(python, ending);
        missing.unwrap_or_else(|| tree.failure(format!("the import {ending}")))
    })
}

//! Each job's last state as a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::scenario::Plan;
use crate::state::State;
use crate::support::atomic;
use crate::{Error, Result, checkpoint};

pub fn write(
    folder: &Path,
    scenario: &str,
    states: &[(Arc<str>, State)],
    plan: &Plan,
) -> Result<()> {
    let folder = folder.join(
        scenario
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .map(file_name)
            .collect::<PathBuf>(),
    );
    states.iter().try_for_each(|(job, state)| {
        let path = folder.join(file_name(job) + ".safetensors");
        let existing = fs::canonicalize(&path).ok();
        if existing.is_some()
            && plan.inputs.iter().any(|input| fs::canonicalize(input).ok() == existing)
        {
            return Err(Error::file(&path, "the scenario reads it, so it is not overwritten"));
        }
        atomic::check_replaceable(&path, "a dump", |header| header.contains("\"replica0/"))?;
        checkpoint::write(&path, state, true)
    })
}

/// A name that stays in its folder on every system. Unsafe characters become `%XX`.
fn file_name(name: &str) -> String {
    let is_unsafe = |character: char| {
        name == ".." || character.is_ascii_control() || "%/\\:*?\"<>|".contains(character)
    };
    name.chars()
        .map(|character| {
            if is_unsafe(character) {
                format!("%{:02X}", character as u8)
            } else {
                character.into()
            }
        })
        .collect()
}

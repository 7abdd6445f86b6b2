//! Each job's last state as a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::state::State;
use crate::{Result, checkpoint};

pub fn write(folder: &Path, scenario: &str, states: &[(Arc<str>, State)]) -> Result<()> {
    let folder = folder.join(
        scenario
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .map(file_name)
            .collect::<PathBuf>(),
    );
    states.iter().try_for_each(|(job, state)| {
        checkpoint::write(&folder.join(file_name(job) + ".safetensors"), state, true)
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

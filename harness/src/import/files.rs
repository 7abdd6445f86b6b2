//! The files of an import, and how they reach the user's folder.

use std::fs::{self, File};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::scenario::{self, Plan};
use crate::support::atomic;
use crate::{Error, Result};

pub const SCENARIO: &str = "scenario.toml";
const GRAPH: &str = "model.json";
const TENSORS: [&str; 3] = ["constants.safetensors", "weights.safetensors", "batch.safetensors"];

const TEMPLATE: &str = include_str!("scenario.toml");
const LOSSES: [&str; 3] = ["model", "mse", "cross_entropy"];
/// The resumed job has a GPU for each sample, within this range.
const GPUS: RangeInclusive<usize> = 3..=8;

pub fn scenario_text(loss: &str, samples: usize) -> String {
    let gpus = samples.clamp(*GPUS.start(), *GPUS.end());
    TEMPLATE.replace("{loss}", loss).replace("{gpus}", &gpus.to_string())
}

/// Writes a scenario into the folder that only this import sees, and reads it with its files.
pub fn plan(staged: &Path, name: &str, text: &str) -> Result<Plan> {
    let path = staged.join(name);
    fs::write(&path, text)
        .map_err(|error| Error::unavailable(format!("{name} cannot be written: {error}")))?;
    let (source, keys) = scenario::open(&path, &[])?;
    Ok(scenario::plans(source, keys)?.swap_remove(0))
}

/// Refuses a folder in which a file has one of our names, unless an import wrote it.
pub fn check_replaceable(folder: &Path) -> Result<()> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::file(folder, "it exists, and is not a folder"));
    }
    let kind = "from an earlier import";
    atomic::check_replaceable(&folder.join(GRAPH), kind, |text| {
        let start: String = text.split_whitespace().take(6).collect();
        start.starts_with("{\"format\":1,\"inputs\":[{\"name\":")
    })?;
    atomic::check_replaceable(&folder.join(SCENARIO), kind, |text| {
        text.contains(&format!("\"{GRAPH}\"")) && text.contains("[model]")
    })?;
    TENSORS.iter().try_for_each(|name| {
        atomic::check_replaceable(&folder.join(name), kind, |text| {
            text.contains("\"written_by\": \"replicheck import\"")
        })
    })
}

/// Gives the paths written. A scenario that the user has edited stays as it is.
pub fn publish(staged: &Path, folder: &Path, notes: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    check_replaceable(folder)?;
    let scenario = folder.join(SCENARIO);
    let is_edited = fs::read(&scenario).is_ok_and(|found| {
        let as_written = |loss: &&str| {
            GPUS.into_iter().any(|gpus| found == scenario_text(loss, gpus).as_bytes())
        };
        !found.is_empty() && !LOSSES.iter().any(as_written)
    });
    notes.extend(is_edited.then(|| format!("{} was edited, and is kept", scenario.display())));
    // The graph goes first and comes last, so it never lies beside another import's tensors.
    remove(&folder.join(GRAPH))?;
    let mut written = Vec::new();
    for name in TENSORS.into_iter().chain((!is_edited).then_some(SCENARIO)).chain([GRAPH]) {
        let (source, path) = (staged.join(name), folder.join(name));
        if source.exists() {
            atomic::write(&path, |out| io::copy(&mut File::open(source)?, out).map(drop))?;
            written.push(path);
        } else {
            remove(&path)?;
        }
    }
    Ok(written)
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::file(path, format!("cannot be replaced: {error}")))
        }
        _ => Ok(()),
    }
}

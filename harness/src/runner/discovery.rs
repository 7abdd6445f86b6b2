//! From the paths given to the scenario files meant.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Bundled, RunOptions};
use crate::report::ScenarioResult;
use crate::scenario::snapshot;
use crate::support::text::did_you_mean;
use crate::{Error, Result};

/// Common TOML files of other tools.
const OTHER_TOOLS: [&str; 8] =
    ["Cargo", "pyproject", "rustfmt", "clippy", "ruff", "rust-toolchain", "taplo", "pixi"];

#[derive(Clone)]
pub struct ScenarioFile {
    pub path: PathBuf,
    /// What reports call it. No two have the same.
    pub name: String,
    pub snapshot: PathBuf,
    /// Another scenario whose snapshot would have the same path.
    pub same_snapshot: Option<PathBuf>,
}

impl ScenarioFile {
    pub fn blank_result(&self) -> ScenarioResult {
        ScenarioResult {
            name: self.name.clone(),
            path: self.path.display().to_string(),
            ..ScenarioResult::default()
        }
    }
}

pub struct Discovery {
    pub found: Vec<ScenarioFile>,
    /// A sentence for each snapshot of the folders that has no scenario.
    pub orphans: Vec<String>,
}

impl Discovery {
    pub fn of(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &RunOptions,
    ) -> Result<Self> {
        let chosen = options.snapshot_folder.as_deref();
        let (mut named, mut snapshot_folders, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for path in paths {
            let path = locate(path.as_ref())?;
            if !path.is_dir() {
                named.extend(
                    is_new(&path, &mut seen)
                        .then(|| (path.file_name().map(PathBuf::from).unwrap_or_default(), path)),
                );
                continue;
            }
            let mut files = Vec::new();
            walk(&path, &mut files, &mut seen)?;
            snapshot_folders.push(snapshot::folder_for(&path, chosen));
            named.extend(
                files
                    .into_iter()
                    .map(|file| (file.strip_prefix(&path).unwrap_or(&file).to_owned(), file)),
            );
        }
        let mut found = with_unique_names(&named, chosen);
        let in_use = found.iter().map(|found| found.snapshot.clone()).collect();
        let orphans = snapshot::orphans(snapshot_folders, &in_use)
            .into_iter()
            .map(|path| format!("{} is an orphan: it belongs to no scenario here", path.display()));
        let all = found.len();
        found = found
            .into_iter()
            .enumerate()
            .filter(|(place, _)| options.shard.is_none_or(|shard| shard.holds(*place)))
            .map(|(_, found)| found)
            .collect();
        match (all, found.len()) {
            (0, _) => Err(Error::input("there is nothing to run: no `.toml` file was found")),
            (_, 0) => Err(Error::input(format!(
                "there is nothing to run: this shard gets none of the {all} files"
            ))),
            _ => Ok(Self { found, orphans: orphans.collect() }),
        }
    }
}

/// A bare name may leave out `scenarios/`, and any name its `.toml`.
fn locate(path: &Path) -> Result<PathBuf> {
    let is_bare = path.components().count() == 1;
    let places = [path.to_owned(), Path::new("scenarios").join(path)]
        .into_iter()
        .take(1 + usize::from(is_bare));
    let mut candidates =
        places.flat_map(|place| [place.clone(), place.with_added_extension("toml")]);
    candidates.find(|candidate| candidate.try_exists().unwrap_or(true)).ok_or_else(|| {
        let folders = if is_bare {
            vec![Path::new("."), Path::new("scenarios")]
        } else {
            Vec::from_iter(path.parent())
        };
        let entries = folders
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let hint = did_you_mean(
            name.trim_end_matches(".toml"),
            entries.filter_map(|name| name.strip_suffix(".toml").map(String::from)),
        );
        let bundled = Bundled::named(&name).map(|bundled| {
            format!("; `replicheck new --from {}` writes the bundled one", bundled.name())
        });
        Error::file(path, format!("there is no such file or folder{}", bundled.unwrap_or(hint)))
    })
}

/// Links and repeated arguments can reach one path twice, or form a loop.
fn is_new(path: &Path, seen: &mut HashSet<PathBuf>) -> bool {
    seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>, seen: &mut HashSet<PathBuf>) -> Result<()> {
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut entries = walk.into_iter();
    while let Some(entry) = entries.next() {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => match (error.path().unwrap_or(folder), error.io_error()) {
                // A link to a folder above it.
                (_, None) => continue,
                (path, Some(reason)) if path.is_dir() => {
                    return Err(Error::file(path, format!("cannot be read: {reason}")));
                }
                // A broken link. If it is named like a scenario, reading it reports the error.
                (path, Some(_)) => path.to_owned(),
            },
        };
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let is_toml =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let is_others =
            OTHER_TOOLS.iter().any(|name| path.file_stem().is_some_and(|stem| stem == *name));
        if path.is_dir() {
            // Build folders and virtual environments have a marker file.
            let is_generated =
                ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| path.join(mark).exists());
            if is_hidden || is_generated || !is_new(&path, seen) {
                entries.skip_current_dir();
            }
        } else if is_toml && !is_hidden && !is_others && is_new(&path, seen) {
            files.push(path);
        }
    }
    Ok(())
}

/// Each file is called by its short path without `.toml`, or by its full path if two have the same name.
fn with_unique_names(named: &[(PathBuf, PathBuf)], chosen: Option<&Path>) -> Vec<ScenarioFile> {
    let word = |path: &Path| {
        path.with_extension("").to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    };
    let snapshots: Vec<PathBuf> =
        named.iter().map(|(_, path)| snapshot::path_for(path, chosen)).collect();
    let (mut name_counts, mut by_snapshot) =
        (HashMap::<String, usize>::new(), HashMap::<&Path, Vec<&PathBuf>>::new());
    for ((short, path), snapshot) in named.iter().zip(&snapshots) {
        *name_counts.entry(word(short)).or_default() += 1;
        by_snapshot.entry(snapshot).or_default().push(path);
    }
    let found = |((short, path), snapshot): (&(PathBuf, PathBuf), &PathBuf)| ScenarioFile {
        path: path.clone(),
        name: word(if name_counts[&word(short)] > 1 { path } else { short }),
        snapshot: snapshot.clone(),
        same_snapshot: by_snapshot[snapshot.as_path()]
            .iter()
            .find(|other| **other != path)
            .map(|other| other.to_path_buf()),
    };
    named.iter().zip(&snapshots).map(found).collect()
}

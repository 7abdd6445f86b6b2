//! The path of a scenario's snapshot.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// How every snapshot begins.
pub const HEADING: &str = "# A replicheck snapshot";

/// The folder for the snapshots of the scenarios in `folder`. Below a folder named `scenarios`,
/// its subfolders are kept.
pub fn folder_for(folder: &Path, chosen: Option<&Path>) -> PathBuf {
    let is_root = |folder: &&Path| folder.file_name().is_some_and(|name| name == "scenarios");
    // A relative path gives a short answer, unless it begins inside that folder or leaves it again.
    let whole = fs::canonicalize(folder.join(".")).unwrap_or_else(|_| folder.into());
    let plain = !folder.components().any(|part| part.as_os_str() == "..");
    let below = |folder: &Path| {
        let root = folder.ancestors().find(is_root)?;
        Some((root.with_file_name("snapshots"), folder.strip_prefix(root).ok()?.to_owned()))
    };
    let (root, inner) = below(folder)
        .filter(|_| plain)
        .or_else(|| below(&whole))
        .unwrap_or_else(|| (folder.join("snapshots"), PathBuf::new()));
    chosen.unwrap_or(&root).components().chain(inner.components()).collect()
}

pub fn path_for(scenario: &Path, chosen: Option<&Path>) -> PathBuf {
    let name = Path::new(scenario.file_name().unwrap_or_default()).with_extension("snap");
    folder_for(scenario.parent().unwrap_or(Path::new("")), chosen).join(name)
}

/// The snapshots in these folders, or below them, that are not `in_use`.
pub fn orphans(folders: Vec<PathBuf>, in_use: &HashSet<PathBuf>) -> BTreeSet<PathBuf> {
    let entries = folders.iter().flat_map(WalkDir::new).flatten();
    entries
        .map(|entry| entry.into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "snap"))
        .filter(|path| !in_use.contains(path) && is_ours(path))
        .collect()
}

/// Other tools, such as insta, keep `.snap` files in `snapshots` folders too.
fn is_ours(path: &Path) -> bool {
    path.is_file()
        && fs::read(path)
            .is_ok_and(|bytes| encoding_rs::UTF_8.decode(&bytes).0.starts_with(HEADING))
}

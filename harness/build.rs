//! Lists the files that the program carries: the bundled scenarios with their data, and its Python.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Paths by the names that the program knows them by.
type Files = BTreeMap<String, PathBuf>;

fn main() -> io::Result<()> {
    let mut bundled = Files::new();
    // Each has a link, so that a packaged crate holds its files. Git on Windows makes no links.
    for (link, target) in [("examples", "../examples"), ("bundled", "../scenarios")] {
        let folder = Some(in_folder("CARGO_MANIFEST_DIR", link))
            .filter(|link| link.is_dir())
            .unwrap_or_else(|| in_folder("CARGO_MANIFEST_DIR", target));
        println!("cargo::rerun-if-changed={}", folder.display());
        bundled.extend(files(&folder, "")?);
    }
    write_list("bundled.rs", &bundled)?;

    let mut python = files(&in_folder("CARGO_MANIFEST_DIR", "python"), "")?;
    python.retain(|name, _| name.ends_with(".py"));
    // Python writes its caches into the folders. A new module comes with a change that imports it.
    python.values().for_each(|path| println!("cargo::rerun-if-changed={}", path.display()));
    write_list("python.rs", &python)
}

fn in_folder(variable: &str, name: &str) -> PathBuf {
    Path::new(&env::var_os(variable).expect("cargo sets it")).join(name)
}

fn files(folder: &Path, prefix: &str) -> io::Result<Files> {
    let mut found = Files::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let is_kept =
            |name: &&str| !name.starts_with('.') && !["__pycache__", "snapshots"].contains(name);
        match path.file_name().and_then(|name| name.to_str()).filter(is_kept) {
            Some(name) if path.is_dir() => found.extend(files(&path, &format!("{prefix}{name}/"))?),
            Some(name) => found.extend([(format!("{prefix}{name}"), path.clone())]),
            None => {}
        }
    }
    Ok(found)
}

fn write_list(name: &str, files: &Files) -> io::Result<()> {
    let mut list = String::new();
    for (name, path) in files {
        let _ = writeln!(list, "({name:?}, include_bytes!({path:?})),");
    }
    fs::write(in_folder("OUT_DIR", name), format!("&[\n{list}]"))
}

//! Lists the bundled scenarios and their data, which the program carries for `replicheck new`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder_of = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets it"));
    let manifest = folder_of("CARGO_MANIFEST_DIR");
    let mut files = BTreeMap::new();
    // Each has a link, so that a packaged crate holds its files. Git on Windows makes no links.
    for (link, target) in [("examples", "../examples"), ("bundled", "../scenarios")] {
        let folder = Some(manifest.join(link))
            .filter(|link| link.is_dir())
            .unwrap_or_else(|| manifest.join(target));
        println!("cargo::rerun-if-changed={}", folder.display());
        files.extend(names(&folder, "")?.into_iter().map(|name| (name.clone(), folder.join(name))));
    }
    let mut list = String::new();
    for (name, path) in files {
        let _ = writeln!(list, "({name:?}, include_bytes!({path:?})),");
    }
    fs::write(folder_of("OUT_DIR").join("bundled.rs"), format!("&[\n{list}]"))
}

fn names(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let is_kept = |name: &&str| !name.starts_with(['.', '_']) && *name != "snapshots";
        match path.file_name().and_then(|name| name.to_str()).filter(is_kept) {
            Some(name) if path.is_dir() => found.extend(names(&path, &format!("{prefix}{name}/"))?),
            Some(name) => found.push(format!("{prefix}{name}")),
            None => {}
        }
    }
    Ok(found)
}

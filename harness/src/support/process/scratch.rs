//! A temporary folder, and the embedded Python that is unpacked into it.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::cleanup;
use crate::{Error, Result};

/// The files under `harness/python`: each one's relative path and text.
const PYTHON: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

/// A new folder, which is removed when this is dropped or the work is abandoned.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::make(&env::temp_dir(), tempfile::Builder::new())
    }

    /// One in a folder that others may use. Only this user can enter it: it holds code that will run.
    pub fn private(parent: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Self::make(parent, builder)
    }

    fn make(parent: &Path, mut builder: tempfile::Builder) -> Result<Self> {
        let mut cleanup = cleanup::lock();
        let made = std::path::absolute(parent)
            .and_then(|parent| builder.prefix("replicheck-").tempdir_in(parent))
            .map_err(|error| {
                Error::unavailable(format!(
                    "no folder can be made in {}: {error}",
                    parent.display()
                ))
            })?;
        let path = made.keep();
        cleanup.folders.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes these folders of `harness/python`, and gives the path of the folder that holds them.
    /// If one has a `main.py`, an interpreter can run that path.
    pub fn unpack(&self, folders: &[&str]) -> Result<PathBuf> {
        let root = self.0.join("python");
        for (relative, text) in PYTHON {
            let path = match relative.split_once('/').filter(|(top, _)| folders.contains(top)) {
                Some((_, "main.py")) => root.join("__main__.py"),
                Some(_) => root.join(relative),
                None => continue,
            };
            let written = fs::create_dir_all(path.parent().unwrap_or(&root))
                .and_then(|()| fs::write(&path, text));
            written.map_err(|error| {
                Error::unavailable(format!("{} cannot be written: {error}", path.display()))
            })?;
        }
        Ok(root)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut cleanup = cleanup::lock();
        cleanup.folders.retain(|folder| *folder != self.0);
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A value for `PYTHONPATH` that has `folder` in front of the user's own.
pub fn search_path_with(folder: &Path) -> Result<OsString> {
    let own = env::var_os("PYTHONPATH").filter(|own| !own.is_empty());
    let folders = [folder.to_owned()].into_iter().chain(own.iter().flat_map(env::split_paths));
    env::join_paths(folders).map_err(|error| {
        Error::unavailable(format!("{} cannot be put on PYTHONPATH: {error}", folder.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_are_unpacked_and_go_with_the_folder() {
        let scratch = Scratch::new().unwrap();
        let root = scratch.unpack(&["worker"]).unwrap();
        let main = fs::read_to_string(root.join("__main__.py")).unwrap();
        assert_eq!(main, include_str!("../../../python/worker/main.py"));
        assert!(root.join("worker/pytorch/__init__.py").exists() && !root.join("probe").exists());
        assert_eq!(env::split_paths(&search_path_with(&root).unwrap()).next().unwrap(), root);
        drop(scratch);
        assert!(!root.parent().unwrap().exists());
    }
}

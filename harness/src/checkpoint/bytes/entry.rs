//! A file or a folder, on the disk or inside an archive.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Span;
use crate::checkpoint::locate::numeric_order;
use crate::{Error, Result};

/// The files of an archive, each under the archive's path and then its own.
pub type Members = BTreeMap<PathBuf, Span>;

#[derive(Clone)]
pub struct Entry {
    /// Inside an archive, a path such as `model.zip/policy.pth`.
    pub path: PathBuf,
    archive: Option<Arc<Members>>,
}

impl From<&Path> for Entry {
    fn from(path: &Path) -> Self {
        Self { path: path.into(), archive: None }
    }
}

impl From<Span> for Entry {
    fn from(file: Span) -> Self {
        let path = file.path().to_owned();
        Self::in_archive(&path, [(path.clone(), file)].into())
    }
}

impl Entry {
    pub fn in_archive(path: &Path, members: Members) -> Self {
        Self { path: path.into(), archive: Some(Arc::new(members)) }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn join(&self, relative: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(relative), ..self.clone() }
    }

    /// The folder that holds it.
    pub fn folder(&self) -> Self {
        Self { path: self.path.parent().unwrap_or(&self.path).into(), ..self.clone() }
    }

    pub fn exists(&self) -> bool {
        if self.archive.is_some() { self.members().next().is_some() } else { self.path.exists() }
    }

    pub fn is_dir(&self) -> bool {
        match self.archive {
            Some(_) => self.members().take(2).any(|path| *path != self.path),
            None => self.path.is_dir(),
        }
    }

    pub fn open(&self) -> Result<Span> {
        let Some(members) = &self.archive else { return Span::open(&self.path) };
        members.get(&self.path).cloned().ok_or_else(|| self.error("no such file"))
    }

    pub fn error(&self, reason: impl std::fmt::Display) -> Error {
        Error::file(&self.path, reason)
    }

    /// What a folder holds, in numeric order. Hidden entries and links to a folder above are left out.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let mut entries: Vec<Self> = if self.archive.is_some() {
            let names =
                self.members().filter_map(|path| path.strip_prefix(&self.path).ok()?.iter().next());
            names.map(|name| self.join(name)).collect()
        } else {
            let found = self.path.read_dir().and_then(|all| {
                all.map(|entry| Ok(self.join(entry?.file_name()))).collect::<std::io::Result<_>>()
            });
            found.map_err(|error| self.error(format!("cannot be read: {error}")))?
        };
        entries.dedup_by(|a, b| a.path == b.path);
        let is_hidden = |entry: &Self| entry.name().starts_with('.') || entry.name() == "__MACOSX";
        entries.retain(|entry| !is_hidden(entry) && !entry.is_loop());
        entries.sort_by(|a, b| numeric_order(&a.name(), &b.name()));
        Ok(entries)
    }

    /// Whether it is a link to a folder that its own path goes through.
    fn is_loop(&self) -> bool {
        if self.archive.is_some() || !self.path.is_symlink() || !self.path.is_dir() {
            return false;
        }
        let Ok(target) = self.path.canonicalize() else { return false };
        let mut above = self.path.ancestors().skip(1).filter_map(|path| path.canonicalize().ok());
        above.any(|folder| folder.starts_with(&target))
    }

    /// The archive's files at this path or below it.
    fn members(&self) -> impl Iterator<Item = &PathBuf> {
        let after = self.archive.iter().flat_map(|members| members.range(self.path.clone()..));
        after.map(|(path, _)| path).take_while(|path| path.starts_with(&self.path))
    }
}

//! A checkpoint as a command was given it.

use std::borrow::Cow;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::contents::{Contents, Gap, first_few};
use super::folders::{Reader, Scope, key};
use super::{locate, roles, shards};
use crate::state::{Name, State, Tensors};
use crate::{Error, Result};

pub struct Input {
    /// The argument, as reports show it.
    pub label: String,
    pub replicas: Vec<Contents>,
}

impl Input {
    /// Reads a file, a folder or a pattern of per-rank files. Elements stay in the files until they
    /// are needed. A checkpoint that holds nothing is refused: it would pass any check.
    pub fn open(argument: &Path) -> Result<Self> {
        Self::of(argument, read(argument, Scope::Main)?)
    }

    /// As [`Self::open`], with everything else that a folder holds. The checkpoints of a series
    /// stay apart.
    pub fn open_series(argument: &Path) -> Result<Self> {
        Self::of(argument, read(argument, Scope::All)?)
    }

    /// Makes the leaves of its series its own, each checkpoint's below its key.
    pub fn flattened(mut self) -> Result<Self> {
        if self.replicas.iter().all(|contents| contents.series.is_empty()) {
            return Ok(self);
        }
        self.replicas.iter_mut().for_each(Contents::flatten);
        Self::of(Path::new(&self.label), self.replicas)
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.replicas.iter().flat_map(|contents| &contents.gaps)
    }

    pub fn of(argument: &Path, files: Vec<Contents>) -> Result<Self> {
        let mut replicas: Vec<_> = files.into_iter().flat_map(Contents::split_replicas).collect();
        replicas.iter_mut().for_each(roles::assign);
        let is_empty =
            |contents: &&Contents| contents.leaves.is_empty() && contents.series.is_empty();
        if let Some(empty) = replicas.iter().find(is_empty) {
            let file = empty.files.first().map_or(argument, |file| file);
            return Err(Error::file(file, "the checkpoint is empty: it holds no tensor or value"));
        }
        Ok(Self { label: argument.display().to_string(), replicas })
    }

    /// The files of one save as one checkpoint, with the leaves of each below its key.
    pub fn from_parts(label: &str, parts: Vec<(String, Self)>) -> Self {
        let mut whole = Contents { format: "folder", ..Contents::default() };
        for (key, part) in parts {
            for contents in part.replicas {
                whole.is_nested |= contents.is_nested || !key.is_empty();
                whole.add_all(&key, contents);
            }
        }
        roles::assign(&mut whole);
        Self { label: label.into(), replicas: vec![whole] }
    }

    /// The first replica, with whatever leaves only later ones have.
    pub fn union(&self) -> Cow<'_, Contents> {
        let mut union = Cow::Borrowed(&self.replicas[0]);
        for (name, array) in self.replicas[1..].iter().flat_map(|contents| &contents.leaves) {
            if !union.leaves.contains_key(name) {
                union.to_mut().leaves.insert(name.clone(), array.clone());
            }
        }
        union
    }

    /// Each replica's leaves under the names that `rename` gives, without those it gives none.
    pub fn state<T: AsRef<str>>(&self, rename: impl Fn(&Name) -> Option<T>) -> State {
        let renamed = |contents: &Contents| -> Tensors {
            let leaves = contents.leaves.iter();
            leaves
                .filter_map(|(name, array)| Some((name.renamed(rename(name)?), array.clone())))
                .collect()
        };
        State { replicas: self.replicas.iter().map(renamed).collect() }
    }

    /// Checks the checksums of whatever has not been read.
    pub fn verify(&self) -> Result<()> {
        let leaves = self
            .replicas
            .iter()
            .flat_map(|contents| contents.leaves.values().chain(contents.attributes.values()));
        let outcomes: Vec<_> =
            leaves.collect::<Vec<_>>().par_iter().map(|array| array.verify()).collect();
        outcomes.into_iter().collect()
    }

    /// What its readers chose or left unread.
    pub fn notes(&self) -> Vec<String> {
        let notes: IndexSet<_> =
            self.replicas.iter().flat_map(|contents| &contents.notes).collect();
        notes.into_iter().map(|note| format!("{}: {note}", self.label)).collect()
    }

    /// The key and the name of each file of this folder, of which the other folder has nothing.
    pub fn files_lacking_in(&self, other: &Self) -> Vec<(String, String)> {
        let [own, others] = [self, other].map(Self::parts);
        let has_folders = [self, other].iter().all(|input| input.replicas[0].has_other_files);
        own.into_iter().filter(|(key, _)| has_folders && !others.contains_key(key)).collect()
    }

    /// The files that were read in a folder, by the key of their leaves.
    fn parts(&self) -> IndexMap<String, String> {
        let files = self.replicas.iter().flat_map(|contents| &contents.files);
        let inside = files.filter_map(|file| file.strip_prefix(&self.label).ok());
        let part = |file: &Path| {
            let folders =
                file.parent().into_iter().flatten().map(|name| name.to_string_lossy().into());
            let keys: Vec<String> = folders.chain([key(&file.into())]).collect();
            (keys.join("."), file.display().to_string())
        };
        inside.map(part).collect()
    }

    /// Which file is which replica, if they are several.
    pub fn order(&self) -> Option<String> {
        let files: IndexSet<_> =
            self.replicas.iter().filter_map(|contents| contents.files.first()).collect();
        let names = first_few(files.iter().map(|file| file.display()));
        (files.len() > 1).then(|| {
            format!(
                "The {} replicas of {} are, in order: {names}.",
                self.replicas.len(),
                self.label
            )
        })
    }
}

/// At least one replica, with every leaf under its dotted path.
pub(super) fn read_replicas(argument: &Path) -> Result<Vec<Contents>> {
    Ok(read(argument, Scope::Main)?.into_iter().flat_map(Contents::split_replicas).collect())
}

fn read(argument: &Path, scope: Scope) -> Result<Vec<Contents>> {
    let mut reader = Reader::new(scope);
    let files = match locate::matches(argument)? {
        Some(paths) => {
            reader.read_matches(&Vec::from_iter(paths.iter().map(|path| (&**path).into())))
        }
        None => reader.read(&argument.into()),
    };
    Contents::regroup(files?, |files| shards::finish(files, argument.is_file()))
}

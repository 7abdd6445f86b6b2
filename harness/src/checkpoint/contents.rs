//! What a reader finds in one file or folder.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::bytes::Entry;
use crate::Result;
use crate::state::{Array, Literal, Name, Tensors};
use crate::support::text::{listed, one_line};

/// The text of the leaf that stands for an empty list or dictionary.
pub const EMPTY: &str = "<empty>";

/// How the text begins that stands for a meta tensor.
pub const META: &str = "<meta tensor without data: ";

/// The key in the metadata of a file into which `convert` put a user's per-rank files.
pub const CONVERTED: &str = "replicheck.converted";

/// One replica's leaves under their dotted paths, with what else a report should know.
#[derive(Clone, Default)]
pub struct Contents {
    pub leaves: Tensors,
    /// What pickled modules hold beyond their `state_dict()`.
    pub attributes: Tensors,
    /// The values in a folder's JSON files. Roles and alignment do not see them.
    pub settings: Tensors,
    /// The files that are neither checkpoints nor JSON.
    pub unread: Vec<UnreadFile>,
    /// Whether it has a place for such files: it is a folder, an archive or TorchScript.
    pub has_other_files: bool,
    /// The checkpoints of a run that it holds, whose leaves are not among its own.
    pub series: Vec<Checkpoint>,
    /// The files that should be there, and are not.
    pub gaps: Vec<Gap>,
    /// The leaves of one element that were saved as an `nn.Parameter`, and so are no logged numbers.
    pub scalar_parameters: HashSet<String>,
    /// A safetensors file's free text.
    pub metadata: BTreeMap<String, String>,
    pub format: &'static str,
    /// Whether it has dictionaries inside its dictionary, which a bare state dict never has.
    pub is_nested: bool,
    /// Whether safetensors' own writer made some of it, which sorts tensors and refuses tied ones.
    pub is_from_safetensors: bool,
    /// Whether a scenario saved it, so that the names are a job's already.
    pub is_job: bool,
    /// Whether it is one rank of a model whose shards were put together.
    pub is_merged: bool,
    /// Every file that was read, the one that was named first.
    pub files: Vec<PathBuf>,
    /// Sentences that say what was chosen or not read.
    pub notes: Vec<String>,
}

/// Something that is missing, with the sentence that says so.
#[derive(Clone)]
pub enum Gap {
    /// A rank's file in a folder.
    Rank(String),
    /// A rank's file among those of a pattern, which may be the user's choice.
    UnmatchedRank(String),
    /// Perhaps the last rank's file. Another checkpoint would show it.
    LastRank(String),
    /// The weights that a JSON file describes.
    Weights(String),
}

/// One checkpoint of a series.
#[derive(Clone)]
pub struct Checkpoint {
    pub key: String,
    /// Its folder, or its first file.
    pub path: PathBuf,
    /// None if its folder has no checkpoint file.
    pub replicas: Vec<Contents>,
}

#[derive(Clone)]
pub struct UnreadFile {
    /// Its path inside the checkpoint, with `/` between folders.
    pub name: String,
    pub file: Entry,
}

impl UnreadFile {
    /// Whether the two are the same byte for byte. Not if either cannot be opened.
    pub fn has_bytes_of(&self, other: &Self) -> Result<bool> {
        const BLOCK: u64 = 1 << 17;
        let (Ok(mut a), Ok(mut b)) = (self.file.open(), other.file.open()) else {
            return Ok(false);
        };
        while a.len() == b.len() && a.len() > 0 && a.head(BLOCK)? == b.head(BLOCK)? {
            (a, b) = (a.after(BLOCK), b.after(BLOCK));
        }
        Ok(a.len() == 0 && b.len() == 0)
    }
}

impl Contents {
    /// An empty one, to which each part of a folder is added below its key.
    pub(super) fn folder() -> Self {
        Self { format: "folder", is_nested: true, ..Self::default() }
    }

    /// Adds a leaf. A lone one is called `array`.
    pub fn add(&mut self, path: &str, array: Array) {
        insert(&mut self.leaves, if path.is_empty() { "array" } else { path }.into(), array);
    }

    /// Adds all of `other` below `prefix`.
    pub fn add_all(&mut self, prefix: &str, other: Self) {
        let is_lone = !prefix.is_empty() && other.leaves.len() == 1;
        for (name, array) in other.leaves {
            let name = if is_lone && &*name == "array" { "" } else { &name };
            self.add(&join(prefix, name), array);
        }
        for (name, array) in other.attributes {
            insert(&mut self.attributes, join(prefix, &name).into(), array);
        }
        self.add_settings(prefix, other.settings);
        let slash = if prefix.is_empty() { "" } else { "/" };
        for UnreadFile { name, file } in other.unread {
            self.unread.push(UnreadFile { name: [prefix, slash, &name].concat(), file });
        }
        let series = other.series.into_iter();
        self.series.extend(series.map(|one| Checkpoint { key: join(prefix, &one.key), ..one }));
        self.gaps.extend(other.gaps);
        self.scalar_parameters
            .extend(other.scalar_parameters.iter().map(|name| join(prefix, name)));
        self.is_from_safetensors |= other.is_from_safetensors;
        self.metadata.extend(other.metadata);
        self.files.extend(other.files);
        other.notes.iter().for_each(|note| self.note(note));
    }

    /// Adds each of `replicas` below `key`, and below its number if they are several.
    pub fn add_replicas(&mut self, key: &str, replicas: Vec<Self>) {
        let is_single = replicas.len() == 1;
        for (replica, part) in replicas.into_iter().enumerate() {
            self.add_all(
                &if is_single { key.into() } else { join(key, &replica.to_string()) },
                part,
            );
        }
    }

    pub fn add_settings(&mut self, prefix: &str, settings: Tensors) {
        for (name, array) in settings {
            insert(&mut self.settings, name.renamed(join(prefix, &name)), array);
        }
    }

    /// Runs `change`, which may give more or fewer replicas, and keeps what lay beside them.
    pub(super) fn regroup(
        mut replicas: Vec<Self>,
        change: impl FnOnce(Vec<Self>) -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let take = |one: &mut Self| Self {
            settings: std::mem::take(&mut one.settings),
            unread: std::mem::take(&mut one.unread),
            series: std::mem::take(&mut one.series),
            gaps: std::mem::take(&mut one.gaps),
            has_other_files: one.has_other_files,
            ..Self::default()
        };
        let beside: Vec<_> = replicas.iter_mut().map(take).collect();
        let mut replicas = change(replicas)?;
        let is_same_count = replicas.len() == beside.len();
        for (at, files) in beside.into_iter().enumerate() {
            if let Some(replica) = replicas.get_mut(if is_same_count { at } else { 0 }) {
                replica.has_other_files |= files.has_other_files;
                replica.add_all("", files);
            }
        }
        Ok(replicas)
    }

    /// Makes the leaves of its series its own, each checkpoint's below its key.
    pub(super) fn flatten(&mut self) {
        while !self.series.is_empty() {
            for Checkpoint { key, replicas, .. } in std::mem::take(&mut self.series) {
                self.add_replicas(&key, replicas);
            }
        }
    }

    /// Leaves whose names all begin `replicaN/`, with no N left out, are that many replicas.
    pub(super) fn split_replicas(mut self) -> Vec<Self> {
        let split = || {
            let mut replicas = Vec::new();
            for (name, array) in &self.leaves {
                let (digits, name) = name.strip_prefix("replica")?.split_once('/')?;
                let replica = digits.parse::<usize>().ok().filter(|&at| at < self.leaves.len())?;
                replicas.resize_with(replicas.len().max(replica + 1), Tensors::new);
                if replicas[replica].insert(name.into(), array.clone()).is_some() {
                    return None;
                }
            }
            (!replicas.is_empty() && !replicas.iter().any(Tensors::is_empty)).then_some(replicas)
        };
        let Some(replicas) = split() else { return vec![self] };
        // `convert` marks the replicas that it joins, whose names are still the user's.
        (self.leaves, self.is_job) = (Tensors::new(), self.metadata.remove(CONVERTED).is_none());
        let metadata = std::mem::take(&mut self.metadata);
        let (unread, series) = (std::mem::take(&mut self.unread), std::mem::take(&mut self.series));
        let mut replicas: Vec<_> =
            replicas.into_iter().map(|leaves| Self { leaves, ..self.clone() }).collect();
        (replicas[0].metadata, replicas[0].unread, replicas[0].series) = (metadata, unread, series);
        replicas
    }

    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }
}

/// Keys such as `1` and `"1"` give one path, so a later one takes `#` and its place in the file.
pub fn insert(tensors: &mut Tensors, mut name: Name, array: Array) {
    while tensors.contains_key(&name) {
        name = name.renamed(format!("{name}#{}", tensors.len()));
    }
    tensors.insert(name, array);
}

pub fn is_empty_container(array: &Array) -> bool {
    Literal::of(array) == Some(EMPTY.as_bytes())
}

pub fn is_meta(array: &Array) -> bool {
    Literal::of(array).is_some_and(|text| text.starts_with(META.as_bytes()))
}

pub fn join(prefix: &str, key: &str) -> String {
    let dot = if prefix.is_empty() || key.is_empty() { "" } else { "." };
    [prefix, dot, key].concat()
}

/// The first few items in backticks, and how many more there are.
pub fn first_few(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    one_line(&listed(items, 8))
}

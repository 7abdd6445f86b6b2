//! What a reader finds in one file or folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::state::{Array, Literal, Name, Tensors};
use crate::support::text::listed;

/// The text of the leaf that stands for an empty list or dictionary.
pub const EMPTY: &str = "<empty>";

/// The key in the metadata of a file into which `convert` put a user's per-rank files.
pub const CONVERTED: &str = "replicheck.converted";

/// One replica's leaves under their dotted paths, with what else a report should know.
#[derive(Clone, Default)]
pub struct Contents {
    pub leaves: Tensors,
    /// What pickled modules hold beyond their `state_dict()`.
    pub attributes: Tensors,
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

impl Contents {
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
        self.is_from_safetensors |= other.is_from_safetensors;
        self.metadata.extend(other.metadata);
        self.files.extend(other.files);
        other.notes.iter().for_each(|note| self.note(note));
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
        let mut replicas: Vec<_> =
            replicas.into_iter().map(|leaves| Self { leaves, ..self.clone() }).collect();
        replicas[0].metadata = metadata;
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

pub fn join(prefix: &str, key: &str) -> String {
    let dot = if prefix.is_empty() || key.is_empty() { "" } else { "." };
    [prefix, dot, key].concat()
}

/// The first few items in backticks, and how many more there are.
pub fn first_few(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    listed(items, 8)
}

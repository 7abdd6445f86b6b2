//! What the entries of a folder are, by their names and first bytes.

use super::distributed;
use super::paths::{is_index, stem_and_extension, without_digits};
use crate::Result;
use crate::checkpoint::bytes::Entry;
use crate::checkpoint::formats;

/// Such a file is read even if its content is unknown, so that a damaged one is not skipped.
const EXTENSIONS: [&str; 9] =
    ["safetensors", "pt", "pth", "ckpt", "bin", "pkl", "npy", "npz", "params"];
/// What Hugging Face's libraries call a model's weights.
const WEIGHTS: [&str; 4] =
    ["model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"];
/// What Lightning and Megatron save beside a distributed checkpoint's shards.
pub const BESIDE_SHARDS: [&str; 2] = ["meta.pt", "common.pt"];
const MAX_DEPTH: usize = 32;
const MAX_FILES: usize = 100_000;

/// How much of a folder is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The checkpoint that a loader would take from it.
    Main,
    /// Also its subfolders, archives and JSON files. The checkpoints of a series are kept apart.
    All,
}

/// A folder's entries, in numeric order.
#[derive(Default)]
pub struct Listing {
    /// The files and folders to read as checkpoints.
    pub parts: Vec<Entry>,
    /// `pytorch_model.bin`, or its index and shards, where the model is in safetensors too.
    pub copy: Vec<Entry>,
    pub others: Vec<Entry>,
}

impl Listing {
    pub fn of(folder: &Entry, scope: Scope) -> Result<Self> {
        let mut entries = folder.entries()?;
        let is_distributed = distributed::is_in(folder);
        if is_distributed {
            entries.retain(|entry| !distributed::is_part(entry));
        } else if entries.iter().any(is_shard) {
            return Err(folder.error("it has shards but no .metadata: the save did not finish"));
        }
        let has_files = scope == Scope::Main && entries.iter().any(is_checkpoint_file);
        let mut listing = Self::default();
        for entry in entries {
            let is_part = match scope {
                Scope::All => files_in(&entry)?.iter().any(|file| is_shard(file) || may_read(file)),
                Scope::Main if is_distributed => BESIDE_SHARDS.contains(&&*entry.name()),
                // Beside a model's own files, a folder is most often one of its earlier checkpoints.
                Scope::Main => is_checkpoint_file(&entry) || holds_checkpoint(&entry, !has_files),
            };
            if is_part { &mut listing.parts } else { &mut listing.others }.push(entry);
        }
        if listing.parts.is_empty() && !is_distributed && scope == Scope::Main {
            return Self::of(folder, Scope::All);
        }
        let parts = &mut listing.parts;
        if parts.iter().any(|file| is_weights(file) && file.name().contains(".safetensors")) {
            listing.copy.extend(parts.extract_if(.., |file| {
                file.name().starts_with("pytorch_model") && file.name().contains(".bin")
            }));
        }
        Ok(listing)
    }
}

/// Whether the parts differ only in a number that may be a rank, or a shard's.
pub fn are_ranks(parts: &[Entry]) -> bool {
    let Some(first) = parts.first() else { return false };
    let pattern = without_digits(&first.name());
    let has = |word: &str| pattern.to_lowercase().contains(word);
    let counts_time = ["epoch", "step", "iter"].into_iter().any(has);
    (parts.len() == 1 || has("rank") || !(counts_time || first.is_dir()))
        && parts.iter().all(|part| without_digits(&part.name()) == pattern)
}

/// The file itself, or the files of a folder at any depth.
pub fn files_in(entry: &Entry) -> Result<Vec<Entry>> {
    let (mut files, mut open) = (Vec::new(), vec![(entry.clone(), 0)]);
    for _ in 0..MAX_FILES {
        match open.pop() {
            None => return Ok(files),
            Some((file, _)) if !file.is_dir() => files.push(file),
            Some((folder, MAX_DEPTH)) => {
                return Err(folder.error(format!("folders nest over {MAX_DEPTH} levels deep")));
            }
            Some((folder, depth)) => {
                open.extend(folder.entries()?.into_iter().rev().map(|entry| (entry, depth + 1)));
            }
        }
    }
    Err(entry.error(format!("it holds over {MAX_FILES} files: name a checkpoint's own folder")))
}

/// Whether its name says that it is a checkpoint, so that a failure to read it is damage.
pub fn has_checkpoint_name(file: &Entry) -> bool {
    let name = file.name();
    let is_foreign = name.starts_with("openvino") || name.starts_with("ggml");
    is_index(file) || !is_foreign && EXTENSIONS.contains(&stem_and_extension(&name).1)
}

fn is_checkpoint_file(file: &Entry) -> bool {
    let is_named = || has_checkpoint_name(file) && !file.name().ends_with(".gz");
    !file.is_dir() && (is_named() || file.open().is_ok_and(|file| formats::is_checkpoint(&file)))
}

fn may_read(file: &Entry) -> bool {
    has_checkpoint_name(file) || file.open().is_ok_and(|file| formats::may_hold_checkpoint(&file))
}

fn is_shard(file: &Entry) -> bool {
    file.name().ends_with(".distcp")
}

/// Whether a folder holds a distributed checkpoint, finished or not, or if `or_files`, any other.
fn holds_checkpoint(folder: &Entry, or_files: bool) -> bool {
    let counts = |entry: &Entry| is_shard(entry) || (or_files && is_checkpoint_file(entry));
    distributed::is_in(folder) || folder.entries().is_ok_and(|entries| entries.iter().any(counts))
}

/// The key under which a part's leaves go.
pub fn key(part: &Entry) -> String {
    let name = part.name();
    if part.is_dir() {
        name.into()
    } else if is_weights(part) {
        "model".into()
    } else {
        stem_and_extension(&name).0.into()
    }
}

fn is_weights(file: &Entry) -> bool {
    WEIGHTS.contains(&file.name().trim_end_matches(".index.json").trim_end_matches(".gz"))
}

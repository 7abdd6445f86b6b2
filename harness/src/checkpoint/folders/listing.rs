//! What the entries of a folder are, by their names and first bytes.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::distributed;
use super::paths::{is_index, name};
use crate::checkpoint::formats;
use crate::checkpoint::locate::numeric_order;
use crate::{Error, Result};

/// Such a file is read even if its content is unknown, so that a damaged one is not skipped.
const EXTENSIONS: [&str; 9] =
    ["safetensors", "pt", "pth", "ckpt", "bin", "pkl", "npy", "npz", "params"];
/// What Hugging Face's libraries call a model's weights.
const WEIGHTS: [&str; 4] =
    ["model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"];
/// What Lightning and Megatron save beside a distributed checkpoint's shards.
const BESIDE_SHARDS: [&str; 2] = ["meta.pt", "common.pt"];

/// A folder's entries that are not hidden, in numeric order.
pub struct Listing {
    /// The files and folders to read.
    pub parts: Vec<PathBuf>,
    pub unread: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let mut entries = entries(folder)?;
        let is_shard = |entry: &PathBuf| distributed::is_part(entry);
        let (mut parts, mut unread): (Vec<_>, Vec<_>);
        if distributed::is_in(folder) {
            entries.retain(|entry| !is_shard(entry));
            (parts, unread) =
                entries.into_iter().partition(|entry| BESIDE_SHARDS.contains(&&*name(entry)));
        } else if entries.iter().any(|entry| extension(entry) == "distcp") {
            let reason = "it has shards but no .metadata: the save did not finish";
            return Err(Error::file(folder, reason));
        } else {
            // Beside a model's own files, a folder is most often one of its earlier checkpoints.
            let has_files = entries.iter().any(|entry| is_checkpoint_file(entry));
            (parts, unread) = entries.into_iter().partition(|entry| {
                is_checkpoint_file(entry) || holds_checkpoint(entry, !has_files)
            });
        }
        // A model that is there in both formats is read once.
        if parts.iter().any(|file| is_weights(file) && name(file).contains(".safetensors")) {
            unread.extend(parts.extract_if(.., |file| {
                name(file).starts_with("pytorch_model") && name(file).contains(".bin")
            }));
        }
        Ok(Self { parts, unread })
    }

    /// Whether the parts differ only in a number that may be a rank, or a shard's.
    pub fn is_one_series(&self) -> bool {
        let Some(first) = self.parts.first() else { return false };
        let series = without_digits(first).to_lowercase();
        let counts_time = ["epoch", "step", "iter"].iter().any(|word| series.contains(word));
        (self.parts.len() == 1 || series.contains("rank") || !(counts_time || first.is_dir()))
            && self.parts.iter().all(|part| without_digits(part) == without_digits(first))
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let found = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        found.map_err(|error| Error::file(folder, format!("cannot be read: {error}")))?;
    entries.retain(|entry| !name(entry).starts_with('.'));
    entries.sort_by(|a, b| numeric_order(&name(a), &name(b)));
    Ok(entries)
}

fn is_checkpoint_file(path: &Path) -> bool {
    let has_known_name = is_index(path) || EXTENSIONS.contains(&extension(path));
    !path.is_dir() && (has_known_name || formats::is_checkpoint(path))
}

/// Whether a folder holds a distributed checkpoint, finished or not, or if `or_files`, any other.
fn holds_checkpoint(folder: &Path, or_files: bool) -> bool {
    let counts =
        |entry: &PathBuf| extension(entry) == "distcp" || (or_files && is_checkpoint_file(entry));
    distributed::is_in(folder) || entries(folder).is_ok_and(|entries| entries.iter().any(counts))
}

/// The key under which a part's leaves go.
pub fn key(part: &Path) -> Cow<'_, str> {
    if part.is_dir() {
        name(part)
    } else if is_weights(part) {
        "model".into()
    } else {
        part.file_stem().unwrap_or_default().to_string_lossy()
    }
}

fn extension(file: &Path) -> &str {
    file.extension().and_then(|extension| extension.to_str()).unwrap_or("")
}

fn is_weights(file: &Path) -> bool {
    WEIGHTS.contains(&name(file).trim_end_matches(".index.json"))
}

fn without_digits(file: &Path) -> String {
    name(file).replace(|letter: char| letter.is_ascii_digit(), "")
}

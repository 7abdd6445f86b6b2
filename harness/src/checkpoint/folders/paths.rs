//! The names and paths of the files that make up a checkpoint.

use std::path::{Component, Path};

use crate::Result;
use crate::checkpoint::bytes::Entry;

/// A name without its extension, and the extension. A last `.gz` is dropped first.
pub fn stem_and_extension(name: &str) -> (&str, &str) {
    let name = name.strip_suffix(".gz").unwrap_or(name);
    name.rsplit_once('.').unwrap_or((name, ""))
}

pub fn without_digits(name: &str) -> String {
    name.replace(|letter: char| letter.is_ascii_digit(), "")
}

/// Flax and TensorFlow have such an index too, but their shards cannot be read.
pub fn is_index(file: &Entry) -> bool {
    let name = file.name();
    let indexed = name.strip_suffix(".index.json");
    indexed.is_some_and(|name| !name.ends_with(".msgpack") && !name.ends_with(".h5"))
}

/// The file that an index or metadata file names. It may be a link, as in Hugging Face's cache.
pub fn shard(listing: &Entry, relative: &str) -> Result<Entry> {
    let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(relative).components().all(is_inside) {
        return Err(listing.error(format!("it points outside its folder, to `{relative}`")));
    }
    let file = listing.folder().join(relative);
    if !file.exists() {
        return Err(listing.error(format!("the shard `{relative}` is missing")));
    }
    Ok(file)
}

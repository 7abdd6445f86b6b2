//! The paths of the files that make up a checkpoint.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

pub fn name(file: &Path) -> Cow<'_, str> {
    file.file_name().unwrap_or_default().to_string_lossy()
}

pub fn is_index(file: &Path) -> bool {
    name(file).ends_with(".index.json")
}

/// The file that an index or metadata file names. It may be a link, as in Hugging Face's cache.
pub fn shard(listing: &Path, relative: &str) -> Result<PathBuf> {
    let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(relative).components().all(is_inside) {
        return Err(Error::file(listing, format!("it points outside its folder, to `{relative}`")));
    }
    let path = folder_of(listing).join(relative);
    if !path.exists() {
        return Err(Error::file(listing, format!("the shard `{relative}` is missing")));
    }
    Ok(path)
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

//! Checkpoints that are several files.

mod distributed;
mod index;
mod listing;
mod paths;

use std::path::{Path, PathBuf};

use super::bytes::Span;
use super::contents::{Contents, first_few};
use super::formats;
use crate::{Error, Result};
use listing::Listing;
use paths::{folder_of, is_index, name};

/// Reads a file, an index or a folder. Only a folder of per-rank files gives more than one replica.
pub fn read(path: &Path) -> Result<Vec<Contents>> {
    if !path.is_dir() {
        return Ok(vec![read_file(path)?]);
    }
    let listing = Listing::of(path)?;
    let mut replicas = if distributed::is_in(path) {
        let mut contents = distributed::read(path)?;
        for part in &listing.parts {
            contents.add_all("", formats::read(part)?);
        }
        vec![contents]
    } else if listing.parts.is_empty() {
        return Err(Error::file(path, "the folder holds no checkpoint"));
    } else if listing.is_one_series() {
        read_all(&listing.parts)?
    } else {
        vec![read_parts(&listing.parts)?]
    };
    if !listing.unread.is_empty() {
        let names = first_few(listing.unread.iter().map(|entry| name(entry)));
        replicas[0].note(&format!("Not read in the folder: {names}."));
    }
    Ok(replicas)
}

/// Reads each path as a replica, unless they are the numbered shards of one model.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Contents>> {
    if let Some(whole) = index::read_numbered(paths)? {
        return Ok(vec![whole]);
    }
    let mut replicas = Vec::new();
    for path in paths {
        replicas.extend(read(path)?);
    }
    Ok(replicas)
}

fn read_file(path: &Path) -> Result<Contents> {
    if path.ends_with(distributed::METADATA) {
        return distributed::read(folder_of(path));
    }
    formats::read(path).or_else(|refusal| match Span::open(path) {
        Ok(file) if index::is_format(&file.head(64)?) => index::read(&file),
        _ => Err(refusal),
    })
}

/// Entries with different jobs, as Hugging Face's trainer leaves them: each goes under its own name.
fn read_parts(paths: &[PathBuf]) -> Result<Contents> {
    let (indices, others): (Vec<_>, Vec<_>) = paths.iter().partition(|path| is_index(path));
    let mut parts: Vec<(String, Contents)> = Vec::new();
    for path in indices.into_iter().chain(others) {
        if parts.iter().any(|(_, part)| part.files.contains(path)) {
            continue;
        }
        let (key, replicas) = (listing::key(path), read(path)?);
        let is_single = replicas.len() == 1;
        parts.extend(replicas.into_iter().enumerate().map(|(replica, part)| {
            (if is_single { key.to_string() } else { format!("{key}.{replica}") }, part)
        }));
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0).1);
    }
    let mut contents = Contents { format: "folder", is_nested: true, ..Contents::default() };
    parts.into_iter().for_each(|(key, part)| contents.add_all(&key, part));
    Ok(contents)
}

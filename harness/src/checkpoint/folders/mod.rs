//! Checkpoints that are several files.

mod distributed;
mod index;
mod listing;
mod paths;
mod sliced;

use std::path::{Path, PathBuf};

use super::bytes::Span;
use super::contents::{Contents, first_few};
use super::{formats, shards};
use crate::{Error, Result};
use listing::Listing;
use paths::{folder_of, is_index, name};

/// Reads a file, an index or a folder. Only a folder of per-rank files gives more than one replica.
pub fn read(path: &Path) -> Result<Vec<Contents>> {
    if !path.is_dir() {
        return read_file(path);
    }
    let listing = Listing::of(path)?;
    let mut replicas = if distributed::is_in(path) {
        let mut replicas = distributed::read(path)?;
        for part in &listing.parts {
            let part = formats::read(part)?;
            replicas.iter_mut().for_each(|contents| contents.add_all("", part.clone()));
        }
        replicas
    } else if listing.parts.is_empty() {
        return Err(Error::file(path, "the folder holds no checkpoint"));
    } else if let Some(replicas) = read_sharded(&listing.parts, true)? {
        replicas
    } else if listing.is_one_series() {
        shards::merge(read_all(&listing.parts)?)?
    } else {
        shards::merge(vec![read_parts(&listing.parts)?])?
    };
    if !listing.unread.is_empty() {
        let names = first_few(listing.unread.iter().map(|entry| name(entry)));
        replicas[0].note(&format!("Not read in the folder: {names}."));
    }
    Ok(replicas)
}

/// Reads each path as a replica, unless they are the numbered shards of one model.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Contents>> {
    if let Some(replicas) = read_sharded(paths, false)? {
        return Ok(replicas);
    }
    if let Some(whole) = index::read_numbered(paths)? {
        return Ok(vec![whole]);
    }
    let mut replicas = Vec::new();
    for path in paths {
        replicas.extend(read(path)?);
    }
    Ok(replicas)
}

/// Reads the files of a sharded checkpoint that is known by their names, and any others beside them.
fn read_sharded(paths: &[PathBuf], is_folder: bool) -> Result<Option<Vec<Contents>>> {
    let is_zero = paths.iter().any(|path| shards::zero::is_file(path));
    let is_own = if is_zero { shards::zero::is_file } else { sliced::is_file };
    let (own, others): (Vec<_>, Vec<_>) = paths.iter().partition(|path| is_own(path));
    let folders = || paths.iter().map(|path| folder_of(path));
    if own.is_empty() || folders().min() != folders().max() {
        return Ok(None);
    }
    let files = own.into_iter().map(|path| formats::read(path)).collect::<Result<_>>()?;
    let merged =
        if is_zero { shards::zero::merge(files, is_folder)? } else { sliced::merge(files)? };
    let Some(mut replicas) = merged else { return Ok(None) };
    for path in others {
        for part in read(path)? {
            replicas.iter_mut().for_each(|rank| rank.add_all(&listing::key(path), part.clone()));
        }
    }
    Ok(Some(replicas))
}

fn read_file(path: &Path) -> Result<Vec<Contents>> {
    if path.ends_with(distributed::METADATA) {
        return distributed::read(folder_of(path));
    }
    let contents = formats::read(path).or_else(|refusal| match Span::open(path) {
        Ok(file) if index::is_format(&file.head(64)?) => index::read(&file),
        _ => Err(refusal),
    });
    Ok(vec![contents?])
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

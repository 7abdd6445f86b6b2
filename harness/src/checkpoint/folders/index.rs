//! A model in several files, with a JSON index that says which holds each tensor.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Deserialize;

use super::paths::shard;
use crate::checkpoint::bytes::Entry;
use crate::checkpoint::contents::Contents;
use crate::checkpoint::formats;
use crate::{Error, Result};

const MAX_BYTES: u64 = 1 << 26;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Deserialize)]
struct Index {
    weight_map: serde_json::Map<String, serde_json::Value>,
}

pub fn is_format(head: &[u8]) -> bool {
    head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start().starts_with(b"{")
}

pub fn read(entry: &Entry) -> Result<Contents> {
    let file = entry.open()?;
    if file.len() > MAX_BYTES {
        return Err(file.error("JSON, and over the limit of 64 MiB for an index of shards"));
    }
    let text = file.head(file.len())?;
    let index: Index =
        serde_json::from_slice(text.strip_prefix(BOM).unwrap_or(&text)).map_err(|error| {
            let what = if error.is_eof() {
                "cut short (truncated)"
            } else {
                "JSON, but no index of shards"
            };
            file.error(format!("{what}: {error}"))
        })?;
    let mut shards: IndexMap<_, (Entry, Vec<&str>)> = IndexMap::new();
    for (tensor, relative) in &index.weight_map {
        let relative = relative
            .as_str()
            .ok_or_else(|| file.error(format!("it names no file for `{tensor}`")))?;
        let shard = shard(entry, relative)?;
        shards.entry(shard.path.clone()).or_insert((shard, Vec::new())).1.push(tensor);
    }
    shards.sort_unstable_keys();
    let mut contents = Contents {
        format: "shards with an index",
        files: vec![file.path().into()],
        ..Contents::default()
    };
    for (path, (shard, listed)) in shards {
        let part = formats::read(&shard.open()?)?;
        if let Some(absent) = listed.iter().find(|&&tensor| !part.leaves.contains_key(tensor)) {
            return Err(Error::file(
                &path,
                format!("`{absent}` is missing, though the index puts it here"),
            ));
        }
        add_shard(&mut contents, part)?;
    }
    Ok(contents)
}

/// Reads `model-00001-of-00002.safetensors` and the other shards as one, if that is what the paths are.
pub fn read_numbered(paths: &[Entry]) -> Result<Option<Contents>> {
    let numbers: Option<BTreeSet<_>> =
        paths.iter().map(|path| number_and_count(&path.name())).collect();
    let Some(numbers) = numbers.filter(|numbers| numbers.len() == paths.len()) else {
        return Ok(None);
    };
    if let Some((_, count)) = numbers.iter().find(|(_, count)| *count != paths.len()) {
        let reason = format!(
            "a shard is missing: the names say there are {count}, but there are {}",
            paths.len()
        );
        return Err(paths[0].error(reason));
    }
    let mut contents = Contents { format: "shards", ..Contents::default() };
    for path in paths {
        add_shard(&mut contents, formats::read(&path.open()?)?)?;
    }
    Ok(Some(contents))
}

/// If `entry` is a numbered shard: the name of the model, and all of its shards among `entries`.
pub fn numbered_like(entry: &Entry, entries: &[Entry]) -> Option<(String, Vec<Entry>)> {
    let model = |entry: &Entry| {
        let name = entry.name();
        let (before, after) = number_and_count(&name).and(name.split_once("-of-"))?;
        Some((before.rsplit_once('-')?.0.to_owned(), after.to_owned()))
    };
    let own = model(entry)?;
    let shards = entries.iter().filter(|other| model(other).as_ref() == Some(&own));
    let shards = shards.cloned().collect();
    Some((own.0, shards))
}

fn number_and_count(name: &str) -> Option<(usize, usize)> {
    let (before, after) = name.split_once("-of-")?;
    let number = before.rsplit_once('-').filter(|(_, digits)| digits.len() >= 5)?.1;
    Some((number.parse().ok()?, after.split('.').next()?.parse().ok()?))
}

fn add_shard(contents: &mut Contents, shard: Contents) -> Result<()> {
    if let Some(twice) = shard.leaves.keys().find(|&name| contents.leaves.contains_key(name)) {
        return Err(Error::file(&shard.files[0], format!("`{twice}` is in another shard too")));
    }
    contents.add_all("", shard);
    Ok(())
}

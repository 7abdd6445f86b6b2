//! Which leaves are which rank's, and what is left of the ranks once their shards are merged.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;

use crate::Result;
use crate::checkpoint::bytes::Shard;
use crate::checkpoint::contents::{Contents, first_few, join};
use crate::state::{Array, Name, Tensors};

/// Larger tensors are not read just to find out whether the ranks agree.
const MAX_COMPARED_BYTES: usize = 1 << 16;

/// A folder with several files for each rank, such as `model_rank0.pt` and `optim_rank0.pt`, is read
/// as one checkpoint with a key for each file. If those hold shards, this makes it one for each rank.
pub fn split(mut files: Vec<Contents>) -> Vec<Contents> {
    let [folder] = &mut files[..] else { return files };
    let sharded = folder.leaves.iter().filter(|(_, array)| Shard::of(array).is_some());
    let sharded: HashSet<_> = sharded.filter_map(|(name, _)| Some(numbered(name)?.0)).collect();
    if folder.format != "folder" || sharded.is_empty() {
        return files;
    }
    let (mut own, mut common) = (BTreeMap::<usize, Vec<_>>::new(), Tensors::new());
    for (name, array) in &folder.leaves {
        match numbered(name).filter(|(key, ..)| sharded.contains(key) || key.contains("rank")) {
            Some((key, rank, rest)) => {
                own.entry(rank).or_default().push((join(without_rank(key), rest), array.clone()));
            }
            None => _ = common.insert(name.clone(), array.clone()),
        }
    }
    if own.len() < 2 {
        return files;
    }
    folder.leaves = common;
    let rank = |leaves: Vec<(String, Array)>| {
        let mut contents = folder.clone();
        leaves.into_iter().for_each(|(name, array)| contents.add(&name, array));
        contents
    };
    own.into_values().map(rank).collect()
}

/// The name's first key without the number that it ends in, that number, and the rest of the name.
fn numbered(name: &str) -> Option<(&str, usize, &str)> {
    let (key, rest) = name.split_once('.')?;
    let stem = key.trim_end_matches(|letter: char| letter.is_ascii_digit());
    Some((stem, key[stem.len()..].parse().ok()?, rest))
}

/// `model` for `model_rank_` and for `model_world_size_8_rank_`.
fn without_rank(key: &str) -> &str {
    let end = ["world_size", "rank"].iter().find_map(|word| key.find(word));
    key[..end.unwrap_or(key.len())].trim_end_matches(['_', '-'])
}

/// Gives every rank all the ranks' arrays of these names, as `NAME.rank0` and so on. They are then
/// checked like any tensor, but not compared with each other.
pub fn keep_apart(ranks: &mut [Contents], names: &IndexSet<Name>, why: &str) {
    let mut parts = Vec::new();
    for (rank, contents) in ranks.iter_mut().enumerate() {
        let held = names.iter().filter_map(|name| Some((name, contents.leaves.get(name)?)));
        parts.extend(held.map(|(name, array)| (format!("{name}.rank{rank}"), unmarked(array))));
        contents.leaves.retain(|name, _| !names.contains(name));
    }
    for contents in ranks.iter_mut() {
        parts.iter().for_each(|(name, array)| contents.add(name, array.clone()));
    }
    if !parts.is_empty() {
        ranks[0].note(&format!(
            "Not put together, because {why}: {}. Each rank's part is a tensor of its own.",
            first_few(names)
        ));
    }
}

fn unmarked(array: &Array) -> Array {
    Shard::of(array).map_or(array, |shard| &shard.local).clone()
}

/// Makes the ranks one replica, if it is cheap to see that they all hold the same.
pub fn collapse(mut ranks: Vec<Contents>) -> Result<Vec<Contents>> {
    ranks.iter_mut().for_each(|rank| rank.is_merged = true);
    for other in &ranks[1..] {
        let first = &ranks[0];
        if !(same(&first.leaves, &other.leaves)? && same(&first.attributes, &other.attributes)?) {
            return Ok(ranks);
        }
    }
    let mut first = ranks.remove(0);
    for other in ranks {
        first.files.extend(other.files);
        other.notes.iter().for_each(|note| first.note(note));
    }
    Ok(vec![first])
}

fn same(first: &Tensors, other: &Tensors) -> Result<bool> {
    for (name, a) in first {
        let Some(b) = other.get(name) else { return Ok(false) };
        let is_cheap = a.byte_len() <= MAX_COMPARED_BYTES;
        if !(a.is(b) || is_cheap && crate::compare::identical(a, b)?) {
            return Ok(false);
        }
    }
    Ok(first.len() == other.len())
}

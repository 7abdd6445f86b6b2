//! The storages and tensors that PyTorch saved apart from their pickle until early 2017: a count,
//! then a small pickle and raw bytes for each.

use std::collections::HashMap;

use super::graph::{Pickle, Value};
use super::storage::{Storages, element};
use crate::Result;
use crate::checkpoint::bytes::{Blob, Span, View};
use crate::state::Element;

const MAX_ENTRIES: usize = 1 << 20;

type Flat = HashMap<String, (Blob, Element)>;

/// Every storage and tensor, under the number by which the main pickle refers to it.
pub fn load(storages: Span, mut rest: Span) -> Result<Storages<'static>> {
    let flat = flat(storages)?;
    let mut views = HashMap::new();
    for _ in 0..count(&mut rest)? {
        let entry = Pickle::next(&mut rest)?;
        let Some(&[tensor, storage, _]) = entry.list(entry.root) else {
            return Err(damaged(&entry));
        };
        let (blob, element) = flat.get(&key(&entry, storage)?).ok_or_else(|| damaged(&entry))?;
        // The upper half of this word may be garbage.
        let axes = Some(word(&mut rest)? as u32).filter(|&axes| axes <= 64);
        let axes = axes.ok_or_else(|| damaged(&entry))?;
        let mut words = || (0..axes).map(|_| word(&mut rest)).collect::<Result<Vec<_>>>();
        let (shape, strides, offset) = (words()?, words()?, word(&mut rest)?);
        let dense = View::row_major(blob.clone(), *element, shape);
        // There were no scalars yet, so a tensor without axes is an empty one.
        let view = match axes {
            0 => View::row_major(dense.blob, *element, vec![0]),
            _ => View { offset, strides, ..dense },
        };
        views.insert(key(&entry, tensor)?, view);
    }
    for (key, (blob, element)) in flat {
        let shape = vec![blob.len() as usize / element.size()];
        views.insert(key, View::row_major(blob, element, shape));
    }
    Ok(Storages { views, ..Storages::default() })
}

/// The storages, and then the parts of them that were storages too.
fn flat(mut rest: Span) -> Result<Flat> {
    let mut flat = Flat::new();
    for _ in 0..count(&mut rest)? {
        let entry = Pickle::next(&mut rest)?;
        let Some(&[storage, .., class]) = entry.list(entry.root) else {
            return Err(damaged(&entry));
        };
        let element = element(&entry, class).map_err(|why| rest.error(format!("it {why}")))?;
        let len = word(&mut rest)?.saturating_mul(element.size());
        flat.insert(key(&entry, storage)?, (rest.next(len as u64, "a storage")?.into(), element));
    }
    let parts = Pickle::next(&mut rest)?;
    for &part in parts.list(parts.root).ok_or_else(|| damaged(&parts))? {
        let Some(&[part, whole, offset, count]) = parts.list(part) else {
            return Err(damaged(&parts));
        };
        let found = flat.get(&key(&parts, whole)?).and_then(|(blob, element)| {
            let bytes = |count| Some(parts.size(count)?.checked_mul(element.size())? as u64);
            Some((blob.part(bytes(offset)?, bytes(count)?)?, *element))
        });
        flat.insert(key(&parts, part)?, found.ok_or_else(|| damaged(&parts))?);
    }
    Ok(flat)
}

fn count(rest: &mut Span) -> Result<usize> {
    let count = Pickle::next(rest)?;
    count.size(count.root).filter(|&count| count <= MAX_ENTRIES).ok_or_else(|| damaged(&count))
}

fn key(pickle: &Pickle, address: Value) -> Result<String> {
    pickle.size(address).map(|address| address.to_string()).ok_or_else(|| damaged(pickle))
}

fn word(rest: &mut Span) -> Result<usize> {
    Ok(u64::from_le_bytes(rest.next_bytes("a size")?).try_into().unwrap_or(usize::MAX))
}

fn damaged(pickle: &Pickle) -> crate::Error {
    pickle.error("its list of tensors or storages is damaged")
}

//! PyTorch's storages, and how a pickle refers to them.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;

use super::graph::{Pickle, Reason, Value};
use crate::checkpoint::bytes::{Blob, View};
use crate::state::Element;

/// The bytes that a pickle's persistent ids refer to, by key.
#[derive(Default)]
pub struct Storages<'a> {
    pub blobs: Cow<'a, IndexMap<String, Blob>>,
    /// What comes before a key among the blobs.
    pub prefix: String,
    pub is_big_endian: bool,
    /// Whole tensors, in the oldest format.
    pub views: HashMap<String, View>,
}

/// `("storage", class, key, device, count)`, and in legacy files a part of that storage.
pub struct StorageId<'a> {
    pub key: &'a str,
    pub element: Element,
    count: usize,
    offset: usize,
}

impl<'a> StorageId<'a> {
    pub fn of(pickle: &'a Pickle, id: Value) -> Reason<Self> {
        let unknown = || "refers to data that was saved outside the file".to_owned();
        let Some(&[kind, class, key, _, count, ref more @ ..]) = pickle.list(id) else {
            return Err(unknown());
        };
        let key = pickle.str(key).filter(|_| pickle.str(kind) == Some("storage"));
        let (offset, count) = match more.first().and_then(|&part| pickle.list(part)) {
            Some(&[_, offset, count]) => (pickle.size(offset), pickle.size(count)),
            _ => (Some(0), pickle.size(count)),
        };
        let ((key, offset), count) = key.zip(offset).zip(count).ok_or_else(unknown)?;
        Ok(Self { key, element: element(pickle, class)?, count, offset })
    }

    /// The storage as a flat array.
    pub fn view(&self, storages: &Storages) -> Reason<View> {
        let Self { key, element, count, offset } = *self;
        let blob = storages.blobs.get(&[&storages.prefix, key].concat());
        let blob = blob.ok_or_else(|| format!("needs the storage `{key}`, which is missing"))?;
        let bytes = |count: usize| (count as u64).saturating_mul(element.size() as u64);
        let part = blob.part(bytes(offset), bytes(count)).ok_or_else(|| {
            format!("has a storage of size {count}, of which the file holds {} bytes", blob.len())
        })?;
        let is_big_endian = storages.is_big_endian;
        Ok(View { is_big_endian, ..View::row_major(part, element, vec![count]) })
    }
}

pub fn element(pickle: &Pickle, global: Value) -> Reason<Element> {
    let name = pickle.global(global).unwrap_or("?");
    Element::of_torch(name).ok_or_else(|| format!("has the type {name}, which is not supported"))
}

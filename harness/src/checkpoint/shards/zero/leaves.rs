//! Python values, read back from the leaves that a pickle was flattened into.

use crate::checkpoint::contents::Contents;
use crate::state::{Array, DType, Literal};

/// The leaves below `path`, under the rest of their names.
pub fn entries<'a>(file: &'a Contents, path: &str) -> impl Iterator<Item = (&'a str, &'a Array)> {
    let leaves = file.leaves.iter();
    leaves
        .filter_map(move |(name, array)| Some((name.strip_prefix(path)?.strip_prefix('.')?, array)))
}

pub fn text(array: &Array) -> Option<&str> {
    str::from_utf8(Literal::of(array).filter(|_| array.dtype() == DType::Text)?).ok()
}

/// A Python integer, or a list of them. A long list is one leaf.
pub fn integers(file: &Contents, path: &str) -> Vec<usize> {
    let items = (0..).map_while(|index| file.leaves.get(format!("{path}.{index}").as_str()));
    file.leaves.get(path).into_iter().chain(items).flat_map(sizes).collect()
}

pub fn integer(file: &Contents, path: &str) -> Option<usize> {
    integers(file, path).first().copied()
}

pub fn sizes(array: &Array) -> impl Iterator<Item = usize> {
    let bytes = Literal::of(array).filter(|_| array.dtype() == DType::I64).unwrap_or_default();
    bytes.as_chunks().0.iter().filter_map(|&bytes| i64::from_le_bytes(bytes).try_into().ok())
}

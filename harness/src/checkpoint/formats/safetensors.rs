//! safetensors: a length, a JSON header, and the tensors end to end.
//!
//! The `safetensors` crate wants a whole file, and each tensor, in memory; these are streamed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::checkpoint::bytes::{Blob, Span, View};
use crate::checkpoint::contents::Contents;
use crate::state::{Array, DType, Element, Literal, Packed};
use crate::{Progress, Result};

const MAX_HEADER_BYTES: u64 = 1 << 28;
/// The most that the `safetensors` library reads.
const MAX_WRITTEN_HEADER_BYTES: usize = 100_000_000;
const MAX_LITERAL_BYTES: usize = 1 << 16;
const METADATA: &str = "__metadata__";
/// The key in the metadata under which the leaves that are no tensors are kept.
const LITERALS: &str = "replicheck.values";
/// The key under which the complex tensors are listed that the format has no type for.
const COMPLEX: &str = "replicheck.complex";

/// A literal's name, type and shape, and its bytes in hexadecimal.
type Saved = (String, String, Vec<usize>, String);

#[derive(Deserialize, Serialize)]
struct Entry<'a> {
    #[serde(borrow)]
    dtype: Cow<'a, str>,
    shape: Cow<'a, [usize]>,
    data_offsets: [u64; 2],
}

/// The header's entries in order, repeats included.
#[derive(Default)]
struct Header<'a> {
    entries: Vec<(String, Entry<'a>)>,
    metadata: Value,
}

impl<'a> Visitor<'a> for Header<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a table of tensors")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> std::result::Result<Self, M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA {
                self.metadata = map.next_value()?;
            } else {
                self.entries.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}

pub fn is_format(head: &[u8]) -> bool {
    // No header is so long that the top of its length is in use, but a damaged length may be.
    matches!(head.get(6..), Some([0, 0, b'{', ..] | [_, _, b'{', b'"', ..] | [0, 0, b' ', ..]))
        && !head[..8].iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        && (head[0] != 0x80 || !matches!(head[1], 2..=5) || head[4..8] == [0; 4])
}

pub fn read(mut file: Span) -> Result<Contents> {
    let len = u64::from_le_bytes(file.next_bytes("the header's length")?);
    let header = file.next(len, "the safetensors header")?;
    if len > MAX_HEADER_BYTES {
        return Err(file.error("its safetensors header is over the limit of 256 MiB"));
    }
    let header = header.head(len)?;
    let mut parser = serde_json::Deserializer::from_slice(&header);
    let Header { entries, metadata } = (parser.deserialize_map(Header::default()))
        .and_then(|header| parser.end().map(|()| header))
        .map_err(|error| file.error(format!("its safetensors header is damaged: {error}")))?;
    let mut contents = Contents { format: "safetensors", ..Contents::default() };
    for (name, entry) in &entries {
        if contents.leaves.insert(name.as_str().into(), array(&file, name, entry)?).is_some() {
            return Err(file.error(format!("its header lists `{name}` twice")));
        }
    }
    check_offsets(&file, &entries)?;
    contents.is_from_safetensors = metadata.get(LITERALS).is_none();
    for (key, value) in metadata.as_object().into_iter().flatten() {
        if key == LITERALS {
            let added = value.as_str().and_then(|saved| add_literals(&mut contents, saved));
            added.ok_or_else(|| file.error(format!("`{LITERALS}` in its metadata is damaged")))?;
        } else if key == COMPLEX {
            let marked = value.as_str().and_then(|names| mark_complex(&mut contents, names));
            marked.ok_or_else(|| file.error(format!("`{COMPLEX}` in its metadata is damaged")))?;
        } else if key != "format" {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            contents.metadata.insert(key.clone(), text);
        }
    }
    Ok(contents)
}

fn array(data: &Span, name: &str, entry: &Entry) -> Result<Array> {
    let Entry { dtype, shape, data_offsets: [start, end] } = entry;
    let error = |reason: String| data.error(format!("`{name}` {reason}"));
    let element = Element::of_safetensors(dtype);
    let element =
        element.ok_or_else(|| error(format!("has the type {dtype}, which is not supported")))?;
    let mut lengths = shape.to_vec();
    if let (Element::Float4Pair, Some(last)) = (element, lengths.last_mut()) {
        *last /= 2;
    }
    let len = element.dtype().bytes_in(&element.held_shape(&lengths));
    let len = len.filter(|&len| end.checked_sub(*start) == Some(len)).ok_or_else(|| {
        error(format!("has the size {dtype}{shape:?}, which bytes {start} to {end} do not fit"))
    })?;
    let bytes = data.part(*start, len, format_args!("`{name}`"))?;
    View::row_major(bytes.into(), element, lengths).array().map_err(error)
}

fn add_literals(contents: &mut Contents, saved: &str) -> Option<()> {
    for (name, dtype, shape, digits) in serde_json::from_str::<Vec<Saved>>(saved).ok()? {
        let types = [DType::Text, DType::Bool, DType::I64, DType::U64, DType::F64];
        let dtype = types.into_iter().find(|known| known.name() == dtype)?;
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        let bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        if dtype.bytes_in(&shape)? != bytes.len() as u64 {
            return None;
        }
        contents.add(&name, Literal::array(dtype, &shape, bytes));
    }
    Some(())
}

fn mark_complex(contents: &mut Contents, names: &str) -> Option<()> {
    for name in serde_json::from_str::<Vec<String>>(names).ok()? {
        let array = contents.leaves.get_mut(name.as_str())?;
        let [shape @ .., 2] = array.shape() else { return None };
        if let Some(blob) = array.storage::<Blob>() {
            *array = Element::Complex(array.dtype()).array(shape, blob.clone());
        } else if array.elements() == 0 {
            *array = Element::Complex(array.dtype()).array(shape, Vec::new());
        }
    }
    Some(())
}

/// The format leaves no gap and no overlap, so either means a damaged header.
fn check_offsets(data: &Span, entries: &[(String, Entry)]) -> Result<()> {
    let mut ranges: Vec<_> =
        entries.iter().map(|(name, entry)| (entry.data_offsets, name)).collect();
    ranges.sort_unstable();
    let mut position = 0;
    for ([start, end], name) in ranges {
        if start != position {
            return Err(data.error(format!("`{name}` overlaps another tensor or follows a gap")));
        }
        position = end;
    }
    data.after(position).finish("its last tensor")
}

/// Writes the header in the order given. The widest types' data goes first, so that all is aligned.
pub fn write(
    out: &mut dyn Write,
    leaves: &[(String, Array)],
    text: &BTreeMap<String, String>,
    progress: &dyn Progress,
) -> io::Result<()> {
    let (tensors, literals): (Vec<_>, Vec<_>) =
        leaves.iter().partition(|(_, array)| is_written_as_tensor(array));
    let mut order: Vec<usize> = (0..tensors.len()).collect();
    order.sort_by_key(|&index| Reverse(stored_type(&tensors[index].1).0.size()));
    let (mut ranges, mut end) = (vec![[0; 2]; tensors.len()], 0);
    for &index in &order {
        ranges[index] = [end, end + tensors[index].1.byte_len() as u64];
        end = ranges[index][1];
    }
    let mut header = Vec::new();
    let mut serializer = serde_json::Serializer::new(&mut header);
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry(METADATA, &metadata(&tensors, &literals, text)?)?;
    for ((name, array), data_offsets) in tensors.iter().zip(ranges) {
        if name == METADATA {
            return Err(io::Error::other(format!("the format reserves the name `{METADATA}`")));
        }
        let (element, shape) = stored_type(array);
        let dtype = element.safetensors_name().unwrap_or("U8").into();
        map.serialize_entry(name, &Entry { dtype, shape, data_offsets })?;
    }
    map.end()?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_WRITTEN_HEADER_BYTES {
        return Err(io::Error::other("its header would be over safetensors' limit of 100 MB"));
    }
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    progress.expect(end);
    for index in order {
        let mut chunks = tensors[index].1.chunks().map_err(io::Error::other)?;
        while let Some(chunk) = chunks.next_chunk().map_err(io::Error::other)? {
            out.write_all(chunk)?;
            progress.advance(chunk.len() as u64);
        }
    }
    Ok(())
}

/// Small literals go into the metadata instead, where loaders of state dicts ignore them.
pub fn is_written_as_tensor(array: &Array) -> bool {
    Literal::of(array)
        .is_none_or(|bytes| bytes.len() > MAX_LITERAL_BYTES && array.dtype() != DType::Text)
}

/// An array's own type and shape, where the format has that type.
fn stored_type(array: &Array) -> (Element, Cow<'_, [usize]>) {
    let own = array.storage::<Packed>().map(|packed| packed.element);
    match (own.filter(|element| element.safetensors_name().is_some()), array.shape()) {
        (Some(Element::Float4Pair), [first @ .., last]) => {
            (Element::Float4Pair, [first, &[2 * last]].concat().into())
        }
        (Some(complex @ Element::Complex(_)), [shape @ .., _]) => (complex, shape.into()),
        (_, shape) => (Element::Plain(array.dtype()), shape.into()),
    }
}

fn metadata(
    tensors: &[&(String, Array)],
    literals: &[&(String, Array)],
    text: &BTreeMap<String, String>,
) -> io::Result<Value> {
    // Hugging Face's loaders ask for this key.
    let mut metadata = json!({ "format": "pt" });
    text.iter().for_each(|(key, value)| metadata[key] = value.as_str().into());
    let saved = literals.iter().map(|(name, array)| {
        let digits = Literal::of(array).into_iter().flatten().map(|byte| format!("{byte:02x}"));
        (name.clone(), array.dtype().name().into(), array.shape().into(), digits.collect())
    });
    let loses_type = |array: &Array| {
        array.storage::<Packed>().is_some_and(|packed| packed.element.safetensors_name().is_none())
    };
    let complex: Vec<_> =
        tensors.iter().filter(|one| loses_type(&one.1)).map(|one| &one.0).collect();
    if !complex.is_empty() {
        metadata[COMPLEX] = serde_json::to_string(&complex)?.into();
    }
    if !literals.is_empty() {
        metadata[LITERALS] = serde_json::to_string(&saved.collect::<Vec<Saved>>())?.into();
    }
    Ok(metadata)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_header_is_written_that_the_library_would_refuse() {
        let leaves = [("a".repeat(MAX_WRITTEN_HEADER_BYTES), Array::integer(1))];
        let mut out = Vec::new();
        let error = write(&mut out, &leaves, &BTreeMap::new(), &()).unwrap_err();
        assert!(error.to_string().contains("100 MB") && out.is_empty(), "{error}");
    }
}

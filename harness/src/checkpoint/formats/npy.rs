//! NumPy's `.npy`: a header that is a Python dictionary, then the elements or a pickle.
//!
//! The header is parsed here. `npyz` uses a recursive parser for all Python literals, which is more
//! than an untrusted header should reach. Three keys are needed, and a record's type only as text.

use crate::Result;
use crate::checkpoint::bytes::{Blob, Span};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::pickle::{Descriptor, Pickle, Storages, flatten};
use crate::state::Literal;

const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn is_format(head: &[u8]) -> bool {
    head.starts_with(b"\x93NUMPY")
}

pub fn read(file: Span) -> Result<Contents> {
    let mut contents = Contents { format: "NumPy", ..Contents::default() };
    add(&mut contents, "", &file.into()).map(|()| contents)
}

/// Adds the array in `blob` under `name`, which is empty for a file on its own.
pub fn add(contents: &mut Contents, name: &str, blob: &Blob) -> Result<()> {
    let label = if name.is_empty() { "array" } else { name };
    let error = |reason: &str| blob.stored().error(format!("`{label}` {reason}"));
    let (header, data) =
        split(blob)?.ok_or_else(|| error("is cut short (truncated) in its header"))?;
    let (code, is_fortran, shape) = parse(&header).ok_or_else(|| error("has a damaged header"))?;
    if code == "|O" || code.contains("'|O'") {
        contents.add_all(name, flatten(&Pickle::whole(&data)?, &Storages::default())?);
        return Ok(());
    }
    let descriptor = Descriptor::new(code);
    if let Some(len) = descriptor.bytes_in(&shape).filter(|&len| len > data.len()) {
        let held = data.len();
        return Err(error(&format!(
            "is cut short (truncated): its size needs {len} bytes, but the file has {held}"
        )));
    }
    if let Some(len) = descriptor.bytes_in(&shape).filter(|&len| len < data.len()) {
        let extra = data.len() - len;
        return Err(error(&format!("is followed by {extra} extra bytes, or by another array")));
    }
    contents
        .add(label, descriptor.array(data, shape, is_fortran).map_err(|reason| error(&reason))?);
    if !Descriptor::is_number(code) {
        let code = code.trim_start_matches(['<', '>']);
        contents.add(&format!("{label}.dtype"), Literal::text(code));
    }
    Ok(())
}

/// The header's text and what follows it, unless the file ends first.
fn split(blob: &Blob) -> Result<Option<(String, Blob)>> {
    let (start, len) = match blob.head(12)?[..] {
        [_, _, _, _, _, _, 1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [_, _, _, _, _, _, 2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
        [_, _, _, _, _, _, version @ (0 | 4..), ..] => {
            return Err(blob
                .stored()
                .error(format!("version {version} of NumPy's format is unknown")));
        }
        _ => return Ok(None),
    };
    let end = start + u64::from(len);
    let Some(data) = blob.len().checked_sub(end).and_then(|rest| blob.part(end, rest)) else {
        return Ok(None);
    };
    if end > MAX_HEADER_BYTES {
        return Err(blob.stored().error("its NumPy header is over the limit of 1 MiB"));
    }
    Ok(Some((String::from_utf8_lossy(&blob.head(end)?[start as usize..]).replace('"', "'"), data)))
}

/// The type's code, or a record's list of fields; whether the order is Fortran's; and the shape.
fn parse(header: &str) -> Option<(&str, bool, Vec<usize>)> {
    let value = |key: &str| {
        // A record's field may have the name of a key, but no colon follows that.
        let mut after = header.match_indices(key).map(|(at, _)| &header[at + key.len()..]);
        after.find_map(|text| text.trim_start().strip_prefix(':')).map(str::trim_start)
    };
    let descr = value("'descr'")?;
    let code = match descr.strip_prefix('\'') {
        Some(quoted) => quoted.split_once('\'')?.0,
        None => &descr[..=descr.rfind(']')?],
    };
    let order = value("'fortran_order'")?;
    let is_fortran =
        [("True", true), ("False", false)].into_iter().find(|(word, _)| order.starts_with(word))?.1;
    let lengths = value("'shape'")?.strip_prefix('(')?.split_once(')')?.0;
    // Python 2 wrote `(3L, 4L)`.
    let lengths = lengths
        .trim()
        .split_terminator(',')
        .map(|length| length.trim().trim_end_matches('L').parse().ok());
    Some((code, is_fortran, lengths.collect::<Option<_>>()?))
}

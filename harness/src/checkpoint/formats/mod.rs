//! The formats of single files. A new one is a file here and a line in [`FORMATS`].

mod mxnet;
mod npy;
mod npz;
mod pickle;
mod refusal;
pub mod safetensors;
pub mod torch;
mod torch_tar;

use std::path::Path;

use super::bytes::{Archive, Span, max_expanded_size};
use super::contents::Contents;
use crate::Result;

/// How many bytes are needed to recognise a format.
const HEAD: u64 = 1536;

struct Format {
    /// Whether the first bytes of a file are of this format.
    is_format: fn(&[u8]) -> bool,
    read: fn(Span) -> Result<Contents>,
}

/// Formats with a more reliable signature come first.
const FORMATS: [Format; 7] = [
    Format { is_format: npy::is_format, read: npy::read },
    Format { is_format: mxnet::is_format, read: mxnet::read },
    Format { is_format: torch::is_legacy, read: torch::read_legacy },
    Format { is_format: torch_tar::is_format, read: torch_tar::read },
    Format { is_format: safetensors::is_format, read: safetensors::read },
    Format { is_format: Archive::is_format, read: read_zip },
    Format { is_format: pickle::is_format, read: pickle::read },
];

/// Reads one file, whose format is recognised by its content.
pub fn read(path: &Path) -> Result<Contents> {
    let file = Span::open(path)?;
    let mut contents = match format_of(&file)? {
        Some(format) => (format.read)(file.clone())?,
        None => return Err(file.error(refusal::reason(&file.head(HEAD)?))),
    };
    check_expansion(&contents, file.len(), path)?;
    contents.files.push(path.into());
    Ok(contents)
}

pub fn is_checkpoint(path: &Path) -> bool {
    Span::open(path).and_then(|file| format_of(&file)).is_ok_and(|format| format.is_some())
}

/// Refuses a file whose views and references expand to far more than its size.
pub fn check_expansion(contents: &Contents, stored: u64, path: &Path) -> Result<()> {
    let mut left = max_expanded_size(stored);
    for (name, array) in contents.leaves.iter().chain(&contents.attributes) {
        left = left.checked_sub(array.byte_len() as u64).ok_or_else(|| {
            let reason =
                format!("with `{name}`, {array:?}, it expands past the limit for its size");
            crate::Error::file(path, reason)
        })?;
    }
    Ok(())
}

fn format_of(file: &Span) -> Result<Option<&'static Format>> {
    let head = file.head(HEAD)?;
    Ok(FORMATS.iter().find(|format| (format.is_format)(&head)))
}

fn read_zip(file: Span) -> Result<Contents> {
    let archive = Archive::open(file)?;
    if torch::folder(&archive).is_some() { torch::read_zip(&archive) } else { npz::read(&archive) }
}

//! The formats of single files. A new one is a file here and a line in [`FORMATS`].

pub mod json;
mod mxnet;
mod npy;
mod npz;
mod pickle;
pub mod refusal;
pub mod safetensors;
pub mod torch;
mod torch_tar;

use std::path::Path;

use super::bytes::{self, Archive, Span, max_expanded_size};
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
pub fn read(file: &Span) -> Result<Contents> {
    let head = file.head(HEAD)?;
    let mut contents = match format_of(&head) {
        Some(format) => (format.read)(file.clone())?,
        None => return Err(file.error(refusal::reason(file.path(), &head))),
    };
    check_expansion([&contents], file.len(), file.path())?;
    contents.files.push(file.path().into());
    Ok(contents)
}

pub fn is_checkpoint(file: &Span) -> bool {
    file.head(HEAD).is_ok_and(|head| format_of(&head).is_some())
}

/// Whether it is a checkpoint or an archive, compressed with gzip or not.
pub fn may_hold_checkpoint(file: &Span) -> bool {
    let head = bytes::unpacked_head(file, HEAD);
    head.is_ok_and(|head| format_of(&head).is_some() || bytes::is_tar(&head))
}

/// Whether it only holds other files: gzip, or a tar or zip archive that is not a format of its own.
pub fn is_packed(file: &Span) -> bool {
    let head = file.head(HEAD).unwrap_or_default();
    if !Archive::is_format(&head) {
        return format_of(&head).is_none() && (bytes::is_gzip(&head) || bytes::is_tar(&head));
    }
    Archive::open(file.clone()).is_ok_and(|archive| {
        refusal::of_zip(&archive).is_none() && !torch::is_zip(&archive) && !npz::is_zip(&archive)
    })
}

/// Refuses a file whose views and references expand to far more than its size.
pub fn check_expansion<'a>(
    replicas: impl IntoIterator<Item = &'a Contents>,
    stored: u64,
    path: &Path,
) -> Result<()> {
    let (mut left, mut open) = (max_expanded_size(stored), Vec::from_iter(replicas));
    while let Some(contents) = open.pop() {
        open.extend(contents.series.iter().flat_map(|checkpoint| &checkpoint.replicas));
        for (name, array) in contents.leaves.iter().chain(&contents.attributes) {
            left = left.checked_sub(array.byte_len() as u64).ok_or_else(|| {
                let reason =
                    format!("with `{name}`, {array:?}, it expands past the limit for its size");
                crate::Error::file(path, reason)
            })?;
        }
    }
    Ok(())
}

fn format_of(head: &[u8]) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.is_format)(head))
}

fn read_zip(file: Span) -> Result<Contents> {
    let archive = Archive::open(file)?;
    if torch::is_zip(&archive) {
        torch::read_zip(&archive)
    } else if let Some(reason) = refusal::of_zip(&archive) {
        Err(archive.file.error(reason))
    } else {
        npz::read(&archive)
    }
}

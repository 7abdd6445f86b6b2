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

use super::bytes::{Archive, Span, most_expanded};
use super::contents::Contents;
use crate::Result;

/// How many bytes tell a format.
const HEAD: u64 = 1536;

struct Format {
    /// Whether a file begins as these do.
    begins: fn(&[u8]) -> bool,
    read: fn(Span) -> Result<Contents>,
}

/// The surer a format's signature, the earlier it stands.
const FORMATS: [Format; 7] = [
    Format { begins: npy::begins, read: npy::read },
    Format { begins: mxnet::begins, read: mxnet::read },
    Format { begins: torch::begins_legacy, read: torch::read_legacy },
    Format { begins: torch_tar::begins, read: torch_tar::read },
    Format { begins: safetensors::begins, read: safetensors::read },
    Format { begins: Archive::begins, read: read_zip },
    Format { begins: pickle::begins, read: pickle::read },
];

/// Reads one file, whose format is told by its content.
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

/// Refuses views and references that make far more of a file than it holds.
pub fn check_expansion(contents: &Contents, stored: u64, path: &Path) -> Result<()> {
    let mut left = most_expanded(stored);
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
    Ok(FORMATS.iter().find(|format| (format.begins)(&head)))
}

fn read_zip(file: Span) -> Result<Contents> {
    let archive = Archive::open(file)?;
    if torch::folder(&archive).is_some() { torch::read_zip(&archive) } else { npz::read(&archive) }
}

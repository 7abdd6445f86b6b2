//! gzip files, and zip and tar archives of other files. No file is ever created under a member's name.

use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::entry::Members;
use super::{Archive, Entry, Span, max_expanded_size};
use crate::Result;
use crate::state::Storage;

const TAR_BLOCK: u64 = 512;

pub fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(b"\x1f\x8b")
}

pub fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// The first bytes of a file, or of what it holds if it is compressed with gzip.
pub fn unpacked_head(file: &Span, max: u64) -> Result<Vec<u8>> {
    let (head, mut inner) = (file.head(max)?, Vec::new());
    let is_packed = is_gzip(&head)
        && MultiGzDecoder::new(file.clone()).take(max).read_to_end(&mut inner).is_ok();
    Ok(if is_packed { inner } else { head })
}

/// Holds all that is unpacked for one argument to one limit, so that nesting cannot multiply it.
#[derive(Default)]
pub struct Unpacker {
    /// The bytes of the packed files on the disk.
    stored: u64,
    unpacked: u64,
}

impl Unpacker {
    /// Raises the limit, for a packed file that is not inside another.
    pub fn allow_for(&mut self, file: &Span) {
        self.stored += file.len();
    }

    pub fn gzip(&mut self, file: &Span) -> Result<Entry> {
        let copy = |out: &mut dyn Write| self.copy(file, MultiGzDecoder::new(file.clone()), out);
        Ok(file.spooled(copy)?.into())
    }

    /// Compressed members share one temporary file. The others stay where they are.
    pub fn zip(&mut self, archive: &Archive) -> Result<Entry> {
        let Archive { file, members: blobs } = archive;
        let mut rest = file.spooled(|out| {
            let mut packed = blobs.values().filter(|blob| !blob.is_stored());
            packed.try_for_each(|blob| self.copy(file, blob.open()?, out))
        })?;
        let mut members = Members::new();
        for (name, blob) in blobs {
            let bytes = if blob.is_stored() { blob.span()? } else { rest.next(blob.len(), name)? };
            let path = inside(file, Path::new(name))?;
            if members.insert(path.clone(), bytes.named(path)).is_some() {
                return Err(file.error("two members of the zip archive have one name"));
            }
        }
        Ok(Entry::in_archive(file.path(), members))
    }

    fn copy(&mut self, file: &Span, reader: impl Read, out: &mut dyn Write) -> Result<()> {
        let left = max_expanded_size(self.stored).saturating_sub(self.unpacked);
        let copied = io::copy(&mut reader.take(left + 1), out).map_err(|error| {
            error.downcast().unwrap_or_else(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    file.error("cut short (truncated) in its gzip data")
                }
                io::ErrorKind::InvalidInput => file.error(format!("a damaged gzip file: {error}")),
                _ => file.error(format!("cannot be unpacked into the temporary folder: {error}")),
            })
        })?;
        self.unpacked += copied;
        if copied > left {
            return Err(file.error("it expands past the limit for a file of its size"));
        }
        Ok(())
    }
}

/// Of two members with one name the later counts, as it does for `tar` itself.
pub fn tar(file: &Span) -> Result<Entry> {
    let damaged = |error: io::Error| file.error(format!("cut short, or a damaged tar: {error}"));
    let mut archive = tar::Archive::new(file.cursor());
    let (mut members, mut links, mut end) = (Members::new(), Vec::new(), 0);
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let (name, kind) = (entry.path().map_err(damaged)?, entry.header().entry_type());
        let label = format!("the member `{}`", name.display());
        let bytes = file.part(entry.raw_file_position(), entry.size(), &label)?;
        end = entry.raw_file_position() + entry.size();
        let path = inside(file, &name)?;
        if kind.is_file() || kind.is_contiguous() {
            members.insert(path.clone(), bytes.named(path));
        } else if let Some(target) = entry.link_name().map_err(damaged)? {
            let from = name.parent().filter(|_| kind.is_symlink()).unwrap_or(Path::new(""));
            links.push((path, from.join(target)));
        } else if kind.is_gnu_sparse() {
            return Err(file.error(format!("{label} is sparse, which is not supported")));
        }
    }
    file.part(end.next_multiple_of(TAR_BLOCK), TAR_BLOCK, "the block that closes a tar archive")?;
    for (path, target) in links {
        // A link to anything but a file of the archive is the text of its target, as it is in Git.
        let linked = inside(file, &target).ok().and_then(|target| members.get(&target).cloned());
        let text = || file.decoded(target.to_string_lossy().as_bytes().into());
        members.insert(path.clone(), linked.unwrap_or_else(text).named(path));
    }
    Ok(Entry::in_archive(file.path(), members))
}

/// The path of a member, below that of its archive.
fn inside(archive: &Span, name: &Path) -> Result<PathBuf> {
    let mut relative = PathBuf::new();
    for part in name.components() {
        match part {
            Component::Normal(part) => relative.push(part),
            Component::ParentDir if !relative.pop() => {
                let reason = format!("the member `{}` points outside it", name.display());
                return Err(archive.error(reason));
            }
            _ => {}
        }
    }
    Ok(archive.path().join(relative))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn files_that_are_each_within_the_limit_are_held_to_it_together() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut encoder = GzEncoder::new(&file, Compression::fast());
        encoder.write_all(&[0; 1000]).and_then(|()| encoder.finish()).unwrap();
        let file = Span::open(file.path()).unwrap();
        let mut unpacker = Unpacker { stored: 0, unpacked: max_expanded_size(0) - 1500 };
        assert_eq!(unpacker.gzip(&file).unwrap().open().unwrap().len(), 1000);
        assert!(unpacker.gzip(&file).err().unwrap().to_string().contains("past the limit"));
    }
}

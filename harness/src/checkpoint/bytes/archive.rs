//! The members of a zip archive, located and left in place.

use indexmap::IndexMap;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::blob::Encoding;
use super::{Blob, Span, max_expanded_size};
use crate::Result;

/// The record that closes an archive, with the longest comment that it can carry.
const END_RECORD: u64 = 22 + 0xffff;

pub struct Archive {
    pub file: Span,
    pub members: IndexMap<String, Blob>,
}

impl Archive {
    pub fn is_format(head: &[u8]) -> bool {
        head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
    }

    pub fn open(file: Span) -> Result<Self> {
        if !has_end_record(&file, 22)? && !has_end_record(&file, END_RECORD)? {
            return Err(file.error("cut short (truncated): the zip archive's directory is missing"));
        }
        let damaged =
            |error: ZipError| file.error(format!("cut short, or a damaged zip archive: {error}"));
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let mut zip = ZipArchive::with_config(config, file.cursor()).map_err(damaged)?;
        if zip.has_duplicate_names() {
            return Err(file.error("two members of the zip archive have one name"));
        }
        let (mut members, mut stored, mut expanded) = (IndexMap::new(), 0, 0_u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(damaged)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let (label, len) = (format!("the member `{name}`"), entry.size());
            let encoding = match entry.compression() {
                _ if entry.encrypted() => Err("is encrypted".into()),
                CompressionMethod::Stored if len == entry.compressed_size() => Ok(Encoding::Stored),
                CompressionMethod::Stored => Err("states two different sizes".into()),
                CompressionMethod::Deflated => Ok(Encoding::Deflated),
                other => Err(format!("is compressed by an unsupported method ({other})")),
            };
            let encoding = encoding.map_err(|why| file.error(format!("{label} {why}")))?;
            let span =
                file.part(entry.data_start().unwrap_or(0), entry.compressed_size(), &label)?;
            (stored, expanded) = (stored + span.len(), expanded.saturating_add(len));
            if stored > file.len() {
                return Err(file.error("the zip archive's members overlap"));
            }
            // PyTorch leaves 0 where it was told not to compute checksums.
            let crc = Some(entry.crc32()).filter(|&crc| crc != 0);
            if !entry.is_dir() {
                members.insert(name.clone(), Blob::new(span, encoding, len, &name, crc));
            }
        }
        if expanded > max_expanded_size(file.len()) {
            return Err(file.error(format!(
                "the zip archive expands to {expanded} bytes, over the limit for a file of its size"
            )));
        }
        Ok(Self { file, members })
    }
}

fn has_end_record(file: &Span, within: u64) -> Result<bool> {
    let tail = file.after(file.len().saturating_sub(within)).head(within)?;
    Ok(tail.windows(22).any(|record| record.starts_with(b"PK\x05\x06")))
}

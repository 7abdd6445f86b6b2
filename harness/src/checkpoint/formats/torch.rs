//! `torch.save` and `torch.jit.save`: a pickle, and the storages that it refers to.

use std::borrow::Cow;

use crate::Result;
use crate::checkpoint::bytes::{Archive, Span};
use crate::checkpoint::contents::{Contents, UnreadFile};
use crate::checkpoint::pickle::{Pickle, Storages, flatten, load_legacy};

/// The number that the legacy format's first pickle holds, as protocols 2 to 5 and 0 to 1 write it.
const MAGIC: [&[u8]; 2] =
    [b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", b"L119547037146038801333356L"];

pub fn is_legacy(head: &[u8]) -> bool {
    let after = |skipped| head.get(skipped..).unwrap_or_default();
    [0, 2, 11]
        .into_iter()
        .any(|skipped| MAGIC.iter().any(|magic| after(skipped).starts_with(magic)))
}

pub fn read_legacy(file: Span) -> Result<Contents> {
    let (pickle, storages) = load_legacy(file)?;
    Ok(Contents { format: "torch.save (legacy)", ..flatten(&pickle, &storages)? })
}

/// Reads what `torch.save` wrote into part of a file.
pub fn read_part(part: &Span) -> Result<Contents> {
    match part.head(64)? {
        head if is_legacy(&head) => read_legacy(part.clone()),
        head if Archive::is_format(&head) => read_zip(&Archive::open(part.clone())?),
        _ => Err(part.error("an item is damaged, or was not written by torch.save")),
    }
}

/// A zip of a user's folder may have a `data.pkl` too, but has other files beside it.
pub fn is_zip(archive: &Archive) -> bool {
    let Some(folder) = folder(archive) else { return false };
    let has = |record: &str| archive.members.contains_key(&format!("{folder}{record}"));
    let has_version = has("version") || has(".data/version");
    let mut records = archive.members.keys().map(|name| name.strip_prefix(folder));
    records.all(|name| {
        name.is_some_and(|name| has_version || name == "data.pkl" || name.starts_with("data/"))
    })
}

/// The folder that holds an archive's records, with its slash.
fn folder(archive: &Archive) -> Option<&str> {
    let folders = archive.members.keys().filter_map(|name| name.strip_suffix("data.pkl"));
    folders
        .filter(|folder| folder.is_empty() || folder.ends_with('/'))
        .min_by_key(|folder| folder.len())
}

pub fn read_zip(archive: &Archive) -> Result<Contents> {
    let folder = folder(archive).unwrap_or("");
    let member = |name: &str| archive.members.get(&format!("{folder}{name}"));
    let is_big_endian = match member("byteorder").map(|order| order.head(8)).transpose()?.as_deref()
    {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(_) => return Err(archive.file.error("its byte order is unknown")),
    };
    let load = |record: &str| {
        let pickle = member(&format!("{record}.pkl"));
        let pickle = pickle.ok_or_else(|| archive.file.error(format!("it lacks {record}.pkl")))?;
        let prefix = format!("{folder}{record}/");
        let blobs = Cow::Borrowed(&archive.members);
        let storages = Storages { blobs, prefix, is_big_endian, ..Storages::default() };
        flatten(&Pickle::whole(pickle)?, &storages)
    };
    let mut contents = Contents { format: "torch.save", ..load("data")? };
    if member("constants.pkl").is_some() {
        // Freezing a module turns its weights into constants.
        contents.add_all("constants", load("constants")?);
        contents.format = "TorchScript";
        contents.has_other_files = true;
        for (name, blob) in &archive.members {
            let name = name.strip_prefix(folder).unwrap_or(name);
            // The `.debug_pkl` files beside the code only say where its source was.
            if name.starts_with("code/") && name.ends_with(".py") || name.starts_with("extra/") {
                let file = blob.span()?.named(archive.file.path().join(name)).into();
                contents.unread.push(UnreadFile { name: name.into(), file });
            }
        }
    }
    Ok(contents)
}

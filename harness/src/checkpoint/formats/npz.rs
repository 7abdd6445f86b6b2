//! NumPy's `.npz`: a zip archive of `.npy` files.

use super::npy;
use crate::Result;
use crate::checkpoint::bytes::Archive;
use crate::checkpoint::contents::Contents;

pub fn is_zip(archive: &Archive) -> bool {
    // A member that cannot be unpacked is damage, which reading then reports.
    archive.members.values().all(|blob| blob.head(6).map_or(true, |head| npy::is_format(&head)))
}

pub fn read(archive: &Archive) -> Result<Contents> {
    let mut contents = Contents { format: "NumPy archive", ..Contents::default() };
    for (name, blob) in &archive.members {
        if !npy::is_format(&blob.head(6)?) {
            return Err(archive.file.error(format!(
                "a zip archive of neither torch.save (it has no data.pkl) nor NumPy (`{name}` is no array)"
            )));
        }
        npy::add(&mut contents, name.strip_suffix(".npy").unwrap_or(name), blob)?;
    }
    Ok(contents)
}

//! Snapshots: one text file for each scenario, which every later run is compared with.
//!
//! `docs/snapshots.md` describes the format.

mod location;
mod mismatch;
mod new_sweeps;
mod reading;
mod record;
mod stored;
mod table;
mod writing;

pub use location::{folder_for, orphans, path_for};
pub use mismatch::compare;
pub use reading::{ReadError, unescaped};
pub use record::Record;
pub use stored::{Snapshot, StoredRun};
pub use writing::{aligned, escaped};

use std::path::Path;
use std::{fs, io};

use crate::support::atomic;
use crate::{Error, Result};

impl Snapshot {
    pub fn read(path: &Path, to_be_replaced: bool) -> Result<Self> {
        read_with(path, to_be_replaced, reading::parse)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        atomic::write(path, |out| out.write_all(writing::render(self).as_bytes()))
    }
}

/// A missing file gives an empty snapshot. So does a damaged one that is `to_be_replaced`.
/// A file from a newer release is always an error.
pub fn read_with<T: Default>(
    path: &Path,
    to_be_replaced: bool,
    parse: fn(&str) -> std::result::Result<T, ReadError>,
) -> Result<T> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        read => read.map_err(|error| Error::file(path, format!("cannot be read: {error}")))?,
    };
    match parse(&encoding_rs::UTF_8.decode(&bytes).0) {
        Ok(snapshot) => Ok(snapshot),
        Err(ReadError::Newer(reason)) => Err(Error::file(path, reason)),
        Err(ReadError::Damaged(_)) if to_be_replaced => {
            let is_snapshot = |text: &str| text.contains(location::HEADING);
            atomic::check_replaceable(path, "a replicheck snapshot", is_snapshot)?;
            Ok(T::default())
        }
        Err(ReadError::Damaged(line)) => Err(Error::input(format!(
            "{}:{line}: the snapshot is damaged here, perhaps by a merge; restore it, or write a new one with `--update`",
            path.display()
        ))),
    }
}

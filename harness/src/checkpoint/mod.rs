//! Checkpoint files, read into states and written from them.
//!
//! [`locate`] turns an argument into paths, [`folders`] and [`formats`] turn each into
//! [`Contents`], and [`roles`] says what the names in those mean. [`align()`] matches two checkpoints.

mod align;
mod bytes;
mod contents;
mod folders;
mod formats;
mod input;
mod locate;
mod pickle;
pub mod roles;
mod shards;

pub use align::{Rename, align, align_with, name_in_job, propose};
pub use bytes::is_tied;
pub use contents::{
    CONVERTED, Checkpoint, Contents, Gap, UnreadFile, first_few, insert, is_empty_container,
    is_meta,
};
pub use folders::without_digits;
pub use formats::safetensors::{is_written_as_tensor, write as write_safetensors};
pub use input::Input;
pub use locate::numeric_order;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::state::{Array, State};
use crate::support::atomic;
use crate::{Error, Result};

/// Reads a file whose names need no guessing, such as one that [`write`] wrote.
pub fn read(argument: &Path) -> Result<State> {
    let replicas = input::read_replicas(argument)?;
    Ok(State { replicas: replicas.into_iter().map(|contents| contents.leaves).collect() })
}

/// Reads any checkpoint under the names that scenarios give a job's tensors.
pub fn read_as_job(argument: &Path) -> Result<State> {
    let as_job = |mut contents: Contents| {
        if contents.is_job {
            return Ok(contents.leaves);
        }
        roles::assign(&mut contents);
        align::as_job(&contents)
    };
    let replicas = input::read_replicas(argument)?.into_iter().map(as_job);
    Ok(State { replicas: replicas.collect::<Result<_>>()? })
}

/// Writes a safetensors file with names `replicaN/NAME`. The same state gives the same bytes.
/// A `durable` write is atomic and synced; any other suits scratch files.
pub fn write(path: &Path, state: &State, durable: bool) -> Result<()> {
    let tensors = joined(state);
    let contents = |out: &mut dyn Write| write_safetensors(out, &tensors, &Default::default(), &());
    if durable { atomic::write(path, contents) } else { write_scratch(path, contents) }
}

/// Every replica's tensors in one list, under names that [`read`] splits again.
pub fn joined(state: &State) -> Vec<(String, Array)> {
    let replicas = state.replicas.iter().enumerate();
    let named = replicas.flat_map(|(replica, tensors)| {
        tensors.iter().map(move |(name, array)| (format!("replica{replica}/{name}"), array.clone()))
    });
    named.collect()
}

fn write_scratch(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    // Arrays may still be reading the old file, so it is unlinked and not overwritten.
    let _ = fs::remove_file(path);
    let written = File::create(path).and_then(|file| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        contents(&mut out).and_then(|()| out.flush())
    });
    written.map_err(|error| {
        let unwritable = |error| Error::file(path, format!("cannot be written: {error}"));
        error.downcast().unwrap_or_else(unwritable)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{DType, Tensors};

    #[test]
    fn a_written_state_comes_back_in_order() {
        let replica = |index: i32| -> Tensors {
            let half = Array::from_values(DType::F16, &[3], [1.0, 2.0, index.into()]);
            let named =
                [("z", half), ("a\"", Array::integer(7)), ("e", Array::from_f32(&[0], &[]))];
            named.into_iter().map(|(name, array)| (name.into(), array)).collect()
        };
        let state = State { replicas: (0..1024).map(replica).collect() };
        let folder = tempfile::tempdir().unwrap();
        let [scratch, durable] = ["scratch", "durable"].map(|name| folder.path().join(name));
        write(&scratch, &state, false).unwrap();
        let back = read(&scratch).unwrap();
        write(&durable, &back, true).unwrap();
        assert_eq!(fs::read(scratch).unwrap(), fs::read(durable).unwrap());
        assert_eq!(format!("{back:?}"), format!("{state:?}"));
        assert_eq!(back.replicas[1000]["z"].values().unwrap(), [1.0, 2.0, 1000.0]);
    }
}

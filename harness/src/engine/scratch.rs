//! Writes a checkpoint to a real safetensors file, and reads it back.

use crate::state::{Array, Name, State, Tensors};
use crate::support::process::Scratch;
use crate::{Error, Result, checkpoint};

/// A tensor that a replica shares with replica 0 is written once, and is shared again when read.
pub fn round_trip(state: &State) -> Result<State> {
    let key = |replica: usize, name: &str, array: &Array| -> Name {
        let shared = state.replicas[0].get(name).is_some_and(|first| first.is(array));
        format!("{}.{name}", if shared { 0 } else { replica }).into()
    };
    let mut written = Tensors::new();
    for (replica, tensors) in state.replicas.iter().enumerate() {
        written
            .extend(tensors.iter().map(|(name, array)| (key(replica, name, array), array.clone())));
    }
    if written.is_empty() {
        return Ok(state.clone());
    }
    let folder = Scratch::new()?;
    let path = folder.path().join("checkpoint.safetensors");
    checkpoint::write(&path, &State::single(written), false).map_err(Error::unavailable)?;
    let mut read = checkpoint::read(&path)?.replicas.swap_remove(0);
    for array in read.values_mut() {
        *array = array.loaded_as(array.dtype(), array.shape())?;
    }
    let restore = |(replica, tensors): (usize, &Tensors)| {
        tensors
            .iter()
            .map(|(name, array)| (name.clone(), read[&key(replica, name, array)].clone()))
            .collect()
    };
    Ok(State { replicas: state.replicas.iter().enumerate().map(restore).collect() })
}

//! Moves a state's tensors into a pass, and back.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use replicheck_kernels::{Device, Tensor};

use crate::model::{Declared, Held, Model};
use crate::state::{Array, DType, Name, State, Tensors, resident};
use crate::{Error, Result};

/// Moves to the devices what a fresh start, a load or an edit left on the host. Equal tensors
/// become one, so that replicas which hold the same weights run as one.
pub fn upload<'a>(state: &mut State, device: impl Fn(usize) -> &'a Device) -> Result<()> {
    let mut uploaded: HashMap<(Vec<usize>, u64), Array> = HashMap::new();
    for (replica, tensors) in state.replicas.iter_mut().enumerate() {
        let on_host = |array: &Array| {
            array.dtype() == DType::F32
                && !array.shape().is_empty()
                && resident::tensor(array).is_none()
        };
        for array in tensors.values_mut().filter(|array| on_host(array) && array.elements() > 0) {
            *array = match uploaded.entry((array.shape().to_vec(), array.digest()?)) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new
                    .insert(resident::array(
                        array.shape(),
                        device(replica).upload(&array.to_f32()?)?,
                    ))
                    .clone(),
            };
        }
    }
    Ok(())
}

/// A tensor that [`upload`] has put on a device.
pub fn tensor<'a>(tensors: &'a Tensors, name: &str) -> Result<&'a Tensor> {
    tensors
        .get(name)
        .and_then(resident::tensor)
        .ok_or_else(|| Error::unavailable(format!("`{name}` is on no device")))
}

/// One replica's model, or its averaged copy, by slot.
pub fn read_model(
    model: &Model,
    tensors: &Tensors,
    key: fn(&Declared) -> &Name,
) -> Result<Vec<Held>> {
    let held = |declared: &Declared| {
        if !declared.is_counter() {
            return Ok(Held::Floats(tensor(tensors, key(declared))?.clone()));
        }
        tensors
            .get(key(declared))
            .map_or(Ok(Held::Absent), |count| Ok(Held::Count(count.number()? as i64)))
    };
    model.tensors.iter().map(held).collect()
}

/// Writes the buffers that a pass has updated into the state.
pub fn write_buffers(model: &Model, held: &[Vec<Held>], state: &mut State) {
    let updated = model
        .tensors
        .iter()
        .enumerate()
        .filter(|(_, declared)| !declared.is_parameter() && !declared.fixed);
    for (slot, declared) in updated {
        let mut first = 0;
        for equal in held.chunk_by(|a, b| a[slot].is(&b[slot])) {
            let array = match &equal[0][slot] {
                Held::Floats(tensor) => resident::array(&declared.shape, tensor.clone()),
                Held::Count(count) => Array::integer(*count),
                Held::Absent => break,
            };
            state.set(first..first + equal.len(), &[(declared.model_key.clone(), array)]);
            first += equal.len();
        }
    }
}

/// A replica's `output`. There are no `rows` if it has no samples.
pub fn output(model: &Model, rows: Option<Tensor>) -> Array {
    let samples =
        rows.as_ref().map_or(0, |rows| rows.len() / model.output.iter().product::<usize>());
    let shape = [&[samples], model.output.as_slice()].concat();
    rows.map_or_else(|| Array::from_f32(&shape, &[]), |rows| resident::array(&shape, rows))
}

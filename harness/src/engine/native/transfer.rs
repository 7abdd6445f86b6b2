//! Moves a state's tensors into a pass, and back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use replicheck_kernels::{Device, Tensor};

use crate::model::{Declared, Graph, Held, Model, as_floats};
use crate::state::{Array, Component, DType, Name, State, Tensors, resident};
use crate::{Error, Result};

/// Moves to the devices what a fresh start, a load or an edit left on the host. Equal tensors
/// become one, so that replicas which hold the same weights run as one.
pub fn upload<'a>(state: &mut State, device: impl Fn(usize) -> &'a Device) -> Result<()> {
    let mut uploaded: HashMap<(Vec<usize>, u64), Array> = HashMap::new();
    for (replica, tensors) in state.replicas.iter_mut().enumerate() {
        let on_host = |array: &Array| resident::tensor(array).is_none();
        for (_, array) in tensors
            .iter_mut()
            .filter(|(name, array)| on_host(array) && belongs_on_device(name, array))
        {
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

/// Single numbers stay on the host, unless they belong to a tensor of the model.
fn belongs_on_device(name: &Name, array: &Array) -> bool {
    let of_model = match name.component() {
        Component::Optimizer => !name.role().is_counter(),
        other => other.is_model() || other == Component::Ema,
    };
    array.dtype() == DType::F32 && array.elements() > 0 && (of_model || !array.shape().is_empty())
}

/// A graph's constants and integer buffers, which go to a device when they are first read.
#[derive(Default)]
pub struct Constants(RefCell<HashMap<(DType, usize, u64), Tensor>>);

impl Constants {
    pub fn get(&self, device: &Device, array: &Array) -> Result<Tensor> {
        Ok(match self.0.borrow_mut().entry((array.dtype(), array.elements(), array.digest()?)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(device.upload(&as_floats(array)?)?).clone(),
        })
    }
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
    (model, graph): (&Model, &Graph),
    tensors: &Tensors,
    key: fn(&Declared) -> &Name,
    constant: &dyn Fn(&Array) -> Result<Tensor>,
) -> Result<Vec<Held>> {
    let held = |(slot, declared): (usize, &Declared)| {
        let (name, is_in) = (key(declared), |slots: &[usize]| slots.binary_search(&slot).is_ok());
        Ok(match tensors.get(name) {
            _ if declared.dtype == DType::F32 => Held::Floats(tensor(tensors, name)?.clone()),
            Some(count) if is_in(&graph.counters) => Held::Count(count.number()? as i64),
            _ if !is_in(&graph.reads) => Held::Absent,
            Some(array) => {
                Held::Floats(constant(array).map_err(|error| error.in_layer(&declared.name))?)
            }
            None => {
                return Err(Error::input(format!(
                    "the model reads `{name}`, which this strategy does not keep"
                )));
            }
        })
    };
    model.tensors.iter().enumerate().map(held).collect()
}

/// Writes the buffers that a training pass has updated into the state.
pub fn write_buffers(model: &Model, held: &[Vec<Held>], state: &mut State) -> Result<()> {
    for &slot in &model.training.writes {
        let declared = &model.tensors[slot];
        let mut first = 0;
        for equal in held.chunk_by(|a, b| a[slot].is(&b[slot])) {
            let replicas = first..first + equal.len();
            first = replicas.end;
            let array = match &equal[0][slot] {
                Held::Floats(tensor) => {
                    resident::array(&declared.shape, tensor.clone()).cast(declared.dtype)?
                }
                Held::Count(count) => Array::integer(*count),
                Held::Absent => continue,
            };
            state.set(replicas, &[(declared.model_key.clone(), array)]);
        }
    }
    Ok(())
}

/// A replica's `output`. There are no `rows` if it has no samples.
pub fn output(model: &Model, rows: Option<Tensor>) -> Array {
    let samples =
        rows.as_ref().map_or(0, |rows| rows.len() / model.output.iter().product::<usize>());
    let shape = [&[samples], model.output.as_slice()].concat();
    rows.map_or_else(|| Array::from_f32(&shape, &[]), |rows| resident::array(&shape, rows))
}

//! A message to or from a worker: the length of some JSON, the JSON, and the elements of the arrays
//! that it points at. `python/worker/wire.py` is the other end.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::state::{Array, DType, Name, Tensors};
use crate::{Error, Result};

pub type Frame = Vec<u8>;

/// The array elements of a message that is being written.
#[derive(Default)]
pub struct Packer(Vec<u8>);

impl Packer {
    pub fn array(&mut self, array: &Array) -> Result<Value> {
        let start = self.0.len();
        self.0.extend_from_slice(&array.bytes()?);
        Ok(json!({"$array": [array.dtype().name(), array.shape(), start, self.0.len()]}))
    }

    /// The tensors whose names are `wanted`.
    pub fn tensors(&mut self, tensors: &Tensors, wanted: impl Fn(&Name) -> bool) -> Result<Value> {
        let chosen = tensors.iter().filter(|(name, _)| wanted(name));
        let packed = chosen.map(|(name, array)| Ok((name.to_string(), self.array(array)?)));
        packed.collect::<Result<Map<_, _>>>().map(Value::Object)
    }

    pub fn finish(self, message: &Value) -> Frame {
        let text = message.to_string();
        [&(text.len() as u64).to_le_bytes(), text.as_bytes(), &self.0].concat()
    }
}

/// Arrays by name, as [`Packer::tensors`] gives them.
pub type Locations = Map<String, Value>;

/// The array elements of a received message.
#[derive(Clone, Copy)]
pub struct Unpacker<'a>(&'a [u8]);

pub fn open<T: DeserializeOwned>(frame: &[u8]) -> Result<(T, Unpacker<'_>)> {
    let parts = frame.split_first_chunk().and_then(|(length, rest)| {
        rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)
    });
    let (text, elements) = parts.ok_or_else(|| invalid_answer("it is truncated"))?;
    Ok((serde_json::from_slice(text).map_err(invalid_answer)?, Unpacker(elements)))
}

impl Unpacker<'_> {
    pub fn array(self, location: &Value) -> Result<Array> {
        let (dtype, shape, start, end) =
            &<(String, Vec<usize>, usize, usize)>::deserialize(&location["$array"])
                .map_err(invalid_answer)?;
        let known = [DType::F32, DType::I64, DType::F64, DType::F16, DType::BF16, DType::Bool];
        let dtype = known.into_iter().find(|known| known.name() == dtype);
        let found = dtype.zip(self.0.get(*start..*end));
        let found =
            found.filter(|(dtype, bytes)| dtype.bytes_in(shape) == Some(bytes.len() as u64));
        let (dtype, bytes) = found.ok_or_else(|| invalid_answer("an array has the wrong size"))?;
        Ok(Array::new(dtype, shape, bytes.to_vec()))
    }

    pub fn tensors(self, locations: &Locations) -> Result<Tensors> {
        locations
            .iter()
            .map(|(name, location)| Ok((name.as_str().into(), self.array(location)?)))
            .collect()
    }
}

pub fn invalid_answer(reason: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("a worker's answer cannot be used: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> (Tensors, Frame) {
        let named = [
            ("z", Array::from_f32(&[2, 1], &[1.5, -2.0])),
            ("empty", Array::from_f32(&[0, 3], &[])),
            ("count", Array::integer(7)),
        ];
        let tensors: Tensors =
            named.into_iter().map(|(name, array)| (name.into(), array)).collect();
        let mut packer = Packer::default();
        let message = packer.tensors(&tensors, |_| true).unwrap();
        (tensors, packer.finish(&message))
    }

    fn read(frame: &[u8]) -> Result<Tensors> {
        open(frame).and_then(|(locations, elements)| elements.tensors(&locations))
    }

    #[test]
    fn tensors_come_back_in_order() {
        let (tensors, frame) = sample();
        let back = read(&frame).unwrap();
        assert!(back.keys().eq(tensors.keys()));
        assert!(back.values().zip(tensors.values()).all(|(a, b)| a.same(b).unwrap()));
    }

    #[test]
    fn a_frame_that_is_cut_anywhere_is_an_error() {
        let (_, frame) = sample();
        assert!((0..frame.len()).all(|length| read(&frame[..length]).is_err()));
    }
}

//! Values in a checkpoint that are not tensors.

use std::io::Read;

use super::{Array, DType, Storage};
use crate::Result;

/// The bytes of a Python number, string or record.
pub struct Literal(Vec<u8>);

impl Literal {
    pub fn array(dtype: DType, shape: &[usize], bytes: impl Into<Vec<u8>>) -> Array {
        Array::new(dtype, shape, Self(bytes.into()))
    }

    pub fn text(text: &str) -> Array {
        Self::array(DType::Text, &[text.len()], text)
    }

    /// The bytes of `array`, if it is a literal.
    pub fn of(array: &Array) -> Option<&[u8]> {
        array.storage::<Self>().map(|literal| literal.0.as_slice())
    }
}

impl Storage for Literal {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        self.0.open()
    }
}

impl Array {
    pub fn is_tensor(&self) -> bool {
        Literal::of(self).is_none()
    }

    /// Whether it is a floating-point tensor of several elements. Such a tensor is checked like a
    /// weight, whatever its name suggests.
    pub fn may_be_weight(&self) -> bool {
        self.is_tensor() && self.dtype().is_float() && self.elements() > 1
    }
}

//! Small questions about arrays, and arrays that take no memory until they are read.

use std::io::{Cursor, Read};

use super::{Array, DType, Storage};
use crate::{Error, Result};

struct Lazy<F>(F);

impl<F: Fn() -> Vec<u8> + Send + Sync + 'static> Storage for Lazy<F> {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(Cursor::new(self.0())))
    }
}

impl Array {
    /// An array whose bytes are made each time that they are read.
    pub fn made(
        dtype: DType,
        shape: &[usize],
        make: impl Fn() -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self::new(dtype, shape, Lazy(make))
    }

    pub fn filled(dtype: DType, shape: &[usize], value: f64) -> Self {
        let (mut element, count) = (Vec::new(), shape.iter().product());
        dtype.encode(value, &mut element);
        Self::made(dtype, shape, move || element.repeat(count))
    }

    /// The value of a scalar.
    pub fn number(&self) -> Result<f64> {
        self.values()?
            .first()
            .copied()
            .ok_or_else(|| Error::input("a tensor with no elements has no value"))
    }

    /// Whether the two have the same type, shape and digest.
    pub fn same(&self, other: &Self) -> Result<bool> {
        Ok(self.is(other)
            || self.dtype() == other.dtype()
                && self.shape() == other.shape()
                && self.digest()? == other.digest()?)
    }

    /// Whether its values can stand for a tensor of this shape. Some formats have no scalars.
    pub fn fits(&self, shape: &[usize]) -> bool {
        self.dtype() != DType::Text
            && (self.shape() == shape || shape.is_empty() && self.shape() == [1])
    }

    /// Its values in memory, in another type and a shape that it fits.
    pub fn loaded_as(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::new(dtype, shape, self.cast(dtype)?.bytes()?))
    }
}

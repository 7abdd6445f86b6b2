//! Arrays whose elements lie on a device, and stay there between steps.

use std::io::{Cursor, Read};

use replicheck_kernels::Tensor;

use crate::Result;
use crate::state::{Array, DType, Storage};

struct Resident(Tensor);

struct Downloaded(Vec<f32>);

impl AsRef<[u8]> for Downloaded {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Storage for Resident {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(Cursor::new(Downloaded(self.0.download()?))))
    }

    fn digest(&self) -> Option<Result<u64>> {
        Some(self.0.digest().map_err(Into::into))
    }
}

pub fn array(shape: &[usize], tensor: Tensor) -> Array {
    Array::new(DType::F32, shape, Resident(tensor))
}

/// The tensor behind an array, if it is on a device.
pub fn tensor(array: &Array) -> Option<&Tensor> {
    array.storage::<Resident>().map(|resident| &resident.0)
}

//! The tensors that the probe stored in full, as arrays.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Value;
use crate::state::{Array, DType, Storage};
use crate::{Error, Result};

/// Files are named by their contents, so equal tensors become clones of one array.
pub struct Store<'a> {
    folder: &'a Path,
    known: HashMap<(String, DType, Vec<usize>), Array>,
}

struct Stored(PathBuf);

impl Storage for Stored {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        let file = File::open(&self.0).map_err(|error| {
            Error::unavailable(format!("{} cannot be read: {error}", self.0.display()))
        })?;
        Ok(Box::new(file))
    }
}

impl<'a> Store<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, known: HashMap::new() }
    }

    pub fn array(&mut self, value: &Value) -> Array {
        use DType::*;
        let types = [Bool, I8, I16, I32, I64, F16, BF16, F32, F64, Text];
        let dtype = types.into_iter().find(|dtype| dtype.name() == value.dtype).unwrap_or(U8);
        let Some(file) = &value.file else {
            return Array::new(dtype, &value.shape, value.bytes.clone());
        };
        let known = self.known.entry((file.clone(), dtype, value.shape.clone()));
        known
            .or_insert_with(|| Array::new(dtype, &value.shape, Stored(self.folder.join(file))))
            .clone()
    }
}

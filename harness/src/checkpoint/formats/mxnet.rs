//! MXNet's `.params`: a list of arrays, then a list of names.

use crate::Result;
use crate::checkpoint::bytes::{Blob, Span};
use crate::checkpoint::contents::{Contents, join};
use crate::state::DType::{self, *};
use crate::state::{Array, Literal};

/// What an array begins with: 64-bit sizes, then storage types too, then NumPy's scalars too.
/// Before these it began with its number of axes, and sizes had 32 bits.
const V1: u32 = 0xf993_fac8;
const V2: u32 = 0xf993_fac9;
const V3: u32 = 0xf993_faca;

const TYPES: [DType; 13] = [F32, F64, F16, U8, I32, I8, I64, Bool, I16, U16, U32, U64, BF16];
const MAX_ARRAYS: u64 = 1 << 20;

pub fn is_format(head: &[u8]) -> bool {
    // A safetensors header of 0x112 bytes begins alike.
    head.starts_with(&0x112_u64.to_le_bytes()) && head.get(8).is_none_or(|&reserved| reserved == 0)
}

pub fn read(mut rest: Span) -> Result<Contents> {
    rest.next(16, "its header")?;
    let count = length(&mut rest, "its header")?;
    // No array takes less than four bytes.
    rest.part(0, count.saturating_mul(4), format_args!("its list of {count} arrays"))?;
    if count > MAX_ARRAYS {
        return Err(rest.error(format!("its {count} arrays are over the limit of {MAX_ARRAYS}")));
    }
    let arrays =
        (0..count).map(|index| Reader { rest: &mut rest, what: format!("array {index}") }.leaves());
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let names = length(&mut rest, "its list of names")?;
    if names != 0 && names != count {
        return Err(rest.error(format!("it has {names} names for {count} arrays")));
    }
    let mut contents = Contents { format: "MXNet", ..Contents::default() };
    for (index, leaves) in arrays.into_iter().enumerate() {
        let name = if names == 0 { index.to_string() } else { name(&mut rest)? };
        leaves.into_iter().for_each(|(part, array)| contents.add(&join(&name, part), array));
    }
    rest.finish("its list of names").map(|()| contents)
}

fn length(rest: &mut Span, what: &str) -> Result<u64> {
    rest.next_bytes(what).map(u64::from_le_bytes)
}

fn name(rest: &mut Span) -> Result<String> {
    let len = length(rest, "a name")?;
    let name = rest.next(len, "a name")?;
    if len > 1 << 16 {
        return Err(name.error("a name is over the limit of 64 KiB"));
    }
    Ok(String::from_utf8_lossy(&name.head(len)?).into())
}

struct Reader<'a> {
    rest: &'a mut Span,
    what: String,
}

impl Reader<'_> {
    /// A dense array alone, or the parts of a sparse one.
    fn leaves(&mut self) -> Result<Vec<(&'static str, Array)>> {
        let version = self.word()?;
        let indices: &[&str] = match if matches!(version, V2 | V3) { self.word()? } else { 0 } {
            0 | u32::MAX => &[],
            1 => &["indices"],
            2 => &["indptr", "indices"],
            other => return Err(self.unknown("storage type", other)),
        };
        let stored_shape = if indices.is_empty() { None } else { Some(self.shape()?) };
        let axes = if matches!(version, V1 | V2 | V3) { self.word()? } else { version };
        if axes == if version == V3 { u32::MAX } else { 0 } {
            return Ok(vec![("", Literal::text("<None>"))]);
        }
        let shape = self.lengths(axes, matches!(version, V1 | V2 | V3))?;
        self.rest.next(8, &self.what)?; // The device.
        let dtype = self.dtype()?;
        let Some(stored_shape) = stored_shape else {
            return Ok(vec![("", self.data(dtype, &shape)?)]);
        };
        let layouts = indices.iter().map(|_| Ok((self.dtype()?, self.shape()?)));
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let mut leaves = vec![("size", Literal::text(&format!("{shape:?}")))];
        leaves.push(("values", self.data(dtype, &stored_shape)?));
        for (name, (dtype, shape)) in indices.iter().zip(layouts) {
            leaves.push((name, self.data(dtype, &shape)?));
        }
        Ok(leaves)
    }

    fn word(&mut self) -> Result<u32> {
        self.rest.next_bytes(&self.what).map(u32::from_le_bytes)
    }

    fn dtype(&mut self) -> Result<DType> {
        let code = self.word()?;
        TYPES.get(code as usize).copied().ok_or_else(|| self.unknown("type", code))
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        self.word().and_then(|axes| self.lengths(axes, true))
    }

    fn lengths(&mut self, axes: u32, is_wide: bool) -> Result<Vec<usize>> {
        if axes > 64 {
            return Err(self.unknown("layout", axes));
        }
        let mut next =
            || if is_wide { length(self.rest, &self.what) } else { self.word().map(u64::from) };
        (0..axes).map(|_| Ok(next()?.try_into().unwrap_or(usize::MAX))).collect()
    }

    fn data(&mut self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let impossible =
            || self.rest.error(format!("{} has the impossible size {shape:?}", self.what));
        let len = dtype.bytes_in(shape).ok_or_else(impossible)?;
        Ok(Array::new(dtype, shape, Blob::from(self.rest.next(len, &self.what)?)))
    }

    fn unknown(&self, field: &str, code: u32) -> crate::Error {
        self.rest.error(format!("{} has the unknown {field} {code:#x}", self.what))
    }
}

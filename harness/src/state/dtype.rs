//! The types of elements.

use half::{bf16, f16};

use super::float8::Float8;

/// An element's type. Elements are stored little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F8(Float8),
    F16,
    BF16,
    F32,
    F64,
    /// A byte of UTF-8: strings and inert records in a checkpoint are compared like tensors.
    Text,
}

impl DType {
    /// Bytes in an element.
    pub fn size(self) -> usize {
        use DType::*;
        match self {
            Bool | U8 | I8 | F8(_) | Text => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        }
    }

    /// Bytes in an array of this shape, or None if that overflows.
    pub fn bytes_in(self, shape: &[usize]) -> Option<u64> {
        let bytes = shape.iter().try_fold(self.size() as isize, |bytes, &length| {
            bytes.checked_mul(length.max(1).try_into().ok()?)
        })?;
        Some(if shape.contains(&0) { 0 } else { bytes as u64 })
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::F8(_) | DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Appends the values of the elements in `bytes`. Integers beyond 2⁵³ are rounded.
    pub fn decode(self, bytes: &[u8], values: &mut Vec<f64>) {
        fn each<const N: usize>(
            bytes: &[u8],
            values: &mut Vec<f64>,
            value: impl Fn([u8; N]) -> f64,
        ) {
            values.extend(bytes.as_chunks().0.iter().map(|&element| value(element)));
        }
        use DType::*;
        match self {
            Bool | U8 | Text => each(bytes, values, |b| u8::from_le_bytes(b).into()),
            I8 => each(bytes, values, |b| i8::from_le_bytes(b).into()),
            U16 => each(bytes, values, |b| u16::from_le_bytes(b).into()),
            I16 => each(bytes, values, |b| i16::from_le_bytes(b).into()),
            U32 => each(bytes, values, |b| u32::from_le_bytes(b).into()),
            I32 => each(bytes, values, |b| i32::from_le_bytes(b).into()),
            U64 => each(bytes, values, |b| u64::from_le_bytes(b) as f64),
            I64 => each(bytes, values, |b| i64::from_le_bytes(b) as f64),
            F8(format) => each(bytes, values, |[byte]| format.decode(byte)),
            F16 => each(bytes, values, |b| f16::from_le_bytes(b).into()),
            BF16 => each(bytes, values, |b| bf16::from_le_bytes(b).into()),
            F32 => each(bytes, values, |b| f32::from_le_bytes(b).into()),
            F64 => each(bytes, values, f64::from_le_bytes),
        }
    }

    /// Appends the element nearest to `value`. As in PyTorch, narrow floats are rounded to `f32` first.
    pub fn encode(self, value: f64, bytes: &mut Vec<u8>) {
        use DType::*;
        match self {
            Bool => bytes.push(u8::from(value != 0.0)),
            U8 | Text => bytes.push(value as u8),
            I8 => bytes.extend((value as i8).to_le_bytes()),
            U16 => bytes.extend((value as u16).to_le_bytes()),
            I16 => bytes.extend((value as i16).to_le_bytes()),
            U32 => bytes.extend((value as u32).to_le_bytes()),
            I32 => bytes.extend((value as i32).to_le_bytes()),
            U64 => bytes.extend((value as u64).to_le_bytes()),
            I64 => bytes.extend((value as i64).to_le_bytes()),
            F8(format) => bytes.push(format.encode(f64::from(value as f32))),
            F16 => bytes.extend(f16::from_f32(value as f32).to_le_bytes()),
            BF16 => bytes.extend(bf16::from_f32(value as f32).to_le_bytes()),
            F32 => bytes.extend((value as f32).to_le_bytes()),
            F64 => bytes.extend(value.to_le_bytes()),
        }
    }
}

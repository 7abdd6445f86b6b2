//! The names of element types, here and in each file format, with the types that only files have.

use std::io::Read;

use super::DType::{self, *};
use super::Float8::*;
use super::{Array, Storage};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Plain(DType),
    /// Held as real numbers, with a last axis of two.
    Complex(DType),
    /// Two 4-bit floats, held as a byte.
    Float4Pair,
}

use Element::*;

/// The name of each type in reports, in safetensors, in PyTorch, as a PyTorch storage class, and in NumPy.
const NAMES: &[(Element, [&str; 5])] = &[
    (Plain(F32), ["f32", "F32", "float32", "Float", "f4"]),
    (Plain(F64), ["f64", "F64", "float64", "Double", "f8"]),
    (Plain(F16), ["f16", "F16", "float16", "Half", "f2"]),
    (Plain(BF16), ["bf16", "BF16", "bfloat16", "BFloat16", ""]),
    (Plain(I64), ["i64", "I64", "int64", "Long", "i8"]),
    (Plain(I32), ["i32", "I32", "int32", "Int", "i4"]),
    (Plain(I16), ["i16", "I16", "int16", "Short", "i2"]),
    (Plain(I8), ["i8", "I8", "int8", "Char", "i1"]),
    (Plain(U64), ["u64", "U64", "uint64", "", "u8"]),
    (Plain(U32), ["u32", "U32", "uint32", "", "u4"]),
    (Plain(U16), ["u16", "U16", "uint16", "", "u2"]),
    (Plain(U8), ["u8", "U8", "uint8", "Byte", "u1"]),
    (Plain(Bool), ["bool", "BOOL", "bool", "Bool", "b1"]),
    (Plain(F8(E4M3)), ["f8_e4m3", "F8_E4M3", "float8_e4m3fn", "", ""]),
    (Plain(F8(E4M3Fnuz)), ["f8_e4m3fnuz", "F8_E4M3FNUZ", "float8_e4m3fnuz", "", ""]),
    (Plain(F8(E5M2)), ["f8_e5m2", "F8_E5M2", "float8_e5m2", "", ""]),
    (Plain(F8(E5M2Fnuz)), ["f8_e5m2fnuz", "F8_E5M2FNUZ", "float8_e5m2fnuz", "", ""]),
    (Plain(F8(E8M0)), ["f8_e8m0", "F8_E8M0", "float8_e8m0fnu", "", ""]),
    (Plain(Text), ["text", "", "", "", ""]),
    (Float4Pair, ["", "F4", "float4_e2m1fn_x2", "", ""]),
    (Complex(F32), ["", "C64", "complex64", "ComplexFloat", "c8"]),
    (Complex(F64), ["", "", "complex128", "ComplexDouble", "c16"]),
    (Complex(F16), ["", "", "complex32", "", ""]),
    (Complex(BF16), ["", "", "bcomplex32", "", ""]),
    (Plain(I32), ["", "", "qint32", "QInt32", ""]),
    (Plain(I8), ["", "", "qint8", "QInt8", ""]),
    (Plain(U8), ["", "", "quint8", "QUInt8", ""]),
    (Plain(U8), ["", "", "quint4x2", "QUInt4x2", ""]),
    (Plain(U8), ["", "", "quint2x4", "QUInt2x4", ""]),
    (Plain(U16), ["", "", "bits16", "", ""]),
    (Plain(U8), ["", "", "bits8", "Untyped", ""]),
    (Plain(U8), ["", "", "bits1x8", "_Untyped", ""]),
    (Plain(U8), ["", "", "bits2x4", "", ""]),
    (Plain(U8), ["", "", "bits4x2", "", ""]),
];

impl DType {
    pub fn name(self) -> &'static str {
        Plain(self).name(0).expect("every type has a row")
    }
}

impl Element {
    fn name(self, column: usize) -> Option<&'static str> {
        let (_, names) = NAMES.iter().find(|(element, _)| *element == self)?;
        Some(names[column]).filter(|name| !name.is_empty())
    }

    fn named(column: usize, name: &str) -> Option<Self> {
        let row = NAMES.iter().find(|(_, names)| names[column] == name && !name.is_empty());
        row.map(|&(element, _)| element)
    }

    pub fn of_safetensors(name: &str) -> Option<Self> {
        Self::named(1, name)
    }

    /// From `torch.float32` or `torch.cuda.FloatStorage`.
    pub fn of_torch(global: &str) -> Option<Self> {
        let name = global.strip_prefix("torch.")?.rsplit('.').next()?;
        name.strip_suffix("Storage").map_or(Self::named(2, name), |class| Self::named(3, class))
    }

    /// From a code without its byte order, such as `f4`.
    pub fn of_numpy(code: &str) -> Option<Self> {
        Self::named(4, code)
    }

    pub fn safetensors_name(self) -> Option<&'static str> {
        self.name(1)
    }

    /// The type in which a state holds it.
    pub fn dtype(self) -> DType {
        match self {
            Plain(dtype) | Complex(dtype) => dtype,
            Float4Pair => U8,
        }
    }

    /// The shape in which a state holds an array of these.
    pub fn held_shape(self, shape: &[usize]) -> Vec<usize> {
        shape.iter().copied().chain(matches!(self, Complex(_)).then_some(2)).collect()
    }

    pub fn size(self) -> usize {
        self.dtype().size() * if matches!(self, Complex(_)) { 2 } else { 1 }
    }

    /// An array of these, which remembers their type.
    pub fn array(self, shape: &[usize], storage: impl Storage) -> Array {
        let held = Array::new(self.dtype(), &self.held_shape(shape), storage);
        match self {
            Plain(_) => held,
            element => Array::new(self.dtype(), &self.held_shape(shape), Packed { element, held }),
        }
    }
}

/// Marks an array whose own type a state cannot express, so that it is written back in that type.
pub struct Packed {
    pub element: Element,
    held: Array,
}

impl Storage for Packed {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        self.held.open()
    }

    fn verify(&self) -> Result<()> {
        self.held.verify()
    }
}

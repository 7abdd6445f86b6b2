//! Values that a model should never hold: NaN, infinity and negative variances.

use std::fmt;

use crate::Result;
use crate::state::{Array, Component, DType, Name};

/// How many of a tensor's elements are invalid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InvalidValues {
    pub nan: usize,
    pub infinite: usize,
    /// Counted only in variances.
    pub negative: usize,
}

impl InvalidValues {
    /// Whether such values are a fault in this tensor. An infinite `best_loss` is not.
    pub fn apply_to(name: &Name, array: &Array) -> bool {
        let component = name.component();
        let is_trained =
            component.is_model() || matches!(component, Component::Optimizer | Component::Ema);
        is_trained && array.dtype().is_float() || name.info.guessed && array.may_be_weight()
    }

    pub fn of(name: &Name, array: &Array) -> Result<Self> {
        let (mut invalid, mut chunks) = (Self::default(), array.chunks()?);
        while let Some(chunk) = chunks.next_chunk()? {
            invalid.add(name, array.dtype(), chunk);
        }
        Ok(invalid)
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }

    pub(super) fn add(&mut self, name: &Name, dtype: DType, chunk: &[u8]) {
        let is_variance = name.role().is_variance();
        if !is_variance && surely_finite(dtype, chunk) {
            return;
        }
        let mut values = Vec::new();
        dtype.decode(chunk, &mut values);
        for value in values {
            self.nan += usize::from(value.is_nan());
            self.infinite += usize::from(value.is_infinite());
            self.negative += usize::from(is_variance && value < 0.0 && value.is_finite());
        }
    }
}

/// Looks for an exponent of all ones, eight bytes at a time, at the speed of memory.
fn surely_finite(dtype: DType, chunk: &[u8]) -> bool {
    let exponents: u64 = match dtype {
        DType::F16 => 0x7c00_7c00_7c00_7c00,
        DType::BF16 => 0x7f80_7f80_7f80_7f80,
        DType::F32 => 0x7f80_0000_7f80_0000,
        _ => return false,
    };
    // Adding one to a full exponent carries into the place of the sign.
    let (ones, signs) = (exponents & !(exponents << 1), exponents << 1 & !exponents);
    let carry = |word: [u8; 8]| (u64::from_le_bytes(word) & exponents) + ones;
    let (words, rest) = chunk.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    words.iter().fold(carry(last), |carries, &word| carries | carry(word)) & signs == 0
}

impl fmt::Display for InvalidValues {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [(self.nan, "NaN"), (self.infinite, "infinite"), (self.negative, "negative")];
        let found = kinds.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<String> = found.map(|(count, kind)| format!("{count} {kind}")).collect();
        let plural = if self.nan + self.infinite + self.negative == 1 { "" } else { "s" };
        write!(formatter, "{} value{plural}", parts.join(" and "))
    }
}

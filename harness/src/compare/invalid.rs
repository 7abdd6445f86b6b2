//! Values that a model should never hold: NaN, infinity and negative variances.

use std::fmt;

use super::Values;
use crate::Result;
use crate::state::{Array, Component, DType, Name, Role};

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
        let may_be_weight = name.info.guessed && array.may_be_weight() && name.role() != Role::Log;
        is_trained && array.dtype().is_float() || may_be_weight
    }

    pub fn of(name: &Name, array: &Array) -> Result<Self> {
        let (mut invalid, mut chunks) = (Self::default(), array.chunks()?);
        while let Some(chunk) = chunks.next_chunk()? {
            invalid.add(name, array.dtype(), chunk);
        }
        invalid.without_mask(name, array)
    }

    /// These counts, or none if they are only the `-inf` of an attention mask, or an observer's
    /// empty range.
    pub(super) fn without_mask(self, name: &Name, array: &Array) -> Result<Self> {
        let may_be_mask = self.nan == 0
            && (1..array.elements()).contains(&self.infinite)
            && !name.role().is_statistic()
            && !matches!(name.component(), Component::Optimizer | Component::Gradients);
        let is_intended = may_be_mask && is_mask(name, array)?
            || self.nan == 0 && self.infinite > 0 && is_empty_range(name, array)?;
        Ok(if is_intended { Self::default() } else { self })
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

/// A quantization observer that has seen no data has `min_val` at `inf` and `max_val` at `-inf`.
fn is_empty_range(name: &str, array: &Array) -> Result<bool> {
    let start = match name.rsplit('.').next() {
        Some("min_val" | "min_vals") => f64::INFINITY,
        Some("max_val" | "max_vals") => f64::NEG_INFINITY,
        _ => return Ok(false),
    };
    let mut values = Values::of(array)?;
    loop {
        let block = values.next_block()?;
        if block.is_empty() || block.iter().any(|&value| value != start) {
            return Ok(block.is_empty());
        }
    }
}

/// A mask holds only 0 and `-inf`, or has `-inf` exactly above its diagonal, as with ALiBi. The
/// values decide, since a `mask_token` or a `mask_head.weight` is trained like any other weight.
fn is_mask(name: &str, array: &Array) -> Result<bool> {
    let key = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let size = match *array.shape() {
        [.., rows, columns] if rows == columns && rows > 2 => Some(rows),
        _ => None,
    };
    let mut is_causal = size.is_some();
    let mut is_zero_elsewhere = key.contains("mask") || array.shape().len() > 1 && key != "weight";
    let (mut values, mut start) = (Values::of(array)?, 0);
    while is_causal || is_zero_elsewhere {
        let block = values.next_block()?;
        if block.is_empty() {
            return Ok(true);
        }
        for (at, &value) in (start..).zip(block) {
            let is_masked = value == f64::NEG_INFINITY;
            let is_above = size.is_some_and(|size| at % size > at / size % size);
            is_causal &= if is_above { is_masked } else { value.is_finite() };
            is_zero_elsewhere &= is_masked || value == 0.0;
        }
        start += block.len();
    }
    Ok(false)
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

//! NumPy's types, and its arrays and scalars as pickles hold them.

use super::graph::{Object, Reason, Value};
use super::walk::Walker;
use crate::Result;
use crate::checkpoint::bytes::{Blob, View};
use crate::state::{Array, DType, Element};

/// A NumPy type, from a code such as `<f4`.
pub struct Descriptor {
    element: Option<Element>,
    is_big_endian: bool,
    /// Strings are rows of code points; records and the rest are rows of bytes.
    is_unicode: bool,
    /// The bytes of one such row, where the code tells.
    row_size: Option<u64>,
}

impl Descriptor {
    pub fn new(code: &str) -> Self {
        let kind = code.trim_start_matches(['<', '>', '|', '=']);
        let is_time = kind.starts_with("M8") || kind.starts_with("m8");
        let element = Element::of_numpy(if is_time { "i8" } else { kind });
        Self {
            element,
            is_big_endian: code.starts_with('>'),
            is_unicode: kind.starts_with('U'),
            row_size: size_of_item(code),
        }
    }

    /// Whether it is a number type. The code of any other type is compared as an extra leaf.
    pub fn is_number(code: &str) -> bool {
        Element::of_numpy(code.trim_start_matches(['<', '>', '|', '='])).is_some()
    }

    /// The bytes that an array takes, where the type's code tells.
    pub fn bytes_in(&self, shape: &[usize]) -> Option<u64> {
        match self.element {
            Some(element) => element.dtype().bytes_in(&element.held_shape(shape)),
            None => DType::U8.bytes_in(shape)?.checked_mul(self.row_size?),
        }
    }

    /// The array that is all of `blob`.
    pub fn array(&self, blob: Blob, mut shape: Vec<usize>, is_fortran: bool) -> Reason<Array> {
        let (axes, len) = (shape.len(), blob.len());
        let unit = if self.is_unicode { DType::U32 } else { DType::U8 };
        if self.element.is_none() {
            let in_each = unit.bytes_in(&shape).and_then(|bytes| len.checked_div(bytes));
            shape.push(in_each.unwrap_or(0) as usize);
        }
        let element = self.element.unwrap_or(Element::Plain(unit));
        if element.dtype().bytes_in(&element.held_shape(&shape)) != Some(len) {
            return Err(format!(
                "has the size {:?}, which its {len} bytes do not fit",
                &shape[..axes]
            ));
        }
        let mut view = View::row_major(blob, element, shape);
        view.is_big_endian = self.is_big_endian;
        if is_fortran {
            view.reverse(axes);
        }
        view.array()
    }
}

/// The bytes of an item of the type `<U5`, or of a record such as `[('a', '<f4', (2,))]`.
fn size_of_item(code: &str) -> Option<u64> {
    if !code.starts_with('[') {
        let kind = code.strip_prefix(['<', '>', '|', '='])?.split('[').next()?;
        let count: u64 = kind.get(1..)?.parse().ok()?;
        return count.checked_mul(if kind.starts_with('U') { 4 } else { 1 });
    }
    // The size of each open record without its last field, and the size of that field.
    let (mut records, mut field, mut is_type) = (Vec::new(), 0_u64, false);
    for (at, piece) in code.split('\'').enumerate() {
        if at % 2 == 0 {
            for token in piece.split_inclusive(|letter: char| !letter.is_ascii_digit()) {
                let digits = token.trim_end_matches(|letter: char| !letter.is_ascii_digit());
                field = field.checked_mul(digits.parse().unwrap_or(1))?;
                match token.chars().last()? {
                    '[' => records.push(0_u64),
                    ']' => field = records.pop()?.checked_add(field)?,
                    '(' | ')' | ',' | ' ' | 'L' => {}
                    _ => return None,
                }
            }
            is_type = piece.trim_end().ends_with(',');
        } else if let Some(size) = size_of_item(piece.trim_start_matches('[')).filter(|_| is_type) {
            field = size;
        } else {
            let record = records.last_mut()?;
            *record = record.checked_add(std::mem::take(&mut field))?;
        }
    }
    records.is_empty().then_some(field)
}

impl Walker<'_> {
    /// Adds the leaves of a NumPy array or scalar. False if the call makes neither.
    pub(super) fn numpy(&mut self, function: &str, call: Object) -> Result<bool> {
        let pickle = self.pickle;
        let state = pickle.list(call.state).unwrap_or(&[]);
        let (shape, dtype, is_fortran, data) = match (function, call.arguments, state) {
            ("numpy.core.multiarray.scalar", &[dtype, data], _) => (None, dtype, false, data),
            ("numpy.core.multiarray._reconstruct", _, &[.., shape, dtype, order, data]) => {
                (Some(shape), dtype, matches!(order, Value::Bool(true) | Value::Int(1)), data)
            }
            ("numpy.core.numeric._frombuffer", &[data, dtype, shape, order, ref axes @ ..], _) => {
                if let Some(axes) = axes.first().and_then(|&axes| pickle.sizes(axes)) {
                    return self.transposed(data, dtype, shape, &axes).map(|()| true);
                }
                (Some(shape), dtype, pickle.str(order) == Some("F"), data)
            }
            _ => return Ok(false),
        };
        let shape = shape.map_or(Some(Vec::new()), |shape| pickle.sizes(shape));
        let Some((shape, code)) = shape.zip(self.code(dtype)) else { return Ok(false) };
        match (pickle.list(data), pickle.bytes(data)) {
            // `numpy.save` wraps a dictionary in an array of one object.
            (Some(&[only]), _) if shape.is_empty() => self.visit(only)?,
            (Some(_), _) => {
                self.below("shape", |walker| walker.text(&format!("{shape:?}")))?;
                self.visit(data)?;
            }
            (_, Some(blob)) => {
                self.spend(pickle.str(data).map_or(0, str::len))?;
                let array = Descriptor::new(&code).array(blob, shape, is_fortran);
                self.leaf(array.map_err(|reason| self.error(reason))?)?;
                if !Descriptor::is_number(&code) {
                    self.child("dtype", dtype)?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// An array that is dense once its axes are put in some other order, as protocol 5 keeps it.
    fn transposed(
        &mut self,
        data: Value,
        dtype: Value,
        shape: Value,
        axes: &[usize],
    ) -> Result<()> {
        let view = (|| {
            let descriptor = Descriptor::new(&self.code(dtype)?);
            let (blob, shape) = (self.pickle.bytes(data)?, self.pickle.sizes(shape)?);
            let dense = View::row_major(blob, descriptor.element?, shape);
            let pick = |of: &[usize]| axes.iter().map(|&axis| of.get(axis).copied()).collect();
            let (shape, strides): (Option<_>, Option<_>) =
                (pick(&dense.shape), pick(&dense.strides));
            let is_big_endian = descriptor.is_big_endian;
            Some(View { shape: shape?, strides: strides?, is_big_endian, ..dense })
        })();
        let array =
            view.ok_or_else(|| "is an array in an unsupported layout".into()).and_then(View::array);
        self.leaf(array.map_err(|reason| self.error(reason))?)
    }

    /// A pickled type's code, with its byte order.
    pub(super) fn code(&self, dtype: Value) -> Option<String> {
        let (_, call) = self.pickle.call(dtype).filter(|(class, _)| *class == "numpy.dtype")?;
        let order = self.pickle.str(*self.pickle.list(call.state)?.get(1)?)?;
        let kind = self.pickle.str(*call.arguments.first()?)?;
        (order.len() + kind.len() < 32).then(|| [order, kind].concat())
    }
}

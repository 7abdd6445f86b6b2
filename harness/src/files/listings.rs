//! The tables that `inspect` and `diff` show.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Result;
use crate::checkpoint::Rename;
use crate::report::Listing;
use crate::state::{Array, Component, DType, Name};

const MAX_SHOWN_CHARS: usize = 60;

pub type Leaf<'a> = (&'a Name, &'a Array, Component);

/// Each of `expected` has a row, even if it has no leaves.
pub fn summary(leaves: &[Leaf], expected: &[Component]) -> Listing {
    let mut totals: BTreeMap<Component, [usize; 3]> =
        expected.iter().map(|part| (*part, [0; 3])).collect();
    for (_, array, part) in leaves {
        let [count, elements, bytes] = totals.entry(*part).or_default();
        (*count, *elements, *bytes) =
            (*count + 1, *elements + array.elements(), *bytes + array.byte_len());
    }
    let row = |(part, totals): (Component, [usize; 3])| {
        [json!(part.name())].into_iter().chain(totals.map(Value::from)).collect()
    };
    Listing {
        key: "components",
        title: "Components".into(),
        columns: vec!["component", "leaves", "elements", "bytes"],
        rows: totals.into_iter().map(row).collect(),
        brief: usize::MAX,
    }
}

/// A terminal shows the first `brief` leaves.
pub fn tree(leaves: &[Leaf], brief: usize) -> Result<Listing> {
    let row = |&(name, array, part): &Leaf| {
        let shape = Some(array.shape()).filter(|_| array.dtype() != DType::Text);
        Ok(vec![
            json!(name),
            json!(part.name()),
            json!(array.dtype().name()),
            json!(shape),
            value(array)?,
        ])
    };
    Ok(Listing {
        key: "tree",
        title: "Tree".into(),
        columns: vec!["name", "component", "dtype", "shape", "value"],
        rows: leaves.iter().map(row).collect::<Result<_>>()?,
        brief,
    })
}

/// The proposed rules, as options to copy.
pub fn renames(rules: &[Rename]) -> Listing {
    Listing {
        key: "renames",
        title: "Proposed rules".into(),
        columns: vec!["option"],
        rows: rules.iter().map(|rule| vec![json!(format!("--rename '{rule}'"))]).collect(),
        brief: usize::MAX,
    }
}

/// The start of a text or a scalar's value, as text: JSON has no NaN, and not every integer.
fn value(array: &Array) -> Result<Value> {
    if array.dtype() != DType::Text && !array.shape().is_empty() {
        return Ok(Value::Null);
    }
    let mut chunks = array.chunks()?;
    let bytes = chunks.next_chunk()?.unwrap_or_default();
    let mut number = Vec::new();
    array.dtype().decode(&bytes[..bytes.len().min(8)], &mut number);
    Ok(json!(match (array.dtype(), <[u8; 8]>::try_from(bytes)) {
        (DType::Text, _) => {
            let text = String::from_utf8_lossy(bytes);
            let cut = text.char_indices().nth(MAX_SHOWN_CHARS);
            cut.map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
        }
        (DType::I64, Ok(word)) => i64::from_le_bytes(word).to_string(),
        (DType::U64, Ok(word)) => u64::from_le_bytes(word).to_string(),
        (DType::Bool, _) => (number[0] != 0.0).to_string(),
        (DType::F64, _) => format!("{:?}", number[0]),
        (dtype, _) if dtype.is_float() => format!("{:?}", number[0] as f32),
        _ => number[0].to_string(),
    }))
}

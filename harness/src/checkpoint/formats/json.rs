//! JSON files beside a checkpoint, as Python writes them: with `NaN` and `Infinity`, with integers
//! of any size, and sometimes with one value on each line.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::Result;
use crate::checkpoint::bytes::Span;
use crate::checkpoint::contents::{EMPTY, insert, join};
use crate::state::{Array, Component, DType, Literal, Name, TensorInfo, Tensors};

/// A larger file, such as a tokenizer's, is checked for damage but gives no leaves.
const MAX_BYTES_FOR_LEAVES: u64 = 1 << 22;
const MAX_BYTES: u64 = 1 << 28;
/// A longer list or table, such as a vocabulary or a log, is one leaf.
const MAX_ENTRIES: usize = 256;

/// The file's values below `key`. None if it must be compared by its bytes.
pub fn read(file: &Span, key: &str) -> Result<Option<Tensors>> {
    if file.len() > MAX_BYTES {
        return Ok(None);
    }
    let bytes = file.head(file.len())?;
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(&bytes);
    let text = with_tags(&text);
    let damaged = |error: serde_json::Error| {
        let what = if error.is_eof() { "cut short (truncated)" } else { "damaged" };
        // The tags have moved the columns.
        file.error(format!("its JSON is {what} in line {}", error.line()))
    };
    if parse::<IgnoredAny>(&text).map_err(damaged)?.is_empty() {
        return Err(file.error("the file is empty"));
    }
    if is_lossy || file.len() > MAX_BYTES_FOR_LEAVES {
        return Ok(None);
    }
    // Python also writes what a `Value` cannot hold: half a surrogate pair, or very deep nesting.
    let Ok(mut values) = parse::<Value>(&text) else { return Ok(None) };
    let mut root = if values.len() == 1 { values.remove(0) } else { Value::Array(values) };
    let mut leaves = Tensors::new();
    add(&mut leaves, key, &mut root);
    Ok(Some(leaves))
}

fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<Vec<T>> {
    serde_json::Deserializer::from_str(text).into_iter().collect()
}

/// Turns each number into a string that begins with `n`, and begins each real string with `s`.
/// serde_json would refuse `NaN`, and round long numbers.
fn with_tags(mut text: &str) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
    let mut tagged = String::with_capacity(text.len());
    while let Some(start) = text.find(|letter| letter == '"' || is_in_word(letter)) {
        tagged += &text[..start];
        text = &text[start..];
        if let Some(string) = text.strip_prefix('"') {
            let mut is_escaped = false;
            let end = string.bytes().position(|byte| {
                let is_end = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_end
            });
            let (string, rest) = string.split_at(end.map_or(string.len(), |end| end + 1));
            tagged.extend(["\"s", string]);
            text = rest;
        } else {
            let (word, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
            let is_number = word.parse::<f64>().is_ok();
            tagged.extend(if is_number { ["\"n", word, "\""] } else { ["", word, ""] });
            text = rest;
        }
    }
    tagged + text
}

fn add(leaves: &mut Tensors, path: &str, value: &mut Value) {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(|table| table.len()));
    let array = match value {
        _ if count == Some(0) => Literal::text(EMPTY),
        _ if count > Some(MAX_ENTRIES) => {
            value.sort_all_objects();
            let hash = blake3::hash(value.to_string().as_bytes()).to_hex();
            Literal::text(&format!("<{} entries, hash {}>", count.unwrap_or(0), &hash[..32]))
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                add(leaves, &join(path, &at.to_string()), item);
            }
            return;
        }
        Value::Object(table) => {
            table.iter_mut().for_each(|(key, item)| add(leaves, &join(path, &key[1..]), item));
            return;
        }
        Value::Bool(flag) => Literal::array(DType::Bool, &[], [u8::from(*flag)]),
        Value::String(text) if text.starts_with('n') => number(&text[1..]),
        Value::String(text) => Literal::text(&text[1..]),
        Value::Null | Value::Number(_) => Literal::text("<None>"),
    };
    let info = TensorInfo { guessed: true, ..TensorInfo::new(Component::Other, path) };
    insert(leaves, Name::new(path, info), array);
}

fn number(text: &str) -> Array {
    let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(integer), _) => Literal::array(DType::I64, &[], integer.to_le_bytes()),
        (_, Ok(float)) if !is_integer => Literal::array(DType::F64, &[], float.to_le_bytes()),
        _ => Literal::text(text),
    }
}

//! A digest of what a scenario asks for, to distinguish an edited scenario from changed arithmetic.

use toml::{Table, Value};

use crate::state::history::short;

/// Comments, layout, the order of keys and the description are ignored.
pub fn of_file(file: &Table) -> u64 {
    let mut hasher = blake3::Hasher::new();
    add_table(&mut hasher, file, &["description", "snapshot", "format", "matrix"]);
    short(&hasher)
}

fn add_table(hasher: &mut blake3::Hasher, table: &Table, ignored: &[&str]) {
    let mut pairs: Vec<_> =
        table.iter().filter(|(key, _)| !ignored.contains(&key.as_str())).collect();
    pairs.sort_by_key(|(key, _)| *key);
    hasher.update(b"{");
    for (key, value) in pairs {
        hasher.update(key.as_bytes()).update(&[0]);
        add(hasher, value);
    }
    hasher.update(b"}");
}

fn add(hasher: &mut blake3::Hasher, value: &Value) {
    match value {
        Value::Table(table) => add_table(hasher, table, &[]),
        Value::Array(array) => {
            hasher.update(b"[");
            array.iter().for_each(|element| add(hasher, element));
            hasher.update(b"]");
        }
        // 1 and 1.0 give the same digest.
        Value::Integer(number) => _ = hasher.update(format!("{number},").as_bytes()),
        Value::Float(number) => _ = hasher.update(format!("{number},").as_bytes()),
        Value::Boolean(truth) => _ = hasher.update(format!("{truth},").as_bytes()),
        Value::Datetime(date) => _ = hasher.update(format!("{date},").as_bytes()),
        Value::String(text) => _ = hasher.update(b"\"").update(text.as_bytes()).update(&[0]),
    }
}

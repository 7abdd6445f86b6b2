//! TOML values into the types of `format`, with the path to any key that is wrong.
//!
//! serde's own tagged and flattened forms lose that path. Here a field named `do`, `type` or `*`
//! stands in for them: it is given the keys of the table that its struct does not take.

use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, Unexpected,
    Visitor,
};
use serde::forward_to_deserialize_any;
use toml::{Table, Value};

use crate::support::keys::{Checked, Problem, Within};
use crate::support::text::did_you_mean;

const TAKE_THE_REST: [&str; 3] = ["do", "type", "*"];

pub fn read<T: DeserializeOwned>(table: &Table) -> Checked<T> {
    T::deserialize(Keys::of(table))
}

struct Reader<'a>(&'a Value);

/// A table, less the keys that outer structs have taken.
#[derive(Clone)]
struct Keys<'a> {
    /// None for an empty one.
    table: Option<&'a Table>,
    taken: Vec<&'static str>,
    /// The key that names an enum's variant.
    tag: &'static str,
}

impl<'a> Keys<'a> {
    fn of(table: impl Into<Option<&'a Table>>) -> Self {
        Self { table: table.into(), taken: Vec::new(), tag: "type" }
    }

    fn left(&self) -> Vec<(&'a str, &'a Value)> {
        let pairs = self.table.into_iter().flatten().map(|(key, value)| (key.as_str(), value));
        pairs.filter(|(key, _)| !self.taken.contains(key)).collect()
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(truth) => visitor.visit_bool(*truth),
            Value::Datetime(_) => Err(Problem::invalid_type(Unexpected::Other("a date"), &visitor)),
            Value::Table(table) => Keys::of(table).deserialize_any(visitor),
            Value::Array(array) => {
                let mut elements = Elements(array.iter().enumerate());
                let value = visitor.visit_seq(&mut elements)?;
                match elements.0.next() {
                    Some((taken, _)) => Err(Problem::new(format!(
                        "expected {taken} elements, found {}",
                        array.len()
                    ))),
                    None => Ok(value),
                }
            }
        }
    }

    /// TOML has no null, so `false` turns off what a job would inherit.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        if *self.0 == Value::Boolean(false) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        match self.0 {
            Value::Table(table) => Keys::of(table).deserialize_struct(name, fields, visitor),
            Value::Boolean(true) => Keys::of(None).deserialize_struct(name, fields, visitor),
            Value::Array(_) => Err(Problem::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        match self.0 {
            Value::Table(table) => Keys::of(table).deserialize_enum(name, variants, visitor),
            named => visitor.visit_enum(Variant(variant(named, variants)?, Keys::of(None))),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> Deserializer<'de> for Keys<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_map(Pairs { pairs: self.left().into_iter(), current: None, rest: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        let (open, own): (Vec<&str>, Vec<&str>) =
            fields.iter().partition(|field| TAKE_THE_REST.contains(field));
        let (pairs, others): (Vec<_>, Vec<_>) =
            self.left().into_iter().partition(|(key, _)| own.contains(key));
        self.taken.extend(own);
        if let (None, Some((key, _))) = (open.first(), others.first()) {
            return Err(Problem::at(
                key,
                format!("there is no key `{key}` here{}", choices(key, &self.taken)),
            ));
        }
        let rest = open.first().map(|&tag| Keys { tag, ..self });
        visitor.visit_map(Pairs { pairs: pairs.into_iter(), current: None, rest })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        let named = self
            .table
            .and_then(|table| table.get(self.tag))
            .ok_or_else(|| Problem::missing_field(self.tag))?;
        self.taken.push(self.tag);
        visitor.visit_enum(Variant(variant(named, variants).within(self.tag)?, self))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any option
    }
}

/// The variant that a value names, in any letter case and with or without underscores.
fn variant(named: &Value, variants: &[&'static str]) -> Checked<&'static str> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let text = named.as_str().map_or_else(|| named.to_string(), String::from);
    // The others are PyTorch's class names.
    let own: Vec<&str> =
        variants.iter().copied().filter(|name| !name.contains(char::is_uppercase)).collect();
    let found = variants.iter().copied().find(|name| plain(name) == plain(&text));
    found.ok_or_else(|| {
        let hint = did_you_mean(&text, &own);
        Problem::new(format!("`{text}` is not one of {}{hint}", own.join(", ")))
    })
}

fn choices(word: &str, known: &[&str]) -> String {
    match did_you_mean(word, known) {
        hint if hint.is_empty() => format!("; expected one of {}", known.join(", ")),
        hint => hint,
    }
}

struct Elements<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Elements<'_> {
    type Error = Problem;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Checked<Option<T::Value>> {
        self.0
            .next()
            .map(|(index, value)| seed.deserialize(Reader(value)).within(index))
            .transpose()
    }
}

struct Pairs<'a> {
    pairs: std::vec::IntoIter<(&'a str, &'a Value)>,
    current: Option<(&'a str, &'a Value)>,
    /// It comes last, under the name of its tag.
    rest: Option<Keys<'a>>,
}

impl<'de> de::MapAccess<'de> for Pairs<'_> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Checked<Option<K::Value>> {
        self.current = self.pairs.next();
        let key = self.current.map(|(key, _)| key).or(self.rest.as_ref().map(|rest| rest.tag));
        key.map(|key| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Checked<V::Value> {
        match self.current {
            Some((key, value)) => seed.deserialize(Reader(value)).within(key),
            None => seed.deserialize(self.rest.take().unwrap_or(Keys::of(None))),
        }
    }
}

struct Variant<'a>(&'static str, Keys<'a>);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Problem;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Checked<(V::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<Problem>::new(self.0))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Problem;

    fn unit_variant(self) -> Checked<()> {
        self.1.deserialize_struct("", &[], de::IgnoredAny).map(drop)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Checked<T::Value> {
        seed.deserialize(self.1)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Checked<V::Value> {
        self.1.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        self.1.deserialize_struct("", fields, visitor)
    }
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    /// In TOML's words, not Rust's.
    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "usize" | "u64" | "u32" => "a whole number, 0 or more",
            "i64" => "a whole number",
            "f64" => "a number",
            "a boolean" => "true or false",
            "a string" => "text in quotes",
            "a sequence" => "an array",
            other if other.starts_with("struct") || other.ends_with("map") => "a table",
            other => other,
        };
        let found = match found {
            Unexpected::Seq => "an array".into(),
            Unexpected::Map => "a table".into(),
            Unexpected::Str(text) => format!("the text {text:?}"),
            Unexpected::Signed(number) => number.to_string(),
            Unexpected::Float(number) => format!("{number:?}"),
            Unexpected::Bool(truth) => truth.to_string(),
            other => other.to_string(),
        };
        Self::new(format!("expected {expected}, found {found}"))
    }
}

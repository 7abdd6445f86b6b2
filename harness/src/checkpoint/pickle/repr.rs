//! Keys, sets and small objects as text.

use super::graph::{Node, Object, Value};
use super::walk::Walker;
use crate::Result;

impl Walker<'_> {
    /// A small value on one line, much as Python shows it.
    pub(super) fn repr(&mut self, value: Value) -> Result<String> {
        let (pickle, index) = match value {
            Value::None => return Ok("None".into()),
            Value::Bool(flag) => return Ok(if flag { "True" } else { "False" }.into()),
            Value::Int(number) => return Ok(number.to_string()),
            Value::Float(number) => return Ok(format!("{number:?}")),
            Value::Node(index) => (self.pickle, index),
        };
        self.enter(index)?;
        let text = match pickle.nodes.get(index) {
            Node::Str(text) => format!("'{}'", text.escape_debug()),
            Node::BigInt(text) | Node::Global(text) => text.into(),
            Node::Bytes(blob) if blob.len() < 1 << 16 => {
                format!("b'{}'", blob.head(blob.len())?.escape_ascii())
            }
            Node::List(items) => format!("({})", self.repr_all(items, false)?),
            Node::Set(members) => format!("{{{}}}", self.repr_all(members, true)?),
            Node::Dict(entries) => format!("{{{}}}", self.repr_all(entries.as_flattened(), false)?),
            Node::Object(object) => self.repr_object(value, object)?,
            _ => return Err(self.error("has a key that is too large to be a name")),
        };
        self.leave();
        self.spend(text.len()).map(|()| text)
    }

    fn repr_object(&mut self, value: Value, object: Object) -> Result<String> {
        if let Some(code) = self.code(value).filter(|code| super::Descriptor::is_number(code)) {
            return Ok(code);
        }
        let class = self.repr(object.class)?;
        let mut arguments = self.repr_all(object.arguments, false)?;
        if class.starts_with("pathlib.") {
            // Python 3.12 began to save a path whole, where it had saved the parts.
            arguments = arguments.replace("'/', '", "'/").replace("', '", "/");
        }
        let state = Some(&object.state).filter(|&&state| state != Value::None);
        let rest = state.into_iter().chain(object.items).chain(object.entries.as_flattened());
        let rest = self.repr_all(&rest.copied().collect::<Vec<_>>(), false)?;
        Ok(format!("{class}({arguments}){rest}"))
    }

    pub(super) fn repr_all(&mut self, values: &[Value], is_sorted: bool) -> Result<String> {
        self.spend(24 * values.len())?;
        let mut texts = values.iter().map(|&value| self.repr(value)).collect::<Result<Vec<_>>>()?;
        if is_sorted {
            texts.sort_unstable();
        }
        Ok(texts.join(", "))
    }
}

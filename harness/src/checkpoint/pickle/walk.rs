//! From a pickle's graph to leaves under dotted paths.
//!
//! An object of an unknown class gives `__class__`, its constructor's arguments by position, and
//! its attributes. A sparse tensor gives its indices, values and size. A complex one is real
//! numbers with a last axis of 2. A `quint4x2` or `quint2x4` one gives its packed bytes, size and
//! quantizer.

use std::collections::HashMap;
use std::fmt::Display;

use super::graph::{Budget, Node, Object, Pickle, Value};
use super::storage::Storages;
use crate::checkpoint::contents::{self, Contents};
use crate::state::{Array, DType, Literal};
use crate::{Error, Result};

const MAX_DEPTH: usize = 128;
/// A longer list of numbers is one array, so that a generator's 624 words are one difference.
const MAX_LISTED: usize = 16;
/// Mappings whose class says nothing that their entries do not.
const MAPPINGS: [&str; 3] =
    ["collections.OrderedDict", "collections.defaultdict", "collections.Counter"];

pub fn flatten(pickle: &Pickle, storages: &Storages) -> Result<Contents> {
    let (contents, path, open, cyclic, is_attribute) = Default::default();
    let budget = pickle.budget;
    let mut walker =
        Walker { pickle, storages, contents, path, open, cyclic, is_attribute, budget };
    walker.visit(pickle.root)?;
    let is_table =
        |value| pickle.dict(value).or_else(|| pickle.dict(pickle.state(value))).is_some();
    let is_nested = pickle
        .dict(pickle.root)
        .is_some_and(|entries| entries.iter().any(|&[_, value]| is_table(value)));
    Ok(Contents { is_nested, ..walker.contents })
}

pub struct Walker<'a> {
    pub(super) pickle: &'a Pickle,
    pub(super) storages: &'a Storages<'a>,
    pub(super) contents: Contents,
    path: String,
    /// The nodes being visited, outermost first, each with the length of its path.
    open: Vec<(usize, usize)>,
    /// Where each node that lies on a cycle was first found. Other shared nodes are repeated.
    /// Attributes count apart, since a module that is used twice is in `state_dict()` twice.
    cyclic: HashMap<(usize, bool), String>,
    pub(super) is_attribute: bool,
    budget: Budget,
}

impl<'a> Walker<'a> {
    pub(super) fn visit(&mut self, value: Value) -> Result<()> {
        let index = match value {
            Value::None => return self.text("<None>"),
            Value::Bool(flag) => return self.leaf(Literal::array(DType::Bool, &[], [flag.into()])),
            Value::Int(number) => {
                return self.leaf(Literal::array(DType::I64, &[], number.to_le_bytes()));
            }
            Value::Float(number) => {
                return self.leaf(Literal::array(DType::F64, &[], number.to_le_bytes()));
            }
            Value::Node(index) => index,
        };
        if let Some(depth) = self.open.iter().position(|&(open, _)| open == index) {
            for &(node, len) in &self.open[depth..] {
                self.budget.spend(len, &self.pickle.file)?;
                let first = self.cyclic.entry((node, self.is_attribute));
                first.or_insert_with(|| self.path[..len].into());
            }
            return self.text(&format!("<the object {} up>", self.open.len() - depth));
        }
        if let Some(first) = self.cyclic.get(&(index, self.is_attribute)) {
            return self.text(&format!("<the object at `{first}`>"));
        }
        self.enter(index)?;
        self.node(value, self.pickle.nodes.get(index))?;
        self.leave();
        Ok(())
    }

    /// Visits the data of an `nn.Parameter`.
    pub(super) fn parameter(&mut self, data: Value) -> Result<()> {
        self.visit(data)?;
        if self.contents.leaves.get(self.path.as_str()).is_some_and(|array| array.elements() == 1) {
            self.contents.scalar_parameters.insert(self.path.clone());
        }
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.open.pop();
    }

    pub(super) fn enter(&mut self, index: usize) -> Result<()> {
        if self.open.len() >= MAX_DEPTH {
            let reason = format!("its nesting is too deep: the limit is {MAX_DEPTH} levels");
            return Err(self.pickle.error(reason));
        }
        self.open.push((index, self.path.len()));
        self.spend(32)
    }

    fn node(&mut self, value: Value, node: Node<'a>) -> Result<()> {
        match node {
            Node::Str(text) => self.text(text),
            Node::BigInt(digits) => match digits.parse::<u64>() {
                Ok(number) => self.leaf(Literal::array(DType::U64, &[], number.to_le_bytes())),
                Err(_) => self.text(digits),
            },
            Node::LongStr(span) => {
                self.spend(span.len() as usize)?;
                self.leaf(Literal::array(
                    DType::Text,
                    &[span.len() as usize],
                    span.head(span.len())?,
                ))
            }
            Node::Bytes(blob) => {
                self.leaf(Array::new(DType::U8, &[blob.len() as usize], blob.clone()))
            }
            Node::Global(name) => self.text(&format!("<{name}>")),
            Node::List([]) | Node::Dict([]) => self.empty(),
            Node::List(items) => self.items(items),
            Node::Dict(entries) => self.entries(entries),
            Node::Set(members) => self.set(members),
            Node::Persistent(_) => self.bare_storage(value),
            Node::Object(object) => self.object(value, object),
        }
    }

    fn object(&mut self, value: Value, object: Object<'a>) -> Result<()> {
        let class = self.pickle.global(object.class).unwrap_or("");
        if self.tensor(class, object.arguments)?
            || self.old_tensor(class, object.state)?
            || self.numpy(class, object)?
            || self.mesh(class, value, object)?
            || self.module(class, object)?
        {
            return Ok(());
        }
        let is_only_a_call =
            object.state == Value::None && object.items.is_empty() && object.entries.is_empty();
        match (class, object.arguments) {
            ("torch.storage._load_from_bytes", _) => self.bare_storage(value),
            ("collections.Counter", &[counts]) => self.visit(counts),
            _ if MAPPINGS.contains(&class)
                && object
                    .arguments
                    .iter()
                    .all(|&factory| self.pickle.global(factory).is_some()) =>
            {
                if object.entries.is_empty() {
                    self.empty()?;
                }
                self.entries(object.entries)?;
                // `_metadata` holds the versions of a state dict's layers.
                self.state(object.state, &["_metadata"])
            }
            ("numpy.dtype", _) => self.repr(value).and_then(|text| self.text(&text)),
            (_, arguments)
                if is_only_a_call
                    && !class.is_empty()
                    && self.fits_on_one_line(class, arguments) =>
            {
                self.repr(value).and_then(|text| self.text(&format!("<{text}>")))
            }
            _ => self.record(object),
        }
    }

    /// Whether one line describes the whole object, as for a path, a device or a member of an enum.
    fn fits_on_one_line(&self, class: &str, arguments: &[Value]) -> bool {
        let is_simple =
            |&argument: &Value| matches!(self.pickle.node(argument), None | Some(Node::Str(_)));
        (arguments.len() <= 1 || class.starts_with("pathlib.") || class == "torch.device")
            && arguments.iter().all(is_simple)
    }

    /// An object of an unknown class: everything that it was to be made from.
    fn record(&mut self, object: Object<'a>) -> Result<()> {
        let Object { class, arguments, state, items, entries } = object;
        if entries.is_empty() {
            self.child("__class__", class)?;
        } else {
            self.attributes(|walker| walker.child("__class__", class))?;
        }
        self.items(&[arguments, items].concat())?;
        self.entries(entries)?;
        // Some mappings mirror their entries as attributes.
        let mirrored = |state| self.pickle.dict(state).is_some_and(|fields| fields == entries);
        if mirrored(state) { Ok(()) } else { self.state(state, &[]) }
    }

    /// An object's attributes, except those named, or whatever else its state is.
    pub(super) fn state(&mut self, state: Value, except: &[&str]) -> Result<()> {
        let pickle = self.pickle;
        // With `__slots__` there are two tables, and either may be None.
        let tables = pickle
            .list(state)
            .filter(|tables| tables.len() == 2)
            .unwrap_or(std::slice::from_ref(&state));
        let tables = tables.iter().filter(|&&table| table != Value::None);
        let Some(tables) = tables.map(|&table| pickle.dict(table)).collect::<Option<Vec<_>>>()
        else {
            return self.child("__state__", state);
        };
        let mut fields = tables.concat();
        self.spend(fields.len())?;
        fields.retain(|[name, _]| !pickle.str(*name).is_some_and(|name| except.contains(&name)));
        self.entries(&fields)
    }

    fn items(&mut self, items: &[Value]) -> Result<()> {
        match numbers(items).filter(|_| items.len() > MAX_LISTED) {
            Some(array) => self.leaf(array),
            None => items.iter().enumerate().try_for_each(|(at, &item)| self.child(at, item)),
        }
    }

    pub(super) fn entries(&mut self, entries: &[[Value; 2]]) -> Result<()> {
        for (position, &[key, value]) in entries.iter().enumerate() {
            match self.pickle.str(key) {
                Some(name) => self.child(name, value)?,
                // A pickled optimizer's keys are the parameters themselves.
                None if self.holds_data(key) => self.child(position, value)?,
                None => self.repr(key).and_then(|name| self.child(name, value))?,
            }
        }
        Ok(())
    }

    /// A set's order changes from run to run, so it is sorted.
    fn set(&mut self, members: &[Value]) -> Result<()> {
        if members.iter().any(|&member| self.holds_data(member)) {
            return self.items(members);
        }
        self.repr_all(members, true).and_then(|members| self.text(&format!("{{{members}}}")))
    }

    /// Whether a value is a tensor or a stateful object, which cannot be used as a name.
    fn holds_data(&self, value: Value) -> bool {
        let call = self.pickle.call(value);
        call.is_some_and(|(class, object)| {
            class.contains("._rebuild") || object.state != Value::None
        })
    }

    pub(super) fn child(&mut self, key: impl Display, value: Value) -> Result<()> {
        self.below(key, |walker| walker.visit(value))
    }

    pub(super) fn below(
        &mut self,
        key: impl Display,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let len = self.path.len();
        self.path += &format!("{}{key}", if len == 0 { "" } else { "." });
        self.spend(self.path.len() - len)?;
        walk(self)?;
        self.path.truncate(len);
        Ok(())
    }

    /// Whatever `walk` finds is not part of `state_dict()`.
    pub(super) fn attributes(&mut self, walk: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let was = std::mem::replace(&mut self.is_attribute, true);
        walk(self).map(|()| self.is_attribute = was)
    }

    fn empty(&mut self) -> Result<()> {
        if self.path.is_empty() { Ok(()) } else { self.text(contents::EMPTY) }
    }

    pub(super) fn text(&mut self, text: &str) -> Result<()> {
        self.leaf(Literal::text(text))
    }

    pub(super) fn leaf(&mut self, array: Array) -> Result<()> {
        let held = Literal::of(&array).map_or(0, <[u8]>::len) + 16 * array.shape().len();
        self.spend(256 + self.path.len() + held)?;
        if self.is_attribute {
            contents::insert(&mut self.contents.attributes, self.path.as_str().into(), array);
        } else {
            self.contents.add(&self.path, array);
        }
        Ok(())
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.budget.spend(bytes, &self.pickle.file)
    }

    pub(super) fn error(&self, reason: impl Display) -> Error {
        let name = if self.path.is_empty() { "array" } else { &self.path };
        self.pickle.error(format!("`{name}` {reason}"))
    }
}

/// The items as one array, if all are integers or all are floats.
fn numbers(items: &[Value]) -> Option<Array> {
    let dtype = if let Value::Int(_) = items.first()? { DType::I64 } else { DType::F64 };
    let bytes = items.iter().map(|item| match (dtype, item) {
        (DType::I64, Value::Int(number)) => Some(number.to_le_bytes()),
        (DType::F64, Value::Float(number)) => Some(number.to_le_bytes()),
        _ => None,
    });
    Some(Literal::array(dtype, &[items.len()], bytes.collect::<Option<Vec<_>>>()?.into_flattened()))
}

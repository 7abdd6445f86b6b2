//! The objects that a pickle describes, which may share and contain one another.

pub use super::nodes::{Node, Object, Value};
use super::nodes::{Nodes, OwnedNode};
use crate::checkpoint::bytes::{Blob, Span};
use crate::{Error, Result};

/// A result whose failure continues a sentence that begins with a leaf's name.
pub type Reason<T> = std::result::Result<T, String>;

pub struct Pickle {
    pub root: Value,
    pub(super) nodes: Nodes,
    pub(super) file: Span,
    /// What reading it, and again flattening it, may spend.
    pub(super) budget: Budget,
}

/// Roughly the bytes of memory that are still allowed, which bounds the time as well.
#[derive(Clone, Copy)]
pub struct Budget(u64);

impl Budget {
    /// For a pickle that takes `stored` bytes of its file.
    pub fn new(stored: u64) -> Self {
        let allowing = |times, mib: u64| stored.saturating_mul(times).saturating_add(mib << 20);
        // Small values take far more room here than in a file, but no large file is all of those.
        Self(allowing(256, 32).min(allowing(8, 128)))
    }

    pub fn spend(&mut self, bytes: usize, file: &Span) -> Result<()> {
        let too_much = || file.error("its pickle expands past the limit for a file of its size");
        self.0 = self.0.checked_sub(bytes as u64).ok_or_else(too_much)?;
        Ok(())
    }
}

impl Pickle {
    pub fn error(&self, reason: impl std::fmt::Display) -> Error {
        self.file.error(reason)
    }

    pub(super) fn add(&mut self, node: OwnedNode) -> Result<Value> {
        let beyond_the_node = match &node {
            OwnedNode::Global(name) => name.len(),
            OwnedNode::Object(_) | OwnedNode::Bytes(_) => 128,
            _ => 0,
        };
        self.budget.spend(64 + beyond_the_node, &self.file)?;
        Ok(self.nodes.add(node))
    }

    pub(super) fn node(&self, value: Value) -> Option<Node<'_>> {
        if let Value::Node(index) = value { Some(self.nodes.get(index)) } else { None }
    }

    pub fn str(&self, value: Value) -> Option<&str> {
        if let Node::Str(text) = self.node(value)? { Some(text) } else { None }
    }

    pub fn global(&self, value: Value) -> Option<&str> {
        if let Node::Global(name) = self.node(value)? { Some(name) } else { None }
    }

    pub fn list(&self, value: Value) -> Option<&[Value]> {
        if let Node::List(items) = self.node(value)? { Some(items) } else { None }
    }

    pub(super) fn object(&self, value: Value) -> Option<Object<'_>> {
        if let Node::Object(object) = self.node(value)? { Some(object) } else { None }
    }

    /// The name of an object's class, with the object.
    pub(super) fn call(&self, value: Value) -> Option<(&str, Object<'_>)> {
        let object = self.object(value)?;
        Some((self.global(object.class)?, object))
    }

    /// What an object was to be restored from; any other value stands for itself.
    pub fn state(&self, value: Value) -> Value {
        self.object(value).map_or(value, |object| object.state)
    }

    pub fn dict(&self, value: Value) -> Option<&[[Value; 2]]> {
        match self.node(value)? {
            Node::Dict(entries) => Some(entries),
            Node::Object(object) if self.global(object.class)?.ends_with("OrderedDict") => {
                Some(object.entries)
            }
            _ => None,
        }
    }

    /// An entry of a dictionary, or an attribute of an object.
    pub fn get(&self, value: Value, key: &str) -> Option<Value> {
        // With `__slots__`, an object's state is two tables.
        let state = [self.state(value)];
        let tables = self.list(state[0]).filter(|tables| tables.len() == 2).unwrap_or(&state);
        let own = self.dict(value);
        let inner = tables.iter().filter(|_| own.is_none()).filter_map(|&table| self.dict(table));
        let mut entries = own.into_iter().chain(inner).flatten();
        entries.find(|[name, _]| self.str(*name) == Some(key)).map(|&[_, value]| value)
    }

    pub fn size(&self, value: Value) -> Option<usize> {
        if let Value::Int(number) = value { number.try_into().ok() } else { None }
    }

    /// A shape or the like. No array has more than 64 axes.
    pub fn sizes(&self, value: Value) -> Option<Vec<usize>> {
        let items = self.list(value).filter(|items| items.len() <= 64)?;
        items.iter().map(|&item| self.size(item)).collect()
    }

    /// Bytes, or the string that Python 2 held them in.
    pub(super) fn bytes(&self, value: Value) -> Option<Blob> {
        match self.node(value)? {
            Node::Bytes(blob) => Some(blob.clone()),
            Node::Str(text) => Some(self.file.decoded(text.as_bytes().into()).into()),
            _ => None,
        }
    }
}

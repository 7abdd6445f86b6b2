//! The nodes of a pickle's graph. Each tensor takes ten, so the usual ones share a few large buffers.

use std::ops::Range;

use crate::checkpoint::bytes::{Blob, Span};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Node(usize),
}

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Str(&'a str),
    /// UTF-8 that is long enough to be left in the file.
    LongStr(&'a Span),
    Bytes(&'a Blob),
    /// Beyond 64 signed bits, in decimal.
    BigInt(&'a str),
    /// A class, function or constant, as `module.name`.
    Global(&'a str),
    /// Tuples too.
    List(&'a [Value]),
    Set(&'a [Value]),
    Dict(&'a [[Value; 2]]),
    Object(Object<'a>),
    /// Something that the pickler's owner saved elsewhere.
    Persistent(Value),
}

/// A call that was not made, and what would then have been done to its result.
#[derive(Clone, Copy, Default)]
pub struct Object<'a> {
    pub class: Value,
    pub arguments: &'a [Value],
    pub state: Value,
    pub items: &'a [Value],
    pub entries: &'a [[Value; 2]],
}

/// A [`Node`] that is being made or changed.
pub enum OwnedNode {
    Str(String),
    LongStr(Span),
    Bytes(Blob),
    BigInt(String),
    Global(String),
    List(Vec<Value>),
    Set(Vec<Value>),
    Dict(Vec<[Value; 2]>),
    Object(Box<OwnedObject>),
    Persistent(Value),
}

#[derive(Default)]
pub struct OwnedObject {
    pub class: Value,
    pub arguments: Vec<Value>,
    pub state: Value,
    pub items: Vec<Value>,
    pub entries: Vec<[Value; 2]>,
}

enum Slot {
    Str(Range<u32>),
    List(Range<u32>),
    /// An object with only a class, which is this node, and arguments.
    Call(u32, Range<u32>),
    Persistent(u32),
    Other(Box<OwnedNode>),
}

#[derive(Default)]
pub struct Nodes {
    slots: Vec<Slot>,
    text: String,
    values: Vec<Value>,
}

impl Nodes {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn add(&mut self, node: OwnedNode) -> Value {
        let slot = self.compact(&node).unwrap_or_else(|| Slot::Other(Box::new(node)));
        self.slots.push(slot);
        Value::Node(self.slots.len() - 1)
    }

    pub fn get(&self, index: usize) -> Node<'_> {
        let wide = |range: &Range<u32>| range.start as usize..range.end as usize;
        match &self.slots[index] {
            Slot::Str(range) => Node::Str(&self.text[wide(range)]),
            Slot::List(range) => Node::List(&self.values[wide(range)]),
            Slot::Call(class, range) => Node::Object(Object {
                class: Value::Node(*class as usize),
                arguments: &self.values[wide(range)],
                ..Object::default()
            }),
            Slot::Persistent(id) => Node::Persistent(Value::Node(*id as usize)),
            Slot::Other(node) => node.borrowed(),
        }
    }

    /// None for a node that can hold no other.
    pub fn get_mut(&mut self, index: usize) -> Option<&mut OwnedNode> {
        if !matches!(self.slots[index], Slot::Other(_)) {
            let node = match self.get(index) {
                Node::List(items) => OwnedNode::List(items.into()),
                Node::Object(Object { class, arguments, .. }) => {
                    let call =
                        OwnedObject { class, arguments: arguments.into(), ..Default::default() };
                    OwnedNode::Object(Box::new(call))
                }
                _ => return None,
            };
            self.slots[index] = Slot::Other(Box::new(node));
        }
        if let Slot::Other(node) = &mut self.slots[index] { Some(node) } else { None }
    }

    fn compact(&mut self, node: &OwnedNode) -> Option<Slot> {
        Some(match node.borrowed() {
            Node::Str(text) => {
                let range = narrow(self.text.len(), text.len())?;
                self.text.push_str(text);
                Slot::Str(range)
            }
            Node::List(items) => Slot::List(self.add_values(items)?),
            Node::Object(Object {
                class: Value::Node(class),
                arguments,
                state: Value::None,
                items: [],
                entries: [],
            }) => Slot::Call(class.try_into().ok()?, self.add_values(arguments)?),
            Node::Persistent(Value::Node(id)) => Slot::Persistent(id.try_into().ok()?),
            _ => return None,
        })
    }

    fn add_values(&mut self, values: &[Value]) -> Option<Range<u32>> {
        // A call's arguments are the tuple just before it. `==` would take -0.0 for 0.0.
        let has_floats = values.iter().any(|value| matches!(value, Value::Float(_)));
        if has_floats || !self.values.ends_with(values) {
            self.values.extend(values);
        }
        narrow(self.values.len() - values.len(), values.len())
    }
}

fn narrow(start: usize, len: usize) -> Option<Range<u32>> {
    Some(start.try_into().ok()?..(start + len).try_into().ok()?)
}

impl OwnedNode {
    fn borrowed(&self) -> Node<'_> {
        match self {
            Self::Str(text) => Node::Str(text),
            Self::LongStr(span) => Node::LongStr(span),
            Self::Bytes(blob) => Node::Bytes(blob),
            Self::BigInt(digits) => Node::BigInt(digits),
            Self::Global(name) => Node::Global(name),
            Self::List(items) => Node::List(items),
            Self::Set(members) => Node::Set(members),
            Self::Dict(entries) => Node::Dict(entries),
            Self::Object(object) => {
                let OwnedObject { class, ref arguments, state, ref items, ref entries } = **object;
                Node::Object(Object { class, arguments, state, items, entries })
            }
            Self::Persistent(id) => Node::Persistent(*id),
        }
    }
}

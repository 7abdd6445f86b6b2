//! The stack machine of pickle protocols 0 to 5, which here builds a graph and calls nothing.

use std::io::{BufRead, BufReader, Read};

use super::graph::{Budget, Pickle, Value};
use super::memo::Memo;
use super::nodes::{Nodes, OwnedNode as Node, OwnedObject as Object};
use super::{calls, text};
use crate::checkpoint::bytes::{Blob, Cursor, Span};
use crate::{Error, Result};

/// Longer strings stay in the file.
const LONG: u64 = 1 << 16;
const MAX_COMPRESSED: u64 = 1 << 28;

impl Pickle {
    /// Reads the pickle at the front of `rest`, and moves past it.
    pub fn next(rest: &mut Span) -> Result<Self> {
        // Its length is unknown, and most of what follows is tensors.
        Self::within(Budget::new(rest.len().min(1 << 20)), rest)
    }

    /// Reads the pickle that is all of `blob`.
    pub fn whole(blob: &Blob) -> Result<Self> {
        let stored = blob.stored();
        if blob.len() > stored.len().max(MAX_COMPRESSED) {
            return Err(stored.error("its compressed pickle expands past the limit of 256 MiB"));
        }
        let mut rest = blob.span()?;
        let pickle = Self::within(Budget::new(stored.len()), &mut rest)?;
        rest.finish("its pickle").map(|()| pickle)
    }

    fn within(budget: Budget, rest: &mut Span) -> Result<Self> {
        let pickle =
            Pickle { root: Value::None, nodes: Nodes::default(), file: rest.clone(), budget };
        let (stack, marks, memo) = Default::default();
        let mut machine = Machine { pickle, input: rest.cursor(), position: 0, stack, marks, memo };
        loop {
            machine.spend(1)?;
            match machine.take()? {
                [b'.'] => break,
                [opcode] => machine.step(opcode)?,
            }
        }
        *rest = rest.after(machine.position);
        Ok(Self { root: machine.pop()?, budget, ..machine.pickle })
    }
}

struct Machine {
    pickle: Pickle,
    input: BufReader<Cursor>,
    position: u64,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Memo,
}

impl Machine {
    fn step(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => {
                if let protocol @ 6.. = self.unsigned(1)? {
                    return Err(self
                        .pickle
                        .error(format!("pickle protocol {protocol} is unknown")));
                }
            }
            // A frame only helps buffering, and every buffer is read-only.
            0x95 => _ = self.unsigned(8)?,
            0x98 => {}
            b'(' => {
                self.spend(16)?;
                self.marks.push(self.stack.len());
            }
            b'0' if self.marks.last() == Some(&self.stack.len()) => _ = self.marks.pop(),
            b'0' => _ = self.pop()?,
            b'1' => _ = self.pop_to_mark()?,
            b'p' | b'q' | b'r' | 0x94 => {
                let key = self.memo_key(opcode)?;
                self.spend(32)?;
                self.memo.insert(key, self.top()?);
            }
            b'a' | b'e' | 0x90 | b's' | b'u' | b'b' => self.fill(opcode)?,
            _ => {
                let value = self.value(opcode)?;
                self.spend(16)?;
                self.stack.push(value);
            }
        }
        Ok(())
    }

    /// Runs an opcode that pushes something.
    fn value(&mut self, opcode: u8) -> Result<Value> {
        Ok(match opcode {
            b'N' => Value::None,
            0x88 | 0x89 => Value::Bool(opcode == 0x88),
            b'K' => Value::Int(self.unsigned(1)? as i64),
            b'M' => Value::Int(self.unsigned(2)? as i64),
            b'J' => Value::Int(i32::from_le_bytes(self.take()?).into()),
            b'G' => Value::Float(f64::from_be_bytes(self.take()?)),
            b'F' => Value::Float(self.parsed_line(|line| line.parse().ok())?),
            b'I' | b'L' => match self.parsed_line(|line| Some(line.to_owned()))?.as_str() {
                flag @ ("00" | "01") => Value::Bool(flag == "01"),
                digits => self.integer(digits.trim_end_matches('L').into())?,
            },
            0x8a | 0x8b => {
                let len = self.unsigned(if opcode == 0x8a { 1 } else { 4 })?;
                let digits = text::integer(&self.read(len)?);
                self.integer(digits)?
            }
            b'2' => self.top()?,
            b'g' | b'h' | b'j' => {
                let key = self.memo_key(opcode)?;
                self.memo.get(key).ok_or_else(|| self.damaged("a reference to nothing"))?
            }
            b'R' | 0x81 | 0x92 | b'o' | b'i' => self.call(opcode)?,
            b'Q' => {
                let id = self.pop()?;
                calls::persistent(&mut self.pickle, id)?
            }
            _ => {
                let node = self.node(opcode)?;
                self.pickle.add(node)?
            }
        })
    }

    fn node(&mut self, opcode: u8) -> Result<Node> {
        Ok(match opcode {
            0x8c => self.string(1)?,
            b'X' => self.string(4)?,
            0x8d => self.string(8)?,
            b'V' => Node::Str(text::unicode(&self.line()?)),
            b'C' => Node::Bytes(self.skip(1)?.into()),
            b'B' => Node::Bytes(self.skip(4)?.into()),
            0x8e | 0x96 => Node::Bytes(self.skip(8)?.into()),
            b'U' | b'T' | b'S' => self.old_string(opcode)?,
            b')' | b']' => Node::List(Vec::new()),
            0x85..=0x87 => Node::List(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | b'l' => Node::List(self.pop_to_mark()?),
            0x8f => Node::Set(Vec::new()),
            0x91 => Node::Set(self.pop_to_mark()?),
            b'}' => Node::Dict(Vec::new()),
            b'd' => Node::Dict(self.pop_to_mark().and_then(|items| self.pairs(&items))?),
            b'c' => self.global()?,
            0x93 => match [self.pop()?, self.pop()?].map(|part| self.pickle.str(part)) {
                [Some(name), Some(module)] => Node::Global(text::global(module, name)),
                _ => return Err(self.damaged("a class without a name")),
            },
            b'P' => return Err(self.unsupported("a protocol 0 reference to data saved elsewhere")),
            0x82..=0x84 => return Err(self.unsupported("a copyreg extension code")),
            0x97 => return Err(self.unsupported("an out-of-band buffer")),
            _ => return Err(self.damaged(format!("the unknown opcode {opcode:#04x}"))),
        })
    }

    fn call(&mut self, opcode: u8) -> Result<Value> {
        let keywords = if opcode == 0x92 { Some(self.pop()?) } else { None };
        let (class, mut arguments) = match opcode {
            b'i' => (self.global().and_then(|class| self.pickle.add(class))?, self.pop_to_mark()?),
            b'o' => match self.pop_to_mark()?.split_first() {
                Some((&class, arguments)) => (class, arguments.to_vec()),
                None => return Err(self.damaged("an object without a class")),
            },
            _ => {
                let (arguments, class) = (self.pop()?, self.pop()?);
                let arguments = self.pickle.list(arguments).map(<[_]>::to_vec);
                (class, arguments.ok_or_else(|| self.damaged("a call without arguments"))?)
            }
        };
        arguments.extend(keywords);
        self.spend(16 * arguments.len())?;
        calls::call(&mut self.pickle, Object { class, arguments, ..Object::default() })
    }

    /// Runs an opcode that adds to the container or object below its operands.
    fn fill(&mut self, opcode: u8) -> Result<()> {
        let items = match opcode {
            b'a' | b'b' => self.pop_many(1)?,
            b's' => self.pop_many(2)?,
            _ => self.pop_to_mark()?,
        };
        let pairs = if matches!(opcode, b's' | b'u') { self.pairs(&items)? } else { Vec::new() };
        let Value::Node(target) = self.top()? else { return Err(self.damaged("a misplaced item")) };
        let Some(node) = self.pickle.nodes.get_mut(target) else {
            return Err(self.damaged("a misplaced item"));
        };
        match (opcode, node) {
            (b'b', Node::Object(object)) if object.state == Value::None => object.state = items[0],
            (b'b', Node::Object(object)) => object.items.extend(items),
            (b's' | b'u', Node::Object(object)) => object.entries.extend(pairs),
            (_, Node::Object(object)) => object.items.extend(items),
            (b's' | b'u', Node::Dict(entries)) => entries.extend(pairs),
            (b'a' | b'e', Node::List(known)) | (0x90, Node::Set(known)) => known.extend(items),
            _ => return Err(self.damaged("a misplaced item")),
        }
        Ok(())
    }

    fn integer(&mut self, digits: String) -> Result<Value> {
        digits.parse().map(Value::Int).or_else(|_| self.pickle.add(Node::BigInt(digits)))
    }

    fn string(&mut self, width: usize) -> Result<Node> {
        let len = self.unsigned(width)?;
        if len > LONG {
            return self.skip_bytes(len).map(Node::LongStr);
        }
        // Python allows lone surrogates, as in file names that were not UTF-8.
        Ok(String::from_utf8(self.read(len)?).map_or_else(|error| self.bytes(error), Node::Str))
    }

    /// Python 2 had one type for text and bytes.
    fn old_string(&mut self, opcode: u8) -> Result<Node> {
        let bytes = match opcode {
            b'S' => text::quoted(&self.line()?).ok_or_else(|| self.damaged("a bad string"))?,
            _ => match self.unsigned(if opcode == b'U' { 1 } else { 4 })? {
                len @ ..=LONG => self.read(len)?,
                len => return Ok(Node::Bytes(self.skip_bytes(len)?.into())),
            },
        };
        Ok(String::from_utf8(bytes).map_or_else(|error| self.bytes(error), Node::Str))
    }

    fn bytes(&self, not_text: std::string::FromUtf8Error) -> Node {
        Node::Bytes(self.pickle.file.decoded(not_text.into_bytes()).into())
    }

    fn global(&mut self) -> Result<Node> {
        let module = self.parsed_line(|line| Some(line.to_owned()))?;
        self.parsed_line(|name| Some(Node::Global(text::global(&module, name))))
    }

    fn memo_key(&mut self, opcode: u8) -> Result<u64> {
        match opcode {
            b'p' | b'g' => self.parsed_line(|line| line.parse().ok()),
            b'q' | b'h' => self.unsigned(1),
            b'r' | b'j' => self.unsigned(4),
            _ => Ok(self.memo.len() as u64),
        }
    }

    fn top(&self) -> Result<Value> {
        self.stack.last().copied().ok_or_else(|| self.damaged("a missing operand"))
    }

    fn pop(&mut self) -> Result<Value> {
        Ok(self.pop_many(1)?[0])
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Value>> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        Ok(self.stack.split_off(start.ok_or_else(|| self.damaged("a missing operand"))?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Value>> {
        let mark = self.marks.pop().ok_or_else(|| self.damaged("a missing mark"))?;
        Ok(self.stack.split_off(mark))
    }

    fn pairs(&self, items: &[Value]) -> Result<Vec<[Value; 2]>> {
        match items.as_chunks() {
            (pairs, []) => Ok(pairs.to_vec()),
            _ => Err(self.damaged("a key without a value")),
        }
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_into(&mut bytes).map(|()| bytes)
    }

    fn unsigned(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read_into(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
    }

    fn read(&mut self, len: u64) -> Result<Vec<u8>> {
        self.ahead(len)?;
        self.spend(len as usize)?;
        let mut bytes = vec![0; len as usize];
        self.read_into(&mut bytes).map(|()| bytes)
    }

    fn read_into(&mut self, bytes: &mut [u8]) -> Result<()> {
        if let Err(error) = self.input.read_exact(bytes) {
            self.ahead(bytes.len() as u64)?;
            return Err(self.pickle.file.unreadable(error));
        }
        self.position += bytes.len() as u64;
        Ok(())
    }

    /// Moves past a length of `width` bytes and as many more, which are left in the file.
    fn skip(&mut self, width: usize) -> Result<Span> {
        self.unsigned(width).and_then(|len| self.skip_bytes(len))
    }

    fn skip_bytes(&mut self, len: u64) -> Result<Span> {
        let span = self.ahead(len)?;
        self.input.seek_relative(len as i64).map_err(|error| span.unreadable(error))?;
        self.position += len;
        Ok(span)
    }

    fn ahead(&self, len: u64) -> Result<Span> {
        self.pickle.file.part(self.position, len, "its pickle")
    }

    fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.pop_if(|last| *last == b'\n').is_none() {
            self.ahead(1)?;
            let count = self.input.by_ref().take(LONG).read_until(b'\n', &mut line);
            let count = count.map_err(|error| self.pickle.file.unreadable(error))?;
            self.position += count as u64;
            self.spend(count)?;
        }
        Ok(line)
    }

    fn parsed_line<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let line = self.line()?;
        str::from_utf8(&line).ok().and_then(parse).ok_or_else(|| self.damaged("a bad line"))
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.pickle.budget.spend(bytes, &self.pickle.file)
    }

    fn damaged(&self, what: impl std::fmt::Display) -> Error {
        self.pickle.error(format!("its pickle is damaged: {what} at byte {}", self.position - 1))
    }

    fn unsupported(&self, what: &str) -> Error {
        self.pickle.error(format!("its pickle holds {what}, which is not supported"))
    }
}

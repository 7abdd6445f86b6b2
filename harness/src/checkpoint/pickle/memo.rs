//! The values that later opcodes of a pickle may refer to.

use std::collections::HashMap;

use super::graph::Value;

/// In place of a node's index, for a value that is among the others.
const ELSEWHERE: u32 = u32::MAX;

/// Picklers number the nodes from 0, and those need no hash table.
#[derive(Default)]
pub struct Memo {
    in_order: Vec<u32>,
    others: HashMap<u64, Value>,
    len: usize,
}

impl Memo {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, key: u64) -> Option<Value> {
        match self.in_order.get(key as usize) {
            Some(&index) if index != ELSEWHERE => Some(Value::Node(index as usize)),
            _ => self.others.get(&key).copied(),
        }
    }

    pub fn insert(&mut self, key: u64, value: Value) {
        self.len += usize::from(self.get(key).is_none());
        let index = match value {
            Value::Node(index) => index.try_into().unwrap_or(ELSEWHERE),
            _ => ELSEWHERE,
        };
        if key == self.in_order.len() as u64 {
            self.in_order.push(ELSEWHERE);
        }
        let slot = self.in_order.get_mut(key as usize).map(|slot| *slot = index);
        if slot.is_none() || index == ELSEWHERE {
            self.others.insert(key, value);
        }
    }
}

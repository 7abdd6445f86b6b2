//! The values that later opcodes of a pickle may refer to.

use std::collections::HashMap;

use super::graph::Value;

/// Picklers number the values from 0, and those need no hash table.
#[derive(Default)]
pub struct Memo {
    in_order: Vec<Value>,
    others: HashMap<u64, Value>,
}

impl Memo {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    pub fn get(&self, key: u64) -> Option<&Value> {
        self.in_order.get(key as usize).or_else(|| self.others.get(&key))
    }

    pub fn insert(&mut self, key: u64, value: Value) {
        if let Some(known) = self.in_order.get_mut(key as usize) {
            *known = value;
        } else if key == self.len() as u64 && self.others.is_empty() {
            self.in_order.push(value);
        } else {
            self.others.insert(key, value);
        }
    }
}

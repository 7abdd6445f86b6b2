//! A cache of the workers' answers. The diagnosis replays a history many times. Without the cache
//! that would cost more than the run, and on GPUs might give different bits.

use std::collections::HashMap;
use std::rc::Rc;

use super::wire::Frame;
use crate::Result;

/// When the cache is full, a replay goes to the workers.
const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Cache {
    answers: HashMap<blake3::Hash, Rc<[Frame]>>,
    bytes: usize,
}

impl Cache {
    /// Only a `replay` uses the cache, so that the framework computes every step of a run.
    pub fn answer(
        &mut self,
        requests: &[Frame],
        replay: bool,
        ask: impl FnOnce(&[Frame]) -> Result<Vec<Frame>>,
    ) -> Result<Rc<[Frame]>> {
        let mut hasher = blake3::Hasher::new();
        for frame in requests {
            hasher.update(frame);
        }
        let key = hasher.finalize();
        if let Some(known) = self.answers.get(&key).filter(|_| replay) {
            return Ok(known.clone());
        }
        let answers: Rc<[Frame]> = ask(requests)?.into();
        let size: usize = answers.iter().map(Vec::len).sum();
        if self.bytes + size <= MAX_BYTES && self.answers.insert(key, answers.clone()).is_none() {
            self.bytes += size;
        }
        Ok(answers)
    }
}

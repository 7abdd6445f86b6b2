//! What every kernel of the CPU device works with.

use super::buffer::Store;
use super::simd::Level;

pub struct Cpu {
    pub level: Level,
    pub store: Store,
}

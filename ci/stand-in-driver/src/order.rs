//! Which operations are certain to have ended before another starts.
//!
//! The stand-in runs everything at once, where a GPU's streams run side by side. A vector clock
//! shows the operations whose order is not guaranteed.

/// For each stream, the last of its operations that is known to have ended.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub fn note(&mut self, stream: usize, tick: u64) {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] = self.0[stream].max(tick);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(stream, &tick)| self.note(stream, tick));
    }

    pub fn covers(&self, other: &Self) -> bool {
        let known = self.0.iter().chain(std::iter::repeat(&0));
        other.0.iter().zip(known).all(|(tick, known)| tick <= known)
    }
}

/// A launch, copy, allocation or release.
pub struct Operation {
    pub device: usize,
    pub stream: usize,
    /// Its number among all operations, from 1.
    pub tick: u64,
    /// What is certain to have ended when it starts, and itself.
    pub after: Clock,
}

//! Seeded choices, the same on every platform.

use std::ops::RangeInclusive;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// The approximate maximum number of elements in a tensor.
pub const ELEMENTS: usize = 40_000;

const SPECIAL: [f32; 10] = [
    0.0,
    -0.0,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
    f32::MAX,
    f32::MIN_POSITIVE,
    1e-45,
    -3e-39,
    65_520.0,
];

const TIES: [f32; 5] = [-1.0, -0.0, 0.0, 1.0, 2.0];

/// What a case's elements are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Full mantissas of many sizes, so that any change of order shows.
    Ordinary,
    /// A few small integers and both zeros, so that comparisons tie.
    Ties,
    /// So small that products and sums underflow.
    Tiny,
    /// Far from zero for their spread, so that a variance cancels.
    Shifted,
    /// Ordinary, except for a few zeros, subnormals, infinities and NaNs.
    Special,
    /// Any bits at all.
    AnyBits,
    /// Each element of another kind, so that every pair of special values meets.
    Mixed,
}

pub struct Random(ChaCha8Rng);

impl Random {
    /// Each `stream` of a seed is independent of the others.
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(stream);
        Self(random)
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + (self.0.next_u64() % (range.end() - range.start() + 1) as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.within(1..=count) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() - 1)]
    }

    /// A size up to `limit`, with every order of magnitude equally likely, and often at or next to
    /// a power of two.
    pub fn size(&mut self, limit: usize) -> usize {
        let limit = limit.max(1);
        let round = 1 << self.within(0..=limit.ilog2() as usize);
        let size = match self.within(0..=5) {
            0 => round,
            1 => round + 1,
            2 => round - 1,
            3 => self.within(round..=2 * round).next_multiple_of(4),
            _ => self.within(round..=2 * round),
        };
        size.clamp(1, limit)
    }

    /// Sizes up to `limit`, whose product is within [`ELEMENTS`].
    pub fn sizes<const N: usize>(&mut self, limit: [usize; N]) -> [usize; N] {
        let mut left = ELEMENTS;
        limit.map(|limit| {
            let size = self.size(limit.min(left));
            left /= size;
            size
        })
    }

    /// The numbers below `count`, shuffled.
    pub fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..count);
        (1..count).for_each(|place| order.swap(place, self.within(0..=place)));
        order
    }

    /// A number in [0, 1).
    pub fn fraction(&mut self) -> f32 {
        (self.0.next_u32() >> 8) as f32 / (1 << 24) as f32
    }

    pub fn ordinary(&mut self) -> f32 {
        let bits = self.0.next_u32();
        f32::from_bits(bits & 0x807f_ffff | (122 + (bits >> 23 & 7)) << 23)
    }

    pub fn distribution(&mut self) -> Distribution {
        use Distribution::*;
        if self.one_in(2) {
            Ordinary
        } else {
            self.pick(&[Ties, Tiny, Shifted, Special, Special, AnyBits])
        }
    }

    pub fn values(&mut self, distribution: Distribution, len: usize) -> Vec<f32> {
        // Few enough that most sums still end as numbers.
        let rarity = (len / self.size(8)).max(2);
        let tiny = self.pick(&[1e-38, 1e-22, 1e-6]);
        let value = |_| match distribution {
            Distribution::Ties => self.pick(&TIES),
            Distribution::Tiny => self.ordinary() * tiny,
            Distribution::Shifted => self.ordinary() + 1e4,
            Distribution::Special if self.one_in(rarity) => self.pick(&SPECIAL),
            Distribution::Ordinary | Distribution::Special => self.ordinary(),
            Distribution::AnyBits => f32::from_bits(self.0.next_u32()),
            Distribution::Mixed => match self.within(0..=5) {
                0 | 1 => self.pick(&SPECIAL),
                2 => self.pick(&TIES),
                3 => f32::from_bits(self.0.next_u32()),
                _ => self.ordinary() * self.pick(&[1.0, 1.0, 16.0]),
            },
        };
        (0..len).map(value).collect()
    }
}

//! Which tensors of two states differ, and how far. Arrays are streamed, so any size will do.

mod criteria;
mod difference;
mod distance;
mod invalid;
mod pairing;
mod sections;
mod side;
pub mod tolerance;
mod values;
mod verdict;

pub use criteria::Criteria;
pub use difference::{Difference, Gap, Pair};
pub use distance::{Distance, identical};
pub use invalid::InvalidValues;
pub use pairing::{Comparison, Pairing};
pub use side::Side;
pub use values::{Values, all_blocks, same};
pub use verdict::Verdict;

//! What the names in a user's checkpoint mean: where its parts lie, and how they are spelt.

mod guess;
mod job;
mod parts;
mod slots;
mod spelling;

pub use guess::guessed;
pub use job::as_job;
pub use parts::{Parts, below, is_holder, is_tensor};
pub use slots::Slots;
pub use spelling::{Respelling, respell};

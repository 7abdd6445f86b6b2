//! What the names in a user's checkpoint mean. All guessing from names is done here.

mod guess;
mod parts;
mod prefix;
mod slots;
mod spelling;
mod words;

pub use guess::assign;
pub use parts::{Parts, below};
pub use prefix::{best_prefix, without_wrappers};
pub use slots::Slots;
pub use spelling::{Respelling, has_gluon_names, respell};
pub use words::{has_word, is_model_key};

//! What the names in a user's checkpoint mean. All guessing from names is done here.

mod guess;
mod parts;
mod prefix;
mod renaming;
mod slots;
mod words;

pub use guess::assign;
pub use parts::{Parts, below};
pub use prefix::{best_prefix, without_wrappers};
pub use renaming::{Renaming, has_gluon_names, normalize};
pub use slots::Slots;
pub use words::{has_word, is_model_key};

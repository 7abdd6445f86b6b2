//! What the names in a user's checkpoint mean. All guessing from names is done here.

mod framework;
mod guess;
mod parts;
mod prefix;
mod records;
mod renaming;
mod slots;
mod words;

pub use framework::framework;
pub use guess::assign;
pub use parts::{Parts, below};
pub use prefix::{best_prefix, without_wrappers};
pub use records::{Count, copy_path, is_place_in_epoch, is_setting};
pub use renaming::{Renaming, has_gluon_names, normalize};
pub use slots::Slots;
pub use words::{has_word, is_model_key};

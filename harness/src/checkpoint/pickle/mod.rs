//! Python's pickles, read as data. Nothing is imported or called: a call is recorded as an object,
//! and the few that mean a tensor, an array or a module are then recognised by name.

mod calls;
mod graph;
mod legacy;
mod machine;
mod memo;
mod module;
mod nodes;
mod numpy;
mod repr;
mod sharded;
mod storage;
mod tar_members;
mod tensor;
mod text;
mod walk;

pub use graph::{Pickle, Value};
pub use legacy::load as load_legacy;
pub use numpy::Descriptor;
pub use storage::Storages;
pub use tar_members::load as load_tar_members;
pub use walk::flatten;

//! Python's pickles, read as data. Nothing is imported or called: a call is recorded as an object,
//! and the few that mean a tensor, an array or a module are then recognised by name.

mod apart;
mod graph;
mod legacy;
mod machine;
mod module;
mod numpy;
mod record;
mod repr;
mod spelling;
mod storage;
mod tensor;
mod walk;

pub use apart::load as load_apart;
pub use graph::{Pickle, Value};
pub use legacy::load as load_legacy;
pub use numpy::Descriptor;
pub use storage::Storages;
pub use walk::flatten;

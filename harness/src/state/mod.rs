//! What every check compares: named tensors for each replica, and their history.

mod array;
mod component;
mod dtype;
mod element;
mod float8;
pub mod history;
mod info;
mod literal;
mod name;
pub mod names;
mod replicas;
pub mod resident;
mod small;

pub use array::{Array, Chunks, Seekable, Storage};
pub use component::Component;
pub use dtype::DType;
pub use element::{Element, Packed};
pub use float8::Float8;
pub use info::{Placement, Role, TensorInfo};
pub use literal::Literal;
pub use name::Name;
pub use replicas::{Changes, State, Tensors, mean};

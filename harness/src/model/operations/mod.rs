//! The operations of a graph. Each function checks its operands' shapes and adds its nodes.
//! `docs/graph.md` says what they compute, and `docs/numerics.md` in which order.

mod axes;
mod binary;
mod movement;
mod pool;
mod product;
mod rows;
mod take;
mod unary;
mod weight_norm;
mod window;

pub use axes::need;
pub use binary::{Arithmetic, binary, select};
pub use movement::{concat, expand, permute, slice, sum};
pub use pool::{argmax, max, max_pool};
pub use product::{ConvSettings, conv, conv_transpose, linear, matmul};
pub use rows::{cross_entropy, normalize, softmax};
pub use take::take;
pub use unary::{Function, identity, stop_gradient, unary};
pub use weight_norm::weight_norm;
pub use window::fits;
